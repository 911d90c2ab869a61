#include "sample.h"
#include <zstd.h>

int main(void) {
  int failures = 0;
  fill();
  for (int level = 1; level <= 19; level += 6) {
    const size_t size = ZSTD_compress(packed, sizeof packed, plain, SIZE, level);
    failures += ZSTD_decompress(unpacked, SIZE, packed, size) != SIZE;
    failures += report(level, size);
  }
  return failures;
}
