#pragma omp begin declare target
extern int pongs;
int pong(int left);

int pings = 0;
int ping(int left) {
  pings++;
  return left ? pong(left - 1) : 100 * pings + pongs;
}
#pragma omp end declare target

int start_with_ping(int device, int left) {
#pragma omp target device(device) map(left)
  left = ping(left);
  return left;
}
