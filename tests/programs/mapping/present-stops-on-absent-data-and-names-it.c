/* A failed `present` check stops the program on every construct, with the variable and the file. */
#include "check.h"

enum { TARGET, DATA, ENTER, EXIT, UPDATE, OTHER_DEVICE, PARTLY_MAPPED, WAYS };
static int humidity[8];

static void require_absent_data(long way) {
  CHECK(on_device());
  if (way == TARGET) {
#pragma omp target map(present, tofrom : humidity)
    humidity[0]++;
  } else if (way == DATA) {
#pragma omp target data map(present, to : humidity)
    _exit(0);
  } else if (way == ENTER) {
#pragma omp target enter data map(present, to : humidity)
  } else if (way == EXIT) {
#pragma omp target exit data map(present, from : humidity)
  } else if (way == UPDATE) {
#pragma omp target update from(present : humidity)
  } else if (way == OTHER_DEVICE) {
#pragma omp target enter data map(to : humidity) device(1)
#pragma omp target update to(present : humidity) device(0)
  } else {
#pragma omp target enter data map(to : humidity[0 : 4])
#pragma omp target update to(present : humidity[2 : 4])
  }
}

int main(void) {
  for (long way = 0; way < WAYS; way++) {
    CHECK(stopped_cleanly(in_child(require_absent_data, way)));
    CHECK(strstr(said, "humidity") && strstr(said, __FILE_NAME__));
  }
  puts("ok");
}
