/* Include after check.h. */

/* The process's peak resident memory. Unlike getrusage, this leaves out what came before exec. */
static long peak_kib(void) {
  char line[256];
  long peak = 0;
  FILE *status = fopen("/proc/self/status", "r");
  CHECK(status);
  while (fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &peak);
  fclose(status);
  CHECK(peak > 0);
  return peak;
}
