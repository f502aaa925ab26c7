/// How large files and reads are. Any sizes give a checkpoint that any others can read.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// The least and the most that a file holds before the next is begun.
    pub(crate) file_bytes: (u64, u64),
    /// A file this small is always folded into the next.
    pub(crate) tiny_file_bytes: u64,
    /// One request reads about this much.
    pub(crate) read_bytes: u64,
    /// About how many bytes of records an [`EntryReader`](crate::EntryReader) merges at once.
    pub(crate) merged_bytes: u64,
}

impl Sizes {
    /// Those of a job.
    pub const REAL: Self = Self {
        file_bytes: (2 << 20, 16 << 20),
        tiny_file_bytes: 64 << 10,
        read_bytes: 2 << 20,
        merged_bytes: 2 << 20,
    };

    /// For tests, in which a few hundred keys then fill and fold files as millions do.
    pub const TINY: Self =
        Self { file_bytes: (256, 1024), tiny_file_bytes: 200, read_bytes: 512, merged_bytes: 256 };
}
