// Access patterns whose counts follow from their source. Each function is one.
#include <stdint.h>
#include <string.h>

#define PATTERN __attribute__((noinline)) static void

enum { LINE = 64, LINES = 1 << 16, FEW_LINES = 2048 };

struct line {
  volatile uint64_t value;
  char rest[LINE - sizeof(uint64_t)];
};

static _Alignas(4096) struct line first[LINES], second[LINES], few[FEW_LINES], target[FEW_LINES];
static volatile size_t odd_size = 1000 * LINE + 1;

// 4 MB of stores, of which the last level keeps half.
PATTERN write_once(void) {
  for (uint64_t i = 0; i < LINES; i++)
    first[i].value = (i * 40509 + 12345) % LINES;
}

// Each load waits for the one before it.
PATTERN chase(void) {
  for (uint64_t i = 0, at = 0; i < LINES / 8; i++)
    at = first[at].value;
}

// As many loads, which do not.
PATTERN scan(void) {
  for (int i = 0; i < LINES / 8; i++)
    (void)second[i].value;
}

// 128 KB, which is too much for the first level and fits the second.
PATTERN sweep_ten_times(void) {
  for (int i = 0; i < 10 * FEW_LINES; i++)
    (void)few[i % FEW_LINES].value;
}

// Nine lines take turns in one set of eight ways.
PATTERN conflict(void) {
  for (size_t i = 0; i < 900; i++)
    (void)few[i % 9 * 64].value;
}

PATTERN update(void) {
  for (int i = 0; i < 1000; i++)
    __atomic_fetch_add(&few[i].value, 1, __ATOMIC_RELAXED);
}

PATTERN copy(size_t size) { memmove(target, few, size); }

PATTERN clear(size_t size) { memset(target, 1, size); }

PATTERN straddle(void) {
  typedef volatile uint64_t __attribute__((aligned(1))) unaligned;
  (void)*(unaligned *)((char *)&second[LINES - 2] + LINE - 4);
}

PATTERN compute(void) {
  double x = 1;
  for (int i = 0; i < 100000; i++)
    x = x / 3 + 1;
  target[0].value = (uint64_t)x;
}

int main(void) {
  write_once();
  chase();
  scan();
  sweep_ten_times();
  conflict();
  update();
  copy(odd_size);
  clear(odd_size);
  straddle();
  compute();
  return target[1].value == 0;
}
