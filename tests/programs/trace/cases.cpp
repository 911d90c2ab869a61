// The first argument picks a case. Each runs inside the ROI and the region (1, 1).
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "marker.h"

#define CASE(name) if (!strcmp(argv[1], name))

namespace demo {
__attribute__((noinline)) void opens(int block) { START(0xa, block); }
__attribute__((noinline)) void closes(int block) { END(0xb, block); }
}  // namespace demo

// Each tick asks for the next. A repeating timer could outrun a slow tracer, and starve the program.
constexpr int TICKS = 1500, MICROSECONDS_APART = 200;
static volatile long ticks;
static void tick(int) {
  regions(0x51, 1);
  ticks = ticks + 1;
  if (ticks < TICKS) ualarm(MICROSECONDS_APART, 0);
}

static void *work(void *function) {
  regions((uint64_t)function, 1500);
  return nullptr;
}

static void *work_and_hang(void *done) {
  regions(7, 5);
  pthread_barrier_wait((pthread_barrier_t *)done);
  for (;;) pause();
}

static void *replace_program(void *program) {
  regions(8, 2);
  execl((char *)program, (char *)program, "count", "3", nullptr);
  abort();
}

static void awkward_code() {
  uint64_t immediate, rax = 1025;
  __asm__ volatile("movabs $0x1122db8766334455, %0" : "=r"(immediate));
  if (immediate >> 24 != 0x1122db8766) abort();
  START(9, 9);
  // Branches over the instruction that the tracer diverts.
  __asm__ volatile("jmp 1f; mov $77, %%eax; 1: xchg %%bx, %%bx" : "+a"(rax) : "b"(9L), "c"(9L));
  if (rax != 0) abort();
}

int main(int, char **argv) {
  pthread_t threads[3];
  int status;
  CASE("switches") regions(5, 3);
  MARK(1, 5, 6);
  START(1, 1);
  CASE("count") regions(0xfedcba9876543210, atol(argv[2]));
  CASE("awkward") awkward_code();
  CASE("mismatch") demo::opens(3), demo::closes(3);
  CASE("empty") { END(1, 1); }
  CASE("wrong-side") { MARK(1026, 4, 1); MARK(1027, 4, 0); }
  CASE("wrong-kind") { MARK(1026, 4, 1); END(4, 1); }
  CASE("unknown") MARK(99, 0, 0);
  CASE("two-rois") MARK(2, 0, 0);
  CASE("switches") {
    regions(5, 1), regions(5, 1);
    MARK(1026, 6, 1);
    MARK(4, 7, 0xb5000006);
    MARK(4, 7, 0xb5000007);
    MARK(1027, 6, 1);
  }
  CASE("exit") puts("out"), exit(3);
  CASE("killed") regions(2, 4), raise(SIGKILL);
  CASE("own-trap") __asm__ volatile("int3");
  CASE("hang") regions(2, 2000), pause();
  CASE("terminate-tracer") kill(getppid(), SIGTERM), pause();
  CASE("threads") {
    for (long i = 0; i < 3; i++) pthread_create(&threads[i], nullptr, work, (void *)(i + 1));
    for (pthread_t thread : threads) pthread_join(thread, nullptr);
  }
  CASE("cancel") {
    static pthread_barrier_t done;
    pthread_barrier_init(&done, nullptr, 3);
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], nullptr, work_and_hang, &done);
    pthread_barrier_wait(&done);
    pthread_cancel(threads[0]);
    pthread_join(threads[0], nullptr);
  }
  CASE("fork") {
    if (fork() == 0) {
      raise(SIGSTOP);
      regions(4, 1);
      _exit(0);
    }
    pid_t child = waitpid(-1, &status, WUNTRACED);
    if (!WIFSTOPPED(status) || kill(child, SIGCONT) || wait(&status) != child || status) abort();
    if (system("exit 0")) abort();
  }
  CASE("fork-and-end") if (fork() != 0) wait(&status), _exit(0);
  CASE("exec") pthread_create(threads, nullptr, replace_program, argv[0]), pause();
  CASE("signals") {
    signal(SIGALRM, tick);
    ualarm(MICROSECONDS_APART, 0);
    long rounds = 0;
    for (; ticks < TICKS; rounds++) regions(3, 10);
    printf("%ld\n", 4 + 20 * rounds + 2 * ticks);
  }
#ifndef STATIC
  CASE("dlopen") for (int i = 0; i < 2; i++) {
    void *library = dlopen(argv[2], RTLD_NOW);
    ((void (*)())dlsym(library, "library_work"))();
    dlclose(library);
  }
#endif
  END(1, 1);
  MARK(2, 5, 6);
  CASE("switches") regions(5, 3);
}
