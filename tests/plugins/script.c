/* Plays the compiler's part with text images, one command to an argument:

     add:NAME:IMAGE,...     registers a library with one kernel, NAME
     unified:NAME:IMAGE,... the same, and it requires unified_shared_memory
     remove:NAME            unregisters it
     run:NAME:DEVICE        launches its kernel
     all                    starts every plugin
     list                   writes the devices, in the order of their numbers
     map                    writes whether mapping a variable on device 0 makes a copy

   It writes to standard error, as the plugins do, so that the order of events shows. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "abi.h"

int __tgt_target(int64_t device, void *key, int32_t count, void **bases, void **begins,
                 int64_t *sizes, int64_t *types);
void __tgt_init_all_rtls(void);
int omp_get_num_devices(void);
const char *omp_get_uid_from_device(int device);
void *omp_get_mapped_ptr(const void *host, int device);

enum { REQUIRES_ENTRY = 0x10, UNIFIED_SHARED_MEMORY = 8 };

static struct library {
  struct descriptor descriptor;
  struct image images[8];
  struct entry entries[2];
} libraries[8];
static int library_count;

static void add(const char *name, int is_unified) {
  struct library *library = &libraries[library_count++];
  struct entry *first = library->entries, *last = first + 1 + is_unified;
  first[0] = kernel_entry(library, name);
  first[1] = (struct entry){
      .version = 1, .kind = 1, .flags = REQUIRES_ENTRY, .data = UNIFIED_SHARED_MEMORY};
  int count = 0;
  for (char *text; (text = strtok(NULL, ","));)
    library->images[count++] = (struct image){text, text + strlen(text), first, last};
  library->descriptor = (struct descriptor){count, library->images, first, last};
  __tgt_register_lib(&library->descriptor);
}

static struct library *find(const char *name) {
  struct library *library = libraries;
  while (strcmp(library->entries[0].name, name) != 0) library++;
  return library;
}

static void run(const char *name) {
  int device = atoi(strtok(NULL, ":"));
  if (__tgt_target(device, find(name), 0, NULL, NULL, NULL, NULL) != 0)
    fprintf(stderr, "the host runs %s\n", name);
}

static void list(void) {
  fputs("devices:", stderr);
  for (int device = 0; device < omp_get_num_devices(); device++)
    fprintf(stderr, " %s", omp_get_uid_from_device(device));
  fputs("\n", stderr);
}

static void map(void) {
  int variable = 0;
  void *address = &variable;
  int64_t size = sizeof variable, type = MAP_TO;
  __tgt_target_data_begin(0, 1, &address, &address, &size, &type);
  void *mapped = omp_get_mapped_ptr(address, 0);
  fputs(mapped && mapped != address ? "map: a copy\n" : "map: in place\n", stderr);
  __tgt_target_data_end(0, 1, &address, &address, &size, &type);
}

int main(int count, char **arguments) {
  for (int i = 1; i < count; i++) {
    const char *command = strtok(arguments[i], ":"), *name = strtok(NULL, ":");
    if (strcmp(command, "add") == 0) add(name, 0);
    else if (strcmp(command, "unified") == 0) add(name, 1);
    else if (strcmp(command, "remove") == 0) __tgt_unregister_lib(&find(name)->descriptor);
    else if (strcmp(command, "run") == 0) run(name);
    else if (strcmp(command, "all") == 0) __tgt_init_all_rtls();
    else if (strcmp(command, "list") == 0) list();
    else if (strcmp(command, "map") == 0) map();
    else return 2;
  }
  puts("ok");
}
