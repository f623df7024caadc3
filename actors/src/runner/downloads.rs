//! Downloads the files of a question, keeps them, and puts them into the question's text.
//!
//! This happens in the question's run, so a slow download holds up only its own session. After a crash, a run that
//! has called no tool yet downloads its files again.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::Agent;
use super::tools::READ_ATTACHED_FILE;
use crate::model::agent::fence::Mark;
use crate::model::agent::options::ModelChoice;
use crate::model::agent::tool::Checkpoint;
use crate::model::attachment::Attachment;
use crate::model::chat_file::content::FileContent;
use crate::model::chat_file::excerpt::excerpt;
use crate::model::chat_file::{
    ChatFile, MAX_BYTES_PER_QUESTION, MAX_FILE_BYTES, MAX_FILES_PER_QUESTION, QuestionFiles, SentFile,
    TEXT_TYPE, larger_than,
};
use crate::model::event::{Question, Stage};
use crate::model::message::place::Place;
use crate::model::random::unguessable;
use crate::model::text::one_line;
use crate::model::time::rounded;
use crate::ports::{DownloadError, Platform, Run};
use crate::runtime::{Phase, ShuttingDown};

/// The time for all the downloads of one question.
const DOWNLOAD_TIME: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Most messages have no file, so a question does not wait long to hear of one.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
/// The texts of one question share a third of the request, up to this much.
const MAX_SHOWN_BYTES: usize = 48_000;
const NAME_CHARS: usize = 100;
const NO_CAPTION: &str =
    "[The person sent this with no words. Say briefly what it shows, and what looks wrong.]";

/// A file that has been downloaded and stored.
struct ReceivedFile {
    file: ChatFile,
    is_quoted: bool,
    bytes: Arc<Vec<u8>>,
}

/// The downloads of one question.
struct Downloads<'a> {
    agent: &'a Agent,
    run: &'a Run,
    place: &'a Place,
    platform: &'a dyn Platform,
    turn: u64,
    deadline: Instant,
    bytes_left: usize,
}

impl Agent {
    /// Returns the question as the model is to see it. Its text is empty if there is nothing to ask about.
    pub(super) async fn with_files(
        &self,
        run: &Run,
        question: &Question,
        checkpoint: &mut Checkpoint,
    ) -> Result<Question, ShuttingDown> {
        if let Some(before_restart) = &checkpoint.question {
            return Ok(before_restart.clone());
        }
        let place = &question.session.place;
        let Some(bot) = self.deps.profiles.bot(&place.chat).filter(|_| !question.files.is_empty()) else {
            return Ok(question.clone());
        };
        let downloads = Downloads {
            agent: self,
            run,
            place,
            platform: &*bot.platform,
            turn: checkpoint.key,
            deadline: Instant::now() + DOWNLOAD_TIME,
            bytes_left: MAX_BYTES_PER_QUESTION,
        };
        let (received, problems) =
            self.deps.shutdown.before(Phase::Draining, downloads.receive_all(&question.files)).await?;
        if received.is_empty() && problems.is_empty() {
            return Ok(question.clone());
        }

        let has_files = !received.is_empty();
        let shown_bytes = (self.chain(&ModelChoice::default()).budget() / 3).min(MAX_SHOWN_BYTES);
        let mut paragraphs =
            spawn_blocking(move || sections(&received, shown_bytes)).await.unwrap_or_default();
        if has_files || !question.text.is_empty() {
            if !problems.is_empty() {
                paragraphs
                    .push("[Something that was attached cannot be read. The person is told why.]".into());
            }
            paragraphs.push(if question.text.is_empty() { NO_CAPTION.into() } else { question.text.clone() });
        }
        let question = Question {
            text: paragraphs.join("\n\n"),
            untrusted: question.untrusted || has_files,
            files: QuestionFiles::default(),
            ..question.clone()
        };
        checkpoint.question = Some(question.clone());
        checkpoint.file_problems = problems;
        Ok(question)
    }
}

