//! `postern test --replay`: recorded calls under a candidate contract.

use std::{collections::BTreeMap, process::ExitCode};

use serde::Serialize;

use crate::{
    api::{Code, Mode, SandboxContract, count, pod::AGENT_API_HOST},
    audit::Verdict,
    cli::{
        Outcome, block_on,
        judge::{Explanation, Judge},
        output::{Output, Tone, paint, safe, table},
        recorded::Recorded,
    },
    draft::{Seen, pattern},
    local::declared::Declared,
    objects::Key,
    policy::{
        Inspected,
        action::{RULE_PREFIX, bucket_name},
    },
    skill::glob,
};

/// In each list. The totals count every call.
const MOST_LINES: usize = 1000;
const LONGEST_LINE: usize = 512;
const BODY: &str = "it depends on the body, which is not recorded";
const LIMITS: &str = "Rates, halts, addresses and hand-off schemas are not replayed.";

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    calls: u64,
    unchanged: u64,
    newly_refused: Changes,
    newly_allowed: Changes,
    not_judged: Changes,
    notes: Vec<String>,
}

#[derive(Default, Serialize)]
struct Changes {
    calls: u64,
    #[serde(serialize_with = "values")]
    routes: BTreeMap<(String, String), Line>,
}

/// The calls of one route that fared alike.
#[derive(Serialize)]
struct Line {
    route: String,
    calls: u64,
    /// `allow`, `shadow`, or the refusal's code.
    was: String,
    now: String,
    /// The first of them.
    example: String,
}

/// The values that rules and grants ask for, each with its host.
#[derive(Default)]
struct Pins<'a> {
    parameters: Vec<(&'a str, &'a String)>,
    tools: Vec<(&'a str, &'a String)>,
}

