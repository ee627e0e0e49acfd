// A kernel that uses three things that no GPU has.
#include <cstdio>
#include <cstdlib>

int main(int count, char **) {
  char text[8] = "12";
#pragma omp target map(count, text)
  count = snprintf(text, 8, "%d", count) + rand() + (fopen(text, "r") != nullptr);
}
