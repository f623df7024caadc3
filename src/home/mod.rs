//! Selects a profile, and knows the path of each of its files. Settings and state share one folder, unless
//! `HERMES_CONFIG_DIR` names a folder for the settings.

pub mod admin_token;
pub mod api_tokens;
pub mod cron_jobs;
pub mod cron_record;
pub mod documents;
pub mod dotenv;
pub mod files;
pub mod folder;
pub mod home_channels;
pub mod json;
mod json_document;
pub mod pairings;
pub mod shift_overrides;
pub mod subscriptions;

use std::path::{Path, PathBuf};

use hermes_actors::model::names::{BadProfileName, ProfileName};

use self::dotenv::Env;
use crate::problems::Problems;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home {
    /// The default profile's folder, which holds the others.
    root: PathBuf,
    /// The folder that `HERMES_CONFIG_DIR` names. It has the layout of `root`, and we never write in it.
    config_dir: Option<PathBuf>,
    is_offline: bool,
    pub profile: ProfileName,
}

#[derive(Debug, thiserror::Error)]
pub enum HomeError {
    #[error("cannot find a home folder. Set HERMES_HOME to the folder that hermes should use")]
    Nowhere,
    #[error(transparent)]
    Name(#[from] BadProfileName),
    #[error("there is no profile '{0}'. Create it with: hermes profile create {0}")]
    Missing(ProfileName),
    #[error("the active profile '{0}' is gone. Choose another with: hermes -p default profile use default")]
    ActiveIsMissing(String),
    #[error("cannot create {}, the folder for state: {error}. Set HERMES_HOME to a folder that this user may write in", .folder.display())]
    NoStateFolder { folder: PathBuf, error: std::io::Error },
}

impl Home {
    pub fn at(root: PathBuf) -> Self {
        Self { root, config_dir: None, is_offline: false, profile: ProfileName::default() }
    }

    /// Selects the profile that `-p` names. Without that flag, a `HERMES_HOME` inside `profiles/` decides, and
    /// otherwise `hermes profile use` does.
    pub fn select(flag: Option<&str>) -> Result<Self, HomeError> {
        let folder = full_path(Self::named().as_deref().unwrap_or(Path::new("~/.hermes")))?;
        let config_dir = path_in("HERMES_CONFIG_DIR").map(|path| full_path(&path)).transpose()?;
        Self::select_with(folder, config_dir, flag)
    }

    /// Returns the folder that `HERMES_HOME` names, if that variable is set.
    pub fn named() -> Option<PathBuf> {
        path_in("HERMES_HOME")
    }

    /// Selects a profile as `select` would if `HERMES_HOME` named `folder`, and that folder held the settings.
    pub fn select_in(folder: PathBuf, flag: Option<&str>) -> Result<Self, HomeError> {
        Self::select_with(folder, None, flag)
    }

    fn select_with(
        folder: PathBuf,
        config_dir: Option<PathBuf>,
        flag: Option<&str>,
    ) -> Result<Self, HomeError> {
        let outer = folder.parent().filter(|parent| parent.ends_with("profiles")).and_then(Path::parent);
        let mut root = Self::at(outer.unwrap_or(&folder).into());
        root.config_dir = config_dir.filter(|settings| !is_same_folder(settings, &root.root));
        if let Some(name) = flag {
            return root.find(name);
        }
        if let Some(name) = outer.and(folder.file_name()) {
            return Ok(root.of(name.to_string_lossy().parse()?));
        }
        match files::read_text(&root.active_profile()).ok().flatten().as_deref().map(str::trim) {
            None | Some("") => Ok(root),
            Some(name) => root.find(name).map_err(|_| HomeError::ActiveIsMissing(name.into())),
        }
    }

    /// Returns the home of another profile under the same root, whether or not that profile exists.
    pub fn of(&self, profile: ProfileName) -> Self {
        Self { profile, ..self.clone() }
    }

