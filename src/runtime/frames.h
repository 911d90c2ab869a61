// Ending and restarting the regions of a stack frame.
#pragma once
#include "runtime.h"
#include <unwind.h>

// Declares `weak_NAME`, which is null where no unwinder is linked. A plain weak declaration would
// weaken the program's own references too.
#define WEAK_UNWINDER_FUNCTION(name)                                                               \
  extern "C" decltype(name) weak##name __asm__(".Lweak" #name);                                    \
  __asm__(".weakref .Lweak" #name "," #name)

template <class Function> LOCAL bool is_linked(Function *function) {
  __asm__("" : "+r"(function));
  return function != nullptr;
}

enum Change : uint8_t {
  DROP,    // the frame is gone: end everything
  LAND,    // control goes on elsewhere in the frame: end its blocks and loops
  RESTART, // the opposite of LAND
  SUSPEND, // another stack takes over: end its regions, but stay in the region of interest
  RESUME,  // the opposite of SUSPEND
};

// Applies `change` to what is open in the frame that stands at `pc`. Unmarked frames hold nothing.
extern "C" HIDDEN void __pimcc1_change_frame(uintptr_t pc, Change change);

WEAK_UNWINDER_FUNCTION(_Unwind_GetIPInfo);

// An address within the instruction at which the frame stands.
LOCAL uintptr_t position(_Unwind_Context *frame, int *was_interrupted) {
  const uintptr_t next = weak_Unwind_GetIPInfo(frame, was_interrupted);
  return *was_interrupted ? next : next - 1;
}
