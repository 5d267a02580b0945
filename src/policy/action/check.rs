//! Refuses an Action that is a generic request in disguise.

use std::collections::BTreeMap;

use http::{HeaderName, HeaderValue, header};
use serde_json::{Value, json};

use super::{
    RESERVED_TOOLS,
    fill::{self, find, lone, names},
    input::{check_bounded, has_text_beyond, is_one_segment, listed},
    ssh::check_program,
};
use crate::{
    api::{ActionSpec, Class, HttpAction, Problem, Problems, Protocol, Reversibility, SshAction},
    policy::{Call, parse_header_name},
};

const MOST_TARGETS: usize = 100;
const LONGEST_TOOL: usize = 64;

struct Checks<'a> {
    spec: &'a ActionSpec,
    input: &'a Value,
    problems: &'a mut Problems,
    warnings: Problems,
}

/// What a placeholder can be filled with.
struct Source {
    schema: Value,
    always_there: bool,
    /// Whether it is under an entry of `spec.text`.
    declared: bool,
}

/// Gives the warnings.
pub(super) fn all(spec: &ActionSpec, input: &Value, problems: &mut Problems) -> Vec<Problem> {
    let mut checks = Checks { spec, input, problems, warnings: Problems::default() };
    checks.outline();
    checks.tables();
    checks.targets();
    match (&spec.http, &spec.ssh) {
        (Some(http), None) => checks.http(http),
        (None, Some(ssh)) => checks.ssh(ssh),
        _ => checks.problems.add("spec", "needs exactly one of http and ssh"),
    }
    checks.gate();
    checks.warnings.0
}

pub(super) fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    if names(name).chain(names(value)).next().is_some() {
        return Err("no input can set a header; write a fixed value".into());
    }
    match parse_header_name(name)? {
        header::AUTHORIZATION | header::COOKIE => Err("belongs in a Credential; name one in the target".into()),
        name => Ok((name, value.parse().map_err(|_| "can't be sent in a header; remove its control characters")?)),
    }
}

/// Whether a character means nothing in any language that a server might read the text as.
fn is_inert(c: char) -> bool {
    c.is_alphanumeric() || "-_.".contains(c)
}

