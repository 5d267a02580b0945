//! What a call would change, as text for a person.

use std::time::Duration;

use http::Method;
use serde_json::Value;
use similar::TextDiff;

use crate::{
    api::{Code, DryRunKind, Refusal},
    api::{safe, safe_start},
    policy::Inspected,
    schema::read_json,
    wire::issue::{Ask, Evidence, Facts},
};

const LONGEST: usize = 64 << 10;
const LONGEST_LINE: usize = 1000;
const TIME_FOR_A_DIFF: Duration = Duration::from_millis(200);
const UNREMARKABLE_HEADERS: [&str; 3] = ["accept", "accept-language", "content-type"];

/// Never empty. `evidence` is the answer of the dry run, for the kinds that make one.
pub(super) fn of(kind: DryRunKind, ask: &Ask, evidence: Option<&Evidence>) -> Result<String, Refusal> {
    let body = ask.facts.body.as_deref().filter(|_| ask.payload_length > 0);
    let proposed = body.map(|body| shown_body(body, ask.payload_length));
    let addition = || marked('+', proposed.as_deref().unwrap_or("(no body)"));
    let changes = match (kind, evidence.map(|evidence| accepted(kind, evidence)).transpose()?) {
        (DryRunKind::Compare, Some(current)) => compare(&ask.facts.call.method, current, body, proposed.as_deref()),
        (DryRunKind::Upstream, Some(answer)) => {
            format!("{}The API's dry run answered:\n{}", addition(), marked('+', &shown_text(answer)))
        }
        _ => addition(),
    };
    // First, so that a long body can't push them out of sight.
    let headers = ask.headers.iter().filter(|(name, _)| !UNREMARKABLE_HEADERS.contains(&name.as_str()));
    let headers: String = headers.map(|(name, value)| format!("header {name}: {value}\n")).collect();
    Ok(safe_and_bounded(&(headers + &changes)))
}

/// Refuses a body that would be shown as JSON while its server read other fields from it as a form.
pub(super) fn check_one_reading(body: &Inspected) -> Result<(), Refusal> {
    let is_form = body.content_type.as_ref().is_some_and(|kind| kind.to_ascii_lowercase().contains("urlencoded"));
    let has_fields = body.bytes.contains(&b'=') && body.bytes.iter().any(|byte| b"&;".contains(byte));
    if is_form && has_fields && read_json(&body.bytes).is_ok() {
        let message = "the body is JSON but is labelled as a form; set Content-Type: application/json";
        return Err(Refusal::new(Code::InvalidArgument, message));
    }
    Ok(())
}

/// No diff, no call.
fn accepted(kind: DryRunKind, evidence: &Evidence) -> Result<&str, Refusal> {
    let Evidence { status, body, complete } = evidence;
    match status {
        404 | 410 if kind == DryRunKind::Compare => Ok(""),
        200..300 if *complete => Ok(body),
        200..300 => Err(Refusal::new(Code::TooLarge, "the dry run's answer is beyond the limit of 1 MiB")),
        _ => {
            let code = if matches!(status, 429 | 500..) { Code::RemoteUnreachable } else { Code::InvalidArgument };
            let refusal =
                Refusal::new(code, format!("the upstream answered the dry run with {status}, so there is no plan"));
            Err(refusal.with("status", status).with("answer", &body[..body.floor_char_boundary(4096)]))
        }
    }
}

fn compare(method: &Method, current: &str, body: Option<&Inspected>, proposed: Option<&str>) -> String {
    // Any method but PUT and DELETE changes only the fields that it names.
    let merged = || {
        let (mut resource, patch) = (read_json(current.as_bytes()).ok()?, decoded(body?).filter(Value::is_object)?);
        json_patch::merge(&mut resource, &patch);
        Some(format!("{resource:#}"))
    };
    let after = match *method {
        Method::DELETE | Method::PUT => None,
        _ => merged(),
    };
    let lines = |text: &str| text.lines().flat_map(|line| [line, "\n"]).collect::<String>();
    let (before, after) = (lines(&shown_text(current)), lines(after.as_deref().or(proposed).unwrap_or_default()));
    let diff = TextDiff::configure().timeout(TIME_FOR_A_DIFF).diff_lines(&before, &after);
    Some(diff.unified_diff().to_string()).filter(|diff| !diff.is_empty()).unwrap_or_else(|| "(no change)\n".into())
}

/// What `{body...}` names in a rule's templates.
pub(super) fn values(facts: &Facts) -> Option<Value> {
    facts.call.action.as_ref().map(|action| action.values()).or_else(|| decoded(facts.body.as_deref()?))
}

pub(super) fn one_line(input: &Value) -> String {
    safe_start(&input.to_string(), LONGEST_LINE)
}

