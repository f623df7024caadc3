//! A mute of the alerts whose labels match.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::members::VaryingLabels;
use super::{Alert, AlertEvent, Labels};
use crate::model::message::place::Place;
use crate::model::names::ProfileName;
use crate::model::text::one_line;

const MAX_MATCHERS: usize = 10;
const MAX_MATCHER_CHARS: usize = 200;
/// A value that begins with a quote of one of these kinds ends at the next of the same kind.
const QUOTES: [[char; 3]; 2] = [['"', '“', '”'], ['\'', '‘', '’']];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LabelMute {
    pub profile: ProfileName,
    /// `None` covers all the profile's routes.
    pub route: Option<String>,
    pub matchers: Vec<Matcher>,
    /// The ledger keeps this in a column, so that it moves when the clock is set.
    #[serde(skip)]
    pub until: Timestamp,
    pub by: String,
    pub reason: String,
    /// The chats that were told of the mute, and so are told of its end.
    pub told: Vec<Place>,
}

/// `name=value` or `name!=value`. In the value, `*` stands for any text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Matcher {
    name: String,
    value: String,
    is_negated: bool,
}

/// What follows `/mute` or `/unmute`: `[ROUTE] [NAME=VALUE]... [REST]`.
#[derive(Debug, PartialEq, Eq)]
pub struct MuteSelection<'t> {
    pub route: Option<&'t str>,
    pub matchers: Vec<Matcher>,
    pub rest: &'t str,
}

/// What a mute's matchers see of an alert.
pub struct LabelView<'a> {
    title: &'a str,
    severity: &'a str,
    shared: &'a Labels,
    varying: Option<&'a VaryingLabels>,
}

impl<'a> LabelView<'a> {
    pub fn of_alert(alert: &'a Alert) -> Self {
        let varying = alert.details.open.as_ref().map(|open| &open.varying_labels);
        Self { title: &alert.title, severity: &alert.severity, shared: &alert.details.labels, varying }
    }

    pub fn of_event(event: &'a AlertEvent) -> Self {
        let varying = Some(&event.varying_labels);
        Self { title: &event.title, severity: &event.severity, shared: &event.labels, varying }
    }

    /// `title` and `severity` count as labels, unless the alert has labels of those names.
    fn values_of(&self, name: &str) -> Vec<&str> {
        if let Some(values) = self.varying.and_then(|varying| varying.get(name)) {
            return values.iter().map(String::as_str).collect();
        }
        vec![match (self.shared.get(name), name) {
            (Some(found), _) => found,
            (None, "title") => self.title,
            (None, "severity") => self.severity,
            (None, _) => "",
        }]
    }
}

impl LabelMute {
    pub fn covers(&self, alert: &Alert) -> bool {
        let identity = &alert.identity;
        self.covers_route(&identity.profile, &identity.route) && self.matches(&LabelView::of_alert(alert))
    }

    pub fn covers_route(&self, profile: &ProfileName, route: &str) -> bool {
        self.profile == *profile && self.route.as_ref().is_none_or(|own| own == route)
    }

    /// Every firing member has to match, or a mute of one would hide the others.
    pub fn matches(&self, view: &LabelView) -> bool {
        self.matchers.iter().all(|Matcher { name, value, is_negated }| {
            let found = view.values_of(name);
            !found.is_empty() && found.iter().all(|found| matches_wildcards(value, found) != *is_negated)
        })
    }

    pub(crate) fn end_text(&self) -> String {
        format!("🔔 The alerts that match {} are no longer muted.", self.selector())
    }

    /// Returns the route and the matchers, as they are typed. No two mutes of a profile have the same.
    pub fn selector(&self) -> String {
        selector(self.route.as_deref(), &self.matchers)
    }
}

pub fn selector(route: Option<&str>, matchers: &[Matcher]) -> String {
    let words = route.map(String::from).into_iter().chain(matchers.iter().map(Matcher::to_string));
    words.collect::<Vec<_>>().join(" ")
}

fn matches_wildcards(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    between.is_some_and(|between| {
        middle.split('*').try_fold(between, |text, part| Some(text.split_once(part)?.1)).is_some()
    })
}

impl<'t> MuteSelection<'t> {
    pub fn parse(text: &'t str) -> Result<Self, String> {
        let mut rest = text.trim();
        let mut route = None;
        if !first_word(rest).0.contains(['=', '{']) {
            let (word, after) = first_word(rest);
            route = Some(word).filter(|word| !word.is_empty());
            rest = after;
        }
        // People also write Prometheus's form, `{team="db",env="prod"}`, whose braces only separate.
        let has_braces = rest.starts_with('{');
        rest = rest.trim_start_matches(separates_matchers);
        let mut matchers = Vec::new();
        while first_word(rest).0.contains('=') {
            let (matcher, after) = Matcher::parse_first(rest)?;
            matchers.push(matcher);
            rest = after;
        }
        if has_braces && matchers.is_empty() {
            return Err("between braces, give labels with their values, such as {team=db}".into());
        }
        if matchers.len() > MAX_MATCHERS {
            return Err(format!("give at most {MAX_MATCHERS} labels"));
        }
        matchers.sort();
        Ok(Self { route, matchers, rest })
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim_start())
}

