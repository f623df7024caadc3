//! The doctor's checks of a profile's people: whether a page reaches each of them, and whether they can ack it.

use std::collections::BTreeSet;

use hermes_actors::model::oncall::{Contact, Responder, Roster};
use hermes_actors::model::route::Route;
use hermes_actors::model::route::routing::Destination;
use hermes_actors::model::session::access::Access;

use crate::config::routes::Audience;
use crate::finding::{Finding, Level};
use crate::home::Home;
use crate::home::pairings::Pairings;
use crate::inspect::routing::listed;
use crate::platforms::{self, Adapter};

/// One platform of a profile.
pub(super) struct PagingBot<'a> {
    pub home: &'a Home,
    pub platform: &'a str,
    pub adapter: &'a dyn Adapter,
    pub access: &'a Access,
}

/// Whether the chat is a user's id, which the service knows as a chat only once a message has opened one.
pub(super) fn is_unopened_private_chat(platform: &str, chat: &str) -> bool {
    match platform {
        "discord" | "matrix" => chat.starts_with('@'),
        "slack" => !chat.starts_with(['C', 'G']),
        _ => false,
    }
}

/// Only a message can show whether an ntfy topic or an email address works.
fn can_be_asked_about(Contact { platform, chat, .. }: &Contact) -> bool {
    ["telegram", "slack", "discord", "matrix", "mattermost", "pushover"].contains(&platform.as_str())
        && !is_unopened_private_chat(platform, chat)
}

impl PagingBot<'_> {
    pub async fn examine(&self, roster: &Roster) -> Vec<Finding> {
        let all = roster.people.iter().flat_map(|(name, contacts)| contacts.iter().map(move |it| (name, it)));
        let paged: Vec<_> = all.filter(|(_, it)| it.gets_pages && it.platform == self.platform).collect();
        let (asked, unasked): (Vec<_>, Vec<_>) =
            paged.iter().copied().partition(|(_, it)| can_be_asked_about(it));
        let mut findings = self.ask_service(&asked).await;
        if let Some((_, first)) = unasked.first() {
            let names = listed(unasked.iter().map(|(name, _)| name));
            let message = format!("only a message can show whether {} reaches {names}", self.platform);
            let send = format!("hermes{} send --to {}:{} test", self.home.flag(), self.platform, first.chat);
            findings.push(Finding::new(Level::Note, message, format!("Try each of them, as in: {send}")));
        }
        findings.extend(self.who_cannot_ack(&paged));
        findings
    }

    /// An adapter reports on its bot and on the chats together. What one chat adds to that report is about its person.
    async fn ask_service(&self, contacts: &[(&String, &Contact)]) -> Vec<Finding> {
        if contacts.is_empty() {
            return Vec::new();
        }
        let about_bot = self.adapter.examine(&[]).await;
        if about_bot.iter().any(|finding| finding.level == Level::Error) {
            let names = listed(contacts.iter().map(|(name, _)| name));
            let message =
                format!("{names} cannot be checked on {}, since the bot has an error", self.platform);
            return vec![Finding::new(Level::Warning, message, "Mend the bot, and run the doctor again")];
        }
        let mut findings = Vec::new();
        for (name, contact) in contacts {
            let report = self.adapter.examine(std::slice::from_ref(&contact.chat)).await;
            let added =
                report.into_iter().filter(|it| about_bot.iter().all(|known| known.message != it.message));
            findings.extend(added.map(|finding| self.about_person(name, finding)));
        }
        findings
    }

    fn about_person(&self, name: &str, finding: Finding) -> Finding {
        let platform = self.platform;
        if finding.level != Level::Error {
            return Finding { message: format!("{name} on {platform}: {}", finding.message), ..finding };
        }
        let step = match (platform, finding.fix) {
            ("telegram", _) => format!("Have {name} open the bot in Telegram and press Start"),
            (_, fix) => fix.unwrap_or_else(|| "Try again".into()),
        };
        let message = format!("no page reaches {name} on {platform}: {}", finding.message);
        Finding::new(
            Level::Error,
            message,
            format!("{step}. If that does not help, check people.{name}.{platform}"),
        )
    }

    /// A page comes in a private chat, where being allowed in a group is not enough.
    fn who_cannot_ack(&self, contacts: &[(&String, &Contact)]) -> Vec<Finding> {
        // A contact on Mattermost is a chat, such as @ann, and so cannot be looked for among the users' ids.
        if self.platform == "mattermost" {
            return Vec::new();
        }
        // Pairings that cannot be read are reported with the settings.
        let Ok(paired) = Pairings::new(self.home, self.platform).approved() else { return Vec::new() };
        let is_allowed = |id: &str| self.access.users.has(id) || paired.iter().any(|user| user.id == id);
        let platform = self.platform;
        let finding = |(name, Contact { id, .. }): &(&String, &Contact)| {
            let message = format!(
                "{name} is not allowed to talk to the bot on {platform}, and so cannot ack a page there"
            );
            let variable = format!("{}_ALLOWED_USERS", platform.to_uppercase());
            Finding::new(
                Level::Warning,
                message,
                format!("Add {id} to {variable} in .env, and restart the gateway"),
            )
        };
        contacts.iter().filter(|(_, it)| it.can_answer && !is_allowed(&it.id)).map(finding).collect()
    }
}

/// Notes a route whose alerts or pages go where only a link could ack them, if there is no address for that link.
pub(super) fn missing_ack_link(route: &Route, roster: &Roster) -> Option<Finding> {
    let alerting = &route.alerting;
    if alerting.public_url.is_some() || (!route.tracks_alerts() && alerting.steps.is_empty()) {
        return None;
    }
    let first = route.destinations().map(|to| (to, matches!(to, Destination::Responder { .. })));
    let escalations = alerting.steps.iter().flat_map(|step| &step.to).map(|to| (to, true));
    let mut one_way = BTreeSet::new();
    for (destination, is_page) in first.chain(escalations) {
        one_way
            .extend(platforms_of(destination, roster).into_iter().filter(|it| needs_ack_link(it, is_page)));
    }
    if one_way.is_empty() {
        return None;
    }
    let message = format!(
        "route '{}' sends alerts to {}, where people cannot answer. With no public_url, those get no Ack link",
        route.name,
        listed(one_way)
    );
    let fix = "Set platforms.webhook.extra.public_url to the address at which people reach the gateway";
    Some(Finding::new(Level::Note, message, fix))
}

/// Pushover's app can acknowledge a page, but no other message.
fn needs_ack_link(platform: &str, is_page: bool) -> bool {
    let cannot_answer = platforms::named(platform)
        .is_some_and(|it| matches!(it.audience, Audience::Readers | Audience::Paged));
    cannot_answer && !(is_page && platform == "pushover")
}

/// A schedule stands for everyone who takes a turn in it.
fn platforms_of<'a>(destination: &'a Destination, roster: &'a Roster) -> Vec<&'a str> {
    let names = match destination {
        Destination::Chat(target) => return vec![&target.platform],
        Destination::Responder { who: Responder::Person(name), .. } => std::slice::from_ref(name),
        Destination::Responder { who: Responder::OnCall(schedule), .. } => {
            roster.schedules.get(schedule).map_or(&[][..], |rotation| &rotation.people)
        }
    };
    let contacts = names.iter().filter_map(|name| roster.people.get(name)).flatten();
    contacts.filter(|contact| contact.gets_pages).map(|contact| contact.platform.as_str()).collect()
}
