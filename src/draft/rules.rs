//! Rules and tolerations for what no skill covers. Whatever may write waits for a person until it is classified.

use std::collections::{BTreeMap, HashSet};

use super::{
    Brought, Draft, LONGEST_SLUG, Noted,
    routes::{Kind, Route, is_telemetry},
    traffic::{Site, Traffic, Uses},
};
use crate::{
    api::{
        ApprovalMode, Attestation, Class, Code, GitOperation, GitScope, Grant, GraphqlOperation, GraphqlScope,
        McpScope, McpTool, Protocol, Reversibility, Rule, Toleration, count, slug,
    },
    policy::{Call, Contract, Verdict, standin},
    skill::glob,
};

const CLASSIFY: &str = "TODO: classify this. Until then a person approves each call.";
const UNOPENED: &str = "TODO: what passes inside can't be judged, and may write. Until you remove `approval`, a person \
                        approves it once in each session.";

impl Draft {
    /// `skilled` is the contract so far.
    pub(super) fn add_rules(&mut self, traffic: &Traffic, skilled: &Contract) {
        let mut standins = HashSet::new();
        for site in traffic.sites.values() {
            let Call { protocol, host, port, .. } = &site.origin;
            let siblings = || traffic.sites.values().filter(|other| other.origin.host == *host);
            let is_opened = || {
                let shares = |rule: &Rule| {
                    rule.protocol.is_http()
                        && rule.host != "*"
                        && glob::matches(&rule.host, host.as_str())
                        && rule.port.or(rule.protocol.default_port()) == Some(*port)
                };
                siblings().any(|other| other.origin.protocol.is_http() && other.origin.port == *port)
                    || skilled.rules().iter().map(|rule| &rule.spec).chain(&skilled.spec().rules).any(shares)
            };
            let calls = count(site.calls, "call");
            if is_telemetry(host) {
                self.tolerate_host(site, "Telemetry.".into());
            } else if let Some((code, cause)) = &site.failure
                && self.way_to(&site.origin).is_none()
            {
                let fix = match code {
                    Code::AddressNotAllowed => {
                        "To reach a private host, give it a rule with `networks`, and record again."
                    }
                    _ => "If it is needed, record again once it can be reached.",
                };
                if !skilled.names(host) && siblings().all(|other| other.failure.is_some()) {
                    self.tolerate_host(site, format!("Never reached, in {calls}: {cause}. {fix}"));
                } else {
                    self.omissions.push(format!("{calls} to {host}:{port}: never reached ({cause}). {fix}"));
                }
            } else if !protocol.is_http() && is_opened() {
                let why = "a stream there would be a way round the HTTP rules for that port";
                self.omissions.push(format!("{calls} to {protocol}://{host}:{port}: {why}"));
            } else if *protocol == Protocol::Tcp && !standins.insert((standin::ipv4(host), *port)) {
                let why = "it has the same stand-in address as another host; use another name for it";
                self.omissions.push(format!("{calls} to tcp://{host}:{port}: {why}"));
            } else {
                self.add_site(site, skilled);
            }
        }
    }

    fn add_site(&mut self, site: &Site, skilled: &Contract) {
        let mcp_paths = site.routes.keys().filter(|route| route.kind == Kind::Mcp).map(|route| &route.path);
        let mcp_paths: HashSet<_> = mcp_paths.collect();
        let mut reads = BTreeMap::<_, (Vec<String>, u64)>::new();
        let mut others = Vec::new();
        for (route, uses) in &site.routes {
            let carries = |rule: &Rule| uses.brought.is_none() || rule.credential.is_some();
            let is_tolerated =
                || matches!(site.judge(skilled, route, uses), Some(Verdict::Deny(refusal, None)) if !refusal.violation);
            let is_transport = matches!(route.method.as_str(), "GET" | "DELETE") && mcp_paths.contains(&route.path);
            match route.kind {
                _ if site.rule_for(skilled, route, uses).is_some_and(|rule| carries(&rule.spec)) => {}
                _ if is_transport && !uses.upgrade => {}
                Kind::Write | Kind::Telemetry if is_tolerated() => {}
                Kind::Read if !uses.upgrade => {
                    let (methods, calls) = reads.entry((&uses.brought, &route.path)).or_default();
                    methods.push(route.method.clone());
                    *calls += uses.calls;
                }
                _ => others.push((route, uses)),
            }
        }
        let mut alike = BTreeMap::<_, (Vec<String>, u64)>::new();
        for ((brought, path), (methods, calls)) in reads {
            let (paths, all) = alike.entry((brought, methods)).or_default();
            paths.push(path.clone());
            *all += calls;
        }
        for ((brought, methods), (paths, calls)) in alike {
            let rule = Rule { methods, paths: Some(paths), ..at(&site.origin, "read") };
            self.add_rule(site, rule, brought.as_ref(), format!("{}.", count(calls, "call")));
        }
        others.into_iter().for_each(|(route, uses)| self.add_route(site, route, uses));
    }

