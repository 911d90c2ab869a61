//! Gives every run of a program the same standard input.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};

/// This process's standard input.
pub enum RepeatedInput {
    /// It goes to each run as it is: it is a terminal, or there is one run.
    Inherited,
    /// It can be read again from this place.
    Seekable(File, u64),
    /// What the runs have read of it is kept in a file.
    Kept(Arc<(File, Mutex<File>)>),
}

impl RepeatedInput {
    /// Prepares the input for this many runs.
    pub fn new(runs: usize) -> io::Result<Self> {
        if runs == 1 || io::stdin().is_terminal() {
            return Ok(Self::Inherited);
        }
        let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        Ok(match input.stream_position() {
            Ok(start) => Self::Seekable(input, start),
            Err(_) => Self::Kept(Arc::new((tempfile::tempfile()?, Mutex::new(input)))),
        })
    }

    /// The input of the next run.
    pub(super) fn next(&mut self) -> io::Result<Stdio> {
        match self {
            Self::Inherited => Ok(Stdio::inherit()),
            Self::Seekable(input, start) => input
                .seek(SeekFrom::Start(*start))
                .map(|_| Stdio::inherit()),
            Self::Kept(shared) => {
                let (shared, (reader, writer)) = (shared.clone(), io::pipe()?);
                // It ends with the input, or when a write finds that its run is over.
                std::thread::spawn(move || feed(&shared.0, &shared.1, writer));
                Ok(reader.into())
            }
        }
    }
}

fn feed(kept: &File, input: &Mutex<File>, mut program: impl Write) -> io::Result<()> {
    let (mut buffer, mut at) = (vec![0; 1 << 16], 0);
    loop {
        let mut length = kept.read_at(&mut buffer, at)?;
        if length == 0 {
            // An earlier run's feeder may still be waiting for input, and then keeps what it gets.
            let mut input = input.lock().unwrap_or_else(PoisonError::into_inner);
            length = kept.read_at(&mut buffer, at)?;
            if length == 0 {
                length = input.read(&mut buffer)?;
                kept.write_all_at(&buffer[..length], at)?;
            }
        }
        if length == 0 {
            return Ok(());
        }
        program.write_all(&buffer[..length])?;
        at += length as u64;
    }
}
