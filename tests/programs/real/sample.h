// Input for the compressors, and a digest of their output.
#include <stdio.h>
#include <string.h>

enum { SIZE = 300000 };
static unsigned char plain[SIZE], packed[2 * SIZE], unpacked[SIZE];

static void fill(void) {
  unsigned state = 1;
  for (size_t i = 0; i < SIZE; i++) {
    state = state * 1103515245U + 12345U;
    plain[i] = i > 99 && state >> 29 ? plain[i - 99] : 'a' + (state >> 16) % 26;
  }
}

// Prints what identifies the packed bytes, and returns whether they unpacked wrongly.
static int report(int level, size_t size) {
  unsigned digest = 0;
  for (size_t i = 0; i < size; i++)
    digest = digest * 31 + packed[i];
  printf("level %d: %zu bytes, digest %08x\n", level, size, digest);
  return memcmp(plain, unpacked, SIZE) != 0;
}
