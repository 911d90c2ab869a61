// Gives a program built for gem5 under KVM an ordinary file, `device`, in place of /dev/mem.
#include <fcntl.h>
#include <string.h>

int open(const char *path, int flags, ...) {
  return strcmp(path, "/dev/mem") == 0 ? openat(AT_FDCWD, "device", flags) : -1;
}
