//! Removes a model's reasoning from its answer. A server that has no parser for the reasoning leaves it there.

/// A tag with one of these names holds reasoning, also with a maker's name beside it, as in `<mm:think>`.
const TAG_NAMES: &[&str] =
    &["think", "thinking", "thought", "thoughts", "reasoning", "scratchpad", "monologue"];
const MAX_TAG_BYTES: usize = 40;
/// Each check reads the answer so far, and a model that loops may write any number of closing marks.
const MAX_CLOSINGS_CHECKED: usize = 32;
/// The opening and closing marks of the families that use no such tag, in lower case.
const OTHER_MARKS: &[(&str, &str)] = &[
    ("[think]", "[/think]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
    ("<|start|>assistant<|channel|>analysis", "<|channel|>final<|message|>"),
    ("<|channel>thought", "<channel|>"),
    ("<unused94>thought", "<unused95>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|start_thinking|>", "<|end_thinking|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("<|think|>", "<|content|>"),
];
/// These marks are ordinary words, so they count only as a pair that opens the answer. The first two pairs are
/// gpt-oss's marks, from a server that drops special tokens.
const WORDED_MARKS: &[(&str, &str)] = &[
    ("analysis", "assistantfinal"),
    ("analysis", "assistantcommentary"),
    ("Here is my thought process:", "Here is my response:"),
    ("", "\n[BEGIN FINAL RESPONSE]"),
];
/// Some families also mark the answer itself.
const ANSWER_STARTS: &[&str] =
    &["<answer>", "<|begin_of_solution|>", "<|START_RESPONSE|>", "<|channel|>final<|message|>"];
const ANSWER_ENDS: &[&str] =
    &["</answer>", "<|end_of_solution|>", "<|END_RESPONSE|>", "<|return|>", "[END FINAL RESPONSE]"];
/// A server with the wrong chat template leaves the mark that ends a turn.
const TURN_ENDS: &[&str] = &["<|im_end|>", "<|eot_id|>", "<|end|>", "<|endoftext|>", "<end_of_turn>"];

/// An answer may itself mention these marks, so a mark inside a sentence or in code is kept.
pub(super) fn without_reasoning(content: &str) -> String {
    let content = after_worded_marks(content.trim());
    // ASCII lower-casing keeps every byte offset the same.
    let lower = content.to_ascii_lowercase();
    let mut answer = String::new();
    let mut code = Code::default();
    let mut at = 0;
    let mut closings_left = MAX_CLOSINGS_CHECKED;
    while let Some(next) = content[at..].chars().next() {
        let rest = &lower[at..];
        // No mark starts with a letter, a digit or a space, so most of an answer is copied a stretch at a time.
        let plain = rest.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b' ').count();
        if plain > 0 {
            answer += &content[at..at + plain];
            at += plain;
        } else if let Some((opening, close)) =
            opening_at(rest).filter(|_| !code.is_open() && ends_a_sentence(&answer))
        {
            match rest.find(&close) {
                Some(end) => at += end + close.len(),
                None if is_only_mentioned(&rest[opening..]) => {
                    return (answer + &content[at..]).trim().into();
                }
                None => break,
            }
        } else if let Some((length, open)) = closing_at(rest).filter(|_| !code.is_open() && closings_left > 0)
        {
            closings_left -= 1;
            if is_quoted(&answer, &rest[length..]) || answer.to_ascii_lowercase().contains(&open) {
                answer += &content[at..at + length];
            } else if at + length < content.len() || answer.len() == at {
                // The opening mark was part of the prompt, so all before this was reasoning.
                answer.clear();
            }
            at += length;
        } else {
            let length = code.pass(rest, &answer).unwrap_or(next.len_utf8());
            answer += &content[at..at + length];
            at += length;
        }
    }
    without_answer_marks(answer.trim()).into()
}

fn after_worded_marks(content: &str) -> &str {
    let mut pairs = WORDED_MARKS.iter();
    let split = pairs.find_map(|(open, close)| content.strip_prefix(open)?.split_once(close));
    split.map_or(content, |(_, answer)| answer.trim())
}

fn without_answer_marks(answer: &str) -> &str {
    let answer = TURN_ENDS.iter().find_map(|mark| answer.strip_suffix(mark)).unwrap_or(answer).trim();
    // Either of these tags alone is likely XML that the answer quotes.
    let inside = answer.strip_prefix("<response>").and_then(|it| it.strip_suffix("</response>"));
    let answer = inside.unwrap_or(answer);
    let answer = ANSWER_STARTS.iter().find_map(|mark| answer.strip_prefix(mark)).unwrap_or(answer);
    ANSWER_ENDS.iter().find_map(|mark| answer.strip_suffix(mark)).unwrap_or(answer).trim()
}

/// Whether the scan is inside Markdown code.
#[derive(Default)]
struct Code {
    is_fenced: bool,
    is_inline: bool,
}

impl Code {
    fn is_open(&self) -> bool {
        self.is_fenced || self.is_inline
    }

    /// Updates the state if `rest` starts with a code mark, and returns the mark's length. A mark that is never
    /// closed opens no code, since a stray one in the reasoning would hide where the reasoning ends.
    fn pass(&mut self, rest: &str, before: &str) -> Option<usize> {
        self.is_inline &= !rest.starts_with('\n');
        let mark = rest.chars().next().filter(|c| matches!(c, '`' | '~'))?;
        let length = rest.len() - rest.trim_start_matches(mark).len();
        let (run, after) = rest.split_at(length);
        if length >= 3 && (self.is_fenced || starts_a_line(before)) {
            self.is_fenced = !self.is_fenced && after.contains(&run[..3]);
        } else if mark == '`' && !self.is_fenced {
            self.is_inline = !self.is_inline && after.chars().find(|c| matches!(c, '`' | '\n')) == Some('`');
        }
        Some(length)
    }
}

fn starts_a_line(before: &str) -> bool {
    before.trim_end_matches([' ', '\t']).chars().next_back().is_none_or(|last| last == '\n')
}

fn ends_a_sentence(before: &str) -> bool {
    starts_a_line(before)
        || before.strip_suffix(' ').unwrap_or(before).ends_with(['.', '!', '?', '。', '！', '？'])
}

/// The length of the opening mark that `rest` starts with, and the mark that closes it.
fn opening_at(rest: &str) -> Option<(usize, String)> {
    match OTHER_MARKS.iter().find(|(open, _)| rest.starts_with(open)) {
        Some((open, close)) => Some((open.len(), (*close).into())),
        None => tag_name(rest.strip_prefix('<')?).map(|name| (name.len() + "<>".len(), format!("</{name}>"))),
    }
}

/// The length of the closing mark that `rest` starts with, and the mark that opens it.
fn closing_at(rest: &str) -> Option<(usize, String)> {
    match OTHER_MARKS.iter().find(|(_, close)| rest.starts_with(close)) {
        Some((open, close)) => Some((close.len(), (*open).into())),
        None => {
            tag_name(rest.strip_prefix("</")?).map(|name| (name.len() + "</>".len(), format!("<{name}>")))
        }
    }
}

fn is_quoted(before: &str, after: &str) -> bool {
    before.ends_with([' ', '"', '\'']) && after.starts_with([' ', '"', '\'', '.', ','])
}

/// `inside` follows a tag's `<` or `</`.
fn tag_name(inside: &str) -> Option<&str> {
    let name = &inside[..inside.bytes().take(MAX_TAG_BYTES).position(|byte| byte == b'>')?];
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, ':' | '_'));
    let names_reasoning =
        name.split(':').filter_map(|part| part.rsplit('_').next()).any(|it| TAG_NAMES.contains(&it));
    (is_plain && names_reasoning).then_some(name)
}

