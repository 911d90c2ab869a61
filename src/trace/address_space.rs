//! The traps and stubs planted in one process's memory.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use libc::{MAP_ANONYMOUS, MAP_FIXED_NOREPLACE, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE};

use super::buffers::{self, Buffers};
use super::markers::{MARKER, MarkedFile, Marker};
use super::remote::{Remote, SYSCALL_INSTRUCTION};
use super::stub::{STUB_LENGTH, Stub, TRAP};
use super::system::Tid;
use crate::format::symbol::demangle;

const PAGE: u64 = 4096;
/// Half of what a jump spans, which leaves the other half for the size of the code and its stubs.
const REACH: u64 = 1 << 30;
const LOWEST_ADDRESS: u64 = 1 << 16;
const CODE_SEGMENT_64_BIT: u64 = 0x33;

/// A file that some process has run. Its markers are the sites from `first_site` on.
struct Image {
    path: PathBuf,
    file: MarkedFile,
    first_site: u32,
}

/// Every file seen so far. It gives each marker one number, whichever process runs it.
#[derive(Default)]
pub struct Images {
    by_identity: HashMap<[u64; 5], Rc<Image>>,
    sites: u32,
    /// Files with code that could not be read.
    pub unreadable: Vec<PathBuf>,
}

impl Images {
    /// Where a marker is, for people.
    pub fn describe(&self, site: u32) -> String {
        let mut images = self.by_identity.values();
        let found = images.find_map(|image| {
            Some((
                image,
                image
                    .file
                    .markers
                    .get(site.checked_sub(image.first_site)? as usize)?,
            ))
        });
        let Some((image, marker)) = found else {
            return "an unknown place".into();
        };
        let function = image
            .file
            .function_at(marker.address)
            .map_or("a function without a symbol".into(), demangle);
        format!(
            "{function} at {:#x} of {}",
            marker.address,
            image.path.display()
        )
    }

    fn load(&mut self, tid: Tid, mapping: &Mapping) -> Option<Rc<Image>> {
        let Ok((metadata, file)) = mapping
            .open(tid)
            .and_then(|file| Ok((file.metadata()?, file)))
        else {
            if !self.unreadable.contains(&mapping.path) {
                self.unreadable.push(mapping.path.clone());
            }
            return None;
        };
        let identity = [
            metadata.dev(),
            metadata.ino(),
            metadata.len(),
            metadata.ctime() as u64,
            metadata.ctime_nsec() as u64,
        ];
        let image = self.by_identity.entry(identity).or_insert_with(|| {
            let image = Image {
                path: mapping.path.clone(),
                file: MarkedFile::scan(&file),
                first_site: self.sites,
            };
            self.sites += image.file.markers.len() as u32;
            Rc::new(image)
        });
        Some(image.clone())
    }
}

/// One line of /proc/PID/maps.
#[derive(Clone)]
struct Mapping {
    range: Range<u64>,
    offset: u64,
    inode: u64,
    /// Private, so that planting cannot reach the file.
    is_private_code: bool,
    path: PathBuf,
}

impl Mapping {
    fn all(tid: Tid) -> io::Result<Vec<Self>> {
        Ok(fs::read(format!("/proc/{}/maps", tid.0))?
            .split(|&byte| byte == b'\n')
            .filter_map(Self::parse)
            .collect())
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let (range, access, offset, _device, inode) = (text()?, text()?, text()?, text()?, text()?);
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = range.split_once('-')?;
        Some(Self {
            range: hex(start)?..hex(end)?,
            offset: hex(offset)?,
            inode: inode.parse().ok()?,
            is_private_code: access.ends_with("xp"),
            path: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
        })
    }

    fn open(&self, Tid(tid): Tid) -> io::Result<File> {
        // The links work for deleted files too, but only root may follow those in map_files.
        let program = format!("/proc/{tid}/exe");
        if fs::read_link(&program)? == self.path {
            return File::open(program);
        }
        File::open(format!(
            "/proc/{tid}/map_files/{:x}-{:x}",
            self.range.start, self.range.end
        ))
        .or_else(|_| File::open(&self.path))
    }

    /// What to add to an offset in the file to get its address.
    fn bias(&self) -> u64 {
        self.range.start.wrapping_sub(self.offset)
    }

    /// Whether both are of one load of one file. `mprotect` may have split or joined them since.
    fn continues(&self, other: &Self) -> bool {
        (self.inode, self.bias()) == (other.inode, other.bias())
            && self.range.start < other.range.end
            && other.range.start < self.range.end
    }
}

/// A mapping whose markers have been planted.
#[derive(Clone)]
struct Planted {
    mapping: Mapping,
    image: Rc<Image>,
    /// The image's markers that lie in the mapping.
    markers: Range<usize>,
    /// Room for one stub for each of them.
    stubs: Option<Range<u64>>,
}

