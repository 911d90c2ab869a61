// Everything that a split could change: addresses, names that LLVM knows, sections and local data.
int printf(const char *, ...);
#define KEEP __attribute__((noinline))

static const char *const none = "\0none";
static volatile double input = -2;
static _Thread_local int per_thread = 5;
extern int absent(void) __attribute__((weak));
__attribute__((weak)) int replaceable = 1;

KEEP const char *early(void) { return none; }
// NOLINTBEGIN(clang-diagnostic-incompatible-library-redeclaration,bugprone-reserved-identifier)
KEEP static double sqrt(double x) { return x + 100; }
KEEP static double fabs(double x) { return x * 7; }
extern const char __start_own_code[], __stop_own_code[];
// NOLINTEND(clang-diagnostic-incompatible-library-redeclaration,bugprone-reserved-identifier)

KEEP static int counter(void) {
  static int calls = 40;
  return ++calls + per_thread++;
}
int other_name(void) __attribute__((alias("counter")));

__attribute__((section("own_code"))) KEEP int first_in_section(int x) { return x + counter(); }

KEEP static const char *word(int which) {
  switch (which) {
  case 0: return "zero";
  case 1: return "one";
  case 2: return "two";
  default: return none;
  }
}

__attribute__((constructor)) static void before_main(void) { replaceable += counter(); }
__attribute__((used, retain)) static int retained(void) { return 3; }
__attribute__((section("own_code"))) KEEP int last_in_section(int x) { return x * counter(); }

static int pointed_to(void) { return 8; }
int (*volatile pointer)(void) = pointed_to;

KEEP static void report(int count) {
  const int table[] = {3, 1, 4, 1, 5, 9, 2, 6};
  printf("%d %d %s %d\n", early() == none, word(count + 9) == none, word(count), table[count]);
}

int main(int count, char **arguments) {
  report(count);
  printf("%g %g %d %d\n", sqrt(input), fabs(input), absent ? absent() : -1, replaceable + per_thread);
  printf("%d %d\n", (const char *)first_in_section == __start_own_code,
         (const char *)last_in_section < __stop_own_code);
  return other_name() + pointer() + !arguments;
}
