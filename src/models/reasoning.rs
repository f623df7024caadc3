//! Takes out the reasoning that servers with no parser for it leave in an answer.

const MARKS: [(&str, &str); 7] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<reasoning>", "</reasoning>"),
    ("<thought>", "</thought>"),
    ("<reasoning_scratchpad>", "</reasoning_scratchpad>"),
    ("[think]", "[/think]"),
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
];

/// An answer may itself speak of these marks, so one inside a sentence or a code block stays.
pub(super) fn without_reasoning(content: &str) -> String {
    let mut text = content.trim().to_owned();
    for (open, close) in MARKS {
        text.drain(..unopened_block(&text.to_ascii_lowercase(), open, close).unwrap_or(0));
    }
    let lower = text.to_ascii_lowercase();
    let (mut answer, mut at, mut in_code) = (String::new(), 0, false);
    while let Some(line) = text[at..].split_inclusive('\n').next() {
        let rest = lower[at..].trim_start_matches([' ', '\t']);
        match MARKS.iter().find(|(open, _)| !in_code && rest.starts_with(open)) {
            Some((_, close)) => {
                at = rest.find(close).map_or(text.len(), |end| text.len() - rest.len() + end + close.len())
            }
            None => {
                in_code ^= rest.starts_with("```");
                answer.push_str(line);
                at += line.len();
            }
        }
    }
    answer.trim().into()
}

/// Where a block ends whose opening mark was part of the prompt.
fn unopened_block(lower: &str, open: &str, close: &str) -> Option<usize> {
    let (before, after) = lower.split_once(close)?;
    let is_quoted = before.ends_with([' ', '`']) && after.starts_with([' ', '`', '.', ',']);
    (!is_quoted && !before.contains(open)).then_some(before.len() + close.len())
}

#[cfg(test)]
mod tests {
    use super::*;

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
        ] {
            assert_eq!(without_reasoning(content), "Disk full.", "{content}");
        }
        assert_eq!(without_reasoning("<think>cut off in mid-thought"), "");
    }

    #[test]
    fn an_answer_about_the_marks_is_whole() {
        for answer in [
            "Strip `<think>…</think>` first.",
            "Build 7 failed: the XML has a <reasoning>x</reasoning> element.",
            "The parser fails on the closing </think> tag in build 7.",
            "It sent:\n```\n<think>é</think>\n```",
        ] {
            assert_eq!(without_reasoning(answer), answer);
        }
    }
}
