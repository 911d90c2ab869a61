// The argument picks a way to enter and leave the functions named `kernel_*`.
#include <pthread.h>
#include <setjmp.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CASE(name) if (argc == 2 && !strcmp(argv[1], name))

static volatile int sink;
static jmp_buf landing;

extern "C" {
// Small enough to be inlined, unless a flag names it.
void kernel_leaf() { sink = sink + 1; }

void kernel_recursive(int depth, void (*at_bottom)()) {
  if (depth == 0) return at_bottom();
  kernel_recursive(depth - 1, at_bottom);
  sink = depth;
}

__attribute__((noinline)) void measured() { kernel_leaf(); }
}

static void *worker(void *) {
  kernel_recursive(3, kernel_leaf);
  return nullptr;
}

int main(int argc, char **argv) {
  CASE("recursion") kernel_recursive(1000, kernel_leaf), kernel_leaf();
  CASE("roi-inside") kernel_leaf(), kernel_recursive(2, measured);
  CASE("exception") {
    try {
      kernel_recursive(5, [] { throw 1; });
    } catch (int) {
      kernel_leaf();
    }
  }
  CASE("longjmp") {
    if (!setjmp(landing)) kernel_recursive(5, [] { longjmp(landing, 1); });
    kernel_leaf();
  }
  CASE("thread") kernel_recursive(1, [] {
    pthread_t thread;
    pthread_create(&thread, nullptr, worker, nullptr);
    pthread_join(thread, nullptr);
  });
  CASE("fork") {
    const pid_t parent = getpid();
    kernel_recursive(2, [] { fork(), wait(nullptr); });
    if (getpid() != parent) _exit(0);
  }
}
