//! Reads and edits a document of ours that holds one JSON value. A missing or blank one holds the default.

use std::io;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Home, documents, files};

pub fn read<D: DeserializeOwned + Default>(home: &Home, path: &Path) -> io::Result<D> {
    parse(documents::read(home, path)?)
}

/// Nothing is saved if `change` fails.
pub fn edit<D: DeserializeOwned + Serialize + Default, T, E: From<io::Error>>(
    home: &Home,
    path: &Path,
    change: impl FnOnce(&mut D) -> Result<T, E>,
) -> Result<T, E> {
    documents::edit(
        home,
        || files::lock_folder(&home.folder()),
        |editor| {
            let mut document = parse(editor.read(path)?)?;
            let output = change(&mut document)?;
            editor.replace(path, serde_json::to_string_pretty(&document).map_err(io::Error::from)? + "\n")?;
            Ok(output)
        },
    )
}

fn parse<D: DeserializeOwned + Default>(text: Option<String>) -> io::Result<D> {
    let text = text.filter(|text| !text.trim().is_empty());
    Ok(text.map(|text| serde_json::from_str(&text)).transpose()?.unwrap_or_default())
}
