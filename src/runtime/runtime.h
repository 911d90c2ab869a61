// Support code that marked objects carry, so that they link with any compiler. build.rs turns each
// .cc file into assembly. Every symbol is hidden and in a COMDAT group, so a program or library
// keeps one copy and exports nothing. The 1 in each name is the version of their contract.
#pragma once
#include <stddef.h>
#include <stdint.h>

#define HIDDEN __attribute__((visibility("hidden")))
#define RUNTIME extern "C" inline HIDDEN __attribute__((used, noinline))
#define LOCAL static inline __attribute__((always_inline))
#define THREAD_LOCAL HIDDEN inline __thread __attribute__((tls_model("initial-exec")))
