//! The numbers by which a program asks each simulator for something.

/// Sniper's commands, which go in rax.
pub mod sniper {
    /// The bytes of `xchg %bx,%bx`, at which Sniper takes a command.
    pub const INSTRUCTION: [u8; 3] = [0x66, 0x87, 0xdb];

    /// Starts the region of interest, or ends it.
    pub const ROI_TOGGLE: u64 = 0;
    /// Starts the region of interest.
    pub const ROI_START: u64 = 1;
    /// Ends it.
    pub const ROI_END: u64 = 2;
    /// Hands rbx and rcx to the simulator's scripts.
    pub const MARKER: u64 = 4;
    /// The last command that every Sniper knows.
    pub const LAST_STOCK_COMMAND: u64 = 14;
    /// PIMProf's start of a region. The next number ends it.
    pub const REGION_START: u64 = 1024;
    /// PIMProf's start of an offloaded region. The next number ends it.
    pub const OFFLOAD_START: u64 = 1026;

    /// The bits of rcx that tell pimcc's uses of [`MARKER`] from the program's own.
    const TAG: u64 = 0xb5 << 24;
    /// The highest block number that fits below the tag.
    pub const MAX_TAGGED_BLOCK: u64 = (1 << 23) - 1;

    /// What a [`MARKER`] has in rcx to start or end a block. `wrappers/sniper.py` reads it too.
    pub const fn tagged(block: u64, ends: bool) -> u64 {
        TAG | block << 1 | ends as u64
    }

    /// The block, and whether it ends, if `rcx` came from [`tagged`].
    pub fn untagged(rcx: u64) -> Option<(u64, bool)> {
        let block = (rcx ^ TAG) >> 1;
        (block <= MAX_TAGGED_BLOCK).then_some((block, rcx & 1 == 1))
    }
}

/// The operations of zsim, DAMOV and MultiPIM, which go in ecx.
pub mod zsim {
    /// Leaves fast-forwarding. It is the lowest operation.
    pub const ROI_START: u64 = 1025;
    /// Fast-forwards again.
    pub const ROI_END: u64 = 1026;
    /// Puts the thread on PIM.
    pub const OFFLOAD_START: u64 = 1031;
    /// Takes it off again.
    pub const OFFLOAD_END: u64 = 1032;
    /// The highest operation that any of the three knows.
    pub const LAST_OPERATION: u64 = 1034;
}

/// gem5's operations, which are part of the instruction or of the address that it reads.
pub mod gem5 {
    /// Resets the statistics.
    pub const RESET_STATS: u8 = 0x40;
    /// Writes the statistics.
    pub const DUMP_STATS: u8 = 0x41;
    /// Begins the work item in rdi, for the thread in rsi.
    pub const WORK_BEGIN: u8 = 0x5a;
    /// Ends it.
    pub const WORK_END: u8 = 0x5b;

    /// The operation as an instruction, which real processors refuse.
    pub const fn instruction(operation: u8) -> [u8; 4] {
        [0x0f, 0x04, operation, 0x00]
    }

    /// The operation as a load from the range that r11 points at: `mov OPERATION*256(%r11),%rax`.
    /// A `ds` prefix, which has no effect, tells it from the program's own loads.
    pub const fn load(operation: u8) -> [u8; 8] {
        [0x3e, 0x49, 0x8b, 0x83, 0x00, operation, 0x00, 0x00]
    }

    /// The no-op that opens the function which maps that range. `pimtool trace` skips the function.
    pub const MAPPING_NO_OP: [u8; 8] = [0x0f, 0x1f, 0x84, 0x00, b'm', b'5', b'o', b'p'];
}
