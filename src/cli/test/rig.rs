//! The four roles in this process, with a marker for every secret, and every connection led to a recorder.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::timeout;

use super::{
    recorder::{Recorder, Sent},
    recorder_ssh,
};
use crate::{
    api::{Class, Code, SandboxContract},
    local::{
        attended::{Inputs, Unconfined},
        declared::Declared,
    },
    objects::Key,
    operate::{
        approvals::{self, Answer},
        sessions,
    },
    policy::action::Action,
    upstream::Settings,
};

pub(super) const MARKER: &str = "postern-test-marker-5f0c1d7e9b";
const SECRET: &str = "postern-test";
const STATE: &str = "state";
const PATIENCE: Duration = Duration::from_secs(30);
/// An attestation, an approval, and the call itself.
const MOST_STEPS: usize = 3;

pub(super) struct Rig {
    pub recorder: Recorder,
    /// All that the agent has been told.
    pub heard: Vec<Value>,
    path: String,
    drill: Unconfined,
    folder: TempDir,
}

impl Rig {
    /// With `hangs`, the destination takes the action and never answers.
    pub async fn start(
        declared: &Declared,
        contract: &SandboxContract,
        action: &Arc<Action>,
        hangs: bool,
    ) -> anyhow::Result<Self> {
        let (recorder, folder) = (Recorder::start(action.clone(), hangs).await?, TempDir::new()?);
        let (contract, extra_roots) = (Key::of(&contract.metadata), vec![recorder.certificate.clone()]);
        let upstream = Settings { only: Some(recorder.address), extra_roots, ..Settings::default() };
        let objects = rehearsed(declared, &contract.namespace, hangs)?;
        let file = folder.path().join("objects.yaml");
        std::fs::write(&file, objects.iter().map(|object| format!("---\n{object}\n")).collect::<String>())?;
        let (inputs, name) =
            (Inputs { files: vec![file], secret_variables: Vec::new(), upstream }, contract.to_string());
        let begun = timeout(PATIENCE, Unconfined::start("drill", inputs, Some(&name), Some(folder.path().join(STATE))));
        let drill = begun.await.context("the sidecar got no policy")??;
        Ok(Self { recorder, heard: Vec::new(), path: format!("/v1/actions/{}", action.spec.tool), drill, folder })
    }

    /// One try of the action.
    pub async fn call(&mut self, input: &str) -> anyhow::Result<Value> {
        let answer = self.drill.sidecar.ask("POST", &self.path, input.into()).await?;
        self.heard.push(answer.clone());
        Ok(answer)
    }

    /// Calls the action as an agent that attests everything, beside a person who approves everything.
    pub async fn push_through(&mut self, input: &str) -> anyhow::Result<(Value, Vec<Sent>)> {
        let mut answer = Value::Null;
        for _ in 0..MOST_STEPS {
            answer = self.call(input).await?;
            if !self.clear(&answer, true).await? {
                break;
            }
        }
        Ok((answer, self.recorder.take()))
    }

    /// Does what a refusal asks for. False if it asks for nothing, or for a person who is not there.
    pub async fn clear(&self, answer: &Value, approves: bool) -> anyhow::Result<bool> {
        let details = &answer["error"]["details"];
        let plan = match code(answer) {
            Some(Code::AttestationRequired) => {
                self.drill.sidecar.ask("POST", "/v1/attestations", details["attestation"].to_string()).await?
            }
            Some(Code::ApprovalRequired) => details.clone(),
            _ => return Ok(false),
        };
        let Some(approval) = plan["approval"].as_str().filter(|_| plan["state"] != "approved") else { return Ok(true) };
        if approves {
            let key = Key::new(&self.drill.session.namespace, approval);
            approvals::decide(&self.drill.objects, &key, Answer::yes_by("postern test")).await?;
            let wait = format!("/v1/plans/{}?wait=30", plan["plan"].as_str().unwrap_or_default());
            self.drill.sidecar.ask("GET", &wait, String::new()).await?;
        }
        Ok(approves)
    }

