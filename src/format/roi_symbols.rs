//! The symbols through which a program and its libraries share one region of interest. The
//! compiler, the link and the build script share this file.

/// The state of a region that a flag or pimcc.h names. Its presence makes `main` yield.
pub const NAMED_STATE: &str = "__pimcc1_roi";
/// The state of the region that is `main` by default.
pub const MAINS_STATE: &str = "__pimcc1_main_roi";
/// The function with which the support in any file leaves a named region.
pub const LEAVE: &str = "_pimcc2_leave_roi";
