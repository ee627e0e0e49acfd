/* A library that launches from its constructor. Its variable comes first among its entries. */
#pragma omp declare target
int guest = 0;
#pragma omp end declare target

int guest_ran_on_device;

int launch_guest(void) {
  int mark = 1, seen = 0;
#pragma omp target map(to : mark) map(from : seen)
  seen = ++mark + guest;
  return seen == 2 && mark == 1;
}

__attribute__((constructor)) static void construct(void) { guest_ran_on_device = launch_guest(); }