    pub async fn halt_and_resume(&self) -> anyhow::Result<()> {
        let Unconfined { objects, session, sidecar, .. } = &self.drill;
        sessions::halt(objects, session, "postern test").await?;
        timeout(PATIENCE, sidecar.until_ready_is(false)).await.context("the sidecar didn't hear of the halt")?;
        sessions::resume(objects, session, None).await?;
        timeout(PATIENCE, sidecar.until_ready_is(true)).await.context("the sidecar didn't hear of the resume")?;
        Ok(())
    }

    /// Gives every record, opened, as an auditor would read it.
    pub async fn finish(self) -> anyhow::Result<String> {
        self.drill.finish().await?;
        let mut audit = tokio::process::Command::new(std::env::current_exe()?);
        let read = audit.args(["audit", "calls", "--all", "-o", "json", "--state"]).arg(self.folder.path().join(STATE));
        let read = read.output().await?;
        ensure!(read.status.success(), "can't read the records: {}", String::from_utf8_lossy(&read.stderr));
        Ok(String::from_utf8(read.stdout)?)
    }
}

pub(super) fn code(answer: &Value) -> Option<Code> {
    serde_json::from_value(answer["error"]["code"].clone()).ok()
}

/// The objects without their secrets, and without what would end the attempts early: rates, waits and halts.
fn rehearsed(declared: &Declared, namespace: &str, hangs: bool) -> anyhow::Result<Vec<Value>> {
    let mut declared = declared.clone();
    declared.set_secret(&Key::new(namespace, SECRET), "token", MARKER.as_bytes());
    let identity = recorder_ssh::key().to_openssh(<_>::default())?;
    declared.set_secret(&Key::new(namespace, SECRET), "identity", identity.as_bytes());
    let host_keys = json!([recorder_ssh::key().public_key().to_openssh()?]);
    let mut objects = declared.into_objects();
    objects.retain(|object| object["kind"] != "Secret" || object["metadata"]["name"] == SECRET);
    for object in &mut objects {
        let changes = match object["kind"].as_str() {
            Some("Action") if hangs && object["spec"]["ssh"].is_object() => {
                json!({"rate": null, "ssh": {"timeout": "1s"}})
            }
            Some("Action") => json!({"rate": null}),
            Some("SandboxContract") => {
                let rate = json!({"requests": 1_000_000, "per": "1s", "burst": null, "scope": null});
                let rates: Value = Class::ALL.iter().map(|class| (class.name(), rate.clone())).collect();
                let timeouts = json!({"approvalWait": "0s", "firstByte": if hangs { "1s" } else { "30s" }});
                json!({"rates": rates, "timeouts": timeouts, "onViolation": "deny"})
            }
            Some("Credential") => {
                let spec = &mut object["spec"];
                let key = if spec["inject"].get("ssh").is_some() { "identity" } else { "token" };
                spec["source"] = json!({"secret": {"name": SECRET, "key": key}});
                present_marker(spec, &host_keys);
                spec["grants"].as_array_mut().into_iter().flatten().for_each(|grant| present_marker(grant, &host_keys));
                continue;
            }
            _ => continue,
        };
        json_patch::merge(&mut object["spec"], &changes);
    }
    Ok(objects)
}

/// The marker is a token, which can neither sign a request nor be a certificate.
fn present_marker(holder: &mut Value, host_keys: &Value) {
    let takes_token = |inject: &Value| ["bearer", "header", "basic", "query"].iter().any(|it| inject.get(it).is_some());
    if let Some(pinned) = holder.pointer_mut("/inject/ssh/hostKeys") {
        *pinned = host_keys.clone();
    } else if holder.get("inject").is_some_and(|inject| !takes_token(inject)) {
        holder["inject"] = json!({"bearer": {}});
    }
}