impl Planted {
    fn markers(&self) -> &[Marker] {
        &self.image.file.markers[self.markers.clone()]
    }

    fn address_of(&self, offset: u64) -> u64 {
        self.mapping.bias().wrapping_add(offset)
    }

    fn site(&self, index: usize) -> u32 {
        self.image.first_site + (self.markers.start + index) as u32
    }

    fn stub(&self, index: usize) -> Option<Stub> {
        let marker = self.markers().get(index)?;
        let fits =
            marker.displaced > 0 && marker.offset - marker.displaced as u64 >= self.mapping.offset;
        let address = self.stubs.as_ref().filter(|_| fits)?.start + (index * STUB_LENGTH) as u64;
        Some(Stub {
            address,
            marker: self.address_of(marker.offset),
            displaced: marker.displaced,
        })
    }

    fn loader_hook(&self) -> Option<u64> {
        Some(self.address_of(self.image.file.loader_hook?))
            .filter(|hook| self.mapping.range.contains(hook))
    }

    fn write_to(&self, remote: &Remote) -> Result<()> {
        if let Some(hook) = self.loader_hook() {
            remote.write(hook, &[TRAP])?;
        }
        let [Some(first), Some(last)] = [self.markers().first(), self.markers().last()] else {
            return Ok(());
        };
        let start = (first.offset - first.displaced as u64).max(self.mapping.offset);
        let mut code = vec![0; (last.offset - start) as usize + MARKER.len()];
        remote.read(self.address_of(start), &mut code)?;
        let mut stubs = vec![
            TRAP;
            self.stubs
                .as_ref()
                .map_or(0, |_| self.markers.len() * STUB_LENGTH)
        ];
        for (index, marker) in self.markers().iter().enumerate() {
            let at = (marker.offset - start) as usize;
            ensure!(
                code[at..].starts_with(&MARKER),
                "the code in memory differs from the file"
            );
            code[at] = TRAP;
            if let Some(stub) = self.stub(index) {
                stub.install(
                    self.site(index),
                    &mut code[at - stub.displaced..at],
                    &mut stubs[index * STUB_LENGTH..],
                );
            }
        }
        if let Some(area) = &self.stubs {
            remote.write(area.start, &stubs)?;
        }
        Ok(remote.write(self.address_of(start), &code)?)
    }
}

/// What a planted trap stands for.
pub enum Trap {
    /// The marker with this site number.
    Marker(u32),
    /// The dynamic loader has loaded or unloaded something.
    LoaderHook,
}

/// What a process needs for stubs.
#[derive(Clone, Copy)]
struct Annex {
    /// The address of a `syscall` instruction.
    gate: u64,
    /// The address of the threads' buffers.
    buffers: u64,
}

/// One process's memory. A fork clones it.
#[derive(Clone, Default)]
pub struct AddressSpace {
    annex: Option<Annex>,
    planted: Vec<Planted>,
}

impl AddressSpace {
    /// Prepares a program that has yet to run its first instruction. Without `buffers`, every marker traps.
    pub fn new(
        remote: &mut Remote,
        images: &mut Images,
        buffers: Option<&Buffers>,
    ) -> Result<Self> {
        let mut space = Self::default();
        if remote.tid.registers()?.cs == CODE_SEGMENT_64_BIT {
            if let Some(buffers) = buffers {
                space.annex = add_annex(remote, buffers)?;
            }
            space.update(remote, images)?;
        }
        Ok(space)
    }

    /// Where the threads' buffers are mapped.
    pub fn buffers_address(&self) -> Option<u64> {
        self.annex.map(|annex| annex.buffers)
    }

    /// Plants the code that was mapped since the last call, and forgets the code that is gone.
    pub fn update(&mut self, remote: &mut Remote, images: &mut Images) -> Result<()> {
        let mut mappings = Mapping::all(remote.tid)?;
        let is_gone = |planted: &mut Planted| {
            !mappings
                .iter()
                .any(|mapping| mapping.continues(&planted.mapping))
        };
        for gone in self.planted.extract_if(.., is_gone) {
            if let (Some(annex), Some(stubs)) = (self.annex, gone.stubs) {
                remote.syscall(
                    annex.gate,
                    libc::SYS_munmap,
                    &[stubs.start, stubs.end - stubs.start],
                )?;
            }
        }
        mappings.retain(|mapping| {
            mapping.is_private_code
                && mapping.inode != 0
                && !self
                    .planted
                    .iter()
                    .any(|planted| mapping.continues(&planted.mapping))
        });
        for mapping in mappings {
            let Some(image) = images.load(remote.tid, &mapping) else {
                continue;
            };
            let end = mapping.offset + (mapping.range.end - mapping.range.start);
            let first = image
                .file
                .markers
                .partition_point(|marker| marker.offset < mapping.offset);
            let markers = first
                ..image
                    .file
                    .markers
                    .partition_point(|marker| marker.offset + MARKER.len() as u64 <= end);
            let stubs = self.map_stubs(remote, &mapping.range, markers.len())?;
            let planted = Planted {
                mapping,
                image,
                markers,
                stubs,
            };
            planted.write_to(remote).with_context(|| {
                format!("cannot plant traps in {}", planted.mapping.path.display())
            })?;
            self.planted.push(planted);
        }
        Ok(())
    }

