//! Text that a command reads from a file or a pipe.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::config::files;

/// `-` is standard input. No more than `limit` bytes are read.
pub fn read(path: &Path, limit: usize) -> Result<String> {
    let name = if path == "-" { "standard input".into() } else { path.display().to_string() };
    let (mut bytes, unreadable) = (Vec::new(), || format!("cannot read {name}"));
    let source: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path).with_context(unreadable)?)
    };
    source.take(limit as u64 + 1).read_to_end(&mut bytes).with_context(unreadable)?;
    ensure!(bytes.len() <= limit, "{name} has more than {limit} bytes");
    files::decode(&bytes).with_context(unreadable)
}
