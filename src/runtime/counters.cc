// Gives each thread its own counters for --pim-marker=count. They are a shared mapping of the
// profile, so they need no locks and survive _exit, exec and a crash. format/counts.rs has the layout.
//
// This runs in the middle of any function, so it touches no vector register and calls no library.
#include "runtime.h"
#include <asm/unistd.h>
#include <linux/fcntl.h>
#include <linux/mman.h>

struct HIDDEN Counters {
  Counters *next;
  void *thread;
  char *chunk;
};

extern "C" {
extern char **environ;
int pthread_atfork(void (*before)(), void (*in_parent)(), void (*in_child)());
extern HIDDEN const char __start_pimcc1_regions[], __stop_pimcc1_regions[];
// From a region's place in that section to this thread's counter for it; 0 until there is one.
THREAD_LOCAL intptr_t __pimcc1_counter_offset;
HIDDEN inline Counters *__pimcc1_all_counters;
HIDDEN inline char __pimcc1_profile_folder[4096];
HIDDEN inline bool __pimcc1_warned;
}

constexpr size_t PAGE = 4096, HEADER = 24;

template <class... Arguments> LOCAL long system_call(long number, Arguments... arguments) {
  const long values[6] = {(long)arguments...};
  register long fourth __asm__("r10") = values[3];
  register long fifth __asm__("r8") = values[4];
  register long sixth __asm__("r9") = values[5];
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(values[0]), "S"(values[1]), "d"(values[2]), "r"(fourth), "r"(fifth),
                     "r"(sixth)
                   : "rcx", "r11", "memory");
  return number;
}

LOCAL size_t table_size() { return __stop_pimcc1_regions - __start_pimcc1_regions; }

LOCAL size_t chunk_size() { return (HEADER + 2 * table_size() + PAGE - 1) / PAGE * PAGE; }

LOCAL char *map_zeros(char *at, size_t size) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0);
  return reinterpret_cast<char *>(system_call(__NR_mmap, at, size, PROT_READ | PROT_WRITE, flags, -1));
}

LOCAL const char *profile_name() {
  for (char **variable = environ; variable && *variable; variable++) {
    const char *text = *variable, *wanted = "PIMCC_PROFILE=";
    while (*wanted && *text == *wanted)
      text++, wanted++;
    if (!*wanted && *text)
      return text;
  }
  return "pimcc.counts";
}

// Every mapping holds a shared lock, so the lock is free only when an earlier run is over.
LOCAL long open_profile() {
  const char *start = __pimcc1_profile_folder[0] ? __pimcc1_profile_folder : ".";
  const long folder = system_call(__NR_open, start, O_PATH | O_CLOEXEC);
  const long file =
      system_call(__NR_openat, folder, profile_name(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  system_call(__NR_close, folder);
  if (system_call(__NR_flock, file, LOCK_EX | LOCK_NB) == 0)
    system_call(__NR_ftruncate, file, 0);
  system_call(__NR_flock, file, LOCK_SH);
  return file;
}

// Turns the zeros at `chunk` into a new chunk of the profile.
RUNTIME void __pimcc1_append_chunk(char *chunk) {
  auto *words = reinterpret_cast<volatile uint64_t *>(chunk);
  *words++ = 0x544e4343'434d4950; // "PIMCCCNT"
  *words++ = 1;                   // the version
  *words++ = table_size();
  for (const char *word = __start_pimcc1_regions; word < __stop_pimcc1_regions; word += 8)
    *words++ = *reinterpret_cast<const uint64_t *>(word);

  const long file = open_profile(), size = static_cast<long>(chunk_size());
  const bool is_mapped = system_call(__NR_write, file, chunk, size) == size &&
                         system_call(__NR_mmap, chunk, size, PROT_READ | PROT_WRITE,
                                     MAP_SHARED | MAP_FIXED, file,
                                     system_call(__NR_lseek, file, 0, 1) - size) > 0;
  system_call(__NR_close, file);
  if (!is_mapped && !__atomic_exchange_n(&__pimcc1_warned, true, __ATOMIC_RELAXED)) {
    constexpr auto &MESSAGE = "pimcc: cannot write the counts; set PIMCC_PROFILE to a writable file\n";
    system_call(__NR_write, 2, MESSAGE, sizeof MESSAGE - 1);
  }
}

// A new thread at the address of an old one goes on with its counters, as the old one has ended.
LOCAL Counters *find_own_counters() {
  Counters *counters = __atomic_load_n(&__pimcc1_all_counters, __ATOMIC_ACQUIRE);
  while (counters && counters->thread != &__pimcc1_counter_offset)
    counters = counters->next;
  return counters;
}

RUNTIME __attribute__((no_caller_saved_registers)) void __pimcc1_attach_counters() {
  Counters *counters = find_own_counters();
  if (!counters) {
    char *memory = map_zeros(nullptr, PAGE + chunk_size());
    counters = reinterpret_cast<Counters *>(memory);
    *counters = {nullptr, &__pimcc1_counter_offset, memory + PAGE};
    __pimcc1_append_chunk(counters->chunk);
    while (!__atomic_compare_exchange_n(&__pimcc1_all_counters, &counters->next, counters, true,
                                        __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {
    }
  }
  __pimcc1_counter_offset = reinterpret_cast<intptr_t>(counters->chunk + HEADER + table_size()) -
                            reinterpret_cast<intptr_t>(__start_pimcc1_regions);
}

// Live frames hold the counters' address, so the child gets new ones at the same place.
RUNTIME void __pimcc1_counters_in_child() {
  Counters *counters = find_own_counters();
  __pimcc1_all_counters = counters;
  if (counters) {
    counters->next = nullptr;
    __pimcc1_append_chunk(map_zeros(counters->chunk, chunk_size()));
  }
}

// Runs once for each object.
RUNTIME __attribute__((constructor(101))) void __pimcc1_start_counting() {
  if (__pimcc1_profile_folder[0])
    return;
  if (system_call(__NR_getcwd, __pimcc1_profile_folder, sizeof __pimcc1_profile_folder) < 0)
    __pimcc1_profile_folder[0] = '.';
  pthread_atfork(nullptr, nullptr, __pimcc1_counters_in_child);
}
