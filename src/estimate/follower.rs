//! Keeps track of a program's threads, and hands each one's stream to the model of its MPI rank.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use super::channel::{ChannelReader, Owner};
use super::code::{CodeFiles, ProcessCode};
use super::model::{MachineModel, ModelledThread, Process, Running};
use super::tap::Tap;
use super::unmarked::UnmarkedShare;
use crate::format::machine::Machine;
use crate::format::memory_stream::RINGS;

pub struct Rank<'a> {
    pub model: MachineModel<'a>,
    pub unmarked: UnmarkedShare,
}

struct Member {
    process: Process,
    rank: Option<u32>,
    threads: usize,
}

pub struct Follower<'c, 'a> {
    pub channel: &'c ChannelReader,
    machine: &'a Machine,
    tap: Option<Tap<'a>>,
    pub files: CodeFiles,
    pub ranks: BTreeMap<Option<u32>, Rank<'a>>,
    processes: FxHashMap<u32, Member>,
    /// By ring.
    threads: BTreeMap<usize, (Owner, ModelledThread)>,
}

impl<'c, 'a> Follower<'c, 'a> {
    pub fn new(channel: &'c ChannelReader, machine: &'a Machine, tap: Option<Tap<'a>>) -> Self {
        Self {
            channel,
            machine,
            tap,
            files: CodeFiles::default(),
            ranks: BTreeMap::new(),
            processes: FxHashMap::default(),
            threads: BTreeMap::new(),
        }
    }

    pub fn instructions(&self) -> u64 {
        (self
            .ranks
            .values()
            .map(|rank| rank.model.ledger.instructions))
        .sum()
    }

    /// Reads all that has been written so far. A thread that still runs may write more.
    pub fn read_the_rest(&mut self) -> Result<()> {
        for _ in 0..self.channel.waiting_rings().count() {
            if let Some((ring, end)) = self.channel.take_entry() {
                self.read(ring, end)?;
            }
        }
        for ring in Vec::from_iter(self.threads.keys().copied()) {
            self.read(ring, self.channel.written(ring))?;
        }
        Ok(())
    }

    pub fn read(&mut self, ring: usize, end: u64) -> Result<()> {
        if let Some(owner) = self
            .channel
            .owner(ring)
            .filter(|_| !self.threads.contains_key(&ring))
        {
            self.start_thread(ring, owner)?;
        }
        let Some((owner, thread)) = self.threads.get_mut(&ring) else {
            return Ok(());
        };
        let member = self
            .processes
            .get_mut(&owner.pid)
            .context("a thread has no process")?;
        let rank = self
            .ranks
            .get_mut(&member.rank)
            .context("a process has no rank")?;
        let mut running = Running {
            thread,
            process: &mut member.process,
            files: &mut self.files,
        };
        (self.channel).read(ring, end, |words| rank.model.read(&mut running, words))
    }

    fn start_thread(&mut self, ring: usize, owner: Owner) -> Result<()> {
        self.sweep()?;
        let number = self.processes.len() as u32;
        let member = self.processes.entry(owner.pid).or_insert_with(|| Member {
            process: Process {
                pid: owner.pid,
                number,
                code: ProcessCode::default(),
                has_started_openmp: false,
            },
            rank: crate::trace::rank_of(owner.pid),
            threads: 0,
        });
        member.threads += 1;
        let rank = self.ranks.entry(member.rank).or_insert_with(|| {
            let tap = self.tap.take_if(|tap| tap.rank == member.rank.unwrap_or(0));
            Rank {
                model: MachineModel::new(self.machine, tap),
                unmarked: UnmarkedShare::default(),
            }
        });
        self.threads
            .insert(ring, (owner, rank.model.start_thread()));
        Ok(())
    }

    /// Reads the last words of the threads that have ended, and frees their rings.
    pub fn sweep(&mut self) -> Result<()> {
        let ended = self
            .threads
            .iter()
            .filter(|(_, (owner, _))| !owner.is_alive());
        let ended: Vec<usize> = ended.map(|(&ring, _)| ring).collect();
        let mut is_waiting = [false; RINGS];
        for ring in self.channel.waiting_rings() {
            is_waiting[ring] = true;
        }
        for ring in ended.into_iter().filter(|&ring| !is_waiting[ring]) {
            self.read(ring, self.channel.written(ring))?;
            self.channel.free(ring);
            if let Some((owner, thread)) = self.threads.remove(&ring)
                && let Some(member) = self.processes.get_mut(&owner.pid)
                && let Some(rank) = self.ranks.get_mut(&member.rank)
            {
                rank.model.end_thread(&thread);
                rank.unmarked.forget(owner);
                member.threads -= 1;
                if member.threads == 0 {
                    rank.model.leave_roi(&member.process);
                    member.process.code.forget_steps();
                }
            }
        }
        Ok(())
    }

    /// Looks at one thread, and at another the next time.
    pub fn look(&mut self, tick: usize) -> Option<()> {
        let (&ring, &(owner, _)) = self
            .threads
            .iter()
            .nth(tick.checked_rem(self.threads.len())?)?;
        let rank = self.ranks.get_mut(&self.processes.get(&owner.pid)?.rank)?;
        if !rank.model.is_counting() {
            rank.unmarked.forget(owner);
        } else {
            rank.unmarked.look(owner, self.channel.is_outside(ring));
        }
        Some(())
    }
}