impl Checks<'_> {
    fn outline(&mut self) {
        let spec = self.spec;
        let is_name = spec.tool.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        if !is_name || !(1..=LONGEST_TOOL).contains(&spec.tool.len()) {
            self.problems.add("spec.tool", format!("must be 1 to {LONGEST_TOOL} letters, digits, _ or -"));
        }
        if RESERVED_TOOLS.contains(&spec.tool.as_str()) {
            self.problems.add("spec.tool", "is one of Postern's own tools; choose another name");
        }
        if self.input["type"] != "object" {
            self.problems.add("spec.input.type", "must be object, since a tool's arguments are named");
        }
        check_bounded(self.input, "spec.input", self.problems);
        for (name, _) in spec.output.iter().filter(|(_, pointer)| !pointer.is_empty() && !pointer.starts_with('/')) {
            self.problems.add(format!("spec.output.{name}"), "is not a JSON pointer; start it with /, as in /id");
        }
    }

    fn tables(&mut self) {
        let (spec, properties) = (self.spec, &self.input["properties"]);
        for name in spec.text.keys().filter(|name| properties.get(name).is_none()) {
            self.problems.add(format!("spec.text.{name}"), "is not an input; name one of input.properties");
        }
        for (name, table) in &spec.lookup {
            let is_key = |value: &Value| value.as_str().is_some_and(|key| table.contains_key(key));
            if !listed(&properties[name]).is_some_and(|values| !values.is_empty() && values.iter().all(is_key)) {
                let fix = "must be named after a string of input.properties, and have a row for each of its values";
                self.problems.add(format!("spec.lookup.{name}"), fix);
            }
        }
    }

    fn targets(&mut self) {
        if !(1..=MOST_TARGETS).contains(&self.spec.targets.len()) {
            self.problems.add("spec.targets", format!("must list 1 to {MOST_TARGETS} targets"));
        }
        for (n, target) in self.spec.targets.iter().enumerate() {
            let field = format!("spec.targets[{n}]");
            self.fixed(&format!("{field}.host"), &target.host, "the host; list a target for each, with `when`");
            let credential = target.credential.as_deref().unwrap_or_default();
            self.fixed(&format!("{field}.credential"), credential, "the credential; list a target for each");
            let fitting = if self.spec.ssh.is_some() { Protocol::Ssh } else { Protocol::Http };
            if target.protocol != fitting && target.protocol != Protocol::default() {
                self.problems.add(format!("{field}.protocol"), format!("can only be {fitting} here; or remove it"));
            }
            if self.spec.ssh.is_some() && target.credential.is_none() {
                self.problems.add(format!("{field}.credential"), "is needed; name a Credential with `inject: {ssh}`");
            }
            if self.spec.targets[..n].iter().any(|earlier| earlier.when.is_empty() || earlier.when == target.when) {
                self.problems.add(&field, "is never chosen, since an earlier target takes its inputs; put it first");
            }
            // A misspelt value would send its calls on to a later target, which may need no approval.
            for (name, wanted) in &target.when {
                let field = format!("{field}.when.{name}");
                let Some(source) = self.source(&field, name) else { continue };
                let schema = self.input["properties"].get(name).unwrap_or(&source.schema);
                let schema = crate::schema::Schema::compile(schema);
                if schema.is_ok_and(|schema| !fill::each(wanted).iter().all(|value| schema.is_valid(value))) {
                    self.problems.add(field, "is a value that the input can never have; correct it");
                }
            }
        }
    }

    fn http(&mut self, http: &HttpAction) {
        self.fixed("spec.http.method", &http.method, "the method; write an Action for each");
        self.path("spec.http.path", &http.path);
        let sample: String =
            fill::pieces(&http.path).flat_map(|(text, name)| [text, name.map_or("", |_| "x")]).collect();
        if !http.path.starts_with('/') || http.path.contains(['?', '#']) {
            self.problems.add("spec.http.path", "must be a path that starts with /; put parameters in `query`");
        } else if let Err(refusal) = Call::from_url("GET", &format!("https://a.test{sample}")) {
            self.problems.add("spec.http.path", refusal.message);
        }
        self.fields("spec.http.query", &http.query, false);
        http.form.iter().for_each(|form| self.fields("spec.http.form", form, true));
        http.body.iter().for_each(|body| self.json("spec.http.body", body, true));
        if http.body.is_some() && http.form.is_some() {
            self.problems.add("spec.http.form", "can't go with `body`; keep one");
        }
        let only_reads = ["GET", "HEAD", "OPTIONS"].iter().any(|safe| http.method.eq_ignore_ascii_case(safe));
        if only_reads && (http.body.is_some() || http.form.is_some()) {
            self.problems.add("spec.http.method", "can't have a body; use `query`, or POST with `class: read`");
        }
    }

    fn ssh(&mut self, ssh: &SshAction) {
        check_program(&ssh.command, self.problems);
        for (n, word) in ssh.command.iter().enumerate() {
            names(word).for_each(|name| drop(self.needed(&format!("spec.ssh.command[{n}]"), name)));
        }
        if ssh.timeout.is_some_and(|limit| limit.0.is_zero() || limit.0.as_secs() > 3600) {
            self.problems.add("spec.ssh.timeout", "must be above zero, and at most 1h");
        }
        let spec = self.spec;
        if spec.class.is_none() {
            self.problems.add("spec.class", "is needed for a command; set it to read, write, spend or publish");
        }
        let of_http = [
            ("compensation", spec.compensation.is_some()),
            ("dryRun", spec.dry_run != <_>::default()),
            ("idempotencyHeader", spec.idempotency_header.is_some()),
            ("success", spec.success.is_some()),
        ];
        for (name, _) in of_http.iter().filter(|(_, stated)| *stated) {
            self.problems.add(format!("spec.{name}"), "is only for an action over HTTP; remove it");
        }
    }

    fn gate(&mut self) {
        let spec = self.spec;
        if spec.reversibility == Some(Reversibility::Forbidden) {
            self.problems.add("spec.reversibility", "a forbidden action is never made; take it out of the contract");
        }
        for name in spec.summary.iter().flat_map(|summary| names(summary)) {
            self.source("spec.summary", name);
        }
        spec.dry_run.path.iter().for_each(|path| self.path("spec.dryRun.path", path));
        if let Some(compensation) = &spec.compensation {
            self.fixed("spec.compensation.method", &compensation.method, "the method");
            self.path("spec.compensation.path", &compensation.path);
            compensation.body.iter().for_each(|body| self.json("spec.compensation.body", body, true));
        }
    }

    fn path(&mut self, field: &str, template: &str) {
        for name in names(template) {
            if self.needed(field, name).is_some_and(|it| !is_one_segment(&it.schema)) {
                let fix = "give it an `enum`, or a `pattern` such as ^[a-z0-9-]+$";
                self.problems.add(field, format!("{{{name}}} could be more than one path segment; {fix}"));
            }
        }
    }

    fn fields(&mut self, field: &str, templates: &BTreeMap<String, Value>, shown: bool) {
        if templates.contains_key("_method") {
            self.problems.add(format!("{field}._method"), "overrides the method; set the real one");
        }
        self.json(field, &json!(templates), shown);
    }

    /// `shown` says whether people may come to read it.
    fn json(&mut self, field: &str, template: &Value, shown: bool) {
        match template {
            Value::String(text) => self.string(field, text, shown),
            Value::Array(items) => {
                items.iter().enumerate().for_each(|(n, item)| self.json(&format!("{field}[{n}]"), item, shown));
            }
            Value::Object(fields) => fields.iter().for_each(|(key, item)| {
                self.fixed(field, key, "a field's name");
                self.json(&format!("{field}.{key}"), item, shown);
            }),
            _ => {}
        }
    }

    fn string(&mut self, field: &str, template: &str, shown: bool) {
        let (is_alone, class) = (lone(template).is_some(), self.spec.class.unwrap_or_default());
        for name in names(template) {
            let source = if is_alone { self.source(field, name) } else { self.needed(field, name) };
            if !source.is_some_and(|source| !source.declared && has_text_beyond(&source.schema, &is_inert)) {
                continue;
            }
            let input = name.split('.').next().unwrap_or_default();
            let declare = format!("say how it is shown, as in `text: {{{input}: {{renders: markdown}}}}`");
            if !is_alone {
                let fix = format!("give it a field of its own or a narrow `pattern`, or {declare}");
                self.problems.add(field, format!("{{{name}}} would be pasted into other text; {fix}"));
            } else if class == Class::Publish || shown && class != Class::Read {
                let list = if class == Class::Publish { &mut *self.problems } else { &mut self.warnings };
                list.add(field, format!("{{{name}}} is free text, which could mention people; {declare}"));
            }
        }
    }

    fn fixed(&mut self, field: &str, text: &str, what: &str) {
        if names(text).next().is_some() {
            self.problems.add(field, format!("no input can set {what}"));
        }
    }

    fn needed(&mut self, field: &str, name: &str) -> Option<Source> {
        let source = self.source(field, name)?;
        if !source.always_there {
            self.problems.add(field, format!("{{{name}}} could be left out; make it `required`, or give a `default`"));
        }
        Some(source)
    }

    /// `None` if there is no such input, which is noted, or if it is a value of the answer.
    fn source(&mut self, field: &str, name: &str) -> Option<Source> {
        let (input, rest) = name.split_once('.').map_or((name, None), |(input, rest)| (input, Some(rest)));
        if input == "response" && field.starts_with("spec.compensation") {
            return None;
        }
        let is_required = |object: &Value, name: &str| fill::each(&object["required"]).iter().any(|it| it == name);
        let found = self.input["properties"].get(input).and_then(|mut schema| {
            let mut always_there = is_required(self.input, input) || schema.get("default").is_some();
            let declared = self.spec.text.contains_key(input);
            if let Some(table) = self.spec.lookup.get(input) {
                let cells = table.values().map(|row| rest.map_or(Some(row), |column| find(row, column)));
                let schema = json!({"enum": cells.collect::<Option<Vec<_>>>()?});
                return Some(Source { schema, always_there, declared });
            }
            for word in rest.into_iter().flat_map(|rest| rest.split('.')) {
                always_there &= is_required(schema, word);
                schema = schema["properties"].get(word)?;
            }
            Some(Source { schema: schema.clone(), always_there, declared })
        });
        self.problems.note(field, found.ok_or(format!("{name} is neither an input nor a column of each of its rows")))
    }
}
