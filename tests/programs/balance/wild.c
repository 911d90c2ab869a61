// A handler jumps out after a call to a wild address. With an argument, the stack is corrupt too.
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>

static sigjmp_buf out;
static void (*volatile wild)(void) = (void (*)(void))0x1234;

static void handler(int signal) { siglongjmp(out, signal); }

__attribute__((noinline)) static void call_wildly(int corrupts) {
  void **frame = (void **)__builtin_frame_address(0);
  if (corrupts)
    *frame = (void *)0x7ffffffff000; // the caller's frame pointer now leads nowhere
  wild();
  puts("not reached");
}

__attribute__((noinline)) static void between(int corrupts) {
  call_wildly(corrupts);
  puts(__builtin_frame_address(0) ? "not reached" : "");
}

int main(int argc, char **argv) {
  (void)signal(SIGSEGV, handler);
  for (volatile int i = 0; i < 2; i++)
    if (!sigsetjmp(out, 1))
      between(argc > 1);
  puts("survived");
}
