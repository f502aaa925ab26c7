use std::fmt::Debug;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

/// The calls that durable writing needs, so that a test can put a failing disk beneath them.
///
/// A file's bytes survive a power cut only after [`WritableFile::sync`], and a change of names
/// only after [`sync_dir`](Self::sync_dir) on the folder. Errors are those of [`std::fs`].
#[expect(clippy::missing_errors_doc, reason = "stated once, above")]
pub trait FileSystem: Debug + Send + Sync + 'static {
    /// Makes an empty file; `AlreadyExists` if the name is taken.
    fn create(&self, path: &Path) -> io::Result<Box<dyn WritableFile>>;

    /// Opens an existing file, to write at its end or to sync it.
    fn append(&self, path: &Path) -> io::Result<Box<dyn WritableFile>>;

    /// Reads a whole file.
    fn read(&self, path: &Path) -> io::Result<Vec<u8>>;

    /// Reads exactly `range`; `UnexpectedEof` if the file is shorter.
    fn read_range(&self, path: &Path, range: Range<u64>) -> io::Result<Vec<u8>>;

    /// A file's size in bytes.
    fn size(&self, path: &Path) -> io::Result<u64>;

    /// Gives a file a second name; `AlreadyExists` if that is taken.
    fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Renames a file, replacing any file at `to`.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Removes one name of a file.
    fn remove_file(&self, path: &Path) -> io::Result<()>;

    /// Makes one folder; `AlreadyExists` if the name is taken, `NotFound` without its parent.
    fn create_dir(&self, path: &Path) -> io::Result<()>;

    /// Removes an empty folder.
    fn remove_dir(&self, path: &Path) -> io::Result<()>;

    /// What a folder holds, sorted by name. Names that are not UTF-8 are left out.
    fn list(&self, path: &Path) -> io::Result<Vec<DirEntry>>;

    /// Makes the names in a folder durable.
    fn sync_dir(&self, path: &Path) -> io::Result<()>;

    /// A number for a temporary name, which no other user of this file system gets.
    fn unique_number(&self) -> u64;

    /// Whether calls can block, and so must be kept off an executor's threads.
    fn blocks(&self) -> bool {
        true
    }

    /// Makes a folder and its missing parents, durably.
    fn create_dir_durably(&self, path: &Path) -> io::Result<()> {
        let Some(parent) = path.parent() else { return Ok(()) };
        let is_top = parent.as_os_str().is_empty();
        // Also a parent that exists: it is no more durable than the names that lead to it.
        if !is_top {
            self.create_dir_durably(parent)?;
        }
        let made = self.create_dir(path);
        let parent = if is_top { Path::new(".") } else { parent };
        match made {
            Ok(()) => self.sync_dir(parent),
            // Whoever made it may have died before syncing its name. A parent that we may not
            // open, or that is mounted read-only, is not one in which we made it.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
                self.sync_dir(parent).or_else(|error| match error.kind() {
                    PermissionDenied | ReadOnlyFilesystem | InvalidInput => Ok(()),
                    _ => Err(error),
                })
            }
            Err(error) => Err(error),
        }
    }
}

/// An open file that is written at its end. Writes are not buffered.
pub trait WritableFile: Write + Debug + Send {
    /// Makes the bytes written so far durable.
    ///
    /// # Errors
    /// After an error those bytes may be lost, even if a later sync succeeds.
    fn sync(&mut self) -> io::Result<()>;
}

/// One name in a folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct DirEntry {
    /// The name, without the folder.
    pub name: String,
    /// Whether it is a folder. A symbolic link is not.
    pub is_dir: bool,
    /// The size of a file.
    pub size_bytes: u64,
}

impl DirEntry {
    /// An entry for a file.
    pub fn file(name: String, size_bytes: u64) -> Self {
        Self { name, is_dir: false, size_bytes }
    }

    /// An entry for a folder.
    pub fn dir(name: String) -> Self {
        Self { name, is_dir: true, size_bytes: 0 }
    }
}

/// The operating system's files.
#[derive(Clone, Copy, Debug, Default)]
pub struct OsFileSystem;

impl WritableFile for File {
    fn sync(&mut self) -> io::Result<()> {
        self.sync_data()
    }
}

impl FileSystem for OsFileSystem {
    fn create(&self, path: &Path) -> io::Result<Box<dyn WritableFile>> {
        Ok(Box::new(File::create_new(path)?))
    }

    fn append(&self, path: &Path) -> io::Result<Box<dyn WritableFile>> {
        Ok(Box::new(OpenOptions::new().append(true).open(path)?))
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        fs::read(path)
    }

    fn read_range(&self, path: &Path, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut file = File::open(path)?;
        // Checked first, so that a wrong range allocates nothing.
        if range.end > file.metadata()?.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let length = range.end.saturating_sub(range.start);
        let mut bytes = vec![0; usize::try_from(length).map_err(io::Error::other)?];
        file.seek(SeekFrom::Start(range.start))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn size(&self, path: &Path) -> io::Result<u64> {
        let metadata = fs::metadata(path)?;
        if metadata.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { Ok(metadata.len()) }
    }

    fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::hard_link(from, to)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<DirEntry>> {
        // All names are read before any is looked at, which keeps the listing close to one instant.
        let found: Vec<_> = fs::read_dir(path)?.collect::<io::Result<_>>()?;
        let mut entries = Vec::with_capacity(found.len());
        for entry in found {
            let Ok(name) = entry.file_name().into_string() else { continue };
            entries.push(match entry.metadata() {
                Ok(metadata) if metadata.is_dir() => DirEntry::dir(name),
                Ok(metadata) => DirEntry::file(name, metadata.len()),
                // Still listed: a reader that finds it gone knows to list again, while one that
                // saw neither it nor its successor would take the folder for empty.
                Err(error) if error.kind() == io::ErrorKind::NotFound => DirEntry::file(name, 0),
                Err(error) => return Err(error),
            });
        }
        entries.sort_unstable();
        Ok(entries)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        // Windows cannot open a folder as a file.
        if cfg!(windows) { Ok(()) } else { File::open(path)?.sync_all() }
    }

    fn unique_number(&self) -> u64 {
        use std::hash::{BuildHasher, RandomState};
        // Keyed by the operating system's randomness, and differently on each call.
        RandomState::new().hash_one(std::process::id())
    }
}