impl Matcher {
    /// Returns the matcher that `text` starts with, and the text after it. Phones type curly quotes.
    fn parse_first(text: &str) -> Result<(Self, &str), String> {
        let mistake = |advice| format!("'{}' {advice}", one_line(first_word(text).0, 40));
        let (name, rest) = text.split_once('=').ok_or_else(|| mistake("is not NAME=VALUE"))?;
        let rest = rest.strip_prefix('=').unwrap_or(rest);
        if rest.starts_with('~') {
            return Err(mistake("is a regex. Write * for any text, as in db-*"));
        }
        let quoted = QUOTES.iter().find_map(|quotes| Some((rest.strip_prefix(*quotes)?, quotes)));
        let (value, rest) = match quoted {
            Some((inside, quotes)) => {
                inside.split_once(*quotes).ok_or_else(|| mistake("has no closing quote"))?
            }
            None => rest.split_at(plain_value_length(rest)),
        };
        let matcher = Self {
            name: name.trim_end_matches('!').into(),
            value: value.into(),
            is_negated: name.ends_with('!'),
        };
        let is_name = !matcher.name.is_empty() && !name.contains(['{', ',', '"', '\'']);
        if !is_name || name.len() + value.len() > MAX_MATCHER_CHARS {
            return Err(mistake("is not a label and its value, such as team=db"));
        }
        Ok((matcher, rest.trim_start_matches(separates_matchers)))
    }
}

fn separates_matchers(c: char) -> bool {
    c.is_whitespace() || [',', '{', '}'].contains(&c)
}

/// A value with no quotes ends at a space, a comma, or a closing brace that it has not opened itself.
fn plain_value_length(text: &str) -> usize {
    let mut open_braces = 0;
    for (at, c) in text.char_indices() {
        match c {
            '{' => open_braces += 1,
            '}' if open_braces > 0 => open_braces -= 1,
            _ if separates_matchers(c) => return at,
            _ => {}
        }
    }
    text.len()
}

impl fmt::Display for Matcher {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, value, is_negated } = self;
        let sign = if *is_negated { "!=" } else { "=" };
        let needs_quotes =
            plain_value_length(value) < value.len() || value.starts_with(['=', '~', '\'', '"']);
        let quote = match (needs_quotes, value.contains('"')) {
            (false, _) => "",
            (true, false) => "\"",
            (true, true) => "'",
        };
        write!(out, "{name}{sign}{quote}{value}{quote}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selection_is_read_as_people_type_it() {
        let read =
            MuteSelection::parse("alerts team=db, title=“Disk full” env!=prod* 2h a=b is old").unwrap();
        assert_eq!(selector(read.route, &read.matchers), r#"alerts env!=prod* team=db title="Disk full""#);
        assert_eq!(read.rest, "2h a=b is old");
        assert_eq!(MuteSelection::parse("team=db").unwrap().route, None);
        assert!(MuteSelection::parse("team=~db.*").unwrap_err().contains("regex"));
    }

    #[test]
    fn the_usual_spellings_of_two_labels_mean_the_same() {
        for text in [
            "team=db,env=prod 2h",
            "team='db' env=‘prod’ 2h",
            "team==db env==prod 2h",
            r#"{team="db",env="prod"} 2h"#,
            "{team=db, env=prod} 2h",
            "{ team=db env=prod } 2h",
            "{team=db} {env=prod}, 2h",
            "{team=db} env=prod 2h",
        ] {
            let read = MuteSelection::parse(text).unwrap();
            assert_eq!(
                (&*selector(read.route, &read.matchers), read.rest),
                ("env=prod team=db", "2h"),
                "{text}"
            );
        }
        assert_eq!(MuteSelection::parse("{team=db} 2h for /users/{id}").unwrap().rest, "2h for /users/{id}");
        for mistake in [r#"prod{team="db"}"#, "prod {} 2h", "prod {team} 2h"] {
            assert!(MuteSelection::parse(mistake).is_err(), "{mistake}");
        }
    }

    #[test]
    fn a_selector_can_be_typed_back() {
        for text in [
            r#"title="a,b""#,
            r#"title='say "no"'"#,
            r#"title="~x""#,
            r#"title="it's {on}""#,
            "title=",
            "path=/users/{id}",
        ] {
            assert_eq!(selector(None, &MuteSelection::parse(text).unwrap().matchers), text);
        }
    }

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, text, matches) in
            [("db-*", "db-1", true), ("*-1", "db-12", false), ("a*b*c", "a-c-b-c", true), ("a*a", "a", false)]
        {
            assert_eq!(matches_wildcards(pattern, text), matches, "{pattern} {text}");
        }
    }
}
