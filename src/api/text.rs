//! Makes an agent's text safe to show to a person, and its bytes fit to be carried as text.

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
