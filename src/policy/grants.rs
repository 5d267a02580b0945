//! The issuer's decision: a Credential's compiled grants, and whether one covers a call.

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
};

use http::{HeaderName, HeaderValue, header};
use serde::{Deserialize, Serialize};

use super::{
    Call, Inspected, MOST_RULES, Route,
    allowlist::{Allowlist, Item, Match},
    coverage::{Coverage, is_safe},
    narrow::is_git_push_preamble,
    skills::granted_tools,
};
use crate::api::{
    ApprovalMode, Class, Code, CredentialSpec, Grant, Inject, Problems, Protocol, Refusal, Source, digest_of,
};

#[derive(Debug)]
pub struct Grants {
    spec: CredentialSpec,
    allowed: Allowlist<CompiledGrant>,
    /// Of each grant, apart from its list of contracts.
    digests: OnceLock<Vec<String>>,
}

#[derive(Debug)]
struct CompiledGrant {
    spec: Grant,
    position: usize,
    coverage: Coverage,
}

/// The grant that covers a call.
#[derive(Clone, Copy, Debug)]
pub struct Granted<'a> {
    pub grant: &'a Grant,
    /// Its place among the grants, once each `skill` is spelled out.
    pub position: usize,
    pub inject: &'a Inject,
    pub route: &'a Arc<Route>,
    pub approval: ApprovalMode,
}

/// What a lease's holder learns of a Credential. It has nothing about the source.
#[derive(Debug, Deserialize, Serialize)]
pub struct Terms {
    inject: Inject,
    grants: Vec<Grant>,
}

impl Grants {
    pub fn compile(spec: CredentialSpec) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        super::source::check(&spec, &mut problems);
        Self::compile_grants(spec, problems)
    }

    pub fn from_terms(Terms { inject, grants }: Terms) -> Result<Self, Problems> {
        let source = Source::Secret(<_>::default());
        let spec = CredentialSpec { source, inject, placeholder_env: Vec::new(), grants, revoked: None };
        Self::compile_grants(spec, Problems::default())
    }

    fn compile_grants(spec: CredentialSpec, mut problems: Problems) -> Result<Self, Problems> {
        if spec.grants.len() > MOST_RULES {
            problems.add("spec.grants", format!("has more than {MOST_RULES} entries; cover more with wildcards"));
            return Err(problems);
        }
        check_inject(&spec.inject, "spec.inject", &mut problems);
        for (n, name) in spec.placeholder_env.iter().enumerate() {
            if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
                let message = format!("{name:?} is not a variable's name; write only the name, such as GH_TOKEN");
                problems.add(format!("spec.placeholderEnv[{n}]"), message);
            }
        }
        let mut grants = Vec::new();
        for (n, grant) in spec.grants.iter().enumerate() {
            let (field, mut own) = (format!("spec.grants[{n}]"), Problems::default());
            let is_identity = |inject: &Inject| matches!(inject, Inject::Ssh { .. });
            let presented = [&spec.inject, grant.inject.as_ref().unwrap_or(&spec.inject)];
            if presented.iter().any(|inject| is_identity(inject) != (grant.protocol == Protocol::Ssh)) {
                own.add(format!("{field}.protocol"), "`protocol: ssh` and `inject: {ssh}` go only with each other");
            }
            for grant in crate::skill::builtin::grants(grant, &field, &mut own) {
                grants.push(CompiledGrant::compile(&grant, grants.len(), field.clone(), &mut own));
            }
            problems.extend_distinct(own);
        }
        let allowed = Allowlist::new(grants, &mut problems);
        problems.or_else(Self { spec, allowed, digests: OnceLock::new() })
    }

    pub fn spec(&self) -> &CredentialSpec {
        &self.spec
    }

    /// A digest of each grant that lists the contract. It doesn't change with who else is listed.
    pub fn digests_for(&self, contract: &str) -> BTreeSet<String> {
        let digest = |grant: &Grant| digest_of(&Grant { contracts: Vec::new(), ..grant.clone() });
        let digests = self.digests.get_or_init(|| self.spec.grants.iter().map(digest).collect());
        let grants = self.spec.grants.iter().zip(digests);
        let listing = grants.filter(|(grant, _)| grant.contracts.iter().any(|name| name == contract));
        listing.map(|(_, digest)| digest.clone()).collect()
    }

    /// Whether a call that the contract gives this class may have the credential. `None` asks for the body.
    pub fn decide(
        &self,
        contract: &str,
        class: Class,
        call: &Call,
        body: Option<&Inspected>,
    ) -> Result<Option<Granted<'_>>, Refusal> {
        if self.spec.is_revoked() {
            return Err(Refusal::new(Code::CredentialRevoked, "the credential has been revoked"));
        }
        let denied = |why: String| Refusal::new(Code::CredentialDenied, why);
        let grant =
            match self.allowed.best(call, body, |grant| grant.spec.contracts.iter().any(|name| name == contract))? {
                Match::Found { item, .. } => item,
                Match::NeedsBody => return Ok(None),
                Match::Miss(None) => {
                    return Err(denied(format!("no grant of the credential covers {call} for this contract")));
                }
                Match::Miss(Some((_, why))) => {
                    return Err(denied(format!("no grant of the credential covers {call}: {why}")));
                }
            };
        let preamble = is_git_push_preamble(call.content(body));
        let lowest = grant.spec.class.unwrap_or(if is_safe(&call.method) { Class::Read } else { Class::Write });
        let of_tools = grant.coverage.mcp().zip(body).map(|(mcp, body)| granted_tools(&grant.spec, mcp, body));
        let (lowest, approval) = of_tools.unwrap_or((lowest, grant.spec.approval));
        if class < lowest && !preamble {
            return Err(denied(format!(
                "the contract calls {call} a {class}, and its grant allows no class below {lowest}"
            )));
        }
        Ok(Some(Granted {
            grant: &grant.spec,
            position: grant.position,
            inject: grant.spec.inject.as_ref().unwrap_or(&self.spec.inject),
            route: &grant.coverage.route,
            approval: if preamble && class == Class::Read { ApprovalMode::Never } else { approval },
        }))
    }

    /// What a lease must carry for its holder to tell which calls it covers: the grant itself, first, and those of the
    /// contract's that could outrank it with another outcome.
    pub fn lease_terms(&self, contract: &str, granted: &Granted<'_>) -> Terms {
        let leased = &self.allowed.items[granted.position];
        let could_outrank = |grant: &&CompiledGrant| {
            let host = &grant.coverage.host;
            grant.spec.contracts.iter().any(|name| name == contract)
                && (*host == leased.coverage.host || host.wider().contains(&leased.coverage.host))
                && !grant.same_outcome(leased)
        };
        let grants = std::iter::once(leased).chain(self.allowed.items.iter().filter(could_outrank));
        let grants = grants.map(|grant| Grant { contracts: vec![contract.into()], ..grant.spec.clone() });
        Terms { inject: self.spec.inject.clone(), grants: grants.collect() }
    }
}

