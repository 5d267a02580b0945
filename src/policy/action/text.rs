//! Keeps an agent's free text from mentioning people or carrying markup where it is shown.

use serde_json::Value;

use crate::api::{FreeText, Rendering};

/// Invisible, and ends a name or a link. No escape does that: `\@name` still notifies on GitHub.
const BREAK: char = '\u{2060}';

/// Changes every string in the value.
pub(super) fn make_inert(value: &mut Value, declared: &FreeText) {
    match value {
        Value::String(text) => *text = inert(text, declared),
        Value::Array(items) => items.iter_mut().for_each(|item| make_inert(item, declared)),
        Value::Object(fields) => fields.values_mut().for_each(|field| make_inert(field, declared)),
        _ => {}
    }
}

fn inert(text: &str, &FreeText { renders, mentions, markup }: &FreeText) -> String {
    let mut shown = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        let starts_line = || before.trim_end_matches([' ', '\t']).chars().last().is_none_or(|c| c == '\n' || c == '\r');
        let opens_slack_mention = after.starts_with(['@', '!']);
        match (renders, c) {
            (Rendering::Plain, _) => shown.push(c),
            (_, '@') if !mentions => shown.extend([c, BREAK]),
            (Rendering::Slack, '<') if opens_slack_mention => shown.push_str(if mentions { "<" } else { "&lt;" }),
            // A character reference can spell an @.
            (_, '&') if !markup || !mentions && (after.starts_with('#') || after.starts_with("commat")) => {
                shown.push_str("&amp;");
            }
            // GitLab runs a line such as `/assign` as a command.
            (Rendering::Markdown, '/') if starts_line() => shown.extend([BREAK, c]),
            _ if markup => shown.push(c),
            (_, '<') => shown.push_str("&lt;"),
            (Rendering::Slack, '>') if mentions && !starts_line() => shown.push(c),
            (_, '>') => shown.push_str("&gt;"),
            (Rendering::Html, '"') => shown.push_str("&quot;"),
            (Rendering::Html, '\'') => shown.push_str("&#39;"),
            // A bare URL becomes a link, which a chat then fetches for its preview.
            (Rendering::Markdown | Rendering::Slack, ':') if after.starts_with("//") => shown.extend([c, BREAK]),
            (Rendering::Markdown | Rendering::Slack, '.') if ends_with_www(before) => shown.extend([BREAK, c]),
            (Rendering::Markdown, '#') => shown.extend(['\\', c, BREAK]),
            (Rendering::Markdown, '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$') => shown.extend(['\\', c]),
            (Rendering::Markdown, '-' | '+' | '=') if starts_line() => shown.extend(['\\', c]),
            // Slack has no escape for these, and takes them as marks only at the edge of a word.
            (Rendering::Slack, '*' | '_' | '~' | '`') => shown.extend([BREAK, c, BREAK]),
            _ => shown.push(c),
        }
    }
    shown
}

fn ends_with_www(text: &str) -> bool {
    text.as_bytes().last_chunk::<3>().is_some_and(|end| end.eq_ignore_ascii_case(b"www"))
}
