//! Reads a route's `investigate`.

use hermes_actors::model::agent::investigation::{DEFAULT_LIMIT, InvestigateSettings};
use hermes_actors::model::agent::options::{ModelChoice, RunOptions};
use hermes_actors::model::route::Mode;
use hermes_actors::model::route::routing::DeliveryRule;
use hermes_actors::model::route::template::Template;

use super::targets::TargetReader;
use super::{DEFAULT_MODEL_DEADLINE, filters};
use crate::config::node::Node;

const KEYS: &[&str] = &[
    "when",
    "prompt",
    "skills",
    "toolsets",
    "model",
    "provider",
    "base_url",
    "daily_tokens",
    "runbooks",
    "limit",
];
const MAX_LIMIT: usize = 1000;

/// `of_route` are the options in the route's own keys. `rules` is `None` if `deliver` has a mistake.
pub(super) fn read(
    reader: &TargetReader,
    of_route: &RunOptions,
    rules: Option<&[DeliveryRule]>,
) -> InvestigateSettings {
    let node = reader.keys.own.get("investigate");
    let deadline =
        reader.keys.inherited("model_deadline_seconds").seconds(0.1).unwrap_or(DEFAULT_MODEL_DEADLINE);
    let mut settings = InvestigateSettings {
        is_on: node.turns_feature_on(),
        when: None,
        prompt: None,
        options: of_route.clone(),
        deadline,
        limit: DEFAULT_LIMIT,
    };
    if !settings.is_on {
        return settings;
    }
    if node.is_map() {
        node.expect_keys(KEYS);
        settings.when = filters::when(&node.get("when"), reader.home);
        settings.prompt = node.get("prompt").verbatim().map(|source| Template::compile(&source));
        settings.limit = node.get("limit").number(1..=MAX_LIMIT).unwrap_or(DEFAULT_LIMIT);
        settings.options = own_options(reader, &node).or(of_route);
    } else if node.raw().is_some_and(|value| value.is_array()) {
        node.error::<()>("expected true, or keys such as prompt and toolsets");
    }
    check_that_it_can_work(reader, &node, &settings, rules);
    settings
}

fn own_options(reader: &TargetReader, node: &Node) -> RunOptions {
    let Some(served) = reader.destinations.served.get(reader.profile) else { return RunOptions::default() };
    let options = served.capabilities.investigation_options(node);
    if reader.is_fenced {
        served.capabilities.warn_of_unsafe(&options, &node.get("toolsets"));
    }
    options
}

fn check_that_it_can_work(
    reader: &TargetReader,
    node: &Node,
    settings: &InvestigateSettings,
    rules: Option<&[DeliveryRule]>,
) {
    if !matches!(reader.mode, Mode::Direct { .. }) {
        node.error::<()>(
            "an investigation follows an alert that goes out as it is. Add deliver_only: true to the route",
        );
    }
    let profile = reader.profile;
    let has_no_model = reader.destinations.served.get(profile).is_some_and(|it| !it.has_model);
    if has_no_model && settings.options.model == ModelChoice::default() {
        node.warn(format!(
            "profile '{profile}' has no model, so the alerts go out and nothing is investigated"
        ));
    }
    if rules.is_some_and(|rules| !rules.iter().flat_map(|rule| &rule.to).any(|to| to.is_read_by_people())) {
        node.warn("nothing is investigated, since a finding goes only to chats that people read, and deliver names none");
    }
}
