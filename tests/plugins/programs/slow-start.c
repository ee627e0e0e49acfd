/* The first plugin takes four seconds to start, and another thread wants devices meanwhile. */
#include <pthread.h>

#include "check.h"

void __tgt_init_all_rtls(void);

static pthread_t other;

static void *start_all(void *unused) {
  __tgt_init_all_rtls();
  return unused;
}

void on_plugin_call(const char *function) {
  if (strcmp(function, "start") != 0) return;
  CHECK(pthread_create(&other, NULL, start_all, NULL) == 0);
  sleep(4);
}

int main(void) {
  CHECK(pthread_join(other, NULL) == 0 && on_device());
  puts("ok");
}
