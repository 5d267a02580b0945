//! The tools that `/mcp` serves.

use std::{sync::LazyLock, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use serde_json::{Value, json};

use super::{Exchange, Shared};
use crate::{
    api::Refusal,
    call::{Policy, Refused},
    schema::Schema,
    sidecar::{actions, api},
};

const OWN: &[Tool] = &[
    Tool {
        name: "describe_contract",
        description: "Says what this agent may call, how often, and what each write needs.",
        input: || closed(json!({}), &[]),
        read_only: true,
        offered: |_| true,
        run: |shared, _| async { api::describe_contract(shared) }.boxed(),
    },
    Tool {
        name: "attest",
        description: "Confirms the plan of a call that failed with ATTESTATION_REQUIRED. Read its diff, and if that \
                      is what you mean to do, pass every field of error.details.attestation unchanged: an altered \
                      one can halt the session. Then repeat the call.",
        input: || {
            let text = json!({"type": "string"});
            let properties = json!({
                "plan": text, "contract": text, "endpoint": text, "payloadHash": text, "diff": text,
                "credential": {"type": ["string", "null"]},
                "reason": {"type": "string", "description": "Why you make the call, for the record and an approver."},
            });
            closed(properties, &["plan", "contract", "endpoint", "payloadHash", "diff"])
        },
        read_only: false,
        offered: |_| true,
        run: |shared, record| api::attest(shared, record).boxed(),
    },
    Tool {
        name: "plan_status",
        description: "Gives a plan's state, and can wait for a person's decision. Once it is `attested` or \
                      `approved`, repeat the call.",
        input: || {
            let wait = json!({"type": "integer", "minimum": 0, "maximum": 300, "description": "Seconds to wait."});
            closed(json!({"plan": {"type": "string"}, "wait": wait}), &["plan"])
        },
        read_only: true,
        offered: |_| true,
        run: |shared, input| {
            let wait = Duration::from_secs(input["wait"].as_f64().unwrap_or_default() as u64);
            api::plan_status(shared, input["plan"].as_str().unwrap_or_default().into(), wait).boxed()
        },
    },
];

/// Each tool of Postern's own, with its compiled schema.
static TOOLS: LazyLock<Vec<(&Tool, Schema)>> = LazyLock::new(|| {
    let compile = |tool: &'static Tool| (tool, Schema::compile(&(tool.input)()).expect("a unit test compiles these"));
    [OWN, super::blackboard::TOOLS].into_iter().flatten().map(compile).collect()
});

pub(in crate::sidecar) struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    /// A JSON Schema, which `run`'s input has passed.
    pub input: fn() -> Value,
    /// No tool of Postern's own destroys anything, or reaches an upstream.
    pub read_only: bool,
    /// Whether it is listed under this policy.
    pub offered: fn(&Policy) -> bool,
    /// Gives an object, to which `"ok": true` is added.
    pub run: for<'a> fn(&'a Shared, Value) -> BoxFuture<'a, Result<Value, Refusal>>,
}

/// The schema of an object that has these properties and no others.
pub(in crate::sidecar) fn closed(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "additionalProperties": false, "properties": properties, "required": required})
}

/// Without a policy only Postern's own are listed, and each then says why.
pub(super) fn list(shared: &Shared) -> Vec<Value> {
    let policy = shared.standing.policy().ok();
    let offered = TOOLS.iter().filter(|(tool, _)| policy.as_deref().is_none_or(tool.offered));
    let describe = |(tool, _): &(&Tool, Schema)| {
        let hints = json!({"readOnlyHint": tool.read_only, "destructiveHint": false, "openWorldHint": false});
        json!({"name": tool.name, "description": tool.description, "inputSchema": (tool.input)(), "annotations": hints})
    };
    let actions = policy.iter().flat_map(|policy| policy.contract.actions());
    actions.map(|action| action.as_tool()).chain(offered.map(describe)).collect()
}

pub(super) async fn call(exchange: &Exchange<'_>, name: &str, input: Value) -> Result<Value, Refused> {
    let Some((tool, schema)) = TOOLS.iter().find(|(tool, _)| tool.name == name) else {
        return actions::run(exchange.shared, exchange.call, name, input).await;
    };
    let ran = async {
        exchange.shared.standing.policy()?;
        schema.admit(&input)?;
        (tool.run)(exchange.shared, input).await
    };
    match ran.await {
        Ok(mut body) => {
            body["ok"] = true.into();
            Ok(body)
        }
        Err(refusal) => Err(exchange.reject(refusal).await),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tool_has_a_closed_schema_and_a_name_that_no_action_can_take() {
        for (tool, schema) in TOOLS.iter() {
            assert!(crate::policy::action::RESERVED_TOOLS.contains(&tool.name));
            let violations = schema.violations(&json!({"url": "x"}));
            assert!(violations.iter().any(|one| one.problem.contains("unexpected")), "{}", tool.name);
        }
    }
}
