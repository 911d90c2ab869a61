#include "sample.h"
#include <zlib.h>

int main(void) {
  int failures = 0;
  fill();
  for (int level = 0; level <= 9; level += 3) {
    uLongf size = sizeof packed, original = SIZE;
    failures += compress2(packed, &size, plain, SIZE, level) != Z_OK;
    failures += uncompress(unpacked, &original, packed, size) != Z_OK;
    failures += report(level, size);
  }
  return failures;
}
