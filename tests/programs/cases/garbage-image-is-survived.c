/* Bytes that are no device image are registered by hand, just before an unreadable page. The
   runtime skips them, so other kernels still run, or stops with a message about the image.
   Basis: OpenMP is silent; a user expects a damaged plug-in not to cause a wild crash. */
#include <sys/mman.h>

#include "abi.h"
#include "check.h"

static const struct { const char *head; size_t size; } samples[] = {
    {"", 0}, {"plain text", 300}, {"\177ELF", 4}, {"\177ELF\2\1\1", 40}, {"\177ELF\2\1\1", 3000},
    {"\x10\xff\x10\xad", 4}, {"\x10\xff\x10\xad\1", 3000}, {"BC\xc0\xde", 3000}};

static void register_sample(long i) {
  static char key;
  struct entry kernel = kernel_entry(&key, "some_kernel");
  char *end = (char *)mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0) + 4096;
  CHECK(mprotect(end, 4096, PROT_NONE) == 0);
  struct image image = {end - samples[i].size, end, &kernel, &kernel + 1};
  memset(image.start, 0xa5, samples[i].size);
  memcpy(image.start, samples[i].head, strlen(samples[i].head));
  struct descriptor descriptor = {1, &image, &kernel, &kernel + 1};
  __tgt_register_lib(&descriptor);
  CHECK(on_device());
  __tgt_unregister_lib(&descriptor);
  CHECK(on_device());
}

int main(void) {
  int bad = 0;
  for (long i = 0; i < sizeof samples / sizeof *samples; i++) {
    int status = in_child(register_sample, i);
    bad += status != 0 && !(stopped_cleanly(status) && strstr(said, "image"));
  }
  CHECK(bad == 0);
  puts("ok");
}
