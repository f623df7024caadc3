//! Credentials, as a type that cannot be printed or stored by accident.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};
use serde_json::{Map, Value};
use subtle::ConstantTimeEq;

use super::escapes::{escapes, unescaped, written_offsets};

/// Shorter secrets, such as `test`, also occur in innocent text that must not be rewritten.
const DISTINCTIVE_LENGTH: usize = 12;
/// A text is sampled in pieces of this length. The samples lie so close together that any secret in the text
/// covers a whole one.
const PIECE: usize = 8;
/// A longer stride would give each secret more pieces than the Bloom filter can keep apart.
const MAX_STRIDE: usize = 16;
const MASK: &str = "[secret]";

/// A secret has no `Display` and no `Serialize`, so it cannot be printed or stored by accident.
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

    /// Masks this secret in a text. A service that was sent the secret may echo it in an error.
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

/// The secrets to look for. Sampling rules most texts out, in about the same time for any number of secrets.
struct Secrets {
    whole: AhoCorasick,
    /// The distance between samples. The shortest secret decides it.
    stride: usize,
    /// The pieces that start in the first `stride` bytes of a secret, sorted. A text that holds a secret has a
    /// sample among them.
    pieces: Vec<u64>,
    /// A Bloom filter of `pieces`, in which `bit_of` gives each piece's bit.
    bits: [u64; 1024],
    /// Whether a byte occurs in any secret.
    alphabet: [bool; 256],
}

/// Returns a piece's bit in the Bloom filter, as the index of a word and a mask for that word.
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
        let stride = texts.iter().map(|text| text.len() - PIECE + 1).fold(MAX_STRIDE, usize::min);
        let mut pieces: Vec<_> =
            texts.iter().flat_map(|text| (0..stride).filter_map(|start| piece_at(text, start))).collect();
        pieces.sort_unstable();
        let mut bits = [0; _];
        for piece in &pieces {
            let (word, mask) = bit_of(*piece);
            bits[word] |= mask;
        }
        let mut alphabet = [false; _];
        for byte in texts.iter().copied().flatten() {
            alphabet[usize::from(*byte)] = true;
        }
        // Building fails only past billions of bytes.
        let whole = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&texts).ok();
        Self(whole.map(|whole| Secrets { whole, stride, pieces, bits, alphabet }.into()))
    }

    /// Whether a secret is in the text, as it is or behind the escapes of a URL or of JSON.
    pub fn finds_any(&self, text: &str) -> bool {
        self.0.as_ref().is_some_and(|it| it.are_in(text.as_bytes()) || it.revealed_in(text).is_some())
    }

    /// Masks whatever `finds_any` finds. Other escapes stay as they were written.
    pub fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let mut text = Cow::from(text);
        let Some(secrets) = &self.0 else { return text };
        if secrets.are_in(text.as_bytes()) {
            text = masked(&text, secrets.whole.find_iter(&*text).map(|found| found.range())).into();
        }
        let Some(revealed) = secrets.revealed_in(&text) else { return text };
        let mut written = written_offsets(&text);
        let found = secrets.whole.find_iter(&revealed);
        masked(&text, found.map(move |found| written(found.start())..written(found.end()))).into()
    }

    /// Masks secrets in a request's path, in which any part of a secret may be percent-encoded.
    pub fn url_path(&self, path: &str) -> String {
        self.text(path).into_owned()
    }

    /// Masks secrets in keys and in strings. Returns true if any secret was found.
    pub fn value(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) if let Cow::Owned(masked) = self.text(text) => {
                *text = masked;
                true
            }
            Value::Array(items) => items.iter_mut().fold(false, |any, item| self.value(item) | any),
            Value::Object(map) => {
                let in_keys = self.keys(map);
                map.values_mut().fold(in_keys, |any, item| self.value(item) | any)
            }
            _ => false,
        }
    }

    /// A masked key that would equal another gets a number, so that no value is lost.
    fn keys(&self, map: &mut Map<String, Value>) -> bool {
        if !map.keys().any(|key| self.finds_any(key)) {
            return false;
        }
        let mut number = 1;
        for (key, value) in std::mem::take(map) {
            let masked = self.text(&key);
            let mut unique = masked.to_string();
            while map.contains_key(&unique) {
                number += 1;
                unique = format!("{masked} ({number})");
            }
            map.insert(unique, value);
        }
        true
    }
}

