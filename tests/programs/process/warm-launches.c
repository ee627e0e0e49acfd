/* A warm launch calls no allocator: with no items, on resident items, or with a 4 KiB round trip. */
#include "check.h"

enum { WARM_UP = 20, LAUNCHES = 1000 };
static _Atomic long allocations;

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);

void *malloc(size_t size) { return allocations++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return allocations++, __libc_calloc(count, size); }
void *realloc(void *block, size_t size) { return allocations++, __libc_realloc(block, size); }
void *aligned_alloc(size_t alignment, size_t size) {
  return allocations++, __libc_memalign(alignment, size);
}
int posix_memalign(void **block, size_t alignment, size_t size) {
  return !(*block = aligned_alloc(alignment, size));
}

static int resident[2], page[1024];

static void no_items(void) {
#pragma omp target
  {
  }
}

static void resident_items(void) {
  int step = 1;
#pragma omp target map(resident) firstprivate(step)
  resident[1] += step;
}

static void round_trip(void) {
#pragma omp target map(page)
  page[1000]++;
}

static long allocations_when_warm(void (*launch)(void)) {
  for (int i = 0; i < WARM_UP; i++) launch();
  long before = allocations;
  for (int i = 0; i < LAUNCHES; i++) launch();
  return allocations - before;
}

int main(void) {
  long before = allocations;
  CHECK(on_device());
  CHECK(allocations > before); /* or the runtime's calls are not being counted */
  CHECK(allocations_when_warm(no_items) == 0);
#pragma omp target enter data map(to : resident)
  CHECK(allocations_when_warm(resident_items) == 0);
  CHECK(allocations_when_warm(round_trip) == 0);
  CHECK(resident[1] == 0 && device_copy(&resident[1], 0) == WARM_UP + LAUNCHES);
  CHECK(page[1000] == WARM_UP + LAUNCHES);
  puts("ok");
}