pub(super) fn run(
    declared: &Declared,
    mut candidate: SandboxContract,
    from: Option<&str>,
    recorded: &Recorded,
    output: Output,
) -> Outcome {
    let mut report = Report::default();
    if std::mem::replace(&mut candidate.spec.mode, Mode::Enforce) != Mode::Enforce {
        report.notes.push("The contract is judged as `enforce` would have it.".into());
    }
    let name = Key::of(&candidate.metadata).name;
    let judge = Judge::new(declared, candidate)?;
    let unchecked = |name| format!("The files hold no Credential {name}, so its grants are not checked.");
    report.notes.extend(judge.missing_credentials().map(unchecked).chain([LIMITS.into()]));
    let pins = Pins::of(&judge);
    block_on(async {
        let records = recorded.open().await?;
        let known = records.contracts(|_| true).await?;
        let own = Some(name.as_str()).filter(|name| known.is_empty() || known.keys().any(|key| key.name == *name));
        let contract = records.choose(known.keys(), from.or(own), "--from")?;
        records.each_call(&contract, |seen| report.add(seen, judge_again(&judge, &pins, seen))).await
    })?;
    output.print(&report, || report.text())?;
    Ok(if report.newly_refused.calls == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Whether it is allowed now, and by what or with which code; or why the record can't tell.
fn judge_again(judge: &Judge, pins: &Pins<'_>, seen: &Seen) -> Result<(bool, String), &'static str> {
    let is_ruling = matches!(
        seen.code,
        Some(Code::OutOfScope | Code::ForbiddenAction | Code::SkillBlocked | Code::InvalidArgument)
    );
    let call = &seen.call;
    if !seen.was_listed && !seen.was_let_through() && !is_ruling {
        return Err("it was refused before any rule was looked at");
    }
    if call.host.as_str() == AGENT_API_HOST {
        return Err("it was a request to Postern itself");
    }
    if let Some((tool, input)) = bucket_name(&seen.rule).strip_prefix(RULE_PREFIX).zip(seen.traits.input.as_ref()) {
        return match judge.contract.action(tool).and_then(|action| action.build(input.clone())) {
            Ok(built) => {
                let body = Inspected::new(Some("application/json".into()), false, built.body, true);
                judge.explain(&built.call, Some(&body)).map(|explained| sum_up(judge, &explained)).ok_or(BODY)
            }
            Err(refusal) => Ok((false, refusal.code.to_string())),
        };
    }
    if seen.verdict == Verdict::Deny && call.path().ends_with('…') {
        return Err("only the start of its path is recorded");
    }
    if pins.bear_on_query(seen) {
        return Err("it may depend on a query's value, which is not recorded");
    }
    if let Some(explained) = judge.explain(call, None) {
        return Ok(sum_up(judge, &explained));
    }
    let has_no_body = call.method.is_safe() || call.method == "DELETE" && judge.contract.is_mcp_server(call);
    let tools_tell = seen.traits.mcp && !seen.traits.mcp_content && !pins.bear_on_arguments(seen);
    let explained = judge.explain(call, Some(&seen.typical_body())).filter(|_| has_no_body || tools_tell);
    explained.map(|explained| sum_up(judge, &explained)).ok_or(BODY)
}

fn sum_up(judge: &Judge, Explanation { contract, credential, .. }: &Explanation) -> (bool, String) {
    let credential = credential.as_ref().filter(|it| judge.missing_credentials().all(|name| name != it.name));
    match [Some(contract), credential].into_iter().flatten().find_map(|decision| decision.code) {
        Some(code) => (false, format!("{code}{}", if contract.halts { ", and a halt" } else { "" })),
        None => (true, contract.message.clone()),
    }
}

impl<'a> Pins<'a> {
    fn of(judge: &'a Judge) -> Self {
        let mut pins = Self::default();
        for scope in judge.scopes() {
            let pinned = scope.query.into_iter().flatten().filter(|(_, values)| values.as_slice() != ["*"]);
            pins.parameters.extend(pinned.map(|(name, _)| (scope.host, name)));
            let narrowed = scope.mcp.into_iter().flat_map(|mcp| &mcp.tools).filter(|tool| tool.arguments.is_some());
            pins.tools.extend(narrowed.map(|tool| (scope.host, &tool.name)));
        }
        pins
    }

    fn bear_on_query(&self, seen: &Seen) -> bool {
        let was_sent = |name: &str| seen.parameters.iter().any(|sent| sent.eq_ignore_ascii_case(name));
        self.parameters.iter().any(|(host, name)| was_sent(name) && covers(host, seen))
    }

    fn bear_on_arguments(&self, seen: &Seen) -> bool {
        let was_called = |name: &str| seen.traits.tools.iter().any(|called| glob::matches(name, called));
        self.tools.iter().any(|(host, name)| was_called(name) && covers(host, seen))
    }
}

fn covers(host: &str, seen: &Seen) -> bool {
    glob::matches(&host.trim_end_matches('.').to_ascii_lowercase(), seen.call.host.as_str())
}

impl Report {
    fn add(&mut self, seen: &Seen, now: Result<(bool, String), &str>) {
        self.calls += 1;
        let was_allowed = seen.was_listed && seen.code != Some(Code::CredentialDenied);
        let was = match seen.code {
            _ if was_allowed => "allow".into(),
            _ if seen.was_let_through() => "shadow".into(),
            code => code.map(|code| code.to_string()).unwrap_or_default(),
        };
        match now {
            Err(why) => self.not_judged.add(seen, was, why.into()),
            Ok((true, now)) if !was_allowed => self.newly_allowed.add(seen, was, now),
            // What shadow let through worked, and would stop working.
            Ok((false, now)) if was_allowed || seen.verdict == Verdict::Shadow => {
                self.newly_refused.add(seen, was, now)
            }
            Ok(_) => self.unchanged += 1,
        }
    }

    fn text(&self) -> String {
        let lists = [
            ("newly refused", Tone::Bad, &self.newly_refused),
            ("newly allowed", Tone::Good, &self.newly_allowed),
            ("not judged", Tone::Doubt, &self.not_judged),
        ];
        let (mut text, mut totals) = (String::new(), Vec::new());
        for (title, tone, Changes { calls, routes }) in lists {
            totals.push(format!("{calls} {title}"));
            if *calls == 0 {
                continue;
            }
            let row = |line: &Line| [line.calls.to_string(), line.route.clone(), line.was.clone(), line.now.clone()];
            let rows = table(["CALLS", "ROUTE", "WAS", "NOW"], routes.values().map(row));
            let more = match calls - routes.values().map(|line| line.calls).sum::<u64>() {
                0 => String::new(),
                more => format!("and {} on other routes\n", count(more, "call")),
            };
            text += &format!("{}\n{rows}\n{more}\n", paint(tone, &format!("{title}:")));
        }
        let notes: String = self.notes.iter().map(|note| format!("{}\n", safe(note))).collect();
        format!("{text}{notes}{}: {}, {} unchanged", count(self.calls, "call"), totals.join(", "), self.unchanged)
    }
}

impl Changes {
    fn add(&mut self, Seen { call, traits, .. }: &Seen, was: String, now: String) {
        self.calls += 1;
        let mut route = match call.protocol.is_http() {
            true => format!("{} {}://{}{}", call.method, call.protocol, call.authority(), pattern(call.path())),
            false => call.to_string(),
        };
        route.extend(traits.tools.iter().map(|tool| format!(" {tool}")));
        let short = |text: &str| text[..text.floor_char_boundary(LONGEST_LINE)].to_owned();
        let key = (short(&route), format!("{was} {now}"));
        if self.routes.len() < MOST_LINES || self.routes.contains_key(&key) {
            let first = || Line { route: short(&route), calls: 0, was, now, example: short(&call.to_string()) };
            self.routes.entry(key).or_insert_with(first).calls += 1;
        }
    }
}

fn values<S: serde::Serializer>(lines: &BTreeMap<(String, String), Line>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(lines.values())
}