impl Downloads<'_> {
    /// Returns the files that could be read, and what to tell the person of the others.
    async fn receive_all(mut self, files: &QuestionFiles) -> (Vec<ReceivedFile>, Vec<String>) {
        let mut sent = files.sent.clone();
        if let Some(message_id) = &files.message_above {
            sent.extend(self.files_of(message_id).await);
        }
        let mut received = Vec::new();
        let mut problems = Vec::new();
        let scrubber = self.agent.deps.routes.scrubber();
        for file in sent.iter().take(MAX_FILES_PER_QUESTION) {
            let name = one_line(&scrubber.text(&file.name), NAME_CHARS);
            match self.receive(file, &name).await {
                Ok(file) => {
                    let Attachment { media_type, size, .. } = &file.file.attachment;
                    self.note(format!("read {name}: {media_type}, {size} bytes"));
                    received.push(file);
                }
                Err(why) => {
                    let why = scrubber.text(&why);
                    tracing::warn!(event = %self.run.event, "{name} in {} cannot be read: {why}", self.place);
                    self.note(format!("{name} cannot be read: {why}"));
                    problems.push(format!("I cannot read \"{name}\": {why}."));
                }
            }
        }
        if sent.len() > MAX_FILES_PER_QUESTION {
            problems.push(format!(
                "I take only the first {MAX_FILES_PER_QUESTION} of these {} files.",
                sent.len()
            ));
        }
        (received, problems)
    }

    async fn files_of(&self, message_id: &str) -> Vec<SentFile> {
        let found = timeout(LOOKUP_TIMEOUT, self.platform.files_of_message(self.place, message_id)).await;
        match found.unwrap_or_else(|_| Err("timed out".into())) {
            Ok(files) => files.into_iter().map(SentFile::quoted).collect(),
            Err(why) => {
                self.note(format!("cannot see whether the message above has files: {why}"));
                Vec::new()
            }
        }
    }

    /// The error says why the file cannot be read, for a person.
    async fn receive(&mut self, sent: &SentFile, name: &str) -> Result<ReceivedFile, String> {
        let too_slow = |_| format!("the download did not end within {}", rounded(DOWNLOAD_TIME));
        let bytes = timeout_at(self.deadline, self.download(sent)).await.map_err(too_slow)??;
        let scrubber = self.agent.deps.routes.scrubber();
        let decode = move || {
            FileContent::of(bytes).map(|content| match content {
                FileContent::Text(text) => (TEXT_TYPE, scrubber.text(&text).into_owned().into_bytes()),
                FileContent::Picture { media_type, bytes } => (media_type, bytes),
            })
        };
        let (media_type, bytes) = spawn_blocking(decode).await.map_err(|error| error.to_string())??;
        self.bytes_left = self.bytes_left.checked_sub(bytes.len()).ok_or_else(|| {
            format!("the files of one question may have {} MB in all", MAX_BYTES_PER_QUESTION >> 20)
        })?;
        let attachment = Attachment::new(name.into(), media_type.into(), bytes.len());
        let file = ChatFile { attachment, turn: self.turn };
        let received = ReceivedFile { file, is_quoted: sent.is_quoted, bytes: bytes.into() };
        self.store(&received).await?;
        Ok(received)
    }

    async fn download(&self, file: &SentFile) -> Result<Vec<u8>, String> {
        if file.size.is_some_and(|size| size > MAX_FILE_BYTES as u64) {
            return Err(larger_than(MAX_FILE_BYTES));
        }
        let mut downloaded = self.platform.download(file, MAX_FILE_BYTES).await;
        if matches!(downloaded, Err(DownloadError::Transient(_))) {
            sleep(RETRY_AFTER).await;
            downloaded = self.platform.download(file, MAX_FILE_BYTES).await;
        }
        downloaded.map_err(|error| match error {
            DownloadError::TooLarge => larger_than(MAX_FILE_BYTES),
            DownloadError::Transient(why) => format!("the download failed ({why}). Please send it again"),
            DownloadError::Refused(why) => format!("the download failed ({why})"),
        })
    }

    async fn store(&self, received: &ReceivedFile) -> Result<(), String> {
        let event = self.run.event;
        let chat = self.place.chat.clone();
        let file = received.file.clone();
        let bytes = received.bytes.clone();
        let saved =
            self.agent.deps.ledger.transact(move |ledger| ledger.save_chat_file(event, &chat, &file, &bytes));
        saved.await.map_err(|error| format!("it cannot be stored ({error})"))
    }

    fn note(&self, detail: String) {
        self.agent.note(self.run, Stage::Run, detail);
    }
}

/// Returns a paragraph for each file. The texts share `shown_bytes`, and a long one gets what short ones leave.
fn sections(received: &[ReceivedFile], shown_bytes: usize) -> Vec<String> {
    let sizes = || received.iter().filter(|it| it.file.is_text()).map(|it| it.bytes.len());
    let equal_share = shown_bytes / sizes().count().max(1);
    let short_bytes: usize = sizes().filter(|size| *size <= equal_share).sum();
    let share = (shown_bytes - short_bytes) / sizes().filter(|size| *size > equal_share).count().max(1);
    received.iter().map(|file| section(file, share.max(equal_share))).collect()
}

/// The name goes inside the fence, since anyone can choose a file's name.
fn section(ReceivedFile { file, is_quoted, bytes }: &ReceivedFile, limit: usize) -> String {
    let mark = Mark::of(unguessable());
    let id = file.short_id();
    let name = &file.attachment.name;
    let source = if *is_quoted { "from the message that the person replies to" } else { "attached" };
    if !file.is_text() {
        return format!("[Picture {id}, {source}]\n{}", mark.around(&format!("Name: {name}")));
    }
    let text = String::from_utf8_lossy(bytes);
    let excerpt = excerpt(&text, limit);
    let remark = match excerpt {
        Some(_) => {
            let lines = text.lines().count();
            format!(". It has {lines} lines, and is shortened here. {READ_ATTACHED_FILE} gives the rest")
        }
        None => String::new(),
    };
    let fenced = mark.around(&format!("Name: {name}\n\n{}", excerpt.as_deref().unwrap_or(&text)));
    format!("[File {id}, {source}{remark}]\n{fenced}")
}
