/* Preloaded, this makes every write to a file under OFFRAMP_CACHE_DIR fail after its first bytes. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ROOM = 10 };

ssize_t write(int file, const void *bytes, size_t count) {
  char link[64], path[PATH_MAX] = "";
  const char *folder = getenv("OFFRAMP_CACHE_DIR");
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  if (readlink(link, path, sizeof path - 1) > 0 && !strncmp(path, folder, strlen(folder))) {
    if (lseek(file, 0, SEEK_CUR) > 0) {
      puts("the disk is full");
      errno = ENOSPC;
      return -1;
    }
    if (count > ROOM) count = ROOM;
  }
  return syscall(SYS_write, file, bytes, count);
}
