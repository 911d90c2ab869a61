#include <setjmp.h>

static jmp_buf buffer;

void old_leave(void) { longjmp(buffer, 1); }

int old_protect(void (*body)(void)) {
  if (setjmp(buffer))
    return 1;
  body();
  return 0;
}
