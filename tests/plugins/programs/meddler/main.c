/* Opens and closes libraries from inside the plugin function that MEDDLE_IN names. With
   MEDDLE_BESIDE_DLOPEN, another thread is inside dlopen meanwhile, registering the guest. */
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>

#include "check.h"

static void *guest;
static pthread_t visitor;
static sem_t visitor_is_inside;
static _Thread_local int is_visitor;

static void *open_guest(void *as_visitor) {
  is_visitor = as_visitor != NULL;
  CHECK(guest = dlopen("./libguest.so", RTLD_NOW));
  return NULL;
}

void on_plugin_call(const char *function) {
  static int has_meddled;
  if (is_visitor) {
    sem_post(&visitor_is_inside);
    return;
  }
  if (strcmp(function, getenv("MEDDLE_IN")) != 0 || has_meddled++) return;
  if (getenv("MEDDLE_BESIDE_DLOPEN")) {
    sem_init(&visitor_is_inside, 0, 0);
    CHECK(pthread_create(&visitor, NULL, open_guest, &visitor) == 0);
    CHECK(sem_wait(&visitor_is_inside) == 0);
  } else {
    open_guest(NULL);
  }
  void *passerby = dlopen("./libpasserby.so", RTLD_NOW);
  CHECK(passerby && dlclose(passerby) == 0);
}

int main(void) {
  if (getenv("MEDDLE_BESIDE_DLOPEN")) CHECK(pthread_join(visitor, NULL) == 0);
  CHECK(guest);
  printf("the constructor ran on %s\n",
         *(int *)dlsym(guest, "guest_ran_on_device") ? "a device" : "the host");
  int (*launch_guest)(void) = (int (*)(void))dlsym(guest, "launch_guest");
  CHECK(omp_get_num_devices() > 0);
  for (int device = 0; device < omp_get_num_devices(); device++) {
    omp_set_default_device(device);
    CHECK(on_device() && launch_guest());
  }
  printf("%d devices\nok\n", omp_get_num_devices());
}