/// JSON is tried first whatever the stated type, because `curl -d` calls it a form.
fn decoded(body: &Inspected) -> Option<Value> {
    let json = (body.complete && !body.encoded).then(|| read_json(&body.bytes).ok()).flatten();
    json.or_else(|| body.value().ok().cloned())
}

fn shown_body(body: &Inspected, length: u64) -> String {
    if let Some(value) = decoded(body) {
        return format!("{value:#}");
    }
    // The start of a multipart upload or a git push is text, and says what the rest is.
    let text = body.bytes.utf8_chunks().next().filter(|_| !body.encoded).map_or("", |chunk| chunk.valid());
    let text = text.split('\0').next().unwrap_or_default();
    match length.saturating_sub(text.len() as u64) {
        0 => text.into(),
        more => format!("{text}\n({more} bytes of {} are not shown)", body.content_type.as_deref().unwrap_or("data")),
    }
}

fn shown_text(text: &str) -> String {
    read_json(text.as_bytes()).map_or_else(|_| text.into(), |value| format!("{value:#}"))
}

fn marked(mark: char, text: &str) -> String {
    format!("{mark}{}\n", text.replace('\n', &format!("\n{mark}")))
}

fn safe_and_bounded(diff: &str) -> String {
    let mut shown = String::new();
    for (at, c) in diff.char_indices() {
        if shown.len() >= LONGEST {
            return format!("WARNING: the last {} bytes of this diff are not shown.\n{shown}\n", diff.len() - at);
        }
        match c {
            '\n' | ' '..='~' => shown.push(c),
            _ => shown.push_str(&safe(c.encode_utf8(&mut [0; 4]))),
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::Call;

    fn diff(
        kind: DryRunKind,
        method: &str,
        media: &str,
        body: &[u8],
        answer: Option<(u16, &str)>,
    ) -> Result<String, Code> {
        let inspected = Inspected::new(Some(media.into()), false, body.to_vec().into(), true);
        let call = Call::from_url(method, "https://a.test/x").unwrap();
        let facts = Facts { request_id: String::new(), policy: String::new(), call, body: Some(inspected.into()) };
        let ask = Ask {
            facts,
            headers: vec![],
            payload_hash: String::new(),
            payload_length: body.len() as u64,
            evidence: None,
            refused: None,
        };
        let evidence = answer.map(|(status, body)| Evidence { status, body: body.into(), complete: true });
        of(kind, &ask, evidence.as_ref()).map_err(|refusal| refusal.code)
    }

    #[test]
    fn a_payload_is_shown_decoded_and_inert() {
        let shown = |media, body| diff(DryRunKind::Payload, "POST", media, body, None).unwrap();
        assert_eq!(shown("application/x-www-form-urlencoded", b"a=b+c%21"), "+{\n+  \"a\": \"b c!\"\n+}\n");
        assert_eq!(shown("application/json", br#"{"a":"\u0041"}"#), "+{\n+  \"a\": \"A\"\n+}\n");
        assert_eq!(shown("text/plain", b"x\n-y\r\x1b[2J"), "+x\n+-y\\r\\u{1b}[2J\n");
        assert_eq!(shown("image/png", b"ab\xffcd"), "+ab\n+(3 bytes of image/png are not shown)\n");
        assert!(shown("text/plain", &[b'a'; 100_000]).starts_with("WARNING: the last"));
    }

    #[test]
    fn compare_shows_only_what_changes() {
        let shown = |method, body| {
            diff(DryRunKind::Compare, method, "application/json", body, Some((200, r#"{"a":1,"b":2}"#))).unwrap()
        };
        let changed = |diff: String| {
            diff.lines().filter(|line| line.starts_with(['+', '-'])).collect::<String>().replace(' ', "")
        };
        assert_eq!(changed(shown("PATCH", br#"{"b":3}"#)), r#"-"b":2+"b":3"#);
        assert_eq!(changed(shown("PUT", br#"{"b":2}"#)), r#"-"a":1,"#);
        assert_eq!(changed(shown("DELETE", b"")), r#"-{-"a":1,-"b":2-}"#);
        assert_eq!(shown("PATCH", br#"{"b":2}"#), "(no change)\n");
    }

    #[test]
    fn a_failed_dry_run_gives_no_diff() {
        let failed = |kind, status| diff(kind, "POST", "application/json", b"{}", Some((status, "")));
        assert_eq!(failed(DryRunKind::Upstream, 404), Err(Code::InvalidArgument));
        assert_eq!(failed(DryRunKind::Compare, 302), Err(Code::InvalidArgument));
        assert_eq!(failed(DryRunKind::Compare, 503), Err(Code::RemoteUnreachable));
    }
}