impl Secrets {
    fn are_in(&self, bytes: &[u8]) -> bool {
        let mut samples = (0..).step_by(self.stride).map_while(|start| piece_at(bytes, start));
        let is_piece = |sample| {
            let (word, mask) = bit_of(sample);
            self.bits[word] & mask != 0 && self.pieces.binary_search(&sample).is_ok()
        };
        samples.any(is_piece) && self.whole.is_match(bytes)
    }

    /// Returns the text with its escapes decoded, if the decoded text holds a secret.
    fn revealed_in(&self, text: &str) -> Option<Vec<u8>> {
        // Most escapes are line breaks, quotes and spaces, which few secrets have. A text with only such
        // escapes is not copied.
        let is_in_a_secret = |byte: &u8| self.alphabet[usize::from(*byte)];
        let may_hide_one = escapes(text).any(|escape| escape.decoded().iter().all(is_in_a_secret));
        may_hide_one.then(|| unescaped(text)).filter(|bytes| self.are_in(bytes))
    }
}

fn masked(text: &str, secrets: impl Iterator<Item = Range<usize>>) -> String {
    let mut masked = String::new();
    let mut copied = 0;
    for secret in secrets {
        masked.extend([text.get(copied..secret.start).unwrap_or_default(), MASK]);
        copied = secret.end;
    }
    masked + text.get(copied..).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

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

    #[test]
    fn a_secret_of_any_length_is_found_wherever_it_is_beside_a_longer_one() {
        let letters = "abcdefghijklmnopqrstuvwxyz0123456789";
        for length in DISTINCTIVE_LENGTH..letters.len() {
            let secret = &letters[..length];
            let scrubber = Scrubber::new(&[Secret::new(&"X".repeat(60)), Secret::new(secret)]);
            for before in 0..=2 * MAX_STRIDE {
                assert!(scrubber.finds_any(&format!("{}{secret}", ".".repeat(before))), "{length}, {before}");
            }
        }
    }

    #[test]
    fn a_secret_in_a_key_is_masked_and_no_value_is_lost() {
        let scrubber =
            Scrubber::new(&[Secret::new("a-long/route-secret"), Secret::new("another-long-secret")]);
        let mut value = json!([{"a": 1, "a-long/route-secret": 2, "another-long-secret": 3, "?a-long%2froute-secret": 4}]);
        assert!(scrubber.value(&mut value));
        assert_eq!(value.to_string(), r#"[{"a":1,"[secret]":2,"[secret] (2)":3,"?[secret]":4}]"#);
        assert!(!scrubber.value(&mut value));
    }

    #[test]
    fn a_path_keeps_all_but_its_secrets() {
        let scrubber = Scrubber::new(&[Secret::new("1001:a-bots/token")]);
        for secret in ["1001:a-bots/token", "1001%3Aa-bots%2ftoken", "%31001:a-bots/toke%6E"] {
            assert_eq!(scrubber.url_path(&format!("/a%20b/%/{secret}/%FF%2")), "/a%20b/%/[secret]/%FF%2");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_mix_of_escapes_hides_a_secret(
            characters in prop::collection::vec((prop::sample::select(vec!['a', '/', '"', 'é', '🔥']), 0..4u8), 12..20),
            around in r"(é|%2F|%FF|% |\\n|\\\\|\\ud83d |\\u00e9){0,5}",
        ) {
            let escape = |&(c, way): &(char, u8)| match way {
                0 => c.to_string(),
                1 => c.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect(),
                2 if matches!(c, '/' | '"') => format!("\\{c}"),
                _ => c.to_string().encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect::<String>(),
            };
            let secret = Secret::new(&characters.iter().map(|(c, _)| c).collect::<String>());
            let written: String = characters.iter().map(escape).collect();
            let text = format!("{around}<{written}>{around}<{written}>");
            prop_assert_eq!(Scrubber::new([&secret]).text(&text), format!("{around}<{MASK}>{around}<{MASK}>"));
        }
    }
}
