//! The system calls that have no safe wrapper. The nix crate's wrappers would not do: they cannot
//! pass on real-time signals, which thread cancellation uses.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::atomic::AtomicU64;

pub use libc::user_regs_struct as Registers;
use libc::{c_int, c_uint, pid_t};
use memmap2::MmapRaw;

const OPTIONS: c_int = libc::PTRACE_O_EXITKILL
    | libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACESECCOMP;

/// A thread stops for the supervisor when it makes this system call with [`STOP_KEY`] as its first
/// argument. The call is one that containers' own filters let through.
pub const STOP_CALL: u32 = libc::SYS_getpid as u32;
pub const STOP_KEY: u32 = u32::from_le_bytes(*b"pim!");

/// The seccomp filter that reports that call.
static FILTER: [libc::sock_filter; 6] = {
    const fn step(code: u32, k: u32, steps_skipped_if_unequal: u8) -> libc::sock_filter {
        libc::sock_filter {
            code: code as u16,
            jt: 0,
            jf: steps_skipped_if_unequal,
            k,
        }
    }
    const LOAD: u32 = libc::BPF_LD | libc::BPF_W | libc::BPF_ABS;
    const COMPARE: u32 = libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K;
    [
        step(LOAD, offset_of!(libc::seccomp_data, nr) as u32, 0),
        step(COMPARE, STOP_CALL, 3),
        step(LOAD, offset_of!(libc::seccomp_data, args) as u32, 0),
        step(COMPARE, STOP_KEY, 1),
        step(libc::BPF_RET, libc::SECCOMP_RET_TRACE, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ]
};

/// A traced thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tid(pub pid_t);

/// Why a thread needs attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It is gone.
    Ended(ExitStatus),
    /// It is about to receive this signal.
    Signal(c_int),
    /// It made a thread or a process.
    Spawned,
    /// It replaced its program.
    Exec,
    /// Job control stopped it.
    Suspended,
    /// It is new, or no longer suspended.
    Ready,
    /// It is entering or leaving a system call.
    Syscall,
    /// A seccomp filter has reported the system call that it is entering.
    Filtered,
}

/// Starts a program, which stops with SIGTRAP before its first instruction.
pub fn spawn_traced(command: &mut Command) -> io::Result<Tid> {
    let prepare = || {
        let program = libc::sock_fprog {
            len: FILTER.len() as u16,
            filter: FILTER.as_ptr().cast_mut(),
        };
        // If these fail, stubs go on to their traps.
        // SAFETY: the kernel only reads the filter.
        unsafe {
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize);
            libc::prctl(
                libc::PR_SET_SECCOMP,
                libc::SECCOMP_MODE_FILTER as usize,
                &raw const program,
            );
        }
        Tid(0).request(libc::PTRACE_TRACEME, 0)
    };
    // SAFETY: between fork and exec, the closure only makes system calls.
    unsafe { command.pre_exec(prepare) };
    Ok(Tid(command.spawn()?.id().cast_signed()))
}

/// Waits for any child or traced thread.
pub fn wait_any() -> io::Result<(Tid, Stop)> {
    let mut status = 0;
    // SAFETY: the pointer is to a live integer.
    let tid =
        checked(unsafe { libc::waitpid(-1, &raw mut status, libc::__WALL | libc::WUNTRACED) })?;
    let stop = match (libc::WSTOPSIG(status), status >> 16) {
        _ if !libc::WIFSTOPPED(status) => Stop::Ended(ExitStatus::from_raw(status)),
        (signal, 0) if signal == libc::SIGTRAP | 0x80 => Stop::Syscall,
        (signal, 0) => Stop::Signal(signal),
        (_, libc::PTRACE_EVENT_EXEC) => Stop::Exec,
        (_, libc::PTRACE_EVENT_SECCOMP) => Stop::Filtered,
        (libc::SIGTRAP, libc::PTRACE_EVENT_STOP) => Stop::Ready,
        (_, libc::PTRACE_EVENT_STOP) => Stop::Suspended,
        _ => Stop::Spawned,
    };
    Ok((Tid(tid), stop))
}

impl Tid {
    pub fn set_options(self) -> io::Result<()> {
        self.request(libc::PTRACE_SETOPTIONS, OPTIONS)
    }

