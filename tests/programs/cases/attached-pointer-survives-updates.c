/* A mapped struct's pointer is attached to a mapped array. Updating the struct in either direction
   keeps each side's pointer, and attaching again after the array was replaced takes effect.
   Basis: OpenMP, pointer attachment and target update (attached pointers are not copied). */
#include "check.h"

static struct { int scale, *items; } view;
static int scaled_first(void) {
  int seen = 0;
#pragma omp target map(from : seen) map(present, alloc : view)
  seen = view.scale++ * view.items[0];
  return seen;
}

int main(void) {
  static int first[4] = {5}, other[4] = {7}, filler[4];
  view.scale = 1, view.items = first;
#pragma omp target enter data map(to : view)
#pragma omp target enter data map(to : view.items[0 : 4])
  first[0] = -1; /* host copy only */
  CHECK(scaled_first() == 5);
#pragma omp target update from(view)
  CHECK(view.scale == 2 && view.items == first);
  view.scale = 10;
#pragma omp target update to(view)
  CHECK(scaled_first() == 50);
#pragma omp target exit data map(release : view.items[0 : 4])
#pragma omp target enter data map(to : filler) /* may take the freed device block */
  first[0] = 6;
#pragma omp target enter data map(to : view.items[0 : 4])
  first[0] = -1;
  CHECK(scaled_first() == 66);
#pragma omp target exit data map(release : view.items[0 : 4])
  view.items = other;
#pragma omp target enter data map(to : view.items[0 : 4])
  other[0] = -1;
  CHECK(scaled_first() == 84);
#pragma omp target exit data map(release : view.items[0 : 4])
#pragma omp target exit data map(from : view)
  CHECK(view.scale == 13 && !omp_target_is_present(&view, 0));
  CHECK(view.items != first && view.items == other);
  puts("ok");
}
