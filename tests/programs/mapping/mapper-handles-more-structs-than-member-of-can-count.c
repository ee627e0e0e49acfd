/* A mapper on 75,000 structs overflows the 16-bit MEMBER_OF field. Every struct is still attached,
   copied both ways and unmapped. */
#include "check.h"

enum { COUNT = 75000 };
typedef struct { int weight, *item; } Node;
#pragma omp declare mapper(Node n) map(n.weight, n.item, n.item[0 : 1])

static Node nodes[COUNT];
static int items[COUNT][2];

int main(void) {
  for (int i = 0; i < COUNT; i++) items[i][0] = i, nodes[i] = (Node){i % 7, items[i]};
#pragma omp target data map(nodes)
  {
    for (int i = 0; i < COUNT; i++) items[i][0] = nodes[i].weight = -1;
#pragma omp target map(nodes)
    for (int i = 0; i < COUNT; i++) *nodes[i].item += nodes[i].weight++;
    for (int i = 0; i < COUNT; i++) CHECK(items[i][0] == -1 && nodes[i].weight == -1);
  }
  for (int i = 0; i < COUNT; i++) {
    CHECK(items[i][0] == i + i % 7 && nodes[i].weight == i % 7 + 1 && nodes[i].item == items[i]);
    CHECK(!omp_target_is_present(&nodes[i], 0) && !omp_target_is_present(items[i], 0));
  }
  puts("ok");
}
