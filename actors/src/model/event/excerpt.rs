//! Reads from a JSON object only the paths that a route names. Most routes name a few of several hundred
//! values, and building the rest would cost more than all else that an event needs.

use std::fmt;

use memchr::{memchr, memchr2_iter, memmem};
use serde::de::value::SeqAccessDeserializer;
use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor,
};
use serde_json::{Map, Value};

use super::payload::has_too_many_values;
use crate::model::secret::Scrubber;

/// serde_json reads an object that starts with this key as a number, and refuses the object if it is not a
/// valid number.
const NUMBER_KEY: &str = "$serde_json::private::Number";
/// serde_json reads lists and objects that nest this deep, and no deeper.
const MAX_DEPTH: usize = 127;

/// Returns a value in which `payload::lookup` finds for each path what it would find in the whole body. Returns
/// `None` if the whole body has to be read, because it is not plainly a valid object or an escape hides a
/// secret in it.
pub fn read(json: &str, paths: &[&str], scrubber: &Scrubber) -> Option<Value> {
    // Only the text shows whether the body is an object, since serde_json hands a fraction over as a map.
    if !json.trim_start().starts_with('{')
        || has_too_many_values(json)
        || memmem::find(json.as_bytes(), NUMBER_KEY.as_bytes()).is_some()
    {
        return None;
    }
    let may_be_too_deep = may_be_too_deep(json.as_bytes());
    let mut reader = serde_json::Deserializer::from_str(json);
    let mut value = PathReader { paths, may_be_too_deep }.deserialize(&mut reader).ok()?;
    let is_plain = reader.end().is_ok() && are_escapes_harmless(json, scrubber);
    (is_plain && !scrubber.value(&mut value)).then_some(value)
}

/// Counts the brackets that may open a list, or an object with members. That leaves out the many in GitHub's links,
/// such as `{/sha}`. An empty object adds one more level at most.
fn may_be_too_deep(json: &[u8]) -> bool {
    let may_nest = |&at: &usize| json[at] == b'[' || json[at + 1..].trim_ascii_start().starts_with(b"\"");
    memchr2_iter(b'[', b'{', json).filter(may_nest).nth(MAX_DEPTH - 1).is_some()
}

/// Decodes each key and string of a valid `json` that has an escape. Skipping one would not show that it holds
/// half a surrogate pair, or that its escapes hide a secret.
fn are_escapes_harmless(json: &str, scrubber: &Scrubber) -> bool {
    let mut rest = json;
    while let Some(escape) = memchr(b'\\', rest.as_bytes()) {
        // No quote before the first escape is escaped, so the last of them opens its string.
        let Some(start) = rest[..escape].rfind('"') else { return false };
        let mut strings = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<String>();
        let Some(Ok(text)) = strings.next() else { return false };
        if text == NUMBER_KEY || scrubber.finds_any(&text) {
            return false;
        }
        rest = &rest[start + strings.byte_offset()..];
    }
    true
}

/// Keeps the values on the paths, and skips the rest.
#[derive(Clone, Copy)]
struct PathReader<'a> {
    paths: &'a [&'a str],
    /// serde_json skips a value quickly, but it checks the depth only of what it visits.
    may_be_too_deep: bool,
}

/// Reads a key, and finds out whether any path goes through it.
struct KeyReader<'a>(&'a [&'a str]);

enum Member<'a> {
    Unwanted,
    Whole(String),
    /// The key, and the rest of each path that goes through it.
    Part(String, Vec<&'a str>),
}

impl<'de> DeserializeSeed<'de> for PathReader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Value, D::Error> {
        if self.paths.is_empty() && !self.may_be_too_deep {
            return IgnoredAny::deserialize(reader).map(|_| Value::Null);
        }
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for PathReader<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut members: M) -> Result<Value, M::Error> {
        let mut kept = None::<Map<_, _>>;
        while let Some(key) = members.next_key_seed(KeyReader(self.paths))? {
            let (key, value) = match key {
                Member::Whole(key) => (key, members.next_value()?),
                Member::Part(key, paths) => {
                    (key, members.next_value_seed(PathReader { paths: &paths, ..self })?)
                }
                Member::Unwanted => {
                    members.next_value_seed(Self { paths: &[], ..self })?;
                    continue;
                }
            };
            kept.get_or_insert_default().insert(key, value);
        }
        Ok(if self.paths.is_empty() { Value::Null } else { kept.unwrap_or_default().into() })
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut items: S) -> Result<Value, S::Error> {
        if !self.paths.is_empty() {
            return Value::deserialize(SeqAccessDeserializer::new(items));
        }
        while items.next_element_seed(self)?.is_some() {}
        Ok(Value::Null)
    }

    fn visit_str<E: Error>(self, _: &str) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Value, E> {
        Ok(Value::Null)
    }
}

impl<'de, 'a> DeserializeSeed<'de> for KeyReader<'a> {
    type Value = Member<'a>;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Self::Value, D::Error> {
        reader.deserialize_str(self)
    }
}

impl<'de, 'a> Visitor<'de> for KeyReader<'a> {
    type Value = Member<'a>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: Error>(self, key: &str) -> Result<Self::Value, E> {
        Ok(Member::of(key, self.0))
    }
}

