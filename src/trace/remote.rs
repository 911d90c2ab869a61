//! Reaching into a stopped thread: its memory, and system calls made on its behalf.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::system::{self, Registers, Stop, Tid};

pub const SYSCALL_INSTRUCTION: [u8; 2] = [0x0f, 0x05];

/// The stops of all threads, including those that came while one thread was waited for.
#[derive(Default)]
pub struct Stops {
    postponed: VecDeque<(Tid, Stop)>,
}

impl Stops {
    pub fn next(&mut self) -> io::Result<(Tid, Stop)> {
        self.postponed.pop_front().map_or_else(system::wait_any, Ok)
    }

    pub fn postpone(&mut self, tid: Tid, stop: Stop) {
        self.postponed.push_back((tid, stop));
    }

    /// The next stop of one thread, or an error if it dies first.
    pub fn next_of(&mut self, tid: Tid) -> io::Result<Stop> {
        // Waiting for `tid` alone could hang: a dead leader is reported only after its threads.
        loop {
            match system::wait_any()? {
                (other, stop) if other != tid => self.postpone(other, stop),
                (_, stop @ (Stop::Ended(_) | Stop::Exec)) => {
                    self.postpone(tid, stop);
                    return Err(io::Error::from_raw_os_error(libc::ESRCH));
                }
                (_, stop) => return Ok(stop),
            }
        }
    }
}

/// A stopped thread.
pub struct Remote<'a> {
    pub tid: Tid,
    stops: &'a mut Stops,
    memory: File,
}

impl<'a> Remote<'a> {
    pub fn new(tid: Tid, stops: &'a mut Stops) -> io::Result<Self> {
        let memory = File::options()
            .read(true)
            .write(true)
            .open(format!("/proc/{}/mem", tid.0))?;
        Ok(Self { tid, stops, memory })
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.memory.read_exact_at(bytes, address)
    }

    pub fn read_word(&self, address: u64) -> io::Result<u64> {
        let mut word = [0; 8];
        self.read(address, &mut word)?;
        Ok(u64::from_le_bytes(word))
    }

    /// Writes even to read-only pages, of which the process then gets its own copy.
    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.memory.write_all_at(bytes, address)
    }

    /// Runs the thread to the next entry to a system call, or exit from one.
    pub fn run_to_syscall_boundary(&mut self) -> io::Result<()> {
        let mut suspend = false;
        loop {
            self.tid.resume_until_syscall()?;
            match self.stops.next_of(self.tid)? {
                Stop::Syscall if suspend => return self.tid.kill(libc::SIGSTOP),
                Stop::Syscall => return Ok(()),
                Stop::Signal(libc::SIGSTOP) => suspend = true,
                Stop::Signal(signal) => {
                    return Err(io::Error::other(format!("unexpected signal {signal}")));
                }
                _ => {}
            }
        }
    }

    /// Makes a system call through the instruction at `gate`. `None` means that the call failed.
    pub fn syscall(
        &mut self,
        gate: u64,
        number: i64,
        arguments: &[u64],
    ) -> io::Result<Option<u64>> {
        let saved = self.tid.registers()?;
        let [rdi, rsi, rdx, r10, r8, r9] =
            std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        let rax = number.cast_unsigned();
        self.tid.set_registers(&Registers {
            rip: gate,
            rax,
            orig_rax: u64::MAX,
            rdi,
            rsi,
            rdx,
            r10,
            r8,
            r9,
            ..saved
        })?;
        let mask = self.tid.replace_signal_mask(u64::MAX)?;
        self.run_to_syscall_boundary()?;
        self.run_to_syscall_boundary()?;
        let result = self.tid.registers()?.rax;
        self.tid.replace_signal_mask(mask)?;
        self.tid.set_registers(&saved)?;
        Ok((result.cast_signed() >= 0).then_some(result))
    }
}
