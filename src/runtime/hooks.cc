// Calls the user's hooks for --pim-marker=call.
#include "runtime.h"

extern "C" {
void pimcc_region_start(uint64_t function, uint64_t block);
void pimcc_region_end(uint64_t function, uint64_t block);
int *__errno_location();
THREAD_LOCAL bool __pimcc1_in_hook;
}

// A hook may use marked code, such as a C++ container, and may change errno.
RUNTIME void __pimcc1_hook(uint64_t function, uint64_t block, bool ends) {
  if (__pimcc1_in_hook)
    return;
  __pimcc1_in_hook = true;
  const int error = *__errno_location();
  (ends ? pimcc_region_end : pimcc_region_start)(function, block);
  *__errno_location() = error;
  __pimcc1_in_hook = false;
}
