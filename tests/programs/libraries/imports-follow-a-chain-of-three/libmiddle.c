#pragma omp begin declare target
extern int ones;
int bottom(void);

int tens = 10;
int middle(void) {
  int below = bottom();
  tens += 10;
  return below + 100 * ones;
}
#pragma omp end declare target
