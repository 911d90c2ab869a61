//! From addresses to source lines, with the chain of inlined calls that leads to each.

use std::iter;
use std::ops::Range;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::dwarf::{DebugSections, Reader};
use super::parallel;
use super::source::{FileNumber, Paths, Source};

/// How many functions a thread reads at a time.
const FUNCTIONS_PER_PART: usize = 8;

/// The lines of some code of one image.
#[derive(Default)]
pub(super) struct Lines {
    /// By rising address. Each row covers the code up to the next one's address.
    rows: Vec<Row>,
    frames: Vec<StoredFrame>,
}

struct Row {
    address: u64,
    innermost: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
struct StoredFrame {
    file: FileNumber,
    line: u32,
    caller: Option<u32>,
}

#[derive(Default)]
struct Builder {
    lines: Lines,
    paths: Vec<String>,
    /// Each path's number. The key is the address of addr2line's string, which saves hashing its text.
    files: FxHashMap<*const u8, FileNumber>,
    /// The frames of the last row, outermost first. The next row shares most of them.
    chain: Vec<u32>,
    found: Vec<StoredFrame>,
}

impl Lines {
    /// Reads the lines of `code`, which is by rising address. Their files are added to `paths`.
    pub fn read(sections: &DebugSections, code: &[Range<u64>], paths: &mut Paths) -> Result<Self> {
        let parts = parallel::map(
            &Vec::from_iter(code.chunks(FUNCTIONS_PER_PART)),
            || addr2line::Context::from_dwarf(sections.dwarf()),
            |context, code| Self::read_part(context.as_ref().map_err(|&it| it)?, code),
        );
        let mut all = Self::default();
        for part in parts {
            let (part, files) = part?;
            let files = Vec::from_iter(files.iter().map(|path| paths.add(path)));
            let frames = all.frames.len() as u32;
            all.rows.extend(part.rows.iter().map(|row| Row {
                innermost: row.innermost.map(|it| it + frames),
                ..*row
            }));
            all.frames
                .extend(part.frames.iter().map(|frame| StoredFrame {
                    file: files[frame.file as usize],
                    line: frame.line,
                    caller: frame.caller.map(|it| it + frames),
                }));
        }
        Ok(all)
    }

    /// The lines of `code`, whose file numbers are indices into the paths that come with them.
    fn read_part(
        context: &addr2line::Context<Reader>,
        code: &[Range<u64>],
    ) -> gimli::Result<(Self, Vec<String>)> {
        let mut builder = Builder::default();
        for range in code {
            let mut end = range.start;
            for (address, length, location) in
                context.find_location_range(range.start, range.end)?
            {
                let address = address.max(range.start);
                // Functions that the linker folded into one have rows in several units.
                if address < end {
                    continue;
                }
                end = address.saturating_add(length).min(range.end);
                let innermost = builder.chain_at(context, address)?;
                builder.push(address, innermost);
                // One row without a line may cover the code of several inlined calls.
                if location.line.is_none() && end > address + 1 {
                    let mut probes = [end - 1, address.midpoint(end)].into_iter();
                    if probes.any(|it| builder.chain_at(context, it) != Ok(innermost)) {
                        for address in address + 1..end {
                            let innermost = builder.chain_at(context, address)?;
                            builder.push(address, innermost);
                        }
                    }
                }
                builder.push(end, None);
            }
        }
        Ok((builder.lines, builder.paths))
    }

    /// The frames at `address` that have a line, innermost first.
    pub fn at<'a>(
        &'a self,
        address: u64,
        paths: &'a Paths,
    ) -> impl Iterator<Item = Source<'a>> + Clone + use<'a> {
        let after = self.rows.partition_point(|row| row.address <= address);
        let innermost = self.rows[..after].last().and_then(|row| row.innermost);
        let frame = |index: Option<u32>| index.map(|it| self.frames[it as usize]);
        iter::successors(frame(innermost), move |it| frame(it.caller))
            .map(|it| paths.source(it.file, it.line))
    }

    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }
}

impl Builder {
    fn push(&mut self, address: u64, innermost: Option<u32>) {
        let rows = &mut self.lines.rows;
        rows.pop_if(|last| last.address == address);
        if rows.last().is_none_or(|last| last.innermost != innermost) {
            rows.push(Row { address, innermost });
        }
    }

    /// Stores the frames at `address`, and returns the index of the innermost.
    fn chain_at(
        &mut self,
        context: &addr2line::Context<Reader>,
        address: u64,
    ) -> gimli::Result<Option<u32>> {
        let mut frames = context.find_frames(address).skip_all_loads()?;
        while let Some(frame) = frames.next()? {
            let Some((path, line)) = frame.location.and_then(|it| it.file.zip(it.line)) else {
                continue;
            };
            self.found.push(StoredFrame {
                file: *(self.files.entry(path.as_ptr())).or_insert_with(|| {
                    self.paths.push(path.into());
                    self.paths.len() as FileNumber - 1
                }),
                line,
                caller: None,
            });
        }
        let stored = &mut self.lines.frames;
        let mut caller = None;
        for (depth, frame) in self.found.drain(..).rev().enumerate() {
            let frame = StoredFrame { caller, ..frame };
            if (self.chain.get(depth)).is_none_or(|&known| stored[known as usize] != frame) {
                self.chain.truncate(depth);
                self.chain.push(stored.len() as u32);
                stored.push(frame);
            }
            caller = Some(self.chain[depth]);
        }
        Ok(caller)
    }
}
