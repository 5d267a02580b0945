//! What the agent learns of an action's answer.

use regex::Regex;
use serde_json::Value;

use super::Action;
use crate::{
    api::{Class, Code, Refusal},
    policy::Host,
    schema::read_json_at,
};

impl Action {
    /// The `output` fields of a successful answer. One that the answer lacks is null.
    pub fn result(&self, host: &Host, body: &str, complete: bool) -> Result<Value, Refusal> {
        let (spec, failed) = (&self.spec, |why| Err(Refusal::new(Code::RemoteError, why)));
        if spec.output.is_empty() && spec.success.is_none() {
            return Ok(Value::Object(<_>::default()));
        }
        let pointers = spec.output.values().chain(spec.success.as_ref().map(|success| &success.pointer));
        let answer = match read_json_at(body.as_bytes(), pointers.map(String::as_str).collect()) {
            // A write has been made by now, and an error would invite a repeat.
            _ if !complete && self.class() == Class::Read => return failed("the answer is beyond the limit of 1 MiB"),
            _ if !complete => Value::Null,
            Ok(answer) => answer,
            Err(_) => body.into(),
        };
        match spec.success.as_ref().map(|success| answer.pointer(&success.pointer).map(|it| *it == success.equals)) {
            Some(Some(false)) => return failed("the destination says that the action failed"),
            Some(None) if self.class() == Class::Read => return failed("the answer doesn't say that it succeeded"),
            Some(None) => {
                return Err(Refusal::new(
                    Code::OutcomeUnknown,
                    "the answer doesn't say whether the action took effect",
                ));
            }
            Some(Some(true)) | None => {}
        }
        let field = |(name, pointer): (&String, &String)| {
            (name.clone(), answer.pointer(pointer).map(|value| concealed(value, host)).unwrap_or_default())
        };
        Ok(spec.output.iter().map(field).collect())
    }
}

/// The refusal that a destination's status stands for, if it is no success.
pub fn remote_failure(status: u16) -> Option<Refusal> {
    let (code, what) = match status {
        200..300 => return None,
        401 | 403 => (Code::RemoteDenied, "refused the action"),
        429 => (Code::RemoteRateLimited, "is limiting calls, so try again later"),
        300..400 => (Code::RemoteError, "answered with a redirect, which is not followed"),
        400..500 => (Code::RemoteError, "did not accept the action"),
        _ => (Code::RemoteError, "failed, perhaps after it acted"),
    };
    Some(Refusal::new(code, format!("the destination {what} (status {status})")).with("status", status))
}

/// An answer's text without the name of the host that gave it.
pub fn conceal(text: &str, host: &Host) -> String {
    let name = host.as_str();
    if !text.as_bytes().windows(name.len()).any(|window| window.eq_ignore_ascii_case(name.as_bytes())) {
        return text.into();
    }
    // A short name such as `api` is also part of ordinary words.
    let whole = Regex::new(&format!(r"(?i-u)\b{0}\b|%2f{0}\b", regex::escape(name)));
    whole.map(|whole| whole.replace_all(text, "[host]").into()).unwrap_or_default()
}

fn concealed(value: &Value, host: &Host) -> Value {
    match value {
        Value::String(text) => conceal(text, host).into(),
        Value::Array(items) => items.iter().map(|item| concealed(item, host)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, it)| (conceal(key, host), concealed(it, host))).collect(),
        other => other.clone(),
    }
}
