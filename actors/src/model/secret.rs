//! Credentials, as a type that cannot be printed or stored by accident.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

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
pub fn scrub<'t, 's>(text: &'t str, secrets: impl IntoIterator<Item = &'s Secret>) -> Cow<'t, str> {
    let mut text = Cow::Borrowed(text);
    for secret in secrets {
        if secret.0.len() >= DISTINCTIVE_LENGTH && text.contains(secret.expose()) {
            text = Cow::Owned(secret.mask_in(&text));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_distinctive_secrets_are_scrubbed() {
        let secrets = [Secret::new("test"), Secret::new("a-long-route-secret")];
        assert_eq!(scrub("test with a-long-route-secret", &secrets), "test with [secret]");
        assert_eq!(format!("{secrets:?}"), "[[secret], [secret]]");
    }
}
