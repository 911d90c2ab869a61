//! The files and ids that pimcc shares with simulators and users: each writer beside its reader.

pub mod address_trace;
pub mod block_map;
pub mod chosen;
pub mod counts;
pub mod decisions;
pub mod elf;
pub mod estimate;
pub mod frame_notes;
mod id_table;
pub mod ids;
pub mod machine;
pub(crate) mod mapped_file;
pub mod memory_stream;
pub mod memory_tag;
pub mod operations;
pub mod read_files;
pub(crate) mod roi_symbols;
pub mod sniper_reuse;
pub mod sniper_stats;
pub mod switches;
pub mod symbol;
mod text_file;
pub mod work_items;
