// Leaves five frames over and over, with a throw or a longjmp: unwind_loop throw|jump|return TIMES
#include <csetjmp>
#include <cstdlib>
#define KEEP __attribute__((noinline))

static std::jmp_buf buffer;
static volatile int work;

KEEP static void fifth(char how) {
  if (how == 't')
    throw 1;
  if (how == 'j')
    std::longjmp(buffer, 1); // NOLINT(cert-err52-cpp)
}

template <int DEPTH> KEEP static void descend(char how) {
  if constexpr (DEPTH == 1)
    fifth(how);
  else
    descend<DEPTH - 1>(how);
  work = work + 1;
}

KEEP static void attempt(char how) {
  try {
    if (how != 'j' || !setjmp(buffer)) // NOLINT(cert-err52-cpp)
      descend<4>(how);
  } catch (int) {
    work = 0;
  }
}

int main(int argc, char **argv) {
  if (argc != 3)
    return 2;
  for (long left = std::strtol(argv[2], nullptr, 10); left > 0; left--)
    attempt(argv[1][0]);
}
