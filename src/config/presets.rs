//! The presets in `config/presets`, which are part of the binary.

use std::sync::OnceLock;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::yaml;

macro_rules! files {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("../../config/presets/", $name, ".yaml")))),+] };
}

const FILES: [(&str, &str); 9] = files![
    "github",
    "gitlab",
    "gitea",
    "alertmanager",
    "grafana",
    "sentry",
    "pagerduty",
    "stripe",
    "uptime-kuma"
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preset {
    #[serde(skip)]
    pub name: &'static str,
    /// The keys that a route has unless it sets them.
    pub route: Value,
    /// What to do in the service, with `{url}`, `{secret}` and `{subscribe}` in it. What follows a blank
    /// line is for pasting into a file, and is printed with no indent.
    pub setup: String,
    /// The service chooses the secret, so ours is of no use to it.
    #[serde(default)]
    pub issues_secret: bool,
    pub sample_event: String,
    sample: Value,
    /// By event type.
    #[serde(default)]
    other_samples: Map<String, Value>,
}

impl Preset {
    /// Where the body names the type, the one sample serves for every type.
    pub fn sample_of(&self, event_type: &str) -> Option<&Value> {
        self.other_samples
            .get(event_type)
            .or((self.sample_event == event_type || self.other_samples.is_empty()).then_some(&self.sample))
    }
}

pub fn names() -> [&'static str; FILES.len()] {
    FILES.map(|(name, _)| name)
}

pub fn named(name: &str) -> Option<&'static Preset> {
    static PARSED: [OnceLock<Option<Preset>>; FILES.len()] = [const { OnceLock::new() }; FILES.len()];
    let ((name, text), parsed) = FILES.into_iter().zip(&PARSED).find(|((known, _), _)| *known == name)?;
    let parse = || Some(Preset { name, ..serde_json::from_str(&yaml::parse(text).ok()?.to_string()).ok()? });
    parsed.get_or_init(parse).as_ref()
}