    fn add_route(&mut self, site: &Site, route: &Route, uses: &Uses) {
        let (origin, paths) = (&site.origin, Some(vec![route.path.clone()]));
        let plain = |name| Rule { methods: vec![route.method.clone()], paths: paths.clone(), ..at(origin, name) };
        let either = || vec!["GET".to_owned(), "POST".to_owned()];
        let git = |name, service, operation, refs| Rule {
            methods: either(),
            paths: Some(vec![format!("{}/info/refs", route.path), format!("{}/{service}", route.path)]),
            git: Some(GitScope { operation, refs }),
            ..at(origin, name)
        };
        let (rule, note) = match route.kind {
            Kind::Telemetry => return self.tolerate_route(site, &route.method, &route.path, "Telemetry."),
            Kind::Read => {
                (Rule { upgrade: true, approval: ApprovalMode::Session, ..plain("upgrade") }, UNOPENED.into())
            }
            Kind::Stream => (Rule { approval: ApprovalMode::Session, ..at(origin, "stream") }, UNOPENED.into()),
            Kind::Fetch => {
                let fetch = git("fetch", "git-upload-pack", GitOperation::Fetch, Vec::new());
                (Rule { class: Some(Class::Read), ..fetch }, String::new())
            }
            Kind::Push => {
                let push = git("push", "git-receive-pack", GitOperation::Push, vec!["refs/*".into()]);
                (unclassified(push), format!("{CLASSIFY} Narrow its refs, which are not recorded."))
            }
            Kind::Graphql => {
                let graphql = Some(GraphqlScope { operation: GraphqlOperation::Query, fields: None, arguments: None });
                let note = "Queries only. TODO: bodies are not recorded, so add a rule for any mutation.";
                (Rule { graphql, class: Some(Class::Read), ..plain("graphql") }, note.into())
            }
            Kind::Mcp => {
                // An MCP rule would pass any DELETE of this path as a read, on the agent's word that it is MCP.
                self.tolerate_route(
                    site,
                    "DELETE",
                    &route.path,
                    "The end of an MCP session, which clients do without.",
                );
                let (mcp, note) = tools(uses);
                (Rule { methods: either(), mcp: Some(mcp), attestation: Attestation::Gateway, ..plain("mcp") }, note)
            }
            Kind::Write => {
                let last = route.path.rsplit('/').find(|segment| !segment.is_empty() && !segment.contains('{'));
                let name = format!("{} {}", route.method, last.unwrap_or_default());
                (unclassified(Rule { name: at(origin, &name).name, ..plain("") }), CLASSIFY.into())
            }
        };
        self.add_rule(site, rule, uses.brought.as_ref(), format!("{}. {note}", count(uses.calls, "call")));
    }

    fn add_rule(&mut self, site: &Site, mut rule: Rule, brought: Option<&Brought>, mut note: String) {
        if let Some(way) = self.way_to(&site.origin) {
            (rule.networks, rule.ca_bundle) = (way.networks.clone(), way.ca_bundle.clone());
            note += &format!(" It reaches the host as rule {} does.", way.name);
        }
        let named = |tool: &McpTool| McpTool { name: tool.name.clone(), ..McpTool::default() };
        let grant = Grant {
            class: rule.class.filter(|class| *class == Class::Read),
            protocol: rule.protocol,
            methods: rule.methods.clone(),
            host: rule.host.clone(),
            port: rule.port,
            paths: rule.paths.clone(),
            graphql: rule.graphql.clone(),
            git: rule.git.clone(),
            mcp: rule.mcp.as_ref().map(|mcp| McpScope { tools: mcp.tools.iter().map(named).collect(), ..mcp.clone() }),
            upgrade: rule.upgrade,
            networks: rule.networks.clone(),
            ca_bundle: rule.ca_bundle.clone(),
            ..Grant::default()
        };
        rule.credential = self.grant(&site.origin.host, brought.filter(|_| rule.protocol.is_http()), grant, &mut note);
        rule.name = self.rule_names.take(&rule.name);
        self.rules.push(Noted { item: rule, note });
    }

    /// A rule in which a person has opened this very origin's network.
    fn way_to(&self, origin: &Call) -> Option<&Rule> {
        self.private.iter().find(|rule| {
            let port = rule.port.or(rule.protocol.default_port());
            (rule.host.as_str(), rule.protocol, port) == (origin.host.as_str(), origin.protocol, Some(origin.port))
        })
    }

    fn tolerate_host(&mut self, site: &Site, note: String) {
        let item = Toleration { host: site.origin.host.as_str().into(), ..Toleration::default() };
        if self.tolerate.iter().all(|known| known.item != item) {
            self.tolerate.push(Noted { item, note });
        }
    }

    fn tolerate_route(&mut self, site: &Site, method: &str, path: &str, note: &str) {
        let host = site.origin.host.as_str().into();
        let item = Toleration { host, methods: vec![method.into()], paths: Some(vec![path.into()]) };
        self.tolerate.push(Noted { item, note: note.into() });
    }
}

pub(super) fn unusual_port(origin: &Call) -> Option<u16> {
    Some(origin.port).filter(|port| Some(*port) != origin.protocol.default_port())
}

fn at(origin: &Call, name: &str) -> Rule {
    Rule {
        name: format!(
            "{}.{}",
            slug(origin.host.as_str(), LONGEST_SLUG),
            slug(name.get(..40).unwrap_or(name), LONGEST_SLUG)
        ),
        protocol: origin.protocol,
        host: origin.host.as_str().into(),
        port: unusual_port(origin),
        ..Rule::default()
    }
}

/// The sidecar attests, since an agent that ran with no contract knows nothing of that.
fn unclassified(rule: Rule) -> Rule {
    let (class, reversibility) = (Some(Class::Write), Some(Reversibility::Irreversible));
    Rule { class, reversibility, attestation: Attestation::Gateway, ..rule }
}

fn tools(uses: &Uses) -> (McpScope, String) {
    let (class, reversibility) = (Some(Class::Write), Some(Reversibility::Irreversible));
    let tools =
        uses.tools.iter().map(|name| McpTool { name: name.clone(), class, reversibility, ..McpTool::default() });
    let mut note = String::from("An MCP server.");
    if !uses.tools.is_empty() {
        note += " TODO: classify each tool, and give the server a Skill. Until then a person approves each call.";
    }
    if uses.mcp_content {
        note += " TODO: list the resources and prompts that it needs, which are not recorded.";
    }
    (McpScope { tools: tools.collect(), ..McpScope::default() }, note)
}
