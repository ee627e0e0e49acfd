/* A library opened after kernels have run uses a declare target function and variable of a
   library that is already on the device, and finds the device state as it was left.
   Basis: OpenMP, declare target; it is silent on dlopen, where a user expects the same. */
#include <dlfcn.h>

#include "check.h"

int core_deposit(int amount);
void set_host_balance(int amount);

int main(void) {
  set_host_balance(-1000);
  CHECK(core_deposit(21) == 21);
  void *addon = dlopen("./libaddon.so", RTLD_NOW);
  CHECK(addon);
  int (*addon_double)(void) = dlsym(addon, "addon_double");
  CHECK(addon_double() == 42);
  CHECK(core_deposit(1) == 43);
  CHECK(dlclose(addon) == 0);
  CHECK(core_deposit(1) == 44);
  puts("ok");
}
