// C++20 coroutines, with symmetric transfer and an exception that crosses a suspension.
#include <coroutine>
#include <cstdio>
#include <exception>

struct Task {
  struct promise_type {
    std::coroutine_handle<> waiting = std::noop_coroutine();
    std::exception_ptr error;
    long value = 0;
    Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    auto final_suspend() noexcept {
      struct Back : std::suspend_always {
        std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) noexcept {
          return self.promise().waiting;
        }
      };
      return Back{};
    }
    void return_value(long result) { value = result; }
    void unhandled_exception() { error = std::current_exception(); }
  };
  std::coroutine_handle<promise_type> handle;
  ~Task() { handle.destroy(); }
  bool await_ready() { return false; }
  auto await_suspend(std::coroutine_handle<> waiting) {
    handle.promise().waiting = waiting;
    return handle;
  }
  long await_resume() {
    if (handle.promise().error)
      std::rethrow_exception(handle.promise().error);
    return handle.promise().value;
  }
};

Task leaf(int n) {
  if (n % 5000 == 7)
    throw n;
  co_return n % 3;
}

Task sum() {
  long total = 0;
  for (int i = 0; i < 20000; i++) {
    try {
      total += co_await leaf(i);
    } catch (int n) {
      total += n;
    }
  }
  co_return total;
}

int main() {
  Task task = sum();
  task.handle.resume();
  std::printf("%ld\n", task.await_resume());
}
