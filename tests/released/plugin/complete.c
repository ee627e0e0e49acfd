/* The example with two devices, and with the optional functions that a CPU image can reach. Each
   says that it was called. The table ends where its page does, so reading past its size faults. */
#include "example.c"

static offramp_status start_two(int32_t *device_count, offramp_error *error) {
  *device_count = 2;
  return OFFRAMP_OK;
}

static offramp_status launch_on_queue(int32_t device, uintptr_t kernel, const offramp_launch *what,
                                      offramp_queue *queue, offramp_error *error) {
  if (getenv("COMPLETE_FAILS")) return fail(error, "the plugin's own reason");
  fprintf(stderr, "launch: %u teams of %u for %lu\n", what->teams[0], what->threads[0],
          what->trip_count);
  *queue = "the queue";
  return launch(device, kernel, what, queue, error);
}

static offramp_status synchronize(int32_t device, offramp_queue queue, offramp_error *error) {
  fprintf(stderr, "synchronize: %s\n", (char *)queue);
  return OFFRAMP_OK;
}

static void numbered(int32_t device, int32_t number) {
  fprintf(stderr, "numbered: %d as %d\n", device, number);
}

static offramp_status copy_between(int32_t to_device, uintptr_t to, int32_t from_device,
                                   uintptr_t from, size_t size, offramp_error *error) {
  fprintf(stderr, "copy_between: %zu bytes from %d to %d\n", size, from_device, to_device);
  memcpy((void *)to, (void *)from, size);
  return OFFRAMP_OK;
}

static uint64_t added;

static void library_added(const offramp_load *load) {
  added = load->library;
  for (const offramp_entry *entry = load->entries; entry < load->entries + load->entry_count; entry++)
    if (entry->kind == OFFRAMP_ENTRY_VARIABLE)
      fprintf(stderr, "library_added: %s of %zu bytes\n", entry->name, entry->size);
}

static void library_removed(uint64_t library) {
  if (library == added) fputs("library_removed\n", stderr);
}

static offramp_status interop(int32_t device, offramp_queue *queue, offramp_foreign *out,
                              offramp_error *error) {
  *out = (offramp_foreign){.runtime = 1, .vendor = 11, .device = 40 + device, .context = 64};
  return OFFRAMP_OK;
}

const offramp_plugin *offramp_plugin_complete(void) {
  size_t page = getpagesize();
  char *pages = mmap(NULL, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED || mprotect(pages, page, PROT_READ | PROT_WRITE) != 0) return NULL;

  offramp_plugin *table = (offramp_plugin *)(pages + page) - 1;
  *table = *offramp_plugin_example();
  table->start = start_two;
  table->launch = launch_on_queue;
  table->synchronize = synchronize;
  table->numbered = numbered;
  table->copy_between = copy_between;
  table->library_added = library_added;
  table->library_removed = library_removed;
  table->interop = interop;
  return table;
}
