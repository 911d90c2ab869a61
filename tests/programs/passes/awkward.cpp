// What is hardest on an IR API: exceptions, coroutines, asm goto, computed goto, vectors, atomics,
// wide numbers, aliases and metadata operands.
#include <atomic>
#include <coroutine>
#include <cstdio>

struct Noisy {
  ~Noisy() { std::puts("unwound"); }
};

[[gnu::noinline]] void maybe_throw(int n) {
  if (n % 3 == 0) throw n;
}

[[gnu::noinline]] int catches(int limit) {
  int sum = 0;
  for (int i = 1; i < limit; ++i) {
    try {
      Noisy noisy;
      maybe_throw(i);
      maybe_throw(i + 1);
      sum += i;
    } catch (int thrown) {
      sum -= thrown;
    }
  }
  return sum;
}

struct Counter {
  struct promise_type {
    int value;
    Counter get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(int next) { return value = next, std::suspend_always{}; }
    void return_void() {}
    void unhandled_exception() {}
  };
  std::coroutine_handle<promise_type> handle;
};

[[gnu::noinline]] Counter count() {
  for (int i = 5;; ++i) co_yield i;
}

[[gnu::noinline]] int jumps(int n) {
  asm goto("testl %0, %0; jz %l1" : : "r"(n) : "cc" : zero);
  return std::puts("not zero") > 0;
zero:
  return 7;
}

[[gnu::noinline]] int interprets(const char *code) {
  static void *labels[] = {&&stop, &&add, &&twice};
  int value = 0;
  goto *labels[*code++ - '0'];
add:
  value += 3;
  goto *labels[*code++ - '0'];
twice:
  value *= 2;
  goto *labels[*code++ - '0'];
stop:
  return value;
}

[[gnu::noinline]] int switches(int n) {
  int result = n;
  switch (n) {
  case 1: case 40: case 900: break;
  case 2: result = std::puts("two") > 0; break;
  default: result = std::puts("other") < 0;
  }
  return result + 1;
}

typedef int Lanes __attribute__((vector_size(16)));
[[gnu::noinline]] Lanes reversed(Lanes lanes) { return __builtin_shufflevector(lanes, lanes, 3, 2, 1, 0); }

[[gnu::noinline]] double strict(double x) {
#pragma STDC FENV_ACCESS ON
  return x / 3;
}

extern "C" [[gnu::noinline]] unsigned __int128 wide(unsigned __int128 x) { return x ^ ((unsigned __int128)5 << 70 | 9); }
extern "C" unsigned __int128 wide_alias(unsigned __int128) __attribute__((alias("wide")));

std::atomic<int> shared;

int main(int argc, char **) {
  Counter counter = count();
  counter.handle.resume();
  counter.handle.resume();
  int expected = shared.fetch_add(argc) + 1;
  shared.compare_exchange_strong(expected, 4);
  int total = catches(argc + 6) + counter.handle.promise().value;
  total += jumps(argc) + jumps(argc - 1) + interprets("12120");
  for (int n : {1, 2, 40, 3}) total += switches(n * argc);
  std::printf("%d %d %d %Lf %d\n", total, shared.load(), reversed(Lanes{1, 2, 3, argc})[0],
              strict(argc) * 1.5L, (int)(wide_alias(argc) >> 70));
  counter.handle.destroy();
}
