//! Checks one of Postern's own objects, with no knowledge of any other.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    Findings,
    definitions::{definitions, schema_of},
    shape, text,
};
use crate::{
    api::{API_VERSION, AgentSessionSpec, ApprovalSpec, CredentialSpec, GROUP, Problem, Problems},
    policy::{Contract, Grants, action::Action},
};

const TOP_LEVEL: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];
/// A pod names its contract in a label, whose value can be no longer.
const LONGEST_CONTRACT_NAME: usize = 63;

/// The one check behind both the webhook and `postern check`. An object of another API group gives nothing.
pub fn check_resource(object: &Value) -> Findings {
    if text(&object["apiVersion"]).split('/').next() != Some(GROUP) {
        return Findings::default();
    }
    match check_shape(object).and_then(|()| check_meaning(object)) {
        Ok(warnings) => Findings { problems: Vec::new(), warnings },
        Err(problems) => Findings { problems: problems.0, warnings: Vec::new() },
    }
}

fn check_shape(object: &Value) -> Result<(), Problems> {
    let mut problems = Problems::default();
    if object["apiVersion"] != API_VERSION {
        problems.add("apiVersion", format!("{} is not served; use {API_VERSION}", object["apiVersion"]));
    }
    let fields = object.as_object().into_iter().flat_map(|fields| fields.keys());
    for name in fields.filter(|name| !TOP_LEVEL.contains(&name.as_str())) {
        problems.add(name, shape::unknown_field(name, &TOP_LEVEL));
    }
    if object["kind"] == "SandboxContract" && text(&object["metadata"]["name"]).len() > LONGEST_CONTRACT_NAME {
        let fix = format!("is too long for a pod's label; use {LONGEST_CONTRACT_NAME} characters or fewer");
        problems.add("metadata.name", fix);
    }
    match (schema_of(text(&object["kind"])), &object["spec"]) {
        (Some(_), Value::Null) => problems.add("spec", "is missing; add it"),
        (Some(schema), spec) => shape::check(&schema["properties"]["spec"], spec, "spec", &mut problems),
        (None, _) => {
            let kinds: Vec<_> = definitions().iter().map(|known| text(&known["spec"]["names"]["kind"])).collect();
            problems.add("kind", format!("{} is unknown; use one of {}", object["kind"], kinds.join(", ")));
        }
    }
    problems.or_else(())
}

/// Gives the warnings.
fn check_meaning(object: &Value) -> Result<Vec<Problem>, Problems> {
    let spec = &object["spec"];
    match text(&object["kind"]) {
        "SandboxContract" => return Ok(Contract::compile(parse(spec)?)?.warnings().to_vec()),
        "Credential" => return Ok(provider_in_the_clear(Grants::compile(parse(spec)?)?.spec(), spec)),
        "Action" => return Ok(Action::compile(parse(spec)?)?.warnings),
        "Skill" => return super::skill::check_skill(object, &[]),
        "TrustedPublisher" => super::skill::check_publisher(spec)?,
        "AgentSession" => drop(parse::<AgentSessionSpec>(spec)?),
        "Approval" => drop(parse::<ApprovalSpec>(spec)?),
        "ArtifactSchema" => super::artifact::check(text(&object["metadata"]["name"]), parse(spec)?)?,
        _ => {}
    }
    Ok(Vec::new())
}

fn provider_in_the_clear(credential: &CredentialSpec, written: &Value) -> Vec<Problem> {
    let is_plain = |url: &str| url.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("http:"));
    let endpoint = credential.source.endpoint().filter(|endpoint| is_plain(&endpoint.url));
    let source = written["source"].as_object().and_then(|source| source.keys().next());
    let fix = "http sends secrets to and from the provider in the clear; use https if you can";
    Vec::from_iter(
        endpoint.zip(source).map(|(url, source)| Problem::new(format!("spec.source.{source}.{}", url.field), fix)),
    )
}

pub(super) fn parse<T: DeserializeOwned>(spec: &Value) -> Result<T, Problems> {
    serde_path_to_error::deserialize(spec)
        .map_err(|error| Problems(vec![Problem::new(format!("spec.{}", error.path()), error.inner().to_string())]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn problems(kind: &str, spec: &str) -> Vec<String> {
        let spec: Value = serde_yaml::from_str(spec).unwrap();
        let object = json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": "a"}, "spec": spec});
        check_resource(&object).problems.iter().map(Problem::to_string).collect()
    }

    #[test]
    fn every_fault_of_shape_is_named_with_its_fix() {
        let spec = "{mode: enforcing, rules: [{name: a, methods: GET, hosts: a.example, port: 70000, upgrade: 'no'}]}";
        assert_eq!(
            problems("SandboxContract", spec),
            [
                "spec.mode: \"enforcing\" is not allowed; use one of enforce, shadow, observe",
                "spec.rules[0].hosts: unknown field; did you mean host?",
                "spec.rules[0].methods: must be a list; put it in [square brackets]",
                "spec.rules[0].port: 70000 is too large; use 65535 or less",
                "spec.rules[0].upgrade: must be true or false, without quotes",
                "spec.rules[0].host: is missing; add it",
            ]
        );
    }

    #[test]
    fn a_choice_needs_exactly_one_variant() {
        let with =
            |inject| problems("Credential", &format!("{{source: {{secret: {{name: a, key: b}}}}, inject: {inject}}}"));
        assert_eq!(with("{bearer: {}}"), [""; 0]);
        assert_eq!(
            with("{}"),
            ["spec.inject: needs exactly one of basic, bearer, clientCertificate, header, query, sigv4, ssh"]
        );
        assert_eq!(with("{baerer: {}}"), ["spec.inject.baerer: unknown field; did you mean bearer?"]);
    }

    #[test]
    fn faults_of_meaning_name_their_field_too() {
        let period = problems("SandboxContract", "{timeouts: {idle: soon}}");
        assert!(period[0].starts_with("spec.timeouts.idle: \"soon\" is not a length of time"), "{period:?}");
        let class = problems("SandboxContract", "{rules: [{name: a, methods: [POST], host: a.example}]}");
        assert!(class[0].starts_with("spec.rules[0].class: "), "{class:?}");
    }

    #[test]
    fn free_form_fields_and_other_groups_are_left_alone() {
        let spec = "{rules: [{name: a, methods: [POST], class: read, host: a.example, body: {type: object}, query: {a: [b]}}]}";
        assert_eq!(problems("SandboxContract", spec), [""; 0]);
        assert_eq!(check_resource(&json!({"apiVersion": "v1", "kind": "Secret"})), Findings::default());
        assert!(problems("Contract", "{}")[0].starts_with("kind: \"Contract\" is unknown; use one of SandboxContract"));
    }
}
