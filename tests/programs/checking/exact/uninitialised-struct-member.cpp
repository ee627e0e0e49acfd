// Bodies are set up on the device, where the default member initialiser never ran.
#include <cstdio>

struct Body {
  double position, speed, drag = 0;
};

int main() {
  constexpr int n = 200;
  Body *bodies = new Body[n];
#pragma omp target enter data map(alloc: bodies[0:n])
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) {
    bodies[i].position = i;
    bodies[i].speed = 2;
#ifdef FIXED
    bodies[i].drag = 0;
#endif
  }
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++)
    bodies[i].position += bodies[i].speed - bodies[i].drag; // @unfilled-read bodies
#pragma omp target exit data map(from: bodies[0:n])
  bool bad = bodies[0].position != 2 || bodies[n - 1].position != n + 1;
  delete[] bodies;
  std::puts(bad ? "wrong" : "ok");
  return bad;
}
