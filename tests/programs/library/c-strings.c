/* string.h, ctype.h and stdlib.h give a kernel the host's results. */
#include <ctype.h>
#include <strings.h>

#include "check.h"

#define RESULTS 32

#pragma omp begin declare target
static int sign(int n) { return (n > 0) - (n < 0); }
static int at(const void *found, const char *start) { return found ? (int)((const char *)found - start) : -1; }
static int ascending(const void *left, const void *right) { return *(const int *)left - *(const int *)right; }

static void evaluate(const char *text, int n, int *got, char *made) {
  const char *tail = text + n;
  *got++ = strlen(tail), *got++ = strnlen(tail, 5);
  *got++ = sign(strcmp(text, tail)), *got++ = sign(strncmp(tail, "an", 2)), *got++ = sign(memcmp(tail, "an", 2));
  *got++ = sign(strcasecmp(tail, "NANA Split")), *got++ = sign(strncasecmp(tail, "ANz", n));
  *got++ = at(strchr(tail, 'a'), text), *got++ = at(strrchr(tail, 'n'), text), *got++ = at(strchr(tail, 0), text);
  *got++ = at(memchr(text, 's', n), text), *got++ = at(strstr(tail, "na "), text), *got++ = at(strpbrk(tail, "bp"), text);
  *got++ = strspn(tail, "an"), *got++ = strcspn(tail, " ");

  memset(made, '#', 64);
  strncat(strcat(strcpy(made, tail), "|"), text, n);
  strncpy(made + 40, tail, 8);
  memmove(made + 2, made, 6);
  char *rest, *copy = strdup(text);
  int tokens = 0;
  for (char *token = strtok_r(copy, "a ", &rest); token; token = strtok_r(NULL, "a ", &rest)) tokens = tokens * 7 + strlen(token);
  copy = realloc(copy, 5000);
  *got++ = tokens + copy[2];
  free(copy);

  unsigned classes = 0;
  for (int c = EOF; c < 256; c++) {
    int tests[] = {isalpha(c), isdigit(c), isspace(c), ispunct(c), isxdigit(c), iscntrl(c), (isupper)(c), (isprint)(c)};
    for (int k = 0; k < 8; k++) classes = classes * 3 + !!tests[k];
    classes += toupper(c) + 2 * tolower(c);
  }
  *got++ = classes;

  int keys[9], wanted = n;
  for (int i = 0; i < 9; i++) keys[i] = (i * 5 + n) % 11;
  qsort(keys, 9, sizeof *keys, ascending);
  memcpy(got, keys, sizeof keys), got += 9;
  wanted += 3;
  *got++ = at(bsearch(&wanted, keys, 9, sizeof *keys, ascending), (char *)keys);
  *got++ = labs(3L - n);
}
#pragma omp end declare target

int main(void) {
  char text[] = "banana split", made[10][64], wanted_made[64];
  int got[10][RESULTS] = {0};
#pragma omp target teams distribute parallel for map(to : text) map(got) map(from : made)
  for (int n = 0; n < 10; n++) evaluate(text, n, got[n], made[n]);
  for (int n = 0; n < 10; n++) {
    int wanted[RESULTS] = {0};
    evaluate(text, n, wanted, wanted_made);
    for (int i = 0; i < RESULTS; i++) CHECK(got[n][i] == wanted[i] || !fprintf(stderr, "result %d of %d: ", i, n));
    CHECK(!memcmp(made[n], wanted_made, 64));
  }
  puts("ok");
}
