// Children that return through the frames of their parent: of fork, called through a pointer too
// and from a deep stack, of vfork, and of daemon.
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#define KEEP __attribute__((noinline))

static pid_t (*volatile indirect)(void) = fork;
static volatile int work, rounds = 1;

KEEP static pid_t descend(int depth) {
  pid_t child = 0;
  for (int i = 0; i < rounds; i++) {
    child = depth > 1 ? descend(depth - 1) : depth ? indirect() : fork();
    work++;
  }
  return child;
}

KEEP static void run_true(void) {
  if (vfork() == 0) { // NOLINT(bugprone-unsafe-functions)
    execlp("true", "true", NULL);
    _exit(1);
  }
}

int main(void) {
  int status = 0;
  for (int depth = 0; depth < 200; depth = depth * 10 + 1) {
    if (descend(depth) == 0)
      exit(work);
    wait(&status);
    printf("%d\n", status);
    (void)fflush(stdout);
  }
  run_true();
  wait(&status);
  if (fork() == 0)
    exit(daemon(1, 1) + descend(0) * 0);
  wait(NULL);
  return status;
}
