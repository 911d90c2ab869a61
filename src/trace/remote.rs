//! Reaching into a stopped thread: its memory, and system calls made on its behalf.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use libc::{MAP_ANONYMOUS, MAP_FIXED_NOREPLACE, MAP_PRIVATE, PROT_EXEC, PROT_READ};

use super::system::{self, Registers, Stop, Tid};

pub const PAGE: u64 = 4096;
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
}

impl<'a> Remote<'a> {
    pub fn new(tid: Tid, stops: &'a mut Stops) -> Self {
        Self { tid, stops }
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.memory()?.read_exact_at(bytes, address)
    }

    /// Writes even to read-only pages, of which the process then gets its own copy.
    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.memory()?.write_all_at(bytes, address)
    }

    fn memory(&self) -> io::Result<File> {
        let path = format!("/proc/{}/mem", self.tid.0);
        File::options().read(true).write(true).open(path)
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

    /// Maps memory for code, at `address` if there is one.
    pub fn map_code(
        &mut self,
        gate: u64,
        address: Option<u64>,
        size: u64,
    ) -> io::Result<Option<u64>> {
        let flags = MAP_PRIVATE | MAP_ANONYMOUS | address.map_or(0, |_| MAP_FIXED_NOREPLACE);
        let access = (PROT_READ | PROT_EXEC) as u64;
        let arguments = [address.unwrap_or(0), size, access, flags as u64, u64::MAX];
        let mapped = self.syscall(gate, libc::SYS_mmap, &arguments)?;
        Ok(mapped.filter(|&mapped| address.is_none_or(|address| address == mapped)))
    }

    /// Maps memory for code at the first of `addresses` that is free.
    pub fn map_code_at_any(
        &mut self,
        gate: u64,
        mut addresses: impl Iterator<Item = u64>,
        size: u64,
    ) -> io::Result<Option<u64>> {
        addresses
            .find_map(|address| self.map_code(gate, Some(address), size).transpose())
            .transpose()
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
