/* Two libraries use each other's device functions and variables, whichever launches first. */
#include "check.h"

extern int pings, pongs;
int start_with_ping(int device, int left), start_with_pong(int device, int left);

int main(void) {
  pings = pongs = -50;
  CHECK(start_with_ping(0, 4) == 302);
  CHECK(start_with_pong(1, 4) == 203);
  CHECK(start_with_pong(0, 1) == 403);
  CHECK(pings == -50 && pongs == -50);
  puts("ok");
}