    /// Returns the folder that holds every profile's settings, if they are kept apart from the state.
    pub fn config_dir(&self) -> Option<&Path> {
        self.config_dir.as_deref()
    }

    /// Returns this home as it would be if `HERMES_CONFIG_DIR` were not set.
    pub fn without_config_dir(&self) -> Self {
        Self { config_dir: None, ..self.clone() }
    }

    /// Returns this home as `hermes config test` reads it: with no database, and with stand-ins for unset variables.
    pub fn offline(&self) -> Self {
        Self { is_offline: true, ..self.clone() }
    }

    /// Creates each profile's folder for state. `init` and `profile create` do that for an ordinary home, but do not
    /// run when the settings are kept apart.
    pub fn create_state_folders(&self) -> Result<(), HomeError> {
        for folder in self.all_profiles().iter().map(Self::folder) {
            files::create_private_folder(&folder)
                .map_err(|error| HomeError::NoStateFolder { folder, error })?;
        }
        Ok(())
    }

    /// Returns the settings files that lie among the state, where they are not read.
    pub fn unread_settings(&self) -> Vec<PathBuf> {
        if self.config_dir.is_none() {
            return Vec::new();
        }
        let settings = [
            Self::config,
            Self::legacy_config,
            Self::dotenv,
            Self::soul,
            Self::presets,
            Self::scripts,
            Self::skills,
        ];
        let state = self.without_config_dir();
        settings.iter().map(|file| file(&state)).filter(|path| path.exists()).collect()
    }

    pub fn find(&self, name: &str) -> Result<Self, HomeError> {
        let home = self.of(name.trim().to_lowercase().parse()?);
        if home.profile.is_default() || home.settings_folder().is_dir() {
            Ok(home)
        } else {
            Err(HomeError::Missing(home.profile))
        }
    }

    pub fn default_profile(&self) -> Self {
        self.of(ProfileName::default())
    }

    /// Returns every profile but the default, sorted by name.
    pub fn named_profiles(&self) -> Vec<Self> {
        let entries =
            std::fs::read_dir(self.settings_root().join("profiles")).into_iter().flatten().flatten();
        let names = entries
            .filter(|entry| entry.path().is_dir())
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let mut names: Vec<ProfileName> = names.filter(|name: &ProfileName| !name.is_default()).collect();
        names.sort();
        names.into_iter().map(|name| self.of(name)).collect()
    }

    /// Returns every profile, with the default first.
    pub fn all_profiles(&self) -> Vec<Self> {
        [vec![self.default_profile()], self.named_profiles()].concat()
    }

    /// Returns whether the profile has settings. An unfinished restore counts too: it may have moved the settings
    /// aside, and then the home needs another restore, not `init`.
    pub fn is_set_up(&self) -> bool {
        [self.config(), self.dotenv(), self.legacy_config(), self.unfinished_restore()]
            .iter()
            .any(|file| file.exists())
    }

    /// Reads the profile's variables. `inherits` adds the process's environment.
    pub fn read_env(&self, inherits: bool, problems: &Problems) -> Env {
        let mut env = Env::read(&self.dotenv(), inherits, problems);
        if self.config_dir.is_some() {
            env.load_sethome(&self.sethome_env(), problems);
        }
        if self.is_offline {
            env.use_stand_ins();
        }
        env
    }

    pub fn flag(&self) -> String {
        self.profile.flag()
    }

    /// Returns the profile's folder for state, such as its databases.
    pub fn folder(&self) -> PathBuf {
        self.folder_under(&self.root)
    }

    /// Returns the folder of the profile's `config.yaml`. A relative path in a setting starts here.
    pub fn settings_folder(&self) -> PathBuf {
        self.folder_under(self.settings_root())
    }

    fn settings_root(&self) -> &Path {
        self.config_dir().unwrap_or(&self.root)
    }

