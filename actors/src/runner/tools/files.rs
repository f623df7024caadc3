//! The tool with which a run reads and searches the text files that people have sent in its session.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::task::spawn_blocking;

use super::common::{id_text, parsed, spec, text_limit, text_property};
use crate::model::agent::tool::{ToolResult, ToolSpec};
use crate::model::chat_file::{ChatFile, lines};
use crate::runner::Agent;

pub(in crate::runner) const READ_ATTACHED_FILE: &str = "read_attached_file";

pub(super) struct FileTool<'a> {
    pub agent: &'a Agent,
    /// The files, newest first.
    pub files: &'a [ChatFile],
    pub result_bytes: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    file: Option<Value>,
    search: Option<String>,
    line: Option<usize>,
    offset: Option<usize>,
}

impl FileTool<'_> {
    /// A session that has no text file is not offered the tool.
    pub fn spec(&self) -> Option<ToolSpec> {
        let properties = json!({
            "file": text_property("The file's id. Leave out for the newest file"),
            "search": text_property("A word or a phrase. Gives the lines that hold it"),
            "line": {"type": "integer", "description": "The line to start at"},
            "offset": {"type": "integer", "description": "Where to go on in a long line"},
        });
        let description = "Read or search a text file that was sent in this conversation.";
        (!self.files.is_empty()).then(|| spec(READ_ATTACHED_FILE, description, properties, &[]))
    }

    pub async fn read(&self, arguments: Map<String, Value>) -> Result<ToolResult, String> {
        let Arguments { file, search, line, offset } = parsed(arguments)?;
        let wanted = file.as_ref().map(id_text);
        let file = self.find(&wanted.unwrap_or_default())?;
        let bytes = self.agent.bytes_of(file).await.ok_or("that file is no longer kept")?;
        let limit = text_limit(self.result_bytes);
        let read = move || {
            let text = String::from_utf8_lossy(&bytes);
            // Some models fill in every argument, so an offset of 0 does not override a line.
            let start = offset
                .filter(|offset| *offset > 0)
                .or_else(|| lines::start_of_line(&text, line.unwrap_or(1)));
            let start = start.ok_or_else(|| format!("the file has only {} lines", text.lines().count()))?;
            Ok::<_, String>(match search.as_deref().map(str::trim).filter(|it| !it.is_empty()) {
                Some(wanted) => lines::search(&text, wanted, start, limit),
                None => lines::read(&text, start, limit),
            })
        };
        let text = spawn_blocking(read).await.map_err(|error| error.to_string())??;
        Ok(ToolResult::of(Ok(text)).untrusted_if(true))
    }

    fn find(&self, wanted: &str) -> Result<&ChatFile, String> {
        let is_wanted = |file: &&ChatFile| ["", file.short_id(), &file.attachment.name].contains(&wanted);
        self.files.iter().find(is_wanted).ok_or_else(|| {
            let ids: Vec<_> = self.files.iter().map(ChatFile::short_id).collect();
            format!("this conversation has no such text file. It has these, newest first: {}", ids.join(", "))
        })
    }
}
