// Keeps regions balanced through longjmp and swapcontext, which tell the frames nothing.
#include "frames.h"

WEAK_UNWINDER_FUNCTION(_Unwind_Backtrace);
WEAK_UNWINDER_FUNCTION(_Unwind_GetCFA);

struct HIDDEN Walk {
  Change change;
  uintptr_t targets[2]; // the stack pointer to stop at, in each reading of a jump buffer
  uintptr_t pc, sp;     // of the frame seen last
  uintptr_t *seen;      // if set, frames are listed here and not changed
  size_t count;
};

// A frame's extent is known only when its caller is seen, so each call settles the frame before.
RUNTIME _Unwind_Reason_Code __pimcc1_visit_frame(_Unwind_Context *frame, void *state) {
  Walk &walk = *static_cast<Walk *>(state);
  int was_interrupted = 0;
  const uintptr_t pc = position(frame, &was_interrupted), sp = weak_Unwind_GetCFA(frame);
  // The kernel's signal frame may span the gap between two stacks.
  bool is_target = false;
  for (const uintptr_t target : walk.targets)
    is_target |= walk.count && !was_interrupted && walk.sp <= target && target < sp;
  if (walk.seen)
    walk.seen[walk.count] = pc;
  else if (walk.count && walk.change != RESUME)
    __pimcc1_change_frame(walk.pc, is_target ? LAND : walk.change);
  walk.pc = pc;
  walk.sp = sp;
  walk.count++;
  return is_target ? _URC_END_OF_STACK : _URC_NO_REASON;
}

LOCAL size_t walk_stack(Change change, uintptr_t target, uintptr_t other_target, uintptr_t *seen) {
  Walk walk{change, {target, other_target}, 0, 0, seen, 0};
  if (is_linked(weak_Unwind_Backtrace))
    weak_Unwind_Backtrace(__pimcc1_visit_frame, &walk);
  return walk.count;
}

// Stands in for `jump`, a member of the longjmp family.
RUNTIME void __pimcc1_wrap_longjmp(uintptr_t *buffer, int value, void (*jump)(uintptr_t *, int)) {
  // A program with no unwinder may have a longjmp of its own, and no threads.
  if (is_linked(weak_Unwind_Backtrace)) {
    // musl saves the stack pointer as it is; glibc scrambles it with a secret of the thread.
    const uintptr_t saved = buffer[6];
    uintptr_t secret = 0;
    __asm__ volatile("mov %%fs:0x30,%0" : "=r"(secret));
    walk_stack(DROP, saved, __builtin_rotateright64(saved, 17) ^ secret, nullptr);
  }
  jump(buffer, value);
}

RUNTIME void __pimcc1_before_builtin_longjmp(const uintptr_t *buffer) {
  walk_stack(DROP, buffer[2], 0, nullptr);
}

RUNTIME void __pimcc1_after_setjmp(int result) {
  if (result)
    __pimcc1_change_frame(reinterpret_cast<uintptr_t>(__builtin_return_address(0)) - 1, RESTART);
}

RUNTIME void __pimcc1_suspend() { walk_stack(SUSPEND, 0, 0, nullptr); }

RUNTIME void __pimcc1_resume() {
  size_t count = walk_stack(RESUME, 0, 0, nullptr);
  auto *frames = static_cast<uintptr_t *>(__builtin_alloca((count + 1) * sizeof(uintptr_t)));
  for (count = walk_stack(RESUME, 0, 0, frames); count > 0; count--)
    __pimcc1_change_frame(frames[count - 1], RESUME);
}

// Stands in for swapcontext, and for setcontext, which ignores a second argument.
RUNTIME int __pimcc1_wrap_switch(void *first, void *second, int (*switch_stack)(void *, void *)) {
  __pimcc1_suspend();
  const int result = switch_stack(first, second);
  __pimcc1_resume();
  return result;
}
