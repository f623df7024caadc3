//! A language model.

use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use crate::model::history::ModelMessage;

pub trait Model: Send + Sync {
    fn name(&self) -> &str;
    fn context_tokens(&self) -> usize;
    /// Asks once. The answer is never blank and holds no reasoning text. The caller sets the time limit.
    fn complete<'a>(
        &'a self,
        request: &'a [ModelMessage],
    ) -> LocalBoxFuture<'a, Result<Completion, ModelError>>;
}

/// The counts are 0 if the server gives none.
#[derive(Clone, Debug, Default)]
pub struct Completion {
    pub text: String,
    pub input_tokens: u32,
    pub output_tokens: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModelError {
    pub kind: ModelErrorKind,
    /// For a person to read. It holds no secret.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelErrorKind {
    /// The same request may work later.
    Passing { retry_after: Option<Duration> },
    /// A shorter request may work.
    Overflow,
    /// Someone has to mend something, such as a key or a balance.
    Lasting,
}

impl ModelError {
    pub fn passing(reason: impl Into<String>) -> Self {
        Self { kind: ModelErrorKind::Passing { retry_after: None }, reason: reason.into() }
    }

    pub fn lasting(reason: impl Into<String>) -> Self {
        Self { kind: ModelErrorKind::Lasting, reason: reason.into() }
    }
}