/// A mark that is never closed opens reasoning that was cut off, unless it is the subject of a sentence.
fn is_only_mentioned(after: &str) -> bool {
    [" tag", " block", " is ", " mark", " and "].iter().any(|word| after.starts_with(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pair_of_marks_is_found_after_plain_words() {
        for (open, close) in OTHER_MARKS {
            assert_eq!(without_reasoning(&format!("Disk 2 is full. {open}hm{close}")), "Disk 2 is full.");
            assert_eq!(without_reasoning(&format!("let me see{close}Disk full.")), "Disk full.");
        }
    }

    #[test]
    fn reasoning_never_reaches_the_answer() {
        for content in [
            "<think>hm</think>\n\nDisk full.",
            "<think>if I print `<think>` then</think>Disk full.",
            "hm, no opening mark for `this`</think>Disk full.",
            "<THINKING>a</THINKING><think>b</think> Disk full.",
            "[THINK]hm[/THINK]Disk full.",
            "<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>Disk full.",
            "<think>a</think>Disk full.\n<think>done</think>",
            "Disk full. <think>was that right?</think>",
            "<think>a</think>Disk full.</think>",
            "<mm:think>hm</mm:think>Disk full.",
            "hm</seed:think>Disk full.",
            "<longcat_think>hm</longcat_think>Disk full.",
            "<REASONING_SCRATCHPAD>hm</REASONING_SCRATCHPAD>Disk full.",
            "<|channel>thought\nhm<channel|>Disk full.",
            "◁think▷hm◁/think▷Disk full.",
            "<|START_THINKING|>hm<|END_THINKING|><|START_RESPONSE|>Disk full.<|END_RESPONSE|>",
            "<think>hm</think>\n<answer>\nDisk full.\n</answer>",
            "<|channel|>final<|message|>Disk full.<|return|>",
            "analysisWe need to look.assistantfinalDisk full.",
            "Here are my reasoning steps:\nhm\n[BEGIN FINAL RESPONSE]\nDisk full.\n[END FINAL RESPONSE]",
            "Here is my thought process:\nhm\nHere is my response:\nDisk full.",
            "<think>hm</think><response>Disk full.</response>",
            "Disk full.<|im_end|>",
            "hm, a stray ` here</think>\n\nDisk full.",
            "hm\n```\ndf\n</think>\n\nDisk full.",
        ] {
            assert_eq!(without_reasoning(content), "Disk full.", "{content}");
        }
        assert_eq!(without_reasoning("<think>cut off in mid-thought"), "");
        assert_eq!(without_reasoning("磁盘已满！<think>hm</think>"), "磁盘已满！");
    }

    #[test]
    fn an_answer_about_the_marks_is_whole() {
        for answer in [
            "Strip `<think>…</think>` first.",
            "Build 7 failed: the XML has a <reasoning>x</reasoning> element.",
            "The parser fails on the closing </think> tag in build 7.",
            "It sent:\n```\n<think>é</think>\n```",
            "It sent:\n~~~\nhm\n</mm:think>\n~~~",
            "Gemma ends its reasoning with `<channel|>`.",
            "<think> tags are left in the log.",
            "Here is my thought process: the disk is full.",
            "analysis-db is down, and its last line was </response>",
            "<reasoning_effort>high</reasoning_effort> is in the request.",
        ] {
            assert_eq!(without_reasoning(answer), answer);
        }
    }
}
