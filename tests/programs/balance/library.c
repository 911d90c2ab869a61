// A library that pimcc does not build. It jumps over its caller's frames, and forks.
#include <setjmp.h>
#include <unistd.h>

static jmp_buf buffer;

void fail(void) { longjmp(buffer, 1); }

int protect(void (*body)(void)) {
  if (setjmp(buffer))
    return 1;
  body();
  return 0;
}

int spawn(void) { return fork(); }
