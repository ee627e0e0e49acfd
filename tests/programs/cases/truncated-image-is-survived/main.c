/* A real device image is cut short at many lengths and registered by hand. The runtime skips it,
   so other kernels still run, or stops with a message about the image.
   Basis: OpenMP is silent; a user expects a damaged plug-in not to cause a wild crash. */
#define _GNU_SOURCE
#include <elf.h>
#include <sys/mman.h>

#include "abi.h"
#include "check.h"

static char file[1 << 18], *whole, key;
static struct entry kernel;

static void register_prefix(long size) { /* the prefix ends at an unreadable page */
  char *end = mmap(NULL, sizeof file + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  CHECK(mprotect(end += sizeof file, 4096, PROT_NONE) == 0);
  struct image image = {memcpy(end - size, whole, size), end, &kernel, &kernel + 1};
  __tgt_register_lib(&(struct descriptor){1, &image, &kernel, &kernel + 1});
  CHECK(on_device());
}

int main(void) {
  size_t size = fread(file, 1, sizeof file, fopen("libsample.so", "r"));
  CHECK((whole = memmem(file + 4, size - 4, ELFMAG, SELFMAG))); /* the embedded image */
  Elf64_Ehdr *header = (Elf64_Ehdr *)whole;
  long full = header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr), bad = 0;
  kernel = kernel_entry(&key, memmem(whole, full, "__omp_offloading_", 17));
  CHECK(kernel.name);
  CHECK(in_child(register_prefix, full) == 0);
  for (long cut = 16; cut < full; cut += cut < 1024 ? cut : 2048) {
    int status = in_child(register_prefix, cut);
    bad += status != 0 && !(stopped_cleanly(status) && strstr(said, "image"));
  }
  CHECK(bad == 0);
  puts("ok");
}
