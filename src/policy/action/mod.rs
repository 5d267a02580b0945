//! Named actions: from a few validated values to the one request that they stand for.

mod check;
mod fill;
mod input;
pub mod openapi;
mod output;
mod rule;
mod sample;
pub mod ssh;
#[cfg(test)]
mod tests;
mod text;

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, header};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::fill::find;
pub use self::{
    output::{conceal, remote_failure},
    rule::{RULE_PREFIX, bucket_name},
};
use crate::{
    api::{ActionSpec, Class, Code, OWN_USER_AGENT, Problem, Problems, Refusal, Reversibility, Rule, digest_of},
    policy::{Call, Host},
    schema::Schema,
};

/// The tools that `/mcp` serves itself.
pub const RESERVED_TOOLS: &[&str] = &[
    "describe_contract",
    "attest",
    "plan_status",
    "blackboard_write",
    "blackboard_read",
    "blackboard_list",
    "contract_validate",
];

/// An Action that has passed admission's checks.
#[derive(Debug)]
pub struct Action {
    pub spec: ActionSpec,
    pub digest: String,
    /// The input's schema, with the keys of each lookup table as its input's `enum`.
    pub input: Value,
    /// For each target, the rule that its calls are held to.
    pub rules: Vec<Rule>,
    pub headers: HeaderMap,
    pub warnings: Vec<Problem>,
    schema: Schema,
    method: Method,
    /// For each target.
    origins: Vec<Call>,
}

/// What a call that an action made was made from. Whoever judges that call builds it again from `input`.
#[derive(Debug, Deserialize, PartialEq, Serialize)]
pub struct Invocation {
    pub tool: String,
    /// As the agent gave it, with defaults.
    pub input: Value,
    /// As it is sent: looked up, and with free text made inert.
    pub filled: Value,
}

#[derive(Debug)]
pub struct Request {
    /// Its place in `spec.targets`.
    pub target: usize,
    pub call: Call,
    pub body: Bytes,
}

impl Action {
    pub fn compile(spec: ActionSpec) -> Result<Self, Problems> {
        let (mut problems, input) = (Problems::default(), input::with_lookups(&spec));
        let schema = problems.note("spec.input", Schema::compile(&input));
        let warnings = check::all(&spec, &input, &mut problems);
        let headers = headers(&spec, &mut problems);
        // The rules would only repeat these faults in other words.
        let (Some(schema), true) = (schema, problems.is_empty()) else { return Err(problems) };
        let rules = rule::for_targets(&spec, &mut problems);
        let method = spec.http.as_ref().and_then(|http| http.method.to_ascii_uppercase().parse().ok());
        let origin = |rule: &Rule| {
            let port = rule.port.or(rule.protocol.default_port())?;
            Some(Call::connection(rule.protocol, Host::parse(&rule.host).ok()?, port))
        };
        let mut origins = Vec::new();
        for (n, rule) in rules.iter().enumerate() {
            let origin = origin(rule).ok_or("must be one name or address; list a target for each");
            origins.extend(problems.note(format!("spec.targets[{n}].host"), origin));
        }
        let (digest, method) = (digest_of(&spec), method.unwrap_or_default());
        problems.or_else(Self { spec, digest, input, rules, headers, warnings, schema, method, origins })
    }

    pub fn build(&self, mut input: Value) -> Result<Request, Refusal> {
        input::add_defaults(&self.input, &mut input);
        self.schema.admit(&input)?;
        let invocation = Invocation { tool: self.spec.tool.clone(), filled: self.filled(&input), input };
        let fits = |(name, wanted): (&String, &Value)| {
            let given = find(if name.contains('.') { &invocation.filled } else { &invocation.input }, name);
            given.is_some_and(|given| fill::each(wanted).contains(given))
        };
        let target = self.spec.targets.iter().position(|target| target.when.iter().all(fits));
        let target = target.ok_or_else(|| invalid("#: no target takes this combination of values".into()))?;
        let (mut call, body) = self.request(&self.origins[target], &invocation.filled).map_err(invalid)?;
        call.action = Some(Arc::new(invocation));
        Ok(Request { target, call, body: body.into() })
    }

    pub fn class(&self) -> Class {
        self.spec.class.unwrap_or_default()
    }

    /// As MCP's `tools/list` gives it.
    pub fn as_tool(&self) -> Value {
        let (reads, reversibility) = (self.class() == Class::Read, self.spec.reversibility);
        json!({
            "name": self.spec.tool,
            "description": self.spec.description,
            "inputSchema": self.input,
            "annotations": {
                "readOnlyHint": reads,
                // Nothing says that a write only adds.
                "destructiveHint": !reads,
                "idempotentHint": reads || reversibility == Some(Reversibility::Idempotent),
                "openWorldHint": true,
            },
        })
    }

    /// As `/v1/contract` gives it: without its targets.
    pub fn describe(&self) -> Value {
        let spec = &self.spec;
        json!({
            "tool": spec.tool, "description": spec.description, "input": self.input, "class": self.class(),
            "reversibility": spec.reversibility, "output": Vec::from_iter(spec.output.keys()),
        })
    }

    fn filled(&self, input: &Value) -> Value {
        let mut filled = input.clone();
        for (name, value) in filled.as_object_mut().into_iter().flatten() {
            if let Some(row) = self.spec.lookup.get(name).and_then(|table| table.get(value.as_str()?)) {
                *value = row.clone();
            } else if let Some(declared) = self.spec.text.get(name) {
                text::make_inert(value, declared);
            }
        }
        filled
    }

    fn request(&self, origin: &Call, values: &Value) -> Result<(Call, String), String> {
        if let Some(ssh) = &self.spec.ssh {
            return Ok((origin.clone(), json!(ssh::Command::fill(&ssh.command, values)?).to_string()));
        }
        let http = self.spec.http.as_ref().ok_or("#: the action has no request")?;
        let (mut target, query) = (fill::path(&http.path, values)?, fill::pairs(&http.query, values)?);
        if !query.is_empty() {
            target = format!("{target}?{query}");
        }
        let body = match (&http.body, &http.form) {
            (Some(body), _) => fill::json(body, values)?.unwrap_or_default().to_string(),
            (None, Some(form)) => fill::pairs(form, values)?,
            (None, None) => String::new(),
        };
        let call = origin.request_to(self.method.clone(), &target);
        Ok((call.map_err(|refusal| format!("#: {}", refusal.message))?, body))
    }
}

impl Invocation {
    /// What stands for the body in the templates of the action's rules.
    pub fn values(&self) -> Value {
        json!(self)
    }
}

fn headers(spec: &ActionSpec, problems: &mut Problems) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(header::USER_AGENT, HeaderValue::from_static(OWN_USER_AGENT));
    headers.insert(header::ACCEPT, HeaderValue::from_static("application/json"));
    let media = match &spec.http {
        Some(http) if http.form.is_some() => Some("application/x-www-form-urlencoded"),
        Some(http) if http.body.is_none() => None,
        _ => Some("application/json"),
    };
    headers.extend(media.map(|media| (header::CONTENT_TYPE, HeaderValue::from_static(media))));
    for (name, value) in spec.http.iter().flat_map(|http| &http.headers) {
        headers.extend(problems.note(format!("spec.http.headers.{name}"), check::header(name, value)));
    }
    headers
}

fn invalid(error: String) -> Refusal {
    Refusal::new(Code::InvalidArgument, format!("the input is not valid: {error}")).with("errors", [error])
}