    /// The trap planted at an address.
    pub fn trap_at(&self, address: u64) -> Option<Trap> {
        let planted = self
            .planted
            .iter()
            .find(|planted| planted.mapping.range.contains(&address))?;
        if planted.loader_hook() == Some(address) {
            return Some(Trap::LoaderHook);
        }
        let index = planted
            .markers()
            .binary_search_by_key(&address, |marker| planted.address_of(marker.offset));
        Some(Trap::Marker(planted.site(index.ok()?)))
    }

    /// The stub that holds an address.
    pub fn stub_at(&self, address: u64) -> Option<Stub> {
        self.planted.iter().find_map(|planted| {
            let stubs = planted
                .stubs
                .as_ref()
                .filter(|stubs| stubs.contains(&address))?;
            planted.stub((address - stubs.start) as usize / STUB_LENGTH)
        })
    }

    /// Maps room for stubs within a jump of `code`: just below it, or else far above, clear of the heap.
    fn map_stubs(
        &self,
        remote: &mut Remote,
        code: &Range<u64>,
        count: usize,
    ) -> io::Result<Option<Range<u64>>> {
        let size = ((count * STUB_LENGTH) as u64).next_multiple_of(PAGE);
        let Some(annex) = self
            .annex
            .filter(|_| size > 0 && code.end - code.start < REACH)
        else {
            return Ok(None);
        };
        let mut taken_to = LOWEST_ADDRESS.max(code.start.saturating_sub(REACH));
        let (mut below, mut above) = (None, None);
        for Mapping { range, .. } in Mapping::all(remote.tid)? {
            let end = range.start.min(code.start + REACH);
            if end >= taken_to.saturating_add(size) {
                *(if end <= code.start {
                    &mut below
                } else {
                    &mut above
                }) = Some(end - size);
            }
            taken_to = taken_to.max(range.end);
        }
        let Some(start) = below.or(above) else {
            return Ok(None);
        };
        let mapped = map_code(remote, annex.gate, start, size)?;
        Ok(mapped
            .filter(|&address| address == start)
            .map(|_| start..start + size))
    }
}

/// Maps memory for code at `address`, or anywhere if that is 0.
fn map_code(remote: &mut Remote, gate: u64, address: u64, size: u64) -> io::Result<Option<u64>> {
    let flags = MAP_PRIVATE | MAP_ANONYMOUS | if address == 0 { 0 } else { MAP_FIXED_NOREPLACE };
    remote.syscall(
        gate,
        libc::SYS_mmap,
        &[
            address,
            size,
            (PROT_READ | PROT_EXEC) as u64,
            flags as u64,
            u64::MAX,
        ],
    )
}

/// `None` where the process may not map the buffers, as under a memory limit.
fn add_annex(remote: &mut Remote, buffers: &Buffers) -> io::Result<Option<Annex>> {
    // There is no other thread yet, so the first instruction can be borrowed.
    let entry = remote.tid.registers()?.rip;
    let mut borrowed = [0; SYSCALL_INSTRUCTION.len()];
    remote.read(entry, &mut borrowed)?;
    remote.write(entry, &SYSCALL_INSTRUCTION)?;
    let gate = map_code(remote, entry, 0, PAGE)?;
    remote.write(entry, &borrowed)?;
    let Some(gate) = gate else { return Ok(None) };

    remote.write(
        gate,
        &[&SYSCALL_INSTRUCTION, buffers.path().as_bytes()].concat(),
    )?;
    let path = gate + SYSCALL_INSTRUCTION.len() as u64;
    let Some(file) = remote.syscall(gate, libc::SYS_open, &[path, libc::O_RDWR as u64])? else {
        return Ok(None);
    };
    let arguments = [
        0,
        buffers::TOTAL_BYTES,
        (PROT_READ | PROT_WRITE) as u64,
        libc::MAP_SHARED as u64,
        file,
    ];
    let mapped = remote.syscall(gate, libc::SYS_mmap, &arguments)?;
    remote.syscall(gate, libc::SYS_close, &[file])?;
    let Some(buffers) = mapped else {
        return Ok(None);
    };
    remote.syscall(
        gate,
        libc::SYS_madvise,
        &[buffers, buffers::TOTAL_BYTES, libc::MADV_DONTDUMP as u64],
    )?;
    Ok(Some(Annex { gate, buffers }))
}
