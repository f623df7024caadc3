//! Reads a profile's `people` and `schedules`.

use std::collections::BTreeMap;
use std::time::Duration;

use hermes_actors::model::oncall::{Contact, Roster, Rotation};
use hermes_actors::model::time::rounded;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::Config;
use super::node::Node;
use super::routes::{Audience, Destinations};
use crate::problems::{Problems, suggestion};

const MAX_NAME_CHARS: usize = 64;
const WEEK: Duration = Duration::from_secs(7 * 86_400);
const SHORTEST_LIKELY_SHIFT: Duration = Duration::from_secs(3600);
const SCHEDULE_KEYS: &[&str] = &["people", "rotate", "from", "timezone"];

/// The roster has no overrides, since those are not settings.
pub fn read(config: &Config, zone: &TimeZone, destinations: &Destinations, problems: &Problems) -> Roster {
    let root = config.root(problems);
    let reader = PersonReader { config, destinations };
    let people: BTreeMap<_, _> =
        named(&root.get("people")).map(|(name, node)| (name, reader.contacts(&node))).collect();
    let schedules = root.get("schedules");
    let rotations = has_rotations(&schedules).then(|| named(&schedules)).into_iter().flatten();
    // A schedule with a mistake stays listed, so that the routes which name it get no second, false error.
    let nobody = || Rotation { people: Vec::new(), rotate: WEEK, from: DateTime::ZERO, zone: zone.clone() };
    let schedules =
        rotations.map(|(name, node)| (name, rotation(&node, &people, zone).unwrap_or_else(nobody))).collect();
    warn_of_shared_ids(&root.get("people"), &people);
    Roster { people, schedules, overrides: Vec::new() }
}

/// People also write `schedules` for cron jobs. That is a misplaced key, and no mistake in a rotation.
pub(super) fn has_rotations(schedules: &Node) -> bool {
    let is_rotation =
        |(_, node): &(&str, Node)| node.get("people").is_written() || node.get("rotate").is_written();
    schedules.is_map() && schedules.entries().iter().any(is_rotation)
}

fn named<'a>(map: &Node<'a>) -> impl Iterator<Item = (String, Node<'a>)> + use<'a> {
    map.entries().into_iter().filter_map(|(name, node)| {
        let is_unusable = |c: char| c.is_control() || ",:".contains(c);
        if name.trim() != name
            || name.is_empty()
            || name.contains(is_unusable)
            || name.chars().count() > MAX_NAME_CHARS
        {
            return node.error(format!("a name has 1 to {MAX_NAME_CHARS} characters, and no comma or colon"));
        }
        Some((name.into(), node))
    })
}

/// A chat may be shared on purpose, such as a team's topic in ntfy. A user id is one person's.
fn warn_of_shared_ids(node: &Node, people: &BTreeMap<String, Vec<Contact>>) {
    let mut owners = BTreeMap::new();
    for (name, contacts) in people {
        for Contact { platform, id, .. } in contacts.iter().filter(|contact| contact.can_answer) {
            if let Some(other) = owners.insert((platform, id), name) {
                node.get(name).warn(format!(
                    "'{other}' has the same id on {platform}, so one person gets the pages of both"
                ));
            }
        }
    }
}

struct PersonReader<'a> {
    config: &'a Config,
    destinations: &'a Destinations,
}

