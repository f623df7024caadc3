//! Reads a profile's persona and skills, off the actors' thread. A file that cannot be read holds up no alert.

use std::io;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, WeakShared};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::Agent;
use crate::model::agent::options::RunOptions;
use crate::model::event::Stage;
use crate::ports::{ProfileFiles, Run};

/// A read that hangs keeps its thread, and the ledger needs one from the same pool.
pub(super) const READERS: usize = 4;
const READ_TIMEOUT: Duration = Duration::from_secs(5);

/// It is gone once every run that waited for it has its result.
pub(super) type PersonaRead = WeakShared<LocalBoxFuture<'static, Option<String>>>;

impl Agent {
    /// Runs that start together share one read.
    pub(super) async fn persona(&self) -> Option<String> {
        let under_way = self.persona_read.borrow().as_ref().and_then(WeakShared::upgrade);
        let read = under_way.unwrap_or_else(|| {
            let read = self.read(|files| Ok(files.persona()));
            let warn = |error: &io::Error| tracing::warn!("SOUL.md is left out: {error}");
            let read = read.map(move |read| read.inspect_err(warn).ok()?).boxed_local().shared();
            self.persona_read.replace(read.downgrade());
            read
        });
        read.await
    }

    /// Returns the skills' instructions, as a part of the system message.
    pub(super) async fn skills(&self, run: &Run, options: &RunOptions) -> String {
        let mut text = String::new();
        for path in &options.skills {
            let owned = path.clone();
            match self.read(move |files| files.skill(&owned)).await {
                Ok((name, instructions)) => text += &format!("\n\n## Skill: {name}\n\n{instructions}"),
                Err(error) => {
                    tracing::warn!(event = %run.event, "{} is left out: {error}", path.display());
                    self.note(run, Stage::Run, format!("{} is left out: {error}", path.display()));
                }
            }
        }
        text
    }

    pub(super) fn read<T, F>(&self, read: F) -> impl Future<Output = io::Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&dyn ProfileFiles) -> io::Result<T> + Send + 'static,
    {
        let files = self.profile.files.clone();
        let readers = self.file_readers.clone();
        let reading = async {
            let reader = readers.acquire_owned().await;
            spawn_blocking(move || {
                let _reader = reader;
                read(&*files)
            })
            .await?
        };
        async {
            timeout(READ_TIMEOUT, reading).await.map_err(|_| io::Error::other("reading it takes too long"))?
        }
    }
}
