// A destructor gives the kernel a personality routine, whose pointer shares a page with `factor`. That page is
// watched, since `factor` is stale, while the checker unwinds the kernel for another read: `unwinding [fault]`.
#include <cstdio>

#pragma omp declare target
int factor = 2;

struct Counter {
  int *count;
  ~Counter() { ++*count; }
};

int first(int *data) {
  return data[0]; // the read
}
#pragma omp end declare target

int main(int count, char **) {
  int data[4] = {1}, seen = 0;
#pragma omp target data map(to : data)
  {
    factor = data[0] = 5;
#pragma omp target map(seen)
    {
      Counter counter{&seen};
      seen = first(count > 1 ? nullptr : data);
    }
  }
  std::puts(seen == 2 ? "ok" : "wrong");
}
