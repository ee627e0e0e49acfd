/* Each device and the host have a stable UID that leads back to their number, compared by content.
   An unknown number gives null, and an unknown UID gives omp_invalid_device. */
#include "check.h"

/* Older versions of omp.h lack these. */
const char *omp_get_uid_from_device(int device);
int omp_get_device_from_uid(const char *uid);
enum { INVALID_DEVICE = -2 };

int main(void) {
  int host = omp_get_initial_device();
  CHECK(host == 4);
  for (int device = 0; device <= host; device++) {
    const char *uid = omp_get_uid_from_device(device);
    CHECK(uid && *uid);
    char *copy = strdup(uid);
    CHECK(omp_get_device_from_uid(copy) == device);
    CHECK(strcmp(omp_get_uid_from_device(device), copy) == 0);
    free(copy);
  }
  CHECK(omp_get_device_from_uid("no such device") == INVALID_DEVICE);
  CHECK(omp_get_device_from_uid(NULL) == INVALID_DEVICE);
  CHECK(omp_get_uid_from_device(host + 1) == NULL);
  puts("ok");
}
