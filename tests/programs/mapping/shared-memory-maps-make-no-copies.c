/* Under unified_shared_memory a kernel works on the host's own storage, mapped or not. */
#pragma omp requires unified_shared_memory
#include "check.h"

struct node { int value; struct node *next; };

int main(void) {
  struct node last = {20, NULL}, first = {1, &last}, *list = &first;
  int mapped = 5, on_host = 1;
  uintptr_t address = 0;
#pragma omp target data map(to : mapped)
  {
    mapped = 300;
#pragma omp target map(to : mapped) map(from : address, on_host)
    {
      for (struct node *n = list; n; n = n->next) mapped += n->value++;
      address = (uintptr_t)&mapped, on_host = omp_is_initial_device();
    }
#pragma omp target update from(mapped)
  }
  CHECK(!on_host && address == (uintptr_t)&mapped);
  CHECK(mapped == 321 && first.value == 2 && last.value == 21);
  puts("ok");
}
