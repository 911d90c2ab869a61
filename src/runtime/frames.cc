// Reads the notes that format/frame_notes.rs describes, and ends the regions of each frame that an
// exception drops.
#include "frames.h"

struct Bases {
  void *text, *data, *function;
};
extern "C" const void *_Unwind_Find_FDE(void *pc, Bases *bases);
WEAK_UNWINDER_FUNCTION(_Unwind_Find_FDE);

#define OPTIONAL extern "C" HIDDEN __attribute__((weak))
OPTIONAL void __pimcc1_hook(uint64_t function, uint64_t block, bool ends);
OPTIONAL void __pimcc1_roi_leave();

namespace {

enum : uint8_t { R11 = 11, VAL_EXPRESSION = 0x16, OFFSET = 0x80, RESTORE = 0xc0 };
enum : uint8_t { CONST8U = 0x0e, CONSTU = 0x10, LIT0 = 0x30 };
enum : uint8_t { TAG_FUNCTION = 1, TAG_OPEN = 2, VERSION = 1 };
enum : uint8_t { SNIPER = 1, HOOKS = 2 };
enum : uint8_t { WHOLE_FUNCTION = 1, IS_MAIN = 2, IS_ROI = 4, OFFLOADED = 8, ON_PIM = 16 };

struct Reader {
  const uint8_t *at, *end;

  template <class Number> __attribute__((always_inline)) Number fixed() {
    Number number;
    __builtin_memcpy(&number, at, sizeof number);
    at += sizeof number;
    return number;
  }
};

// What the last notes before an address say.
struct Frame {
  uint64_t function, protocol;
  Reader open;    // the fields of a long note
  uint64_t block; // or the block of a short one, plus 1
};

} // namespace

RUNTIME uint64_t __pimcc1_leb128(const uint8_t **at) {
  uint64_t value = 0;
  for (unsigned shift = 0;; shift += 7) {
    const uint8_t byte = *(*at)++;
    value |= uint64_t{byte & 0x7fU} << (shift & 63);
    if (byte < 0x80)
      return value;
  }
}

RUNTIME uint64_t __pimcc1_constant(const uint8_t **at) {
  const uint8_t operation = *(*at)++;
  if (operation == CONSTU)
    return __pimcc1_leb128(at);
  if (operation != CONST8U)
    return operation - LIT0;
  *at += 8;
  return Reader{*at - 8, *at}.fixed<uint64_t>();
}

LOCAL void read_long_note(Reader note, Frame &frame) {
  const uint64_t tag = __pimcc1_constant(&note.at);
  if (tag == TAG_FUNCTION && __pimcc1_constant(&note.at) == VERSION) {
    frame.protocol = __pimcc1_constant(&note.at);
    frame.function = __pimcc1_constant(&note.at);
  } else if (tag == TAG_OPEN) {
    frame.open = note;
    frame.block = 0;
  }
}

LOCAL Reader call_frame_instructions(const uint8_t *entry) {
  Reader reader{entry, entry};
  reader.end += 4 + reader.fixed<uint32_t>();
  reader.at += 8;
  // This is the code's size, unless it is the upper half of a 64-bit address.
  const bool is_wide = reader.fixed<uint32_t>() + 1 <= 1;
  reader.at += is_wide ? 8 : 0;
  const uint64_t augmentation = __pimcc1_leb128(&reader.at);
  reader.at += augmentation;
  return reader;
}

LOCAL Frame read_frame(uintptr_t pc) {
  // By opcode: which call frame instructions have a first number, a second, and a block.
  constexpr uint64_t FIRST = 0xc000'007f'f3e0, SECOND = 0x8000'0077'1220, BLOCK = 0x41'8000;
  Frame frame{};
  Bases bases;
  const void *entry = weak_Unwind_Find_FDE(reinterpret_cast<void *>(pc), &bases);
  if (!entry)
    return frame;
  Reader reader = call_frame_instructions(static_cast<const uint8_t *>(entry));
  for (auto address = reinterpret_cast<uintptr_t>(bases.function);
       reader.at < reader.end && address <= pc;) {
    const uint8_t opcode = *reader.at++;
    if (opcode == (RESTORE | R11)) {
      frame.open = {};
      frame.block = 0;
    } else if (opcode >= RESTORE) {
    } else if (opcode >= OFFSET) {
      const uint64_t number = __pimcc1_leb128(&reader.at);
      if (opcode == (OFFSET | R11) && *reader.at == (RESTORE | R11)) {
        frame.open = {};
        frame.block = number + 1;
        reader.at++;
      }
    } else if (opcode >= 0x40) {
      address += opcode - 0x40;
    } else if (opcode == 2) {
      address += reader.fixed<uint8_t>();
    } else if (opcode == 3) {
      address += reader.fixed<uint16_t>();
    } else if (opcode == 4) {
      address += reader.fixed<uint32_t>();
    } else {
      const uint64_t first = FIRST >> opcode & 1 ? __pimcc1_leb128(&reader.at) : 0;
      const uint64_t last = SECOND >> opcode & 1 ? __pimcc1_leb128(&reader.at) : first;
      const Reader block{reader.at, reader.at + (BLOCK >> opcode & 1 ? last : 0)};
      reader.at = block.end;
      if (opcode == VAL_EXPRESSION && first == R11) {
        read_long_note(block, frame);
        reader.at++;
      }
    }
  }
  return frame;
}

