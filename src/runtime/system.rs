//! What a piece needs from the machine, the kernel and the linker, with no library.

use core::arch::{asm, naked_asm};
use core::ptr::NonNull;

pub const PAGE: usize = 4096;

pub const MMAP: usize = 9;
pub const READ_WRITE: usize = 3;
pub const MAP_FIXED: usize = 0x10;
pub const MAP_PRIVATE_ZEROS: usize = 0x22;

/// The address of a symbol as an `Option` of this function or reference type. It is `None` if the
/// link has no such symbol.
macro_rules! weak {
    ($name:ident: $type:ty) => {{
        let address: usize;
        // SAFETY: this reads the global offset table, and a null pointer is `None`.
        unsafe {
            core::arch::asm!(
                concat!(".weak ", stringify!($name)),
                concat!("mov {}, [rip + ", stringify!($name), "@GOTPCREL]"),
                out(reg) address,
                options(pure, nomem, nostack, preserves_flags),
            );
            core::mem::transmute::<usize, Option<$type>>(address)
        }
    }};
}

/// Like `weak!`, for a function of another piece, which the program may not carry. The gold linker
/// gives a missing hidden symbol the address at which the file is loaded, so that counts as missing
/// too.
macro_rules! if_carried {
    ($name:ident: $type:ty) => {
        weak!($name: $type).filter(|&it| it as usize != $crate::system::own_header())
    };
}

/// Runs a function when the program or library is loaded, before the user's constructors.
macro_rules! constructor {
    ($function:path) => {
        #[used]
        #[unsafe(link_section = ".init_array.2")]
        static CONSTRUCTOR: extern "C" fn() = $function;
    };
}

/// Defines `$entry`, which marked code may call between any two instructions. It calls `$function`
/// with r11 as the argument, returns the result in r11, and changes no other register but the
/// flags. `$function` must call no library, which might change the upper halves of vectors.
macro_rules! saving_registers {
    ($entry:ident => $function:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn $entry() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "push rbp",
                ".cfi_def_cfa_offset 16",
                ".cfi_offset rbp, -16",
                "mov rbp, rsp",
                ".cfi_def_cfa_register rbp",
                "push rax; push rcx; push rdx; push rsi; push rdi; push r8; push r9; push r10",
                "sub rsp, 256",
                "and rsp, -16",
                ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
                "movaps [rsp + 16 * \\n], xmm\\n",
                ".endr",
                "mov rdi, r11",
                "call {}",
                "mov r11, rax",
                ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
                "movaps xmm\\n, [rsp + 16 * \\n]",
                ".endr",
                "lea rsp, [rbp - 64]",
                "pop r10; pop r9; pop r8; pop rdi; pop rsi; pop rdx; pop rcx; pop rax; pop rbp",
                ".cfi_def_cfa rsp, 8",
                "ret",
                ".cfi_endproc",
                sym $function,
            )
        }
    };
}

/// Makes a system call. A failure gives the negated error number, and leaves `errno` alone.
///
/// # Safety
/// The arguments must be right for the call.
#[inline(always)]
pub unsafe fn call<const N: usize>(number: usize, arguments: [usize; N]) -> isize {
    let argument = |index| arguments.get(index).copied().unwrap_or(0);
    let result;
    // SAFETY: the caller vouches for the call.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") argument(0),
            in("rsi") argument(1),
            in("rdx") argument(2),
            in("r10") argument(3),
            in("r8") argument(4),
            in("r9") argument(5),
            lateout("rcx") _,
            lateout("r11") _,
            options(nostack),
        );
    }
    result
}

pub fn process_id() -> usize {
    const GETPID: usize = 39;
    // SAFETY: the call has no arguments.
    unsafe { call(GETPID, []) as usize }
}

/// New pages of zeros.
pub fn map_zeros(size: usize) -> Option<NonNull<u8>> {
    // SAFETY: the kernel chooses unused addresses.
    let address = unsafe { call(MMAP, [0, size, READ_WRITE, MAP_PRIVATE_ZEROS, usize::MAX]) };
    NonNull::new(usize::try_from(address).ok()? as *mut u8)
}

/// The address of the ELF header of the file that holds this code, or 0 if it is not loaded.
pub fn own_header() -> usize {
    weak!(__ehdr_start: NonNull<u8>).map_or(0, |header| header.addr().get())
}

/// An entry among an ELF file's program headers.
#[repr(C)]
pub struct ProgramHeader {
    pub kind: u32,
    _flags: u32,
    pub offset: usize,
    pub address: usize,
    _unused: [usize; 2],
    pub size: usize,
    pub alignment: usize,
}

/// The segments of the file that holds this code.
pub fn own_segments() -> Option<&'static [ProgramHeader]> {
    let header = Some(own_header()).filter(|&header| header != 0)?;
    // SAFETY: a loaded ELF header has the place and the number of its segments at these offsets.
    unsafe {
        let first = header + *((header + 32) as *const usize);
        let count = usize::from(*((header + 56) as *const u16));
        Some(core::slice::from_raw_parts(
            first as *const ProgramHeader,
            count,
        ))
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: it traps.
    unsafe { asm!("ud2", options(noreturn)) }
}

// rustc emits calls of the functions below. The program's own versions may be marked, missing or
// not yet bound.

#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn memcpy() {
    naked_asm!("mov rax, rdi", "mov rcx, rdx", "rep movsb", "ret")
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn memset() {
    naked_asm!(
        "mov r8, rdi",
        "mov eax, esi",
        "mov rcx, rdx",
        "rep stosb",
        "mov rax, r8",
        "ret"
    )
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn bcmp() {
    naked_asm!(
        "mov rcx, rdx",
        "xor eax, eax",
        "repe cmpsb",
        "setne al",
        "ret"
    )
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn strlen() {
    naked_asm!(
        "or rcx, -1",
        "xor eax, eax",
        "repne scasb",
        "lea rax, [rcx + 1]",
        "not rax",
        "ret"
    )
}

/// Whether there is no process with this id any more.
#[cfg(any(piece = "counters", piece = "memory"))]
pub fn has_ended(pid: usize) -> bool {
    const KILL: usize = 62;
    const NO_SUCH_PROCESS: isize = -3;
    // SAFETY: signal 0 is not sent.
    unsafe { call(KILL, [pid, 0]) == NO_SUCH_PROCESS }
}
