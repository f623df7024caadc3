//! Credentials, as a type that cannot be printed or stored by accident.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};
use serde_json::Value;
use subtle::ConstantTimeEq;

/// Shorter secrets, such as `test`, also occur in innocent text that must not be rewritten.
const DISTINCTIVE_LENGTH: usize = 12;
const MASK: &str = "[secret]";

/// Has no `Display` and no `Serialize`.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(Arc<str>);

impl Secret {
    pub fn new(text: &str) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Compares in a time that does not depend on where the two differ.
    pub fn matches(&self, given: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(given).into()
    }

    /// For an error from the service that this secret was sent to, which may echo it.
    pub fn mask_in(&self, text: &str) -> String {
        if self.0.is_empty() { text.into() } else { text.replace(self.expose(), MASK) }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}

/// Masks our own secrets in outside text before it is stored or sent on.
#[derive(Clone, Default)]
pub struct Scrubber(Option<AhoCorasick>);

impl Scrubber {
    pub fn new<'s>(secrets: impl IntoIterator<Item = &'s Secret>) -> Self {
        let distinctive = secrets.into_iter().map(Secret::expose).filter(|it| it.len() >= DISTINCTIVE_LENGTH);
        // Building fails only past billions of bytes.
        Self(AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(distinctive).ok())
    }

    pub fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let Some(secrets) = self.0.as_ref().filter(|secrets| secrets.is_match(text)) else {
            return text.into();
        };
        let mut masked = String::new();
        secrets.replace_all_with(text, &mut masked, |_, _, masked| {
            masked.push_str(MASK);
            true
        });
        masked.into()
    }

    /// For secrets that a form's or JSON's escapes hid in the text. Says whether there were any.
    pub fn value(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) if let Cow::Owned(masked) = self.text(text) => {
                *text = masked;
                true
            }
            Value::Array(items) => items.iter_mut().fold(false, |any, item| self.value(item) | any),
            Value::Object(map) => map.values_mut().fold(false, |any, item| self.value(item) | any),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_distinctive_secrets_are_scrubbed() {
        let secrets = [Secret::new("test"), Secret::new("a-long-route-secret")];
        assert_eq!(Scrubber::new(&secrets).text("test with a-long-route-secret"), "test with [secret]");
        assert_eq!(format!("{secrets:?}"), "[[secret], [secret]]");
    }
}
