mod calls;
mod folder;
mod storage;

pub use calls::{DirEntry, FileSystem, OsFileSystem, WritableFile};
pub use storage::FileStorage;
