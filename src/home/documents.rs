//! The files that both commands and the gateway change: subscriptions, cron jobs, pairings, shift overrides,
//! home channels and API tokens.
//!
//! A gateway that is alone keeps them in its home. A cluster keeps them in its database, under the same paths.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use hermes_actors::model::names::ProfileName;

use super::{Home, files};

/// A profile's documents at one moment, by their paths within its folder.
pub type Snapshot = BTreeMap<String, HomeDocument>;

#[derive(Clone)]
pub struct HomeDocument {
    /// It changes with every write.
    pub stamp: i64,
    /// The error says why the text cannot be read.
    pub text: Result<String, String>,
}

/// The documents in a cluster's database.
pub trait SharedDocuments: Send + Sync {
    /// In a gateway, this waits for no other machine.
    fn snapshot(&self, profile: &ProfileName) -> io::Result<Arc<Snapshot>>;

    /// Keeps other editors of the profile's documents out, until the result is committed or dropped.
    fn lock(&self, profile: &ProfileName) -> io::Result<(Arc<Snapshot>, Box<dyn DocumentLock + '_>)>;
}

pub trait DocumentLock {
    /// Saves all the texts or none, each under its path.
    fn commit(self: Box<Self>, texts: BTreeMap<String, String>) -> io::Result<()>;
}

/// Returns `None` for a home that keeps its documents as files.
pub type FindShared = fn(&Home) -> io::Result<Option<Arc<dyn SharedDocuments>>>;

/// Where the documents are is itself a setting, and settings are read a layer above this one.
static FIND_SHARED: OnceLock<FindShared> = OnceLock::new();

/// Until this is called, every home keeps its documents as files.
pub fn find_shared_with(find: FindShared) {
    FIND_SHARED.get_or_init(|| find);
}

fn shared(home: &Home) -> io::Result<Option<Arc<dyn SharedDocuments>>> {
    FIND_SHARED.get().filter(|_| !home.is_offline).map_or(Ok(None), |find| find(home))
}

pub fn are_shared(home: &Home) -> bool {
    !matches!(shared(home), Ok(None))
}

/// It changes whenever the document does, and when the document becomes readable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DocumentStamp {
    File(files::Stamp),
    Shared(Option<i64>),
    Unreachable,
}

pub fn stamp(home: &Home, path: &Path) -> DocumentStamp {
    match Documents::of(home) {
        Ok(Documents { snapshot: None, .. }) => DocumentStamp::File(files::stamp(path)),
        Ok(documents) => DocumentStamp::Shared(documents.in_snapshot(path).map(|document| document.stamp)),
        Err(_) => DocumentStamp::Unreachable,
    }
}

/// Returns `None` if there is no such document.
pub fn read(home: &Home, path: &Path) -> io::Result<Option<String>> {
    Documents::of(home)?.read(path)
}

/// Reads one profile's documents, wherever they are.
pub struct Documents<'h> {
    home: &'h Home,
    snapshot: Option<Arc<Snapshot>>,
}

impl<'h> Documents<'h> {
    pub fn of(home: &'h Home) -> io::Result<Self> {
        let snapshot = shared(home)?.map(|shared| shared.snapshot(&home.profile)).transpose()?;
        Ok(Self { home, snapshot })
    }

    pub fn read(&self, path: &Path) -> io::Result<Option<String>> {
        if self.snapshot.is_none() {
            return files::read_text(path);
        }
        self.in_snapshot(path).map(|document| document.text.clone().map_err(io::Error::other)).transpose()
    }

    /// Returns the names of what a folder holds.
    pub fn list(&self, folder: &Path) -> Vec<String> {
        let Some(snapshot) = &self.snapshot else {
            let entries = folder.read_dir().into_iter().flatten().flatten();
            return entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        };
        let prefix = name_of(self.home, folder) + "/";
        snapshot.keys().filter_map(|name| Some(name.strip_prefix(&prefix)?.to_owned())).collect()
    }

    fn in_snapshot(&self, path: &Path) -> Option<&HomeDocument> {
        self.snapshot.as_ref()?.get(&name_of(self.home, path))
    }
}

/// Returns what to call the document at `path` in an error. A node has no such file.
pub fn describe(home: &Home, path: &Path) -> String {
    if are_shared(home) {
        format!("the cluster's {}", name_of(home, path))
    } else {
        path.display().to_string()
    }
}

impl Home {
    /// Returns what a `Problem` shows as the file of a document, as in `home.shown(Home::jobs)`.
    pub fn shown(&self, document: fn(&Self) -> PathBuf) -> PathBuf {
        describe(self, &document(self)).into()
    }
}

/// Returns the name under which a cluster stores the document at `path`.
pub fn name_of(home: &Home, path: &Path) -> String {
    path.strip_prefix(home.folder()).unwrap_or(path).to_string_lossy().into_owned()
}

/// Reads and replaces documents while no other editor can. Read a document before you replace it.
pub struct Editor<'h> {
    documents: Documents<'h>,
    unsaved: BTreeMap<String, String>,
}

impl Editor<'_> {
    pub fn replace(&mut self, path: &Path, text: String) -> io::Result<()> {
        if text.len() > files::MAX_BYTES {
            let name = name_of(self.home, path);
            let megabytes = files::MAX_BYTES >> 20;
            return Err(io::Error::other(format!(
                "{name} would be over {megabytes} MB, and could not be read again"
            )));
        }
        if self.snapshot.is_some() {
            self.unsaved.insert(name_of(self.home, path), text);
            return Ok(());
        }
        if let Some(folder) = path.parent() {
            files::create_private_folder(folder)?;
        }
        files::replace(path, &text)
    }
}

impl<'h> Deref for Editor<'h> {
    type Target = Documents<'h>;

    fn deref(&self) -> &Self::Target {
        &self.documents
    }
}

/// What `work` has replaced is saved even if it then fails. `lock_files` is called only if the documents are files.
pub fn edit<T, E: From<io::Error>>(
    home: &Home,
    lock_files: impl FnOnce() -> io::Result<File>,
    work: impl FnOnce(&mut Editor) -> Result<T, E>,
) -> Result<T, E> {
    let editor = |snapshot| Editor { documents: Documents { home, snapshot }, unsaved: BTreeMap::new() };
    let Some(shared) = shared(home)? else {
        let _lock = lock_files()?;
        return work(&mut editor(None));
    };
    let (snapshot, lock) = shared.lock(&home.profile)?;
    let mut editor = editor(Some(snapshot));
    let output = work(&mut editor);
    if !editor.unsaved.is_empty() {
        lock.commit(editor.unsaved)?;
    }
    output
}
