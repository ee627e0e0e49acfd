// Tasks run once, in the order of their dependences, before the construct that waits for them ends,
// and each copy of a firstprivate object is constructed and destroyed.
#include "check.h"

enum { THREADS = 33, COUNT = 100 };

static void add(int &counter, int amount) {
#pragma omp atomic
  counter += amount;
}

// Points into itself, so a copy made without the constructor reads the original's value.
struct Tracked {
  int value, *own = &value, *alive;
  Tracked(int start, int *counter) : value(start), alive(counter) { add(*alive, 1); }
  Tracked(const Tracked &other) : Tracked(*other.own, other.alive) {}
  ~Tracked() { add(*alive, -1); }
};

static int fibonacci(int n) {
  if (n < 2) return n;
  int left, right;
#pragma omp task shared(left)
  left = fibonacci(n - 1);
#pragma omp task shared(right) if (n % 2)
  right = fibonacci(n - 2);
#pragma omp taskwait
  return left + right;
}

static void waits_and_dependences() {
  int number = 0, chain = 1, after_chain = 0, grouped = 0, after_group = 0, each[THREADS] = {};
#pragma omp target map(tofrom : number)
  number = fibonacci(8);
#pragma omp target parallel num_threads(THREADS) \
    map(tofrom : chain, after_chain, grouped, after_group, each)
  {
#pragma omp single
    {
#pragma omp task depend(out : chain)
      chain += 2;
#pragma omp task depend(inout : chain)
      chain *= 5;
#pragma omp task depend(inout : chain) if (0)
      chain -= 1;
#pragma omp taskwait depend(in : chain)
      after_chain = chain;
#pragma omp taskgroup
      for (int i = 1; i <= 10; i++) {
#pragma omp task
#pragma omp task untied
        {
          add(grouped, i);
#pragma omp taskyield
          add(grouped, i);
        }
      }
      after_group = grouped;
    }
#pragma omp for nowait
    for (int i = 0; i < THREADS; i++) {
#pragma omp task
      add(each[i], i + 1);
    }
  }
  CHECK(number == 21 && after_chain == 14 && after_group == 110);
  for (int i = 0; i < THREADS; i++) CHECK(each[i] == i + 1);
}

static void taskloops() {
  int runs[COUNT] = {}, in_task[COUNT] = {}, last = 0;
#pragma omp target parallel num_threads(THREADS) map(tofrom : runs, in_task, last)
#pragma omp single
  {
    int so_far = 0;
#pragma omp taskloop num_tasks(4) firstprivate(so_far) lastprivate(last)
    for (int i = 0; i < COUNT; i++) add(runs[i], 1), in_task[i] = so_far++, last = i;
#pragma omp taskloop grainsize(7) nogroup
    for (long i = COUNT - 1; i >= 0; i -= 2) add(runs[i], 10);
#pragma omp taskwait
  }
  int tasks = 0;
  for (int i = 0; i < COUNT; i++) CHECK(runs[i] == (i % 2 ? 11 : 1)), tasks += in_task[i] == 0;
  CHECK(last == COUNT - 1 && tasks == 4);
}

static void firstprivate_objects() {
  int alive = 0, from_task = 0, from_loop = 0, original = 0;
#pragma omp target parallel num_threads(THREADS) map(tofrom : alive, from_task, from_loop, original)
#pragma omp single
  {
    Tracked object(5, &alive);
#pragma omp task firstprivate(object)
    from_task = ++*object.own;
    object.value = 7;
#pragma omp taskloop num_tasks(3) firstprivate(object)
    for (int i = 0; i < COUNT; i++) add(from_loop, object.own == &object.value ? object.value : 0);
#pragma omp taskwait
    original = object.value;
  }
  CHECK(alive == 0 && from_task == 6 && from_loop == 7 * COUNT && original == 7);
}

int main() {
  CHECK(on_device());
  waits_and_dependences();
  taskloops();
  firstprivate_objects();
  puts("ok");
}
