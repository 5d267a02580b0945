//! A request's path. It is forwarded as it came, so anything that a server could resolve differently is refused.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

pub(super) const MOST_SEGMENTS: usize = 128;
/// Each layer of proxies and frameworks may decode once more.
const MOST_DECODINGS: usize = 4;

/// Checks a path that starts with `/`.
pub(super) fn check(path: &str) -> Result<(), &'static str> {
    if path.len() > MOST_SEGMENTS && path.matches('/').count() > MOST_SEGMENTS {
        return Err("the path has more than 128 segments");
    }
    let plain = path.bytes().all(|byte| byte.is_ascii() && !b"%;\\".contains(&byte));
    if plain && !path.contains("/.") {
        return Ok(());
    }
    if path.contains('\\') {
        return Err("the path has a backslash; encode it as %5C");
    }
    if path.split('%').skip(1).any(|rest| !rest.get(..2).is_some_and(|hex| hex.bytes().all(|b| b.is_ascii_hexdigit())))
    {
        return Err("the path has a % that starts no escape; encode it as %25");
    }
    let decoded = decode_fully(path).ok_or("the path is not UTF-8 once decoded, or is encoded too many times")?;
    if decoded.contains('\0') {
        return Err("the path has a NUL");
    }
    if decoded.split(['/', '\\']).any(|segment| matches!(bare(segment), "." | "..")) {
        return Err("the path has a dot segment; send the resolved path");
    }
    Ok(())
}

/// A segment as rules compare it: decoded once.
pub(super) fn decode(segment: &str) -> Cow<'_, str> {
    if segment.contains('%') { percent_decode_str(segment).decode_utf8_lossy() } else { segment.into() }
}

/// A segment as forbidden rules compare it: with every difference removed that some server ignores.
pub(super) fn fold(segment: &str) -> String {
    let decoded = decode_fully(segment).unwrap_or_else(|| segment.into());
    // Through upper case, so that the long s and the dotless i fold as Java folds them.
    bare(&decoded).to_uppercase().to_lowercase()
}

/// The ways in which a server might split a path: with encoded slashes kept, and decoded.
pub(super) fn loose_readings(path: &str) -> Vec<Vec<String>> {
    let fold_all = |path: &str| path.split(['/', '\\']).map(fold).filter(|segment| !segment.is_empty()).collect();
    let mut readings = vec![fold_all(path)];
    readings.extend(decode_fully(path).filter(|decoded| decoded != path).as_deref().map(fold_all));
    readings
}

fn decode_fully(text: &str) -> Option<String> {
    let mut text = text.to_owned();
    if text.is_ascii() && !text.contains('%') {
        return Some(text);
    }
    for _ in 0..=MOST_DECODINGS {
        let decoded: String = percent_decode_str(&text).decode_utf8().ok()?.chars().flat_map(narrow_form).collect();
        if decoded == text {
            return Some(text);
        }
        text = decoded;
    }
    None
}

/// What Unicode's compatibility normalisation makes of the look-alikes of ASCII.
fn narrow_form(c: char) -> impl Iterator<Item = char> {
    let (plain, times) = match c {
        '\u{ff01}'..='\u{ff5e}' => (char::from((u32::from(c) - 0xfee0) as u8), 1),
        '\u{2024}' | '\u{fe52}' => ('.', 1),
        '\u{2025}' | '\u{fe30}' => ('.', 2),
        _ => (c, 1),
    };
    std::iter::repeat_n(plain, times)
}

/// Without a `;parameter`, what a second parse would take for the query, and surrounding space.
fn bare(segment: &str) -> &str {
    segment
        .split([';', '?', '#'])
        .next()
        .unwrap_or_default()
        .trim_matches(|c: char| c.is_whitespace() || c.is_control())
}
