// Loops whose machine code does not line up with their blocks. The macro SHAPE picks one.
#include <stdio.h>

enum { ROUNDS = 300000 };
static unsigned char bytes[ROUNDS];
static volatile int sink;

static void nothing(unsigned unused) {}
static void (*volatile pointer)(unsigned) = nothing;

int main(void) {
  unsigned seed = 1;
  for (unsigned i = 0; i < ROUNDS; i++) {
    seed = seed * 1103515245U + 12345U;
#if SHAPE == 0
    // The back end schedules this ahead of the block's marker.
    pointer(i % 7 + i % 11 + i % 13);
#elif SHAPE == 1
    // The prologue and the next loop's start lie on the way out of this one.
    bytes[i] = i > 99 && seed >> 29 ? bytes[i - 99] : 'a' + (seed >> 16) % 26;
#else
    // This becomes a tree of comparisons, of which each round takes one way.
    switch (1U << (seed >> 29) * 3) {
#define CASE(n) case 1U << 3 * (n): sink = sink * (n) + 1; break;
      CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7)
    default: break;
    }
#endif
  }
  int total = 0;
#pragma nounroll
  for (int k = 0; k < 9; k += 3)
    total += printf("%d %p\n", k, (void *)bytes) + puts("x");
  return total < 0;
}
