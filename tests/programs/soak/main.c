/* Threads come and go that map, launch, load and unload on every device. After the first fifth of the
   run, memory, descriptors and mappings stay level. It runs for 50 rounds, or for argv[1] seconds. */
#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>

#include "check.h"

enum { THREADS = 4, STEPS = 20, SAMPLES = 10, LONGEST = 4096 };

static int shared[LONGEST];

static void *work(void *seed) {
  unsigned state = (uintptr_t)seed;
  for (int step = 0; step < STEPS; step++) {
    int device = rand_r(&state) % omp_get_num_devices(), len = 1 + rand_r(&state) % LONGEST;
    int *own = calloc(len, sizeof *own), *block = omp_target_alloc(len * sizeof *block, device);
    CHECK(own && block);
    omp_set_default_device(device);
#pragma omp target data map(to : shared, own[0 : len])
    {
#pragma omp target is_device_ptr(block)
      for (int i = 0; i < len; i++) block[i] = shared[i] + i;
#pragma omp target is_device_ptr(block)
      own[len - 1] = block[len - 1] + 1;
      CHECK(own[len - 1] == 0);
#pragma omp target update from(own[0 : len])
    }
    CHECK(own[len - 1] == len);
    omp_target_free(block, device), free(own);
    void *library = dlopen("./libwork.so", RTLD_NOW);
    CHECK(library && ((int (*)(int))dlsym(library, "work"))(len) == len + 1 && dlclose(library) == 0);
  }
  return NULL;
}

struct usage { long heap_kib, resident_kib, files, maps; };

static struct usage measure(void) {
  struct mallinfo2 heap = mallinfo2();
  struct usage usage = {(heap.uordblks + heap.hblkhd) / 1024, 0, 0, 0};
  FILE *sizes = fopen("/proc/self/statm", "r"), *maps = fopen("/proc/self/maps", "r");
  DIR *files = opendir("/proc/self/fd");
  CHECK(sizes && maps && files && fscanf(sizes, "%*d %ld", &usage.resident_kib) == 1);
  usage.resident_kib *= getpagesize() / 1024;
  for (int c; (c = getc(maps)) != EOF;) usage.maps += c == '\n';
  while (readdir(files)) usage.files++;
  fclose(sizes), fclose(maps), closedir(files);
  return usage;
}

int main(int count, char **words) {
  double start = omp_get_wtime(), seconds = count > 1 ? atof(words[1]) : 0;
  struct usage warm = {0}, now = {0};
  long rounds = 0;
  CHECK(on_device());
  puts("    rounds  heap KiB  resident KiB  descriptors  mappings");
  for (int sample = 1; sample <= SAMPLES; sample++) {
    for (; seconds ? omp_get_wtime() - start < seconds * sample / SAMPLES : rounds < 5 * sample; rounds++) {
      pthread_t threads[THREADS];
      for (long i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], NULL, work, (void *)(THREADS * rounds + i)));
      for (int i = 0; i < THREADS; i++) CHECK(!pthread_join(threads[i], NULL));
    }
    now = measure();
    printf("%10ld%10ld%14ld%13ld%10ld\n", rounds, now.heap_kib, now.resident_kib, now.files, now.maps);
    fflush(stdout);
    if (sample == SAMPLES / 5) warm = now;
  }
  /* The library that was closed last may still be loaded on each device, and the pools fill by chance. */
  CHECK(now.files - warm.files <= omp_get_num_devices() && now.maps - warm.maps < 64);
  CHECK(now.heap_kib - warm.heap_kib < 2048 && now.resident_kib - warm.resident_kib < 8192);
  puts("ok");
}
