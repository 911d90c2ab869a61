//! Records memory accesses for `--pim-marker=memory`.
