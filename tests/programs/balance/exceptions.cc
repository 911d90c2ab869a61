// Cleanups, rethrow, frames with no handler, throws from library code, and a catch inside one.
#include <cstdio>
#include <functional>
#include <istream>
#include <stdexcept>
#include <string>
#include <vector>
#define KEEP __attribute__((noinline))

static int cleaned;
struct Guard {
  KEEP ~Guard() { cleaned++; }
};

KEEP int thrower(int n) {
  if (n % 3 == 0)
    throw std::runtime_error("three");
  return n % 3 == 1 ? std::vector<int>(2).at(n + 2) : n;
}

KEEP double no_handler(int n, double x) {
  double sum = 0;
  for (int i = 0; i < n + 2; i++)
    sum += (x > i ? x : 1.5) * thrower(n + i * 3) + 1;
  return sum;
}

KEEP int with_cleanups(int n) {
  Guard outer;
  for (int i = 0; i < 3; i++) {
    Guard inner;
    std::string text(40, 'x');
    n += static_cast<int>(no_handler(n, n)) % 2;
  }
  return n;
}

KEEP int rethrows(int n) {
  try {
    return with_cleanups(n % 7) + 1;
  } catch (const std::out_of_range &) {
    throw;
  } catch (const std::runtime_error &) {
    throw n;
  }
}

KEEP int deep(int n) { return n ? deep(n - 1) * 2 + cleaned : thrower(0); }

struct Failing : std::streambuf {
  int_type underflow() override { return thrower(0) + 1; }
};

struct ThrowsInside {
  ~ThrowsInside() {
    try {
      thrower(3);
    } catch (...) {
      cleaned += 100;
    }
  }
};

int main() {
  int caught = 0;
  for (int n = 0; n < 6; n++) {
    for (int again = 0; again < 2; again++) {
      try {
        ThrowsInside nested;
        std::function<int(int)> call = rethrows;
        caught += call(n) % 5;
      } catch (int) {
        caught += 10;
      } catch (const std::exception &) {
        caught += 1000;
      }
    }
  }
  try {
    deep(200);
  } catch (...) {
    caught++;
  }
  Failing failing;
  std::istream stream(&failing);
  stream >> caught;
  std::printf("%d %d %d\n", caught, cleaned, stream.bad());
}
