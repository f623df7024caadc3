//! Credentials, as a type that cannot be printed or stored by accident.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};
use serde_json::Value;
use subtle::ConstantTimeEq;

/// Shorter secrets, such as `test`, also occur in innocent text that must not be rewritten.
const DISTINCTIVE_LENGTH: usize = 12;
/// A text is sampled in pieces this long, and so close together that any secret in it covers one.
const PIECE: usize = 8;
const STRIDE: usize = DISTINCTIVE_LENGTH - PIECE + 1;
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
pub struct Scrubber(Option<Arc<Secrets>>);

/// The sampling rules most texts out, in about the same time for any number of secrets.
struct Secrets {
    whole: AhoCorasick,
    /// Those that a sample can meet first, sorted.
    pieces: Vec<u64>,
    /// Set at the `bit_of` each piece.
    bits: [u64; 1024],
}

/// A word's index, and a mask.
fn bit_of(piece: u64) -> (usize, u64) {
    let hash = piece.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 48;
    (hash as usize / 64, 1 << (hash % 64))
}

fn piece_at(bytes: &[u8], start: usize) -> Option<u64> {
    bytes.get(start..)?.first_chunk::<PIECE>().copied().map(u64::from_ne_bytes)
}

impl Scrubber {
    pub fn new<'s>(secrets: impl IntoIterator<Item = &'s Secret>) -> Self {
        let mut texts: Vec<_> = secrets.into_iter().map(|it| it.expose().as_bytes()).collect();
        texts.retain(|text| text.len() >= DISTINCTIVE_LENGTH);
        let mut pieces: Vec<_> =
            texts.iter().flat_map(|text| (0..STRIDE).filter_map(|start| piece_at(text, start))).collect();
        pieces.sort_unstable();
        let mut bits = [0; _];
        pieces.iter().copied().map(bit_of).for_each(|(word, mask)| bits[word] |= mask);
        // Building fails only past billions of bytes.
        let whole = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&texts).ok();
        Self(whole.map(|whole| Secrets { whole, pieces, bits }.into()))
    }

    pub fn finds_any(&self, text: &str) -> bool {
        let Some(Secrets { whole, pieces, bits }) = self.0.as_deref() else { return false };
        let mut samples = (0..).step_by(STRIDE).map_while(|start| piece_at(text.as_bytes(), start));
        let is_piece = |sample| {
            let (word, mask) = bit_of(sample);
            bits[word] & mask != 0 && pieces.binary_search(&sample).is_ok()
        };
        samples.any(is_piece) && whole.is_match(text)
    }

    pub fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let Some(secrets) = self.0.as_ref().filter(|_| self.finds_any(text)) else { return text.into() };
        let mut masked = String::new();
        secrets.whole.replace_all_with(text, &mut masked, |_, _, masked| {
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

    #[test]
    fn the_shortest_secret_is_found_wherever_it_is() {
        let scrubber = Scrubber::new(&[Secret::new("0123456789ab")]);
        for (before, after) in (0..12).flat_map(|n| [(".".repeat(n), ""), (".".repeat(n), "é")]) {
            assert_eq!(
                scrubber.text(&format!("{before}0123456789ab{after}")),
                format!("{before}{MASK}{after}")
            );
            assert!(!scrubber.finds_any(&format!("{before}0123456789a{after}")));
        }
    }
}