impl CompiledGrant {
    fn compile(spec: &Grant, position: usize, field: String, problems: &mut Problems) -> Self {
        let coverage = Coverage::compile(&spec.scope(), field.clone(), problems);
        coverage.require_methods(&spec.scope(), problems);
        if spec.contracts.is_empty() || spec.contracts.iter().any(|name| name.contains('*')) {
            problems.add(format!("{field}.contracts"), "must name each contract that may use this grant; list them");
        }
        if !spec.protocol.is_http() && spec.protocol != Protocol::Ssh {
            problems.add(format!("{field}.protocol"), "an unopened stream can't carry a credential; use https");
        }
        let tools = spec.mcp.iter().flat_map(|mcp| mcp.tools.iter().enumerate());
        for (n, _) in tools.filter(|(_, tool)| tool.skills.is_some() || tool.reversibility.is_some()) {
            problems.add(format!("{field}.mcp.tools[{n}]"), "skills and reversibility are for a rule; remove them");
        }
        if spec.host == "*" {
            problems.add(format!("{field}.host"), "a credential can't be granted for every host; name the host");
        }
        spec.inject.iter().for_each(|inject| check_inject(inject, &format!("{field}.inject"), problems));
        if let Some(switch) = &spec.dry_run {
            if switch.query.is_empty() && switch.headers.is_empty() {
                problems
                    .add(format!("{field}.dryRun"), "sets nothing; give the switch, such as `query: {dryRun: All}`");
            }
            for (name, value) in &switch.headers {
                problems
                    .note(format!("{field}.dryRun.headers"), parse_header_name(name).and(parse_header_value(value)));
            }
        }
        Self { spec: spec.clone(), position, coverage }
    }
}

impl Item for CompiledGrant {
    fn coverage(&self) -> &Coverage {
        &self.coverage
    }

    fn demands(&self) -> (Class, ApprovalMode) {
        let writes = !self.coverage.methods.iter().all(is_safe);
        (self.spec.class.unwrap_or(if writes { Class::Write } else { Class::Read }), self.spec.approval)
    }

    fn same_outcome(&self, other: &Self) -> bool {
        fn outcome(CompiledGrant { spec, coverage, .. }: &CompiledGrant) -> impl PartialEq + '_ {
            (spec.class, &spec.inject, spec.approval, spec.attestation, &spec.dry_run, &coverage.route, &spec.mcp)
        }
        outcome(self) == outcome(other)
    }

    fn competes_with(&self, other: &Self) -> bool {
        self.spec.contracts.iter().any(|name| other.spec.contracts.contains(name))
    }
}

/// A header that a resource may set: any but those that route or frame the request.
pub fn parse_header_name(name: &str) -> Result<HeaderName, String> {
    match name.parse::<HeaderName>() {
        Ok(
            header::HOST | header::CONTENT_LENGTH | header::TRANSFER_ENCODING | header::CONNECTION | header::UPGRADE,
        ) => Err(format!("{name} frames or routes the request; name another header")),
        Ok(name) => Ok(name),
        Err(_) => Err(format!("{name:?} is not a header's name; write it without a colon or spaces")),
    }
}

fn parse_header_value(value: &str) -> Result<HeaderValue, String> {
    value.parse().map_err(|_| format!("{value:?} can't be sent in a header; remove its control characters"))
}

fn check_inject(inject: &Inject, field: &str, problems: &mut Problems) {
    match inject {
        Inject::Header { name, prefix } => {
            problems.note(format!("{field}.header.name"), parse_header_name(name));
            problems.note(format!("{field}.header.prefix"), parse_header_value(prefix));
        }
        Inject::Basic { username } if username.contains(':') => {
            problems.add(format!("{field}.basic.username"), "can't hold a colon; the password belongs in the Secret");
        }
        Inject::Query { name } if name.is_empty() => {
            problems.add(format!("{field}.query.name"), "is empty; name the parameter");
        }
        Inject::Ssh { host_keys, .. } => {
            let mut keys = host_keys.iter().map(String::as_str).chain(host_keys.is_empty().then_some(""));
            problems.note(format!("{field}.ssh.hostKeys"), keys.try_for_each(super::action::ssh::check_host_key));
        }
        Inject::Bearer {} | Inject::Basic { .. } | Inject::Query { .. } => {}
        Inject::Sigv4(_) | Inject::ClientCertificate {} => {}
    }
}
