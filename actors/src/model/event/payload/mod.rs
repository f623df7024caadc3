//! Turns a request's body into a JSON value, whatever its format.

mod compression;
mod form;
mod json;
mod multipart;
#[cfg(test)]
mod tests;
mod xml;

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use serde_json::{Value, json};

pub use self::compression::Compression;
pub(crate) use self::compression::{Inflated, TooLarge};
use self::form::{embedded_json, into_payload, parse_form};
use self::json::{JsonLayout, opens_json, parse_posted};
pub(crate) use self::json::{has_too_many_values, parse_json};
use self::xml::{declared_encoding, parse_xml};

/// A value takes up to 400 bytes of memory once it is parsed. No JSON body of 1 MB can hold more values than
/// this.
const MAX_VALUES: usize = 1 << 19;
/// The field under which a template finds a body that is text.
pub(crate) const TEXT_FIELD: &str = "text";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BodyError {
    #[error("the body is not valid {0}")]
    Encoding(&'static str),
    #[error("the body is not valid JSON: {0}")]
    Json(String),
    #[error("the body is not valid XML: {0}")]
    Xml(String),
    #[error("the JSON nests 128 levels deep or more")]
    TooDeep,
    #[error("the body holds more than {MAX_VALUES} values")]
    TooManyValues,
    #[error("the body is neither JSON nor a form; plain text needs a route with `auth` set")]
    PlainText,
    /// Only `parse` returns this, since it takes text. `parse_bytes` can read a multipart body.
    #[error("a multipart body cannot be given as text")]
    Multipart,
    #[error("the body is not a valid multipart form: {0}")]
    BrokenMultipart(String),
    #[error("the body is not valid {0}: {1}")]
    Compression(&'static str, String),
    #[error("the body is compressed with {0}. Have the sender use gzip, deflate, zstd or none")]
    UnsupportedCompression(&'static str),
}

#[derive(Debug)]
pub struct Payload {
    pub value: Value,
    /// The value as JSON, for the ledger.
    pub json: String,
}

impl Payload {
    pub(crate) fn of(value: Value) -> Self {
        Self { json: value.to_string(), value }
    }
}

/// What a `Content-Type` says of a body. Senders often say nothing, or what their HTTP client says by default.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MediaType {
    Json,
    JsonLines,
    Xml,
    Multipart,
    Text,
    FormOrNone,
    Other,
}

impl MediaType {
    pub(crate) fn of(content_type: &str) -> Self {
        let name = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        let ends_with_any = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
        match name.as_str() {
            "" | "application/x-www-form-urlencoded" => Self::FormOrNone,
            _ if name.starts_with("multipart/") => Self::Multipart,
            _ if ends_with_any(&["ndjson", "jsonl", "jsonlines", "json-lines", "stream+json"]) => {
                Self::JsonLines
            }
            _ if name.contains("json") => Self::Json,
            _ if ends_with_any(&["/xml", "+xml"]) => Self::Xml,
            _ if name.starts_with("text/") => Self::Text,
            _ => Self::Other,
        }
    }
}

/// Returns the value of one `name=value` pair of a `Content-Type`.
fn parameter<'t>(content_type: &'t str, name: &str) -> Option<&'t str> {
    let mut pairs = content_type.split(';').filter_map(|pair| pair.split_once('='));
    let (_, value) = pairs.find(|(found, _)| found.trim().eq_ignore_ascii_case(name))?;
    Some(value.trim().trim_matches('"'))
}

fn charset(content_type: &str) -> Option<&'static Encoding> {
    Encoding::for_label(parameter(content_type, "charset")?.as_bytes())
}

/// Decodes by the byte order mark, else by the `charset`, else as UTF-8. XML that is not UTF-8 may declare its
/// own encoding.
pub fn decode<'b>(body: &'b [u8], content_type: &str) -> Result<Cow<'b, str>, BodyError> {
    let decode_as = |encoding: &'static Encoding| match encoding.decode(body) {
        (_, encoding, true) => Err(BodyError::Encoding(encoding.name())),
        (text, _, false) => Ok(text),
    };
    match charset(content_type) {
        Some(encoding) => decode_as(encoding),
        None => decode_as(UTF_8).or_else(|error| declared_encoding(body).map_or(Err(error), decode_as)),
    }
}

/// Decodes a body that cannot be parsed. Bytes that cannot be decoded become U+FFFD.
pub(crate) fn decode_lossily<'b>(body: &'b [u8], content_type: &str) -> Cow<'b, str> {
    charset(content_type).unwrap_or(UTF_8).decode(body).0
}