impl<'a> Member<'a> {
    fn of(key: &str, paths: &[&'a str]) -> Self {
        if paths.is_empty() {
            return Self::Unwanted;
        }
        if paths.contains(&key) {
            return Self::Whole(key.into());
        }
        let rests: Vec<_> =
            paths.iter().filter_map(|path| path.strip_prefix(key)?.strip_prefix('.')).collect();
        if rests.is_empty() { Self::Unwanted } else { Self::Part(key.into(), rests) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::event::payload::lookup;
    use crate::model::secret::Secret;

    const PATH: &str = r"[ab0](\.[ab0]){0,3}";

    fn json() -> impl Strategy<Value = String> {
        let scalars = ["null", "true", "-1", "1.50", "123456789012345678901234567890", r#""x""#, r#""\n""#];
        prop::sample::select(scalars.to_vec()).prop_map(String::from).prop_recursive(4, 40, 5, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(|items| format!("[{}]", items.join(","))),
                object(inner),
            ]
        })
    }

    /// The object's keys may repeat, and may hold dots.
    fn object(values: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
        let member = (r"[ab0](\.[ab])?", values).prop_map(|(key, value)| format!("{key:?}:{value}"));
        prop::collection::vec(member, 0..5).prop_map(|members| format!("{{{}}}", members.join(",")))
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_path_finds_what_it_would_in_the_whole(json in object(json()), paths in prop::collection::vec(PATH, 1..6)) {
            let paths: Vec<_> = paths.iter().map(String::as_str).collect();
            let whole = serde_json::from_str(&json).unwrap();
            let part = read(&json, &paths, &Scrubber::default()).unwrap();
            for path in paths {
                prop_assert_eq!(lookup(&part, path), lookup(&whole, path));
            }
        }
    }

    #[test]
    fn only_an_object_is_read_in_part() {
        for body in
            ["98.6", "-0.5", "1e3", "12345678901234567890123", "98", "null", r#""a""#, r#"[{"a": 1}]"#]
        {
            assert_eq!(read(body, &["a"], &Scrubber::default()), None, "{body}");
        }
    }

    #[test]
    fn a_fault_or_a_hidden_secret_counts_also_where_nothing_is_read() {
        let scrubber = Scrubber::new(&[Secret::new("a-long/route-secret")]);
        let reads = |rest: &str| read(&format!(r#"{{"a": 1, {rest}"#), &["a", "b"], &scrubber);
        assert_eq!(reads(r#""z": ["a\/b", {"b": 1e400}]}"#), Some(serde_json::json!({"a": 1})));
        let deep = format!(r#""z": {}{}}}"#, "[".repeat(128), "]".repeat(128));
        let hidden = ["b", "z"].map(|key| format!(r#""{key}": ["a-long\/route-secret"]}}"#));
        for rest in
            [r#""z": "\ud83d"}"#, r#""z": NaN}"#, r#""z": 1} x"#, r#""z": 1"#, &deep, &hidden[0], &hidden[1]]
        {
            assert_eq!(reads(rest), None, "{rest}");
        }
    }

    #[test]
    fn what_is_skipped_may_nest_exactly_as_deep_as_in_a_full_read() {
        for (open, inmost, close) in [("[", "", "]"), ("[", "{}", "]"), ("{\n \"z\":", "{}", "}")] {
            for depth in 120..135 {
                let json =
                    format!(r#"{{"a": 1, "z": {}{inmost}{}}}"#, open.repeat(depth), close.repeat(depth));
                let is_valid = serde_json::from_str::<Value>(&json).is_ok();
                assert_eq!(read(&json, &["a"], &Scrubber::default()).is_some(), is_valid, "{json}");
            }
        }
    }

    #[test]
    fn the_braces_in_links_do_not_count_as_depth() {
        let links = vec![r#""https://example.org/commits{/sha}{?page}""#; 200].join(",");
        assert!(!may_be_too_deep(format!(r#"{{"links": [{links}]}}"#).as_bytes()));
    }

    #[test]
    fn a_hidden_secret_is_found_after_any_other_escapes() {
        let scrubber = Scrubber::new(&[Secret::new("a-long/route-secret")]);
        for earlier in [r#""\\""#, r#""\"""#, r#""a\\\"b\\""#, r#""é\n", "plain""#, r#"{"\t":"\""}"#] {
            let body = |last: &str| format!(r#"{{"a": 1, "z": [{earlier}, "{last}"]}}"#);
            assert!(read(&body(r"a-long\/route"), &["a"], &scrubber).is_some(), "{earlier}");
            assert_eq!(read(&body(r"a-long\u00252Froute-secret"), &["a"], &scrubber), None, "{earlier}");
        }
    }

    #[test]
    fn a_secret_that_an_escape_hides_in_a_key_has_the_whole_read() {
        let scrubber = Scrubber::new(&[Secret::new("a-long/route-secret")]);
        for json in [r#"{"a-long\/route-secret": 1}"#, r#"{"z": [{"a-long\u00252Froute-secret": 1}]}"#] {
            assert_eq!(read(json, &["a"], &scrubber), None, "{json}");
        }
    }

    #[test]
    fn an_object_that_poses_as_a_number_is_left_to_the_full_reader() {
        for key in [NUMBER_KEY, &NUMBER_KEY.replace('$', r"\u0024")] {
            let json = format!(r#"{{"a": 1, "z": {{"{key}": "x"}}}}"#);
            assert!(serde_json::from_str::<Value>(&json).is_err());
            assert_eq!(read(&json, &["a"], &Scrubber::default()), None);
        }
    }
}