    fn folder_under(&self, root: &Path) -> PathBuf {
        if self.profile.is_default() {
            root.into()
        } else {
            root.join("profiles").join(self.profile.as_str())
        }
    }

    /// Returns the path that a setting means by `~/.hermes/PATH`.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        let is_setting = ["scripts", "skills", "runbooks"].iter().any(|folder| path.starts_with(folder));
        if is_setting { self.settings_folder().join(path) } else { self.folder().join(path) }
    }

    pub fn active_profile(&self) -> PathBuf {
        self.root.join("active_profile")
    }

    pub fn profiles_folder(&self) -> PathBuf {
        self.root.join("profiles")
    }

    /// The marker file that exists while `hermes restore` swaps files. It stays behind if the restore is killed.
    pub fn unfinished_restore(&self) -> PathBuf {
        self.root.join("restore.unfinished")
    }

    pub fn config(&self) -> PathBuf {
        self.settings_folder().join("config.yaml")
    }

    pub fn legacy_config(&self) -> PathBuf {
        self.settings_folder().join("gateway.json")
    }

    pub fn dotenv(&self) -> PathBuf {
        self.settings_folder().join(".env")
    }

    /// The file that holds what `/sethome` chose, when the settings are kept apart. It overrides `.env`.
    pub fn sethome_env(&self) -> PathBuf {
        self.folder().join("sethome.env")
    }

    /// Returns the file in which `/sethome` saves a home channel.
    pub fn writable_dotenv(&self) -> PathBuf {
        if self.config_dir.is_some() { self.sethome_env() } else { self.dotenv() }
    }

    pub fn soul(&self) -> PathBuf {
        self.settings_folder().join("SOUL.md")
    }

    pub fn subscriptions(&self) -> PathBuf {
        self.folder().join("webhook_subscriptions.json")
    }

    pub fn home_channels(&self) -> PathBuf {
        self.folder().join("home_channels.json")
    }

    pub fn shift_overrides(&self) -> PathBuf {
        self.folder().join("oncall_overrides.json")
    }

    pub fn presets(&self) -> PathBuf {
        self.settings_folder().join("presets")
    }

    pub fn scripts(&self) -> PathBuf {
        self.settings_folder().join("scripts")
    }

    pub fn skills(&self) -> PathBuf {
        self.settings_folder().join("skills")
    }

    pub fn cron(&self) -> PathBuf {
        self.folder().join("cron")
    }

    pub fn jobs(&self) -> PathBuf {
        self.cron().join("jobs.json")
    }

    pub fn job_outputs(&self, id: &str) -> PathBuf {
        self.cron().join("output").join(id)
    }

    /// Returns the usual folder of pairings, and then the folder that older releases of Python Hermes use.
    pub fn pairing_folders(&self) -> [PathBuf; 2] {
        ["platforms/pairing", "pairing"].map(|name| self.folder().join(name))
    }

    pub fn state_db(&self) -> PathBuf {
        self.folder().join("state.db")
    }

    pub fn ledger_db(&self) -> PathBuf {
        self.folder().join("ledger.db")
    }

    pub fn lock(&self) -> PathBuf {
        self.folder().join("ledger.lock")
    }

    pub fn api_tokens(&self) -> PathBuf {
        self.folder().join("api_tokens.json")
    }

    pub fn admin_token(&self) -> PathBuf {
        self.folder().join("admin.token")
    }
}

fn path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Follows no link, since a mounted folder is updated by swapping one.
fn full_path(path: &Path) -> Result<PathBuf, HomeError> {
    match path.strip_prefix("~") {
        Ok(rest) => Ok(std::env::home_dir().ok_or(HomeError::Nowhere)?.join(rest)),
        Err(_) => std::path::absolute(path).map_err(|_| HomeError::Nowhere),
    }
}

fn is_same_folder(one: &Path, other: &Path) -> bool {
    one == other || matches!((one.canonicalize(), other.canonicalize()), (Ok(one), Ok(other)) if one == other)
}
