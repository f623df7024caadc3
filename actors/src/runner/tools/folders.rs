//! The tools with which a run reads runbooks, and the files that come with its skills.

use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::ToolAccess;
use super::common::{parsed, part_of, spec, text_limit, text_property};
use crate::model::agent::runbooks::RunbookSearch;
use crate::model::agent::tool::{ToolResult, ToolSpec};
use crate::ports::ProfileFiles;
use crate::runner::Agent;

pub(super) const SEARCH: &str = "search_runbooks";
pub(super) const READ: &str = "read_runbook";
pub(super) const READ_SKILL_FILE: &str = "read_skill_file";

/// A search stops once it has read this much.
const SEARCHED_BYTES: usize = 16 << 20;
const SKILL_FILES_NAMED: usize = 40;

pub(super) struct FolderTools<'a> {
    agent: &'a Agent,
    runbooks: Option<&'a Path>,
    skill_files: Vec<SkillFile>,
    result_bytes: usize,
}

#[derive(Clone)]
struct SkillFile {
    folder: PathBuf,
    /// The path from the skill's folder, as its instructions would write it.
    path: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SearchRunbooksArguments {
    #[serde(default)]
    query: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReadFileArguments {
    path: String,
    offset: Option<usize>,
}

impl SkillFile {
    /// Two skills may have a file of the same name, so this starts with the skill's folder.
    fn name(&self) -> String {
        format!("{}/{}", self.folder.file_name().unwrap_or_default().to_string_lossy(), self.path)
    }
}

impl<'a> FolderTools<'a> {
    pub async fn open(agent: &'a Agent, access: &'a ToolAccess<'a>, result_bytes: usize) -> Self {
        let mut skill_files = Vec::new();
        for skill in access.skills {
            let skill = skill.clone();
            skill_files
                .extend(agent.read(move |files| files_beside(files, &skill)).await.unwrap_or_default());
        }
        Self { agent, runbooks: access.runbooks.as_deref(), skill_files, result_bytes }
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        let reading = json!({
            "path": text_property("The file's path"),
            "offset": {"type": "integer", "description": "Where to go on in a long file"},
        });
        let mut specs = Vec::new();
        if self.runbooks.is_some() {
            let query =
                json!({"query": text_property("Words, such as an alert's name. Empty to list the files")});
            specs.push(spec(
                SEARCH,
                "Search the team's runbooks. Gives paths and excerpts.",
                query,
                &["query"],
            ));
            specs.push(spec(READ, "Read one of the team's runbooks.", reading.clone(), &["path"]));
        }
        if !self.skill_files.is_empty() {
            let names: Vec<_> =
                self.skill_files.iter().take(SKILL_FILES_NAMED).map(SkillFile::name).collect();
            let description = format!("Read a file that comes with a skill, such as: {}", names.join(", "));
            specs.push(spec(READ_SKILL_FILE, &description, reading, &["path"]));
        }
        specs
    }

    pub async fn search(&self, arguments: Map<String, Value>) -> Result<ToolResult, String> {
        let SearchRunbooksArguments { query } = parsed(arguments)?;
        let folder = self.runbooks.ok_or("this run has no runbooks")?.to_owned();
        let found = self.agent.read(move |files| search(files, &folder, &query)).await;
        Ok(ToolResult::of(found.map_err(|error| format!("the runbooks cannot be read: {error}"))))
    }

    pub async fn read_runbook(&self, arguments: Map<String, Value>) -> Result<ToolResult, String> {
        let ReadFileArguments { path, offset } = parsed(arguments)?;
        let folder = self.runbooks.ok_or("this run has no runbooks")?.to_owned();
        self.read(folder, path, offset).await.map_err(|why| format!("{why}. Find a path with {SEARCH}"))
    }

    pub async fn read_skill_file(&self, arguments: Map<String, Value>) -> Result<ToolResult, String> {
        let ReadFileArguments { path, offset } = parsed(arguments)?;
        let wanted = path.trim().trim_start_matches("./");
        let file = self.skill_files.iter().find(|file| file.name() == wanted || file.path == wanted);
        let SkillFile { folder, path } = file.ok_or("no skill has that file")?.clone();
        self.read(folder, path, offset).await
    }

    async fn read(&self, folder: PathBuf, path: String, offset: Option<usize>) -> Result<ToolResult, String> {
        let read = self.agent.read(move |files| files.read_in_folder(&folder, path.trim())).await;
        let text = read.map_err(|error| error.to_string())?;
        let limit = text_limit(self.result_bytes);
        Ok(ToolResult::of(Ok(part_of(&text.into(), offset, limit))))
    }
}

/// `skill` is the path of a `SKILL.md`.
fn files_beside(files: &dyn ProfileFiles, skill: &Path) -> io::Result<Vec<SkillFile>> {
    let Some(folder) = skill.parent() else { return Ok(Vec::new()) };
    let others = files.list_folder(folder)?.into_iter().filter(|path| folder.join(path) != skill);
    Ok(others.map(|path| SkillFile { folder: folder.into(), path }).collect())
}

fn search(files: &dyn ProfileFiles, folder: &Path, query: &str) -> io::Result<String> {
    let paths = files.list_folder(folder)?;
    let listing = format!("These are the {} files:\n{}", paths.len(), paths.join("\n"));
    let Some(mut search) = RunbookSearch::new(query) else { return Ok(listing) };
    let mut bytes_read = 0;
    let mut remark = "";
    for path in &paths {
        if bytes_read > SEARCHED_BYTES {
            remark = "\n\n[The folder is too large to be searched whole.]";
            break;
        }
        // A picture or a huge file among the runbooks is passed over.
        if let Ok(text) = files.read_in_folder(folder, path) {
            bytes_read += text.len();
            search.consider(path, &text);
        }
    }
    let best = search.best();
    let found = if best.is_empty() { format!("No runbook matches. {listing}") } else { best.join("\n\n") };
    Ok(found + remark)
}