impl PersonReader<'_> {
    fn contacts(&self, person: &Node) -> Vec<Contact> {
        if !person.is_map() {
            return person
                .error("expected how to reach this person, such as {telegram: 777}")
                .unwrap_or_default();
        }
        let notify = person.get("notify");
        let picked: Vec<_> = notify.list().iter().map(|platform| platform.to_lowercase()).collect();
        let entries = person.entries().into_iter().filter(|(key, _)| *key != "notify");
        let contacts: Vec<_> =
            entries.filter_map(|(platform, node)| self.contact(platform, &node, &picked)).collect();
        for platform in picked.iter().filter(|platform| !person.get_in_any_case(platform).is_written()) {
            notify.error::<()>(format!("this person has no {platform}. Add it, or take it out of notify"));
        }
        let profile = &self.config.home.profile;
        let is_usable =
            |it: &Contact| it.gets_pages && self.destinations.reach(profile, &it.platform).is_some();
        if !contacts.iter().any(is_usable) {
            person.warn("no page can reach this person. Give them an id on a platform that is set up");
        }
        contacts
    }

    fn contact(&self, platform: &str, node: &Node, picked: &[String]) -> Option<Contact> {
        let profile = &self.config.home.profile;
        let platform = platform.to_lowercase();
        let Some(info) = self.destinations.info(&platform) else {
            let known: Vec<_> =
                self.destinations.known.iter().map(|info| info.name).chain(["notify"]).collect();
            return node.error(format!("'{platform}' is not a platform. {}", suggestion(&platform, &known)));
        };
        if !node.is_used() {
            return node.error(format!("expected this person's id on {}", info.title));
        }
        let id = node.text()?;
        let chat = chat_of_person(&platform, &id);
        let gets_pages = picked.is_empty() || picked.contains(&platform);
        if gets_pages && self.destinations.reach(profile, &platform).is_none() {
            node.warn(format!(
                "{platform} is not set up, so no page reaches this person there. Set {}",
                info.needs
            ));
        } else if platform == "telegram" && id.starts_with('@') {
            node.warn("a bot cannot write to a person's @name. Give their numeric user id");
        } else if let Some(complaint) = self.destinations.chat_complaint(profile, &platform, &chat) {
            node.warn(complaint);
        }
        Some(Contact { platform, id, chat, gets_pages, can_answer: info.audience == Audience::Chat })
    }
}

/// On Discord, a user's id looks like a channel's, so a private chat is written with `@`.
fn chat_of_person(platform: &str, id: &str) -> String {
    if platform == "discord" && !id.starts_with('@') { format!("@{id}") } else { id.into() }
}

fn rotation(
    node: &Node,
    people: &BTreeMap<String, Vec<Contact>>,
    profile_zone: &TimeZone,
) -> Option<Rotation> {
    node.expect_keys(SCHEDULE_KEYS);
    let members = node.get("people");
    let names = members.list();
    let known: Vec<_> = people.keys().map(String::as_str).collect();
    for name in names.iter().filter(|name| !people.contains_key(*name)) {
        members.error::<()>(format!("'{name}' is not listed under people. {}", suggestion(name, &known)));
    }
    if names.is_empty() {
        return members.error("expected who takes turns, such as people: [dev1, dev2]");
    }
    let zone_key = node.get("timezone");
    let zone = match zone_key.text() {
        Some(name) => TimeZone::get(&name).map_or_else(
            |_| zone_key.error(format!("'{name}' is not a time zone, such as Europe/Berlin")),
            Some,
        )?,
        None => profile_zone.clone(),
    };
    // With one person there is no hand-over, so its time does not matter.
    let takes_turns = names.len() > 1;
    let rotate = match node.get("rotate") {
        key if key.is_set() => key.duration(),
        key if takes_turns => key.error("expected how long each shift is, such as rotate: 7d"),
        _ => Some(WEEK),
    };
    if let Some(rotate) = rotate.filter(|rotate| *rotate < SHORTEST_LIKELY_SHIFT) {
        let shift = rounded(rotate);
        node.get("rotate")
            .warn(format!("each shift lasts only {shift}. There is no unit for months: write 28d"));
    }
    let from = match node.get("from") {
        key if key.is_set() || takes_turns => first_shift(&key, &zone),
        _ => Some(DateTime::constant(2026, 1, 1, 0, 0, 0, 0)),
    };
    Some(Rotation { people: names, rotate: rotate?, from: from?, zone })
}

fn first_shift(key: &Node, zone: &TimeZone) -> Option<DateTime> {
    let text = key.text().unwrap_or_default();
    let with_offset = text.parse::<Timestamp>().ok().map(|moment| zone.to_datetime(moment));
    if text.contains('[') && with_offset.is_none() {
        return key.error("give the zone under the schedule's timezone, and only the date and the time here");
    }
    with_offset.or_else(|| text.parse().ok()).or_else(|| {
        key.error("expected when the first person's shift begins, such as from: \"2026-01-05T09:00\"")
    })
}
