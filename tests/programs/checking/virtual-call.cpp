// A kernel makes a virtual call on an object that the host built.
#pragma clang diagnostic ignored "-Wopenmp-mapping"

struct Law {
  virtual double force(double x) const { return x; }
};
struct Spring : Law {
  double stiffness = 3;
  double force(double x) const override { return stiffness * x; }
};

__attribute__((noinline)) double mistake(Spring *spring) {
  double result = 0;
#pragma omp target map(to : spring[0 : 1]) map(from : result)
  result = spring->force(2);
  return result;
}

int main() {
  Spring spring;
  return mistake(&spring) != 6;
}
