//! The machine that the gateway runs on: scripts, and the files that filters read.

mod script;

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use futures_util::future::LocalBoxFuture;
use hermes_actors::model::script::Script;
use hermes_actors::model::text::rounded;
use hermes_actors::ports::{Host, ScriptError};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use self::script::Ran;
use crate::config::files;

/// Fewer than all, so that a script that hangs holds up no other.
const RUNS_OF_ONE_SCRIPT: usize = 4;
const RUNS_OF_ALL_SCRIPTS: usize = 16;
/// Half of the intake permits, which leaves the rest to routes with no script.
const MAX_WAITING: usize = 1024;
/// A list is read and parsed for each event.
const MAX_LIST_BYTES: usize = 1 << 20;

pub struct Machine {
    waiting: Semaphore,
    slots: Semaphore,
    slots_by_script: Mutex<HashMap<PathBuf, Arc<Semaphore>>>,
}

impl Default for Machine {
    fn default() -> Self {
        Self {
            waiting: Semaphore::new(MAX_WAITING),
            slots: Semaphore::new(RUNS_OF_ALL_SCRIPTS),
            slots_by_script: Mutex::default(),
        }
    }
}

impl Machine {
    fn slots_of(&self, script: &Script) -> Arc<Semaphore> {
        let mut all = self.slots_by_script.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, slots| Arc::strong_count(slots) > 1);
        let fresh = || Semaphore::new(RUNS_OF_ONE_SCRIPT).into();
        all.entry(script.folder.join(&script.path)).or_insert_with(fresh).clone()
    }
}

impl Host for Machine {
    fn run_script<'a>(
        &'a self,
        script: &'a Script,
        input: &'a str,
    ) -> LocalBoxFuture<'a, Result<String, ScriptError>> {
        Box::pin(async move {
            let own_slots = self.slots_of(script);
            let in_line = self
                .waiting
                .try_acquire()
                .map_err(|_| ScriptError::Busy("too many events are waiting for scripts".into()))?;
            let turn = async { (own_slots.acquire().await, self.slots.acquire().await) };
            let _slots = timeout(script.time_limit, turn).await.map_err(|_| {
                ScriptError::Busy(format!(
                    "earlier runs left it no turn within {}",
                    rounded(script.time_limit)
                ))
            })?;
            drop(in_line);
            let ran = script::run(script, input).await;
            ran.and_then(|ran| ran.failure.map_or(Ok(ran.output), Err)).map_err(ScriptError::Failed)
        })
    }

    fn run_job_script<'a>(&'a self, script: &'a Script) -> LocalBoxFuture<'a, Result<String, String>> {
        Box::pin(async {
            let Ran { output, failure } = script::run(script, "").await?;
            // A check that fails often says why on stdout.
            failure.map_or(Ok(output.clone()), |failure| Err(format!("{failure}\n{output}")))
        })
    }

    fn read_list(&self, path: &Path) -> io::Result<String> {
        // A pipe would never answer.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a file"));
        }
        files::read_up_to(File::open(path)?, MAX_LIST_BYTES)
    }
}
