//! A team's own cases. Each is judged as `postern explain` would, and nothing is sent.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    api::{ApprovalMode, Class, Code},
    cli::{judge::Judge, yaml},
    policy::{Call, Inspected, action::bucket_name},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Case {
    name: Option<String>,
    /// `METHOD URL`.
    call: Option<String>,
    body: Option<Value>,
    pub action: Option<String>,
    #[serde(default = "no_input")]
    pub input: Value,
    expect: Expected,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Expected {
    verdict: Verdict,
    code: Option<Code>,
    rule: Option<String>,
    /// `none` for a call that must go without one.
    credential: Option<String>,
    class: Option<Class>,
    approval: Option<ApprovalMode>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Allow,
    Deny,
    Shadow,
}

pub(super) fn read(file: &Path) -> anyhow::Result<Vec<Case>> {
    let cases: Option<_> = yaml::read(file, "a list of cases")?;
    cases.with_context(|| format!("{} holds no cases; add one, or leave the file out", file.display()))
}

impl Case {
    pub fn name(&self) -> String {
        let of_action = || format!("{} {}", self.action.as_deref().unwrap_or_default(), self.input);
        self.name.clone().or(self.call.clone()).unwrap_or_else(of_action)
    }

    pub fn check(&self, judge: &Judge) -> anyhow::Result<()> {
        let (found, why) = self.judged(judge)?;
        let expected = json!(self.expect);
        let stated = expected.as_object().into_iter().flatten().filter(|(_, wanted)| !wanted.is_null());
        let names_its_action = |key: &str, wanted: &Value| {
            key == "rule" && found[key].as_str().is_some_and(|rule| wanted == bucket_name(rule))
        };
        let wrong = stated.filter(|(key, wanted)| found[key] != **wanted && !names_its_action(key, wanted));
        let wrong: Vec<_> = wrong.map(|(key, wanted)| format!("{key} is {}, not {wanted}", found[key])).collect();
        ensure!(wrong.is_empty(), "{} ({why})", wrong.join("; "));
        Ok(())
    }

    /// In the fields of [`Expected`], with the reason.
    fn judged(&self, judge: &Judge) -> anyhow::Result<(Value, String)> {
        let request = match (self.call.as_ref().map(|call| call.split_once(' ')), &self.action) {
            (Some(Some((method, url))), None) => Call::from_url(method, url.trim()).map(|call| {
                let media = self.body.as_ref().map(|_| "application/json".into());
                let bytes = self.body.as_ref().map(Value::to_string).unwrap_or_default();
                (call, Inspected::new(media, false, bytes.into(), true))
            }),
            (None, Some(tool)) => judge.contract.action(tool).and_then(|action| {
                let built = action.build(self.input.clone())?;
                let media = action.headers.get("content-type").and_then(|media| media.to_str().ok());
                Ok((built.call, Inspected::new(media.map(String::from), false, built.body, true)))
            }),
            _ => bail!("a case needs either `call: METHOD URL` or `action: TOOL`"),
        };
        let (call, body) = match request {
            Ok(request) => request,
            Err(refusal) => return Ok((json!({"verdict": Verdict::Deny, "code": refusal.code}), refusal.message)),
        };
        let explained = judge.explain(&call, Some(&body)).context("this body can't be judged")?;
        let (contract, credential) = (&explained.contract, explained.credential.as_ref());
        let last = credential.unwrap_or(contract);
        let verdict = match (explained.allowed, contract.code) {
            (false, _) => Verdict::Deny,
            (true, Some(_)) => Verdict::Shadow,
            (true, None) => Verdict::Allow,
        };
        let found = json!({
            "verdict": verdict, "code": last.code, "rule": contract.rule, "class": contract.class,
            "credential": credential.map_or("none", |it| &it.name), "approval": contract.approval.max(last.approval),
        });
        Ok((found, last.message.clone()))
    }
}

fn no_input() -> Value {
    json!({})
}
