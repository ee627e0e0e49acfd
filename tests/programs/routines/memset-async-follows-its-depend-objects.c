/* omp_target_memset_async returns its pointer, and runs between the kernels that depend on it. */
#include "check.h"

int main(void) {
  char text[7] = "......";
  omp_depend_t order;
#pragma omp depobj(order) depend(inout : text)
#pragma omp target data map(tofrom : text)
  {
    char *copy = omp_get_mapped_ptr(text, 0);
#pragma omp target nowait depend(inout : text)
    for (int i = 0; i < 6; i++) text[i] = 'a' + i;
    CHECK(omp_target_memset_async(copy + 2, 'x', 3, 0, 1, &order) == copy + 2);
#pragma omp target nowait depend(inout : text)
    text[3]++;
#pragma omp taskwait
    CHECK(strcmp(text, "......") == 0);
  }
  CHECK(strcmp(text, "abxyxf") == 0);
#pragma omp depobj(order) destroy
  puts("ok");
}
