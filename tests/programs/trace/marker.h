// Markers written by hand, so that the tracer is tested apart from the compiler.
#include <stdint.h>
#include <stdlib.h>

// Aborts unless the marker replies 0 in rax and leaves the arguments and the carry flag alone.
#define MARK(command, function, block)                                          \
  do {                                                                          \
    uint64_t a, b = (function), c = (block), b0 = b, c0 = c;                    \
    char carry;                                                                 \
    __asm__ volatile("mov %4, %%eax; stc; xchg %%bx, %%bx; setc %3"             \
                     : "=&a"(a), "+b"(b), "+c"(c), "=r"(carry)                  \
                     : "i"(command)                                             \
                     : "memory", "cc");                                         \
    if (a != 0 || b != b0 || c != c0 || !carry) abort();                        \
  } while (0)

#define START(function, block) MARK(1024, function, block)
#define END(function, block) MARK(1025, function, block)

static inline void regions(uint64_t function, long count) {
  for (long block = 0; block < count; block++) {
    START(function, block);
    END(function, block);
  }
}
