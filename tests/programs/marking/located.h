#include <assert.h>

inline int positive(int n) {
  assert(n > 0);
  return n;
}
