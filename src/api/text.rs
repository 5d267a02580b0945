//! Text for messages, names and JSON, which may come from an agent.

use std::sync::LazyLock;

use base64::engine::{Simd, general_purpose::PAD};

/// Standard base64, several times faster on long input.
pub static BULK_BASE64: LazyLock<Simd> = LazyLock::new(|| Simd::standard(PAD));

/// Escapes whatever could move the cursor, reorder the line or hide text, line breaks included.
pub fn safe(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            ' '..='~' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}

/// The same of its first `most` characters, with `...` in place of any more.
pub fn safe_start(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => safe(&text[..end]) + "...",
        None => safe(text),
    }
}

/// For a value that is quoted in a one-line message.
pub fn printable(text: &str) -> String {
    safe_start(text, 200).replace('"', "\\\"")
}

/// For XML and for Slack, where `<` opens a tag.
pub fn with_entities(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// As in `1 call` and `2 calls`, or `2 properties`.
pub fn count(number: u64, noun: &str) -> String {
    match noun.strip_suffix("ty") {
        _ if number == 1 => format!("1 {noun}"),
        Some(stem) => format!("{number} {stem}ties"),
        None => format!("{number} {noun}s"),
    }
}

/// The nearest name of lower-case letters, digits and dashes.
pub fn slug(text: &str, longest: usize) -> String {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    slug.truncate(longest);
    if slug.is_empty() { "unnamed".into() } else { slug.trim_end_matches('-').into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_what_a_terminal_would_obey() {
        assert_eq!(safe("a\x1b[2Jb\r\n\u{9b}\u{202e}\u{e0041}"), r"a\u{1b}[2Jb\r\n\u{9b}\u{202e}\u{e0041}");
        assert_eq!(safe("naïve \"日本\" \\"), "naïve \"日本\" \\");
        assert_eq!(safe_start("日\n本", 2), r"日\n...");
    }
}