/// Parses the one JSON value in a file that people edit, as leniently as a sender's body.
pub fn parse_lenient_json(text: &str) -> Result<Value, BodyError> {
    parse_posted(text, JsonLayout::One).map(|payload| payload.value)
}

pub fn is_multipart(content_type: &str) -> bool {
    MediaType::of(content_type) == MediaType::Multipart
}

/// Parses a body of any format. A compressed body must be inflated first.
pub(crate) fn parse_bytes(body: &[u8], content_type: &str, takes_text: bool) -> Result<Payload, BodyError> {
    if is_multipart(content_type) && !body.trim_ascii().is_empty() {
        return multipart::parse_multipart(body, content_type);
    }
    parse(&decode(body, content_type)?, content_type, takes_text)
}

pub(crate) fn parse_query(query: &str) -> Result<Payload, BodyError> {
    into_payload(parse_form(query, None)?)
}

/// Parses JSON under any content type, JSON Lines, XML or a form. If the route takes plain text, anything else
/// becomes `{"text": …}`.
pub fn parse(text: &str, content_type: &str, takes_text: bool) -> Result<Payload, BodyError> {
    let text = text.trim();
    if text.is_empty() {
        return Ok(Payload::of(json!({})));
    }
    let media_type = MediaType::of(content_type);
    let says_text = content_type.trim_start().get(..5).is_some_and(|it| it.eq_ignore_ascii_case("text/"));
    match media_type {
        MediaType::Multipart => return Err(BodyError::Multipart),
        MediaType::JsonLines => return parse_json_lines(text),
        MediaType::Json => return parse_posted(text, JsonLayout::OneOrSeveral),
        _ if opens_json(text) && !(takes_text && says_text) => {
            return parse_posted(text, JsonLayout::OneOrSeveral);
        }
        _ => {}
    }
    if (text.starts_with(['{', '[']) || !takes_text)
        && let Ok(payload) = parse_posted(text, JsonLayout::One)
    {
        return Ok(payload);
    }
    let is_meant_as_xml = media_type == MediaType::Xml || text.starts_with("<?xml");
    if is_meant_as_xml || media_type == MediaType::FormOrNone && text.starts_with('<') {
        match parse_xml(text) {
            Ok(mut fields) => {
                fields.insert(TEXT_FIELD.into(), text.into());
                return Ok(Payload::of(fields.into()));
            }
            Err(error) if is_meant_as_xml && !takes_text => return Err(error),
            Err(_may_be_a_sentence) => {}
        }
    }
    let has_field = text.split_once('=').is_some_and(|(name, _)| !name.contains(char::is_whitespace));
    if media_type == MediaType::FormOrNone && has_field {
        return parse_form_body(text, content_type, takes_text);
    }
    if takes_text { Ok(Payload::of(json!({TEXT_FIELD: text}))) } else { Err(BodyError::PlainText) }
}

fn parse_form_body(text: &str, content_type: &str, takes_text: bool) -> Result<Payload, BodyError> {
    let mut fields = parse_form(text, charset(content_type))?;
    // A form has no raw spaces, so a body with spaces may be a sentence from `curl -d`.
    if takes_text && text.contains(char::is_whitespace) && embedded_json(&fields).is_none() {
        fields.entry(TEXT_FIELD).or_insert(text.into());
    }
    into_payload(fields)
}

/// Some log shippers send a JSON list under the content type of JSON Lines. That list is then taken as the
/// records.
fn parse_json_lines(text: &str) -> Result<Payload, BodyError> {
    parse_posted(text, if text.starts_with('[') { JsonLayout::OneOrSeveral } else { JsonLayout::Lines })
}

/// Returns a batch's record, if the batch holds only one. The record's fields can then be named as if it had
/// come alone.
pub(crate) fn only_record(payload: &Value) -> Option<&Value> {
    match payload.as_array()?.as_slice() {
        [record] if record.is_object() => Some(record),
        _ => None,
    }
}

/// Follows a dotted path. Digits index lists, and a key may itself hold dots.
pub fn lookup<'v>(value: &'v Value, path: &str) -> Option<&'v Value> {
    follow(value, path).or_else(|| follow(only_record(value)?, path))
}

fn follow<'v>(value: &'v Value, path: &str) -> Option<&'v Value> {
    let child = |key: &str| match value {
        Value::Object(map) => map.get(key),
        Value::Array(list) => list.get(key.parse::<usize>().ok()?),
        _ => None,
    };
    let mut splits = path.match_indices('.').map(|(dot, _)| (&path[..dot], &path[dot + 1..]));
    splits.find_map(|(key, rest)| follow(child(key)?, rest)).or_else(|| child(path))
}
