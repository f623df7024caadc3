//! Finds and reads skills. A skill is a `SKILL.md` file of instructions, which routes and jobs load by name.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::routes::paths;
use super::{Config, yaml};
use crate::home::files;
use crate::problems::{Problems, nearest};

const FILE: &str = "SKILL.md";
/// Skills may sit in nested category folders. The limit also ends a loop of links.
const MAX_DEPTH: usize = 4;
const MAX_BYTES: usize = 256 << 10;

/// Where a profile's skills are looked for.
pub struct SkillIndex {
    folders: Vec<PathBuf>,
    disabled: Vec<String>,
}

impl SkillIndex {
    pub fn read(config: &Config) -> Self {
        // Python Hermes keeps other settings under `skills` too, so a mistake there is not reported.
        let ignored_problems = Problems::default();
        let home = &config.home;
        let keys = config.root(&ignored_problems).get("skills");
        let external = keys.get("external_dirs").items().into_iter().filter_map(|it| paths::read(&it, home));
        Self {
            folders: [home.skills()]
                .into_iter()
                .chain(external.map(|path| home.settings_folder().join(path)))
                .collect(),
            disabled: keys.get("disabled").list().iter().map(|name| slug(name)).collect(),
        }
    }

    /// Finds a skill by the name in its front matter, or else by the name of its folder. Listing either name in
    /// `skills.disabled` disables the skill.
    pub fn find(&self, name: &str) -> Result<PathBuf, String> {
        let found = self.locate(name);
        let mut names = vec![name.to_owned()];
        if let Ok(path) = &found {
            names.push(folder_name(path));
            if let Ok(skill) = read(path) {
                names.push(skill.name);
            }
        }
        if names.iter().any(|name| self.disabled.contains(&slug(name))) {
            return Err(format!(
                "the skill '{name}' is in skills.disabled. To use it, take it off that list"
            ));
        }
        found
    }

    fn locate(&self, name: &str) -> Result<PathBuf, String> {
        let wanted = slug(name.trim_start_matches('/'));
        let mut all = Vec::new();
        for folder in &self.folders {
            collect_skill_files(folder, MAX_DEPTH, &mut all);
        }
        let is_in_folder =
            |path: &PathBuf| slug(&folder_name(path)) == wanted || path.ends_with(Path::new(name).join(FILE));
        // Most skills are in a folder of their own name. Trying those first usually saves reading the others.
        all.sort_by_key(|path| !is_in_folder(path));
        let mut names = Vec::new();
        let mut likely_cause = None;
        for path in &all {
            match read(path) {
                Ok(skill) if slug(&skill.name) == wanted => return Ok(path.clone()),
                Ok(Skill { bad_front_matter: Some(bad), .. }) if slug(&bad.text).contains(&wanted) => {
                    likely_cause = Some(format!(
                        "the skill '{name}' seems to be {}, whose front matter cannot be read: {}",
                        path.display(),
                        bad.error
                    ));
                }
                Ok(skill) => names.push(slug(&skill.name).replace('-', "_")),
                Err(error) if is_in_folder(path) => return Err(format!("{}: {error}", path.display())),
                Err(_) => {}
            }
        }
        if let Some(path) = all.into_iter().find(is_in_folder) {
            return Ok(path);
        }
        Err(likely_cause.unwrap_or_else(|| match nearest(&wanted, names.iter().map(String::as_str)) {
            Some(meant) => format!("there is no skill '{name}'. Did you mean '{}'?", slug(meant)),
            None => format!(
                "there is no skill '{name}'. Add {}",
                self.folders[0].join(&wanted).join(FILE).display()
            ),
        }))
    }
}

pub struct Skill {
    pub name: String,
    pub instructions: String,
    /// Such a skill still works, under the name of its folder.
    bad_front_matter: Option<BadFrontMatter>,
}

struct BadFrontMatter {
    text: String,
    error: String,
}

pub fn read(path: &Path) -> io::Result<Skill> {
    let text = files::read_up_to(File::open(path)?, MAX_BYTES)?.replace("\r\n", "\n");
    let parts = text.trim_start().strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
    let (front, body) = parts.unwrap_or(("", &text));
    let keys = yaml::parse(front);
    let name = keys.as_ref().ok().and_then(|keys| keys["name"].as_str());
    Ok(Skill {
        name: name.map_or_else(|| folder_name(path), String::from),
        instructions: body.trim().into(),
        bad_front_matter: keys.err().map(|error| BadFrontMatter { text: front.into(), error }),
    })
}

fn folder_name(path: &Path) -> String {
    path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy().into()
}

fn slug(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '_'], "-")
}

fn collect_skill_files(folder: &Path, depth: usize, found: &mut Vec<PathBuf>) {
    if folder.join(FILE).is_file() {
        return found.push(folder.join(FILE));
    }
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let visible =
        entries.filter(|entry| depth > 0 && !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut inner: Vec<_> = visible.map(|entry| entry.path()).collect();
    inner.sort();
    for child in &inner {
        collect_skill_files(child, depth - 1, found);
    }
}
