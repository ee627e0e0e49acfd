/* Include after check.h. */

/* A number in /proc/self/status, such as "Threads" or the kibibytes of "VmRSS". Unlike getrusage, the peak
   "VmHWM" leaves out what came before exec. */
static long process_status(const char *key) {
  char line[256];
  long value = 0;
  FILE *status = fopen("/proc/self/status", "r");
  CHECK(status);
  while (fgets(line, sizeof line, status))
    if (!strncmp(line, key, strlen(key))) value = atol(line + strlen(key) + 1);
  fclose(status);
  CHECK(value > 0);
  return value;
}
