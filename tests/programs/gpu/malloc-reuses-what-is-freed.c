/* malloc gives aligned blocks that do not overlap and that outlive their kernel, free makes them
   available again, and memset, memcpy and memcmp work on them at any alignment. */
#include "check.h"

enum { BLOCKS = 500, CYCLES = 20000, LARGE = 1 << 20, LENGTH = 100 };

static size_t size_of_block(int i) { return 1 + i * 37 % 300; }

static void blocks_outlive_their_kernel(void) {
  unsigned char *blocks[BLOCKS];
  int damaged = 0;
#pragma omp target teams distribute parallel for num_teams(4) thread_limit(64) map(from : blocks)
  for (int i = 0; i < BLOCKS; i++)
    if ((blocks[i] = malloc(size_of_block(i)))) memset(blocks[i], i, size_of_block(i));
  for (int i = 0; i < BLOCKS; i++) CHECK(blocks[i] && (uintptr_t)blocks[i] % 16 == 0);
#pragma omp target teams distribute parallel for num_teams(3) thread_limit(33) map(to : blocks) \
    reduction(+ : damaged)
  for (int i = BLOCKS - 1; i >= 0; i--) {
    for (size_t at = 0; at < size_of_block(i); at++) damaged += blocks[i][at] != i % 256;
    free(blocks[i]);
  }
  CHECK(damaged == 0);
}

/* The volatile pointers keep the compiler from removing the calls. */
static void cycles_do_not_exhaust_the_heap(void) {
  int large = 0, small = 0;
#pragma omp target map(tofrom : large)
  for (int i = 0; i < CYCLES; i++) {
    char *volatile block = malloc(LARGE);
    if (block) block[0] = 1, block[LARGE - 1] = 2, large += block[0] == 1;
    free(block);
    block = NULL;
    free(block);
  }
#pragma omp target teams distribute parallel for num_teams(4) thread_limit(64) reduction(+ : small)
  for (int i = 0; i < 2000; i++) {
    int *volatile first = malloc(sizeof(int) * size_of_block(i));
    int *volatile second = malloc(sizeof(int));
    if (first && second) *first = i, *second = -i, small += *first == i && *second == -i;
    free(first), free(second);
  }
  CHECK(large == CYCLES && small == 2000);
}

static void bytes(size_t offset, size_t length) {
  unsigned char source[LENGTH], copy[LENGTH] = {0};
  int same = -1, above = 0, below = 0;
  for (int i = 0; i < LENGTH; i++) source[i] = i;
#pragma omp target map(to : source) map(tofrom : copy, same, above, below)
  {
    memset(copy, 0xee, offset);
    memcpy(copy + offset, source + 1, length);
    same = memcmp(copy + offset, source + 1, length);
    source[length] = 0xff;
    above = memcmp(source + 1, copy + offset, length);
    below = memcmp(copy + offset, source + 1, length);
  }
  CHECK(same == 0 && (length ? above > 0 && below < 0 : above == 0 && below == 0));
  for (size_t i = 0; i < LENGTH; i++)
    CHECK(copy[i] == (i < offset ? 0xee : i < offset + length ? i - offset + 1 : 0));
}

int main(void) {
  CHECK(on_device());
  blocks_outlive_their_kernel();
  cycles_do_not_exhaust_the_heap();
  bytes(0, 64), bytes(3, 91), bytes(17, 1), bytes(5, 0);
  puts("ok");
}