LOCAL bool ends(Change change) { return change != RESTART && change != RESUME; }

LOCAL void change_region(const Frame &frame, uint64_t flags, uint64_t block, uint64_t offload_id,
                         Change change) {
  const uint64_t function = flags & IS_MAIN ? 1 : frame.function;
  if (flags & WHOLE_FUNCTION && (change == LAND || change == RESTART))
    return;
  if (flags & IS_ROI) {
    if (change == DROP && __pimcc1_roi_leave)
      __pimcc1_roi_leave();
  } else if (frame.protocol == HOOKS && __pimcc1_hook) {
    __pimcc1_hook(function, block, ends(change));
  } else if (frame.protocol == SNIPER) {
    const bool offloaded = flags & OFFLOADED;
    uint64_t command = (offloaded ? 1026 : 1024) + ends(change);
    __asm__ volatile("xchg %%bx,%%bx"
                     : "+a"(command)
                     : "b"(offloaded ? offload_id : function),
                       "c"(offloaded ? uint64_t{(flags & ON_PIM) != 0} : block));
  }
}

RUNTIME void __pimcc1_change_frame(uintptr_t pc, Change change) {
  if (!is_linked(weak_Unwind_Find_FDE))
    return;
  const Frame frame = read_frame(pc);
  // Regions start in the order of the note and end in the reverse. There are only a few.
  for (Reader todo = frame.open; todo.at < todo.end || frame.block;) {
    uint64_t flags = 0, block = frame.block - 1, offload_id = 0;
    const uint8_t *entry = todo.at, *next = todo.at;
    while (next < todo.end && (next == todo.at || ends(change))) {
      entry = next;
      flags = __pimcc1_constant(&next);
      block = __pimcc1_constant(&next);
      offload_id = flags & OFFLOADED ? __pimcc1_constant(&next) : 0;
    }
    change_region(frame, flags, block, offload_id, change);
    if (frame.block)
      return;
    todo = ends(change) ? Reader{todo.at, entry} : Reader{next, todo.end};
  }
}

// Stands in for `own`, the personality that the function had, if any.
RUNTIME _Unwind_Reason_Code __pimcc1_wrap_personality(int version, _Unwind_Action actions,
                                                      uint64_t kind, _Unwind_Exception *exception,
                                                      _Unwind_Context *frame,
                                                      _Unwind_Personality_Fn own) {
  // A forced unwind ends its thread, and may stop at frames that it never shows us. Regions that
  // it leaves open do no harm.
  const bool unwinds = (actions & (_UA_CLEANUP_PHASE | _UA_FORCE_UNWIND)) == _UA_CLEANUP_PHASE &&
                       is_linked(weak_Unwind_GetIPInfo);
  int was_interrupted = 0;
  const uintptr_t pc = unwinds ? position(frame, &was_interrupted) : 0;
  const _Unwind_Reason_Code verdict =
      own ? own(version, actions, kind, exception, frame) : _URC_CONTINUE_UNWIND;
  if (unwinds)
    __pimcc1_change_frame(pc, verdict == _URC_INSTALL_CONTEXT ? LAND : DROP);
  return verdict;
}

RUNTIME _Unwind_Reason_Code __pimcc1_personality(int version, _Unwind_Action actions, uint64_t kind,
                                                 _Unwind_Exception *exception,
                                                 _Unwind_Context *frame) {
  return __pimcc1_wrap_personality(version, actions, kind, exception, frame, nullptr);
}
