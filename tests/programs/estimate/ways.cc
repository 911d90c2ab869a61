// usage: ways NAME
// Calls `touch` by way of threads, children, exceptions, signals and the like, or ends badly.
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <pthread.h>
#include <string_view>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

namespace {
volatile long data[1000];
volatile std::sig_atomic_t alarms;
std::jmp_buf landing;
} // namespace

#define APART extern "C" __attribute__((noinline))

// 1,000 stores.
APART void touch() {
  for (volatile long &item : data)
    item = 1;
}

APART void *in_thread(void * /*unused*/) {
  touch();
  return nullptr;
}

APART void thrower() { throw 1; }

APART void jumper() { std::longjmp(landing, 1); }

// Its own 1,000 stores come after a callee has left without returning.
APART void after_leaving() {
  try {
    thrower();
  } catch (int) {
    if (setjmp(landing) == 0)
      jumper();
  }
  for (volatile long &item : data)
    item = 2;
}

APART void threads() {
  for (int round = 0; round < 3; round++) {
    pthread_t all[4];
    for (pthread_t &thread : all)
      pthread_create(&thread, nullptr, in_thread, nullptr);
    for (const pthread_t thread : all)
      pthread_join(thread, nullptr);
  }
}

APART void openmp() {
#pragma omp parallel
  touch();
}

APART void child() {
  const bool is_child = fork() == 0;
  touch();
  if (is_child)
    _exit(0);
  wait(nullptr);
}

APART void with_alarms() {
  (void)std::signal(SIGALRM, [](int) { alarms = alarms + 1; });
  const itimerval often = {{0, 200}, {0, 200}};
  setitimer(ITIMER_REAL, &often, nullptr);
  for (int i = 0; i < 300; i++)
    touch();
}

APART void in_library() {
  for (int i = 0; i < 250; i++) {
    timespec now{};
    const timespec start = (clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now), now);
    while (now.tv_sec == start.tv_sec && now.tv_nsec < start.tv_nsec + 1000000)
      clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  }
}

int main(int argc, char **argv) {
  const std::string_view way = argc > 1 ? argv[1] : "";
  touch();
  if (way == "threads")
    threads();
  else if (way == "openmp")
    openmp();
  else if (way == "child")
    child();
  else if (way == "leaving")
    after_leaving();
  else if (way == "alarms")
    with_alarms();
  else if (way == "library")
    in_library();
  else if (way == "plugin")
    reinterpret_cast<void (*)()>(dlsym(dlopen("./plugin.so", RTLD_NOW), "plugged"))();
  else if (way == "input")
    while (std::getchar() != EOF)
      touch();
  else if (way == "crash")
    (void)std::raise(SIGKILL);
  else if (way == "interrupt")
    kill(getppid(), SIGINT), pause();
  else if (way == "endless")
    while (true)
      touch();
  return std::puts("done") < 0;
}
