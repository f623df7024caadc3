//! Reads and replaces small files that people also edit.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

use encoding_rs::UTF_8;

/// The size is limited because a parsed file can take a hundred times its length in memory.
pub(super) const MAX_BYTES: usize = 4 << 20;

/// Returns the file's text, or `None` if there is no such file.
pub fn read_text(path: &Path) -> io::Result<Option<String>> {
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        file => read_up_to(file?, MAX_BYTES).map(Some),
    }
}

/// Reads a text of at most `limit` bytes. A longer text is refused without being read to its end.
pub fn read_up_to(source: impl Read, limit: usize) -> io::Result<String> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        let size = match limit.trailing_zeros() {
            20.. => format!("{} MB", limit >> 20),
            10.. => format!("{} kB", limit >> 10),
            _ => format!("{limit} bytes"),
        };
        return Err(io::Error::new(ErrorKind::FileTooLarge, format!("it has more than {size}")));
    }
    decode(&bytes)
}

/// A file's inode, size and change time, or `None` if they cannot be read. The stamp changes whenever the file
/// does.
pub type Stamp = Option<(u64, u64, i64, i64)>;

pub fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|it| (it.ino(), it.size(), it.ctime(), it.ctime_nsec()))
}

pub fn decode(bytes: &[u8]) -> io::Result<String> {
    match UTF_8.decode(bytes) {
        (_, _, true) => Err(io::Error::new(ErrorKind::InvalidData, "not UTF-8 text; save it as UTF-8")),
        (text, _, false) => Ok(text.into()),
    }
}

/// Replaces a file atomically: readers see the old text or the new, even after a power cut. Only the owner may read
/// the new file.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    // A link, such as one into a dotfiles repository, stays a link.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    keep_owner(file.as_file(), &path, folder);
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    File::open(folder)?.sync_all()
}

/// A file written under `sudo` must stay readable by the user that the gateway runs as.
fn keep_owner(file: &File, replaced: &Path, folder: &Path) {
    if let Ok(old) = fs::metadata(replaced).or_else(|_| fs::metadata(folder)) {
        // This fails unless we are root, and only root needs it.
        let _ = fchown(file, Some(old.uid()), Some(old.gid()));
    }
}

/// Writes without renaming, so the path may also be a pipe or a device. Only the owner may read a new file.
pub fn write_private(path: &Path, text: &str) -> io::Result<()> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?.write_all(text.as_bytes())
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Locks the folder against other editors of its files, until the returned handle is dropped.
pub fn lock_folder(path: &Path) -> io::Result<File> {
    let folder = File::open(path)?;
    folder.lock()?;
    Ok(folder)
}

pub(super) fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(bytes)
}

/// Returns 32 random bytes, encoded as base64url.
pub fn fresh_secret() -> io::Result<String> {
    use base64::Engine;
    Ok(base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(random::<32>()?))
}
