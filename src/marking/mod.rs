//! The passes that put markers into a module.

pub mod carried;
mod debug_body;
mod describe;
mod flags;
mod for_passes;
mod function;
mod group;
mod identity;
mod isolation;
mod locations;
mod memory;
mod module;
mod offload;
mod patterns;
mod placement;
mod regions;
mod roi;
mod roles;
mod selection;
mod settings;
mod site;
mod sparing;
mod support;
mod survey;
mod tail_calls;
mod unwinding;
mod x86_64;

pub use describe::decisions_setting;
pub use flags::MarkingFlags;
pub(crate) use for_passes::survey_pass;
pub use module::{Marking, check_target};
pub use settings::{Marker, Roi, Settings};
pub(crate) use support::OWN_ASM;
