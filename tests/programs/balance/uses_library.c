// Calls library.c, which is linked or else loaded from ./library.so, and also jumps itself.
#include <dlfcn.h>
#include <setjmp.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef LOADS
#define FROM_LIBRARY(name) ((__typeof__(&name))dlsym(dlopen("./library.so", RTLD_NOW), #name))
#else
#define FROM_LIBRARY(name) name
#endif

void fail(void);
int protect(void (*body)(void));
int spawn(void);

static jmp_buf own;
static volatile int work;

__attribute__((noinline)) static void leave(void) { longjmp(own, 1); }

static void body(void) {
  if (!setjmp(own))
    leave();
  while (++work % 3)
    FROM_LIBRARY(fail)();
}

int main(void) {
  for (int i = 0; i < 4; i++)
    printf("%d\n", FROM_LIBRARY(protect)(body));
  (void)fflush(stdout);
  if (FROM_LIBRARY(spawn)() == 0)
    _exit(0);
  wait(NULL);
}
