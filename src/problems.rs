//! Collects what is wrong with the settings, so that a person sees every problem at once.

use std::cell::RefCell;
use std::fmt;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// The setting is not a mistake, but a person should know what it does.
    Note,
    /// The gateway runs, but perhaps not as its operator intended.
    Warning,
    Error,
}

/// What a problem means, for code that treats some problems specially. Such code never reads the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProblemKind {
    General,
    /// The mistake keeps a cron job off the schedule. Other mistakes in a job only make its runs fail.
    JobLeftOut,
    /// A cron job delivers to a platform for which the files name no home channel.
    NoHomeChannel,
    UnknownKey,
    /// The file cannot be read or parsed, so it counts as empty.
    UnreadableFile,
    /// The value cannot be used because a variable in it is not set. Only an offline home tells this apart.
    UnsetVariable,
}

/// One finding about a settings file. The message never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub severity: Severity,
    pub kind: ProblemKind,
    pub file: PathBuf,
    pub key: String,
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, key, message, .. } = self;
        write!(f, "{}: {key}{}{message}", file.display(), if key.is_empty() { "" } else { ": " })
    }
}

#[derive(Debug, Default)]
pub struct Problems(RefCell<Vec<Problem>>);

impl Problems {
    pub fn add(&self, problem: Problem) {
        self.0.borrow_mut().push(problem);
    }

    pub fn add_all(&self, others: Self) {
        self.0.borrow_mut().extend(others.0.into_inner());
    }

    /// Takes over the problems of `others` and turns their errors into warnings, for settings that must not stop a
    /// start. `instead` is appended to each such message, and says what the gateway does about the mistake.
    pub fn add_as_warnings(&self, others: &Self, instead: &str) {
        for problem in others.0.take() {
            self.add(match problem.severity {
                Severity::Error => Problem {
                    severity: Severity::Warning,
                    message: format!("{}. {instead}", problem.message),
                    ..problem
                },
                _ => problem,
            });
        }
    }

    fn report(&self, severity: Severity, file: &Path, key: &str, message: impl Into<String>) {
        let kind = ProblemKind::General;
        self.add(Problem { severity, kind, file: file.into(), key: key.into(), message: message.into() });
    }

    pub fn error(&self, file: &Path, key: &str, message: impl Into<String>) {
        self.report(Severity::Error, file, key, message);
    }

    pub fn unreadable(&self, file: &Path, message: impl Into<String>) {
        let kind = ProblemKind::UnreadableFile;
        self.add(Problem {
            severity: Severity::Error,
            kind,
            file: file.into(),
            key: String::new(),
            message: message.into(),
        });
    }

    pub fn warn(&self, file: &Path, key: &str, message: impl Into<String>) {
        self.report(Severity::Warning, file, key, message);
    }

    pub fn note(&self, file: &Path, key: &str, message: impl Into<String>) {
        self.report(Severity::Note, file, key, message);
    }

    /// Runs `read` and returns its output, or `None` if it reported an error.
    pub fn clean<T>(&self, read: impl FnOnce() -> T) -> Option<T> {
        let before = self.0.borrow().len();
        let output = read();
        self.0.borrow()[before..].iter().all(|problem| problem.severity != Severity::Error).then_some(output)
    }

    /// Returns the problems of one severity in the order in which they were found, without repeats.
    pub fn of(&self, severity: Severity) -> Vec<Problem> {
        let mut seen = std::collections::HashSet::new();
        let all = self.0.borrow();
        all.iter().filter(|it| it.severity == severity && seen.insert(it.to_string())).cloned().collect()
    }

    /// Returns the keys in `file` that already have a problem.
    pub(super) fn keys_in(&self, file: &Path) -> std::collections::HashSet<String> {
        self.0.borrow().iter().filter(|it| it.file == file).map(|it| it.key.clone()).collect()
    }

    pub fn is_unreadable(&self, file: &Path) -> bool {
        self.0.borrow().iter().any(|it| it.kind == ProblemKind::UnreadableFile && it.file == file)
    }

    /// Drops what was said of the keys of a file that could not be read, such as that one of them is missing.
    pub fn drop_those_in_unreadable_files(&self) {
        let is_kept = |it: &&Problem| it.kind == ProblemKind::UnreadableFile || !self.is_unreadable(&it.file);
        let kept = self.0.borrow().iter().filter(is_kept).cloned().collect();
        self.0.replace(kept);
    }

    /// Returns the warnings, and then the notes.
    pub fn remarks(&self) -> Vec<Problem> {
        [self.of(Severity::Warning), self.of(Severity::Note)].concat()
    }

    pub fn into_result(self) -> Result<(), BadSettings> {
        match self.of(Severity::Error) {
            errors if errors.is_empty() => Ok(()),
            errors => Err(BadSettings(errors)),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub struct BadSettings(pub Vec<Problem>);

impl fmt::Display for BadSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [only] = self.0.as_slice() {
            return only.fmt(f);
        }
        write!(f, "the settings have {} mistakes:", self.0.len())?;
        for problem in &self.0 {
            write!(f, "\n  {problem}")?;
        }
        Ok(())
    }
}

/// Returns the known word that is most like `typed`, if any is close enough to have been meant.
pub fn nearest<'k>(typed: &str, known: impl IntoIterator<Item = &'k str>) -> Option<&'k str> {
    let typed = typed.to_lowercase().replace('-', "_");
    let scored = known.into_iter().map(|word| (strsim::normalized_damerau_levenshtein(&typed, word), word));
    scored.filter(|(likeness, _)| *likeness >= 0.7).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, word)| word)
}

/// Returns advice for an unknown word: the nearest known word, or else the list of them all.
pub fn suggestion(typed: &str, known: &[&str]) -> String {
    match nearest(typed, known.iter().copied()) {
        Some(word) => format!("Did you mean '{word}'?"),
        None => format!("Use one of: {}", known.join(", ")),
    }
}

/// Returns whether `typed` is within two keystrokes of `meant`.
pub fn is_typo(typed: &str, meant: &str) -> bool {
    let plain = |word: &str| word.to_lowercase().replace('-', "_");
    strsim::damerau_levenshtein(&plain(typed), &plain(meant)) <= 2
}
