// A bitwise reduction starts from a variable that is mapped only with `from`.
int main(void) {
  unsigned seen = 0, flags[300];
  for (int i = 0; i < 300; i++) flags[i] = 1u << i % 3;
#pragma omp target teams distribute parallel for reduction(| : seen) map(to : flags) map(from : seen)
  for (int i = 0; i < 300; i++) seen |= flags[i];
  return 0;
}
