//! A library for `LD_PRELOAD`. At each `fsync` of a file, it copies the file to the folder that `SYNCED_COPIES` names.
//! That folder then holds what a disk is sure to keep when the power is cut.

use std::fs::{self, File};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

fn copy(descriptor: RawFd) -> io::Result<()> {
    let Some(copies) = std::env::var_os("SYNCED_COPIES").map(PathBuf::from) else { return Ok(()) };
    let path = fs::read_link(format!("/proc/self/fd/{descriptor}"))?;
    let Some(name) = path.file_name().filter(|name| name.to_string_lossy().contains(".db")) else {
        return Ok(());
    };
    // Without this lock, an older copy by one process could replace a newer copy by another.
    let lock = File::create(copies.join("lock"))?;
    lock.lock()?;
    // SAFETY: the caller keeps the descriptor open. Opening the file again would not do, because closing it
    // would drop SQLite's locks.
    let file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    let length = file.read_at(&mut bytes, 0)?;
    fs::write(copies.join("partial"), &bytes[..length])?;
    fs::rename(copies.join("partial"), copies.join(name))
}

#[unsafe(no_mangle)]
pub extern "C" fn fsync(descriptor: RawFd) -> i32 {
    if copy(descriptor).is_ok() { 0 } else { -1 }
}

#[unsafe(no_mangle)]
pub extern "C" fn fdatasync(descriptor: RawFd) -> i32 {
    fsync(descriptor)
}
