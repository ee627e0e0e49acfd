/* Does what its argument names on the default device, for a plugin to get in the way of. */
#include "check.h"

enum { MIB = 1 << 20 };
static char first[3 * MIB], second[2 * MIB], huge[8 * MIB];

static void add_one(long unused) {
  int value = 1;
#pragma omp target teams num_teams(1) map(tofrom : value)
  value++;
  CHECK(value == 2);
}

/* The device has room for either array, but not for one while the pool keeps the other's block. */
static void outgrow_the_pool(void) {
#pragma omp target map(tofrom : first)
  first[0] = 1;
#pragma omp target map(tofrom : second)
  second[0] = 2;
  CHECK(first[0] == 1 && second[0] == 2);
  void *block = omp_target_alloc(sizeof first, 0);
  CHECK(block && !omp_target_alloc(sizeof huge, 0));
  omp_target_free(block, 0);
}

static void map_too_much(void) {
#pragma omp target map(tofrom : huge)
  huge[0] = 1;
}

static void copy_by_routine(void) {
  int value = 0;
  void *block = omp_target_alloc(sizeof value, 0);
  CHECK(block);
  CHECK(omp_target_memcpy(block, &value, sizeof value, 0, 0, 0, omp_get_initial_device()) != 0);
}

static void copy_between_all_devices(void) {
  int value = 7, from_device = omp_get_initial_device();
  int *from = &value;
  for (int device = 0; device < omp_get_num_devices(); device++) {
    int *to = omp_target_alloc(sizeof value, device);
    CHECK(omp_target_memcpy(to, from, sizeof value, 0, 0, device, from_device) == 0);
#pragma omp target device(device) is_device_ptr(to)
    ++*to;
    from = to, from_device = device;
  }
  CHECK(read_device(from, from_device) == 7 + omp_get_num_devices());
}

static void use_device_1(long unused) {
  omp_set_default_device(1);
  CHECK(on_device() && !omp_target_alloc(8, 0));
}

/* Device 0 does not survive a fork, and device 1 does. */
static void fork_children(void) {
  CHECK(on_device());
  CHECK(stopped_cleanly(in_child(add_one, 0)));
  CHECK(strstr(said, "error: device 0 cannot be used in the child of a fork"));
  CHECK(in_child(use_device_1, 0) == 0);
  CHECK(on_device());
}

int main(int count, char **arguments) {
  const char *what = arguments[1];
  if (strcmp(what, "add") == 0) add_one(0);
  else if (strcmp(what, "has-copies") == 0) CHECK(on_device());
  else if (strcmp(what, "has-no-copies") == 0) CHECK(!on_device());
  else if (strcmp(what, "outgrow") == 0) outgrow_the_pool();
  else if (strcmp(what, "too-much") == 0) map_too_much();
  else if (strcmp(what, "copy") == 0) copy_by_routine();
  else if (strcmp(what, "relay") == 0) copy_between_all_devices();
  else if (strcmp(what, "fork") == 0) fork_children();
  else return 2;
  puts("ok");
}
