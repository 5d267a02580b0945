//! `postern inventory`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::ensure;
use serde::Serialize;

use super::{
    Outcome, block_on,
    judge::Library,
    output::{self, Output, safe, tell},
    target::Target,
};
use crate::{
    api::{ApprovalMode, Class, Mode, Reversibility, Rule, SandboxContract, Skill, SkillMode},
    audit::name_of,
    local::declared::Declared,
    objects::{Key, manifest},
    policy::{
        CompiledRule, Contract,
        action::{RULE_PREFIX, bucket_name},
    },
    skill::{Server, Standing},
};

const COLUMNS: [&str; 10] = [
    "NAMESPACE",
    "CONTRACT",
    "CLASS",
    "KIND",
    "NAME",
    "CREDENTIAL",
    "REVERSIBILITY",
    "COMPENSATION",
    "APPROVAL",
    "CALLS",
];

#[derive(clap::Args)]
pub struct Args {
    /// A file or folder of contracts, Actions and Skills, in place of live ones. `-` is stdin.
    #[arg(short = 'f', long = "filename", value_name = "PATH", conflicts_with_all = ["state", "kubeconfig", "context"])]
    files: Vec<PathBuf>,
    /// Only this contract.
    #[arg(long, value_name = "NAME")]
    contract: Option<String>,
    #[command(flatten)]
    target: Target,
    /// How to print the result.
    #[arg(short = 'o', long = "output", value_enum, default_value_t = Format::Text, value_name = "FORMAT")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    #[value(alias = "table")]
    Text,
    Json,
    Csv,
}

/// One thing that an agent can do.
#[derive(Clone, Default, Serialize)]
struct Capability {
    namespace: String,
    contract: String,
    class: Class,
    /// `rule`, `skill`, `tool`, `action`, `artifact` or `mode`.
    kind: &'static str,
    name: String,
    credential: Option<String>,
    reversibility: Option<Reversibility>,
    /// `proven` or `unproven`.
    compensation: Option<&'static str>,
    approval: ApprovalMode,
    calls: String,
}

pub fn run(args: Args) -> Outcome {
    let (agents, library) = if args.files.is_empty() { block_on(live(&args.target))? } else { declared(&args)? };
    let mut agents: Vec<_> = agents.into_iter().map(|contract| (Key::of(&contract.metadata), contract)).collect();
    agents.retain(|(key, _)| args.contract.as_ref().is_none_or(|name| key.name == *name || key.to_string() == *name));
    agents.sort_by(|a, b| a.0.cmp(&b.0));
    ensure!(!agents.is_empty() || args.contract.is_none(), "there is no such SandboxContract; check --contract and -n");

    let mut all = Vec::new();
    for (key, resource) in agents {
        match library.compile(&resource) {
            Ok(_) if resource.spec.is_suspended() => tell(format_args!("{key} is suspended, so it allows nothing")),
            Ok(contract) => {
                if contract.actions().count() < resource.spec.actions.len() {
                    tell(format_args!("warning: an Action of {key} is missing or not valid, and is not listed"));
                }
                let Key { namespace, name } = &key;
                let owned = |it| Capability { namespace: namespace.clone(), contract: name.clone(), ..it };
                all.extend(capabilities(&contract).into_iter().map(owned));
            }
            Err(why) => tell(format_args!("warning: {key} is not valid, so it allows nothing: {why}")),
        }
    }
    let list = |format| Output { format }.list(&all, COLUMNS, |it| it.cells("-"));
    match args.format {
        Format::Text => list(output::Format::Text)?,
        Format::Json => list(output::Format::Json)?,
        Format::Csv => output::line(csv(&all)?.trim_end())?,
    }
    Ok(ExitCode::SUCCESS)
}

fn declared(args: &Args) -> anyhow::Result<(Vec<SandboxContract>, Library)> {
    let (declared, _warnings) = Declared::accept(manifest::read(&args.files)?)?;
    let mut contracts = declared.all::<SandboxContract>();
    contracts.retain(|it| args.target.namespace.is_none() || it.metadata.namespace == args.target.namespace);
    Ok((contracts, Library::new(declared.skills(), declared.all())))
}

async fn live(target: &Target) -> anyhow::Result<(Vec<SandboxContract>, Library)> {
    let live = target.connect().await?;
    let skills = live.objects.list::<Skill>(live.selection.clone()).await?;
    let skills = skills.iter().map(|skill| (Key::of(&skill.metadata).namespace, Standing::of(skill)));
    let library = Library::new(skills, live.objects.list(live.selection.clone()).await?);
    Ok((live.objects.list(live.selection.clone()).await?, library))
}

/// The highest class first.
fn capabilities(contract: &Contract) -> Vec<Capability> {
    let spec = contract.spec();
    let mut all: Vec<_> = contract.rules().iter().flat_map(|rule| of_rule(contract, rule)).collect();
    for action in contract.actions() {
        let path = action.spec.http.as_ref().map(|http| vec![http.path.clone()]);
        for rule in action.rules.iter().filter_map(|rule| contract.rule(&rule.name)) {
            let name = bucket_name(rule.name()).trim_start_matches(RULE_PREFIX).into();
            let calls = calls(&Rule { paths: path.clone(), body: None, ..rule.spec.clone() });
            all.push(Capability { kind: "action", name, calls, ..Capability::of(rule) });
        }
    }
    for (class, schemas, calls) in [
        (Class::Write, &spec.produces, "writes on the blackboard"),
        (Class::Read, &spec.consumes, "reads the blackboard"),
    ] {
        let artifact = Capability { class, kind: "artifact", calls: calls.into(), ..Capability::default() };
        all.extend(schemas.iter().map(|name| Capability { name: name.clone(), ..artifact.clone() }));
    }
    if spec.mode != Mode::Enforce {
        // Nothing is known of these calls, so they get the highest class.
        all.push(Capability {
            class: Class::Publish,
            kind: "mode",
            name: name_of(spec.mode),
            reversibility: Some(Reversibility::Irreversible),
            calls: "any that is not forbidden, to any public host, with the agent's own credentials".into(),
            ..Capability::default()
        });
    }
    all.sort_by_key(|capability| std::cmp::Reverse(capability.class));
    all
}

