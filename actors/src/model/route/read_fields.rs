//! Which fields of a payload a route reads, so that the others need not be parsed.

use serde_json::Value;

use super::auth::Scheme;
use super::filter::{Filter, split_at_star};
use super::routing::Destination;
use super::target::Target;
use super::template::{Scope, Template};
use super::{Route, Wording};
use crate::model::event::excerpt;
use crate::model::event::request::FieldSource;
use crate::model::secret::Scrubber;

impl Route {
    /// Returns the prompt, unless something else on the route needs the whole payload.
    pub(crate) fn prompt_for_excerpts(&self) -> Option<&Template> {
        let (Wording::Prompt(prompt), None) = (&self.wording, &self.script) else { return None };
        (!self.investigate.is_on && self.format.is_none()).then_some(prompt)
    }

    /// Returns the parts of `json` that the route reads. Returns `None` if the route may read any part, or if
    /// the whole body has to be checked.
    pub fn excerpt(&self, scheme: Option<&Scheme>, json: &str, scrubber: &Scrubber) -> Option<Value> {
        let prompt = self.prompt_for_excerpts()?;
        // The key `payload` is always read, since other paths mean something else if the body has it.
        let mut paths = vec!["payload"];
        for path in prompt.paths().chain(self.other_paths(scheme)) {
            let list = split_at_star(path).map(|(list, _)| list);
            for path in list.into_iter().chain([path]) {
                if matches!(path, "" | "payload" | "__raw__") {
                    return None;
                }
                paths.extend(["", "payload.", "body."].iter().filter_map(|prefix| path.strip_prefix(prefix)));
            }
        }
        // If the prompt comes out blank, the whole payload is shown in its place, and so has to be read.
        excerpt::read(json, &paths, scrubber).filter(|payload| {
            let scope = Scope { route: &self.name, event_type: "", payload };
            !prompt.fill(scope, self.mode.reader()).is_blank()
        })
    }

    /// Returns every path that the route names outside its prompt.
    fn other_paths<'a>(&'a self, scheme: Option<&'a Scheme>) -> impl Iterator<Item = &'a str> {
        let in_templates = self.other_templates().flat_map(Template::paths);
        let in_filters = self.routing_filters().chain([&self.filter]).flat_map(Filter::fields);
        let of_alert = self.alerting.fields.iter().flat_map(|it| it.labels.iter().chain(&it.members));
        let sources = self.event_sources(scheme).chain(self.id_sources(scheme)).map(FieldSource::as_str);
        let in_sources = sources.filter(|source| !source.starts_with("headers."));
        in_templates.chain(in_filters).chain(of_alert.map(String::as_str)).chain(in_sources)
    }

    /// Returns every template that is filled in for an event, except the prompt.
    fn other_templates(&self) -> impl Iterator<Item = &Template> {
        let of_alert = self.alerting.fields.iter().flat_map(|it| [&it.keys, &it.titles, &it.severities]);
        let paged = self.alerting.steps.iter().flat_map(|step| &step.to).filter_map(|to| match to {
            Destination::Chat(target) => Some(target),
            Destination::Responder { .. } => None,
        });
        (self.coalesce.iter().map(|it| &it.key))
            .chain(self.threads.iter().flat_map(|it| &it.keys))
            .chain(&self.session_key)
            .chain(self.image.as_ref().map(|image| &image.url))
            .chain(of_alert.flatten())
            .chain(self.all_targets().chain(paged).flat_map(Target::templates))
    }
}
