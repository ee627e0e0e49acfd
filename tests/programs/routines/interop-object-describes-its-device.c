/* An interop object of either type reports its device's number, refuses a property of the wrong
   type or out of range, and becomes omp_interop_none when destroyed. */
#include "check.h"

static void check_properties(omp_interop_t object, int device) {
  int code = omp_irc_other;
  CHECK(object != omp_interop_none);
  CHECK(omp_get_interop_int(object, omp_ipr_device_num, &code) == device);
  CHECK(code == omp_irc_success);
  CHECK(omp_get_interop_int(object, omp_ipr_device_num, NULL) == device);
  CHECK(omp_get_interop_ptr(object, omp_ipr_device_num, &code) == NULL && code == omp_irc_type_int);
  CHECK(omp_get_interop_str(object, omp_ipr_device_num, &code) == NULL && code == omp_irc_type_int);
  CHECK(omp_get_interop_int(object, (omp_interop_property_t)-100, &code) == 0);
  CHECK(code == omp_irc_out_of_range);
  CHECK(strcmp(omp_get_interop_name(object, omp_ipr_device_num), "device_num") == 0);
  CHECK(strcmp(omp_get_interop_type_desc(object, omp_ipr_device_num), "int") == 0);
}

int main(void) {
  omp_interop_t plain = omp_interop_none, with_queue = omp_interop_none;
  omp_set_default_device(1);
#pragma omp interop init(target : plain)
#pragma omp interop init(targetsync : with_queue) device(3)
  check_properties(plain, 1);
  check_properties(with_queue, 3);
#pragma omp interop destroy(plain)
#pragma omp interop destroy(with_queue) device(3)
  CHECK(plain == omp_interop_none && with_queue == omp_interop_none);

  int code = omp_irc_other;
  CHECK(omp_get_interop_int(plain, omp_ipr_device_num, &code) == 0 && code == omp_irc_empty);
  puts("ok");
}