fn of_rule(contract: &Contract, rule: &CompiledRule) -> Vec<Capability> {
    let (whole, spec) = (Capability::of(rule), &rule.spec);
    let owners_mode = contract.owners_mode(rule);
    let Some(mcp) = &spec.mcp else { return whole.under(owners_mode).into_iter().collect() };

    let path = spec.paths.iter().flatten().next().map_or("/", String::as_str);
    let server = Server::new(origin(spec), path);
    let tools = mcp.tools.iter().filter_map(|tool| {
        let class = tool.class.or(spec.class).unwrap_or(Class::Write);
        let reversibility = tool.reversibility.or(spec.reversibility.filter(|_| class != Class::Read));
        let is_irreversible = reversibility == Some(Reversibility::Irreversible);
        let approval = if is_irreversible { ApprovalMode::Always } else { spec.approval.max(tool.approval) };
        // Which Skill a glob's tools belong to shows only when one is called.
        let is_glob = tool.name.contains('*');
        let mode = if is_glob { owners_mode } else { contract.attribute(Some(rule), &server, &tool.name).mode };
        Capability { class, kind: "tool", name: tool.name.clone(), reversibility, approval, ..whole.clone() }
            .under(mode)
    });
    let content = [("resource", &mcp.resources), ("prompt", &mcp.prompts)].into_iter().flat_map(|(noun, globs)| {
        let read = Capability { class: Class::Read, reversibility: None, approval: spec.approval, ..whole.clone() };
        globs.iter().map(move |glob| Capability { calls: format!("{}, {noun} {glob}", read.calls), ..read.clone() })
    });
    tools.chain(content.filter_map(|read| read.under(owners_mode))).collect()
}

fn origin(rule: &Rule) -> String {
    let port = rule.port.filter(|port| Some(*port) != rule.protocol.default_port());
    format!("{}://{}{}", rule.protocol, rule.host, port.map(|port| format!(":{port}")).unwrap_or_default())
}

fn calls(rule: &Rule) -> String {
    let paths = rule.paths.as_ref().map_or(if rule.protocol.is_http() { "/**" } else { "" }.into(), |it| it.join(" "));
    let terms = [
        rule.git.as_ref().map(|git| format!("git {} {}", name_of(git.operation), git.refs.join(" "))),
        rule.graphql.as_ref().map(|graphql| format!("GraphQL {}", name_of(graphql.operation))),
        (rule.query.is_some() || rule.body.is_some()).then(|| "narrowed".into()),
        rule.upgrade.then(|| "upgrades".into()),
        rule.keep_agent_credentials.then(|| "with the agent's own credentials".into()),
    ];
    let terms: String = terms.iter().flatten().map(|term| format!(", {}", term.trim_end())).collect();
    format!("{} {}{paths}{terms}", rule.methods.join(","), origin(rule)).trim_start().into()
}

impl Capability {
    fn of(rule: &CompiledRule) -> Self {
        Self {
            class: rule.class,
            kind: if rule.skill.is_some() { "skill" } else { "rule" },
            name: rule.name().into(),
            credential: rule.spec.credential.clone(),
            reversibility: rule.spec.reversibility,
            compensation: rule
                .spec
                .compensation
                .as_ref()
                .map(|_| if rule.lacks_proof() { "unproven" } else { "proven" }),
            approval: rule.approval,
            calls: calls(&rule.spec),
            ..Self::default()
        }
    }

    /// What is left of it when its Skill has this mode.
    fn under(self, mode: SkillMode) -> Option<Self> {
        match mode {
            SkillMode::Allow => Some(self),
            SkillMode::Quarantine => Some(Self { approval: ApprovalMode::Always, ..self }),
            SkillMode::Block => None,
        }
    }

    fn cells(&self, nothing: &str) -> [String; 10] {
        [
            self.namespace.clone(),
            self.contract.clone(),
            self.class.to_string(),
            self.kind.into(),
            self.name.clone(),
            self.credential.as_deref().unwrap_or(nothing).into(),
            self.reversibility.map_or(nothing.into(), name_of),
            self.compensation.unwrap_or(nothing).into(),
            name_of(self.approval),
            self.calls.clone(),
        ]
    }
}

fn csv(all: &[Capability]) -> anyhow::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(COLUMNS.map(str::to_ascii_lowercase))?;
    all.iter().try_for_each(|capability| writer.write_record(capability.cells("").map(|cell| as_text(&cell))))?;
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// A spreadsheet may read what starts with anything but a letter as a formula or a number, and may split at `;`.
fn as_text(cell: &str) -> String {
    let marked = |piece: &str| match piece.chars().next() {
        Some(first) if !first.is_ascii_alphabetic() => format!("'{piece}"),
        _ => piece.to_owned(),
    };
    safe(cell).split(';').map(marked).collect::<Vec<_>>().join(";")
}
