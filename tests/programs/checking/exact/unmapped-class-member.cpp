// A method offloads a loop. The object is mapped for it, and the array that it points to is not.
#include <cstdio>

class Signal {
  int length;
  float *samples;

public:
  explicit Signal(int n) : length(n), samples(new float[n]()) {}
  ~Signal() { delete[] samples; }
  float last() const { return samples[length - 1]; }
  void shift(float by) {
#ifdef FIXED
#pragma omp target teams distribute parallel for map(tofrom: samples[0:length])
#else
#pragma omp target teams distribute parallel for
#endif
    for (int i = 0; i < length; i++)
      samples[i] += by; // @unmapped-access samples
  }
};

int main() {
  Signal signal(500);
  signal.shift(2);
  bool bad = signal.last() != 2;
  std::puts(bad ? "wrong" : "ok");
  return bad;
}
