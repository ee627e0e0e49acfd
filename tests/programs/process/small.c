/* Launches one kernel and prints the process's peak resident memory in KiB. */
#include "check.h"
#include "status.h"

int main(void) {
  CHECK(on_device());
  printf("%ld ok\n", process_status("VmHWM"));
}
