/// How large pages, files and reads are. Any sizes give a checkpoint that any others can read.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// A page ends once it has this many bytes,
    pub page_bytes: usize,
    /// or this many records, since a reader goes through them one by one.
    pub page_records: usize,
    /// How many pages share an index and a filter.
    pub group_pages: usize,
    /// The least and the most that a file holds before the next is begun.
    pub file_bytes: (u64, u64),
    /// A run this small is always merged into the next.
    pub tiny_run_bytes: u64,
    /// A smaller segment shares its file with others.
    pub lone_segment_bytes: u64,
    /// One request to a bucket reads about this much.
    pub read_bytes: u64,
    /// About how many bytes of changes may wait in memory.
    pub held_bytes: u64,
    /// A restore reads state of up to this size at once.
    pub small_state_bytes: u64,
}

impl Sizes {
    /// Those of a job.
    pub const REAL: Self = Self {
        page_bytes: 4 << 10,
        page_records: 128,
        group_pages: 32,
        file_bytes: (2 << 20, 16 << 20),
        tiny_run_bytes: 32 << 10,
        lone_segment_bytes: 256 << 10,
        read_bytes: 2 << 20,
        held_bytes: 8 << 20,
        small_state_bytes: 1 << 20,
    };

    /// For tests, in which a few hundred keys then fill and merge files as millions do.
    pub const TINY: Self = Self {
        page_bytes: 48,
        page_records: 3,
        group_pages: 2,
        file_bytes: (512, 2048),
        tiny_run_bytes: 150,
        lone_segment_bytes: 400,
        read_bytes: 512,
        held_bytes: 1024,
        small_state_bytes: 0,
    };
}