    pub fn seize(self) -> io::Result<()> {
        self.request(libc::PTRACE_SEIZE, OPTIONS)
    }

    pub fn detach(self) -> io::Result<()> {
        self.request(libc::PTRACE_DETACH, 0)
    }

    /// Lets the thread run, and delivers `signal` unless it is 0.
    pub fn resume(self, signal: c_int) -> io::Result<()> {
        self.request(libc::PTRACE_CONT, signal)
    }

    pub fn resume_until_syscall(self) -> io::Result<()> {
        self.request(libc::PTRACE_SYSCALL, 0)
    }

    /// Keeps a thread that job control has suspended stopped until it gets SIGCONT.
    pub fn listen(self) -> io::Result<()> {
        self.request(libc::PTRACE_LISTEN, 0)
    }

    pub fn registers(self) -> io::Result<Registers> {
        // SAFETY: the struct is all integers, and is what the request writes.
        unsafe {
            let mut registers: Registers = std::mem::zeroed();
            checked(libc::ptrace(
                libc::PTRACE_GETREGS,
                self.0,
                0usize,
                &raw mut registers,
            ))?;
            Ok(registers)
        }
    }

    pub fn set_registers(self, registers: &Registers) -> io::Result<()> {
        // SAFETY: the request only reads the struct.
        checked(unsafe {
            libc::ptrace(libc::PTRACE_SETREGS, self.0, 0usize, &raw const *registers)
        })
        .map(drop)
    }

    pub fn read_word(self, address: u64) -> io::Result<u64> {
        let mut word = 0u64;
        // SAFETY: unlike libc's wrapper, the system call writes one word through its last argument.
        checked(unsafe {
            libc::syscall(
                libc::SYS_ptrace,
                libc::PTRACE_PEEKDATA,
                self.0,
                address,
                &raw mut word,
            )
        })?;
        Ok(word)
    }

    /// The thread's process and that process's parent.
    pub fn process_and_parent(self) -> Option<(Self, Self)> {
        let status = std::fs::read(format!("/proc/{}/status", self.0)).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field = |name| {
            let value = status.lines().find_map(|line| line.strip_prefix(name))?;
            value.trim().parse().ok().map(Self)
        };
        field("Tgid:").zip(field("PPid:"))
    }

    /// After [`Stop::Spawned`], the new thread. After [`Stop::Exec`], this thread's former id.
    pub fn related_thread(self) -> io::Result<Self> {
        let mut message = 0u64;
        // SAFETY: the request writes one 64-bit word.
        checked(unsafe {
            libc::ptrace(libc::PTRACE_GETEVENTMSG, self.0, 0usize, &raw mut message)
        })?;
        Ok(Self(message as pid_t))
    }

    /// Sets the blocked signals, and returns those blocked before.
    pub fn replace_signal_mask(self, mask: u64) -> io::Result<u64> {
        let mut before = 0u64;
        // SAFETY: each request is told the size of the word that it writes or reads.
        unsafe {
            checked(libc::ptrace(
                libc::PTRACE_GETSIGMASK,
                self.0,
                size_of::<u64>(),
                &raw mut before,
            ))?;
            checked(libc::ptrace(
                libc::PTRACE_SETSIGMASK,
                self.0,
                size_of::<u64>(),
                &raw const mask,
            ))?;
        }
        Ok(before)
    }

    /// Signals the thread's process.
    pub fn kill(self, signal: c_int) -> io::Result<()> {
        // SAFETY: no memory is involved.
        checked(unsafe { libc::kill(self.0, signal) }).map(drop)
    }

    fn request(self, request: c_uint, number: c_int) -> io::Result<()> {
        // SAFETY: this file passes only requests whose argument is a number, not a pointer.
        checked(unsafe { libc::ptrace(request, self.0, 0usize, number as usize) }).map(drop)
    }
}

fn checked<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

/// Memory that other processes write while this one reads.
pub struct SharedWords(MmapRaw);

impl SharedWords {
    pub fn map(file: &File) -> io::Result<Self> {
        MmapRaw::map_raw(file).map(Self)
    }

    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned, lives as long as `self`, and is only used atomically.
        unsafe {
            std::slice::from_raw_parts(self.0.as_mut_ptr().cast(), self.0.len() / size_of::<u64>())
        }
    }
}
