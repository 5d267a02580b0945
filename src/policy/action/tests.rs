use serde_json::{Value, json};

use super::*;
use crate::{
    api::ApprovalMode,
    policy::{Contract, Inspected, Verdict},
};

const BASE: &str = r#"
tool: scale
input:
  type: object
  additionalProperties: false
  required: [service, cluster]
  properties:
    service: {type: string, pattern: "^[a-z.]+$", maxLength: 40}
    cluster: {type: string, enum: [staging, live]}
    replicas: {type: integer, minimum: 1, maximum: 20, default: 1}
    note: {type: string, maxLength: 200}
class: write
reversibility: idempotent
targets:
  - {when: {cluster: staging}, host: staging.test}
  - {host: live.test, approval: always}
http: {method: PUT, path: "/services/{service}", body: {replicas: "{replicas}", note: "{note}"}}
"#;

fn spec(changes: &str) -> ActionSpec {
    let mut spec: Value = serde_yaml::from_str(BASE).unwrap();
    json_patch::merge(&mut spec, &serde_yaml::from_str(changes).unwrap());
    serde_json::from_value(spec).unwrap()
}

fn action(changes: &str) -> Action {
    Action::compile(spec(changes)).unwrap()
}

fn input(changes: Value) -> Value {
    let mut input = json!({"service": "web", "cluster": "staging"});
    json_patch::merge(&mut input, &changes);
    input
}

fn sent(action: &Action, changes: Value) -> String {
    match action.build(input(changes)) {
        Ok(built) => format!("{} {}", built.call.url(), str::from_utf8(&built.body).unwrap()),
        Err(refusal) => refusal.details["errors"].to_string(),
    }
}

fn contract(spec: &str, actions: impl IntoIterator<Item = Action>) -> Contract {
    let contract = Contract::compile(serde_yaml::from_str(spec).unwrap()).unwrap();
    contract.with_actions(actions.into_iter().map(Arc::new).collect())
}

#[test]
fn values_fill_a_request_as_data_and_keep_their_types() {
    let json = action("{}");
    assert_eq!(sent(&json, json!({})), r#"https://staging.test/services/web {"replicas":1}"#);
    assert_eq!(
        sent(&json, json!({"cluster": "live", "replicas": 3, "note": "\",\"a\":\"{service}"})),
        r#"https://live.test/services/web {"note":"\",\"a\":\"{service}","replicas":3}"#
    );
    let form = action("http: {body: null, query: {q: '{note}', v: 2}, form: {note: '{note}'}}");
    assert_eq!(
        sent(&form, json!({"note": "a&b=#"})),
        "https://staging.test/services/web?q=a%26b%3D%23&v=2 note=a%26b%3D%23"
    );
    let graphql = action("http: {body: {replicas: null, note: null, query: 'query { a { id } }'}}");
    assert!(sent(&graphql, json!({})).ends_with(r#"{"query":"query { a { id } }"}"#));
}

#[test]
fn every_fault_of_an_input_is_named() {
    let errors = sent(&action("{}"), json!({"cluster": "prod", "replicas": 21, "url": "x"}));
    for error in ["#/cluster: must be one of", "#/replicas: above maximum 20", "#: unexpected property"] {
        assert!(errors.contains(error), "{errors}");
    }
    assert!(sent(&action("{}"), json!({"service": ".."})).starts_with("[\"#: "));
}

#[test]
fn a_lookup_gives_values_and_picks_the_target() {
    let action = action(
        "{lookup: {service: {web: {id: 7, zone: eu}, db: {id: 8, zone: us}}}, http: {path: '/s/{service.id}'},
          targets: [{when: {service.zone: eu}, host: eu.test}, {when: {service: db}, host: us.test}]}",
    );
    assert!(sent(&action, json!({})).starts_with("https://eu.test/s/7 "));
    assert!(sent(&action, json!({"service": "db"})).starts_with("https://us.test/s/8 "));
    assert!(sent(&action, json!({"service": "other"})).contains("must be one of"));
    assert_eq!(action.sample(1).unwrap()["service"], "db");
}

#[test]
fn a_schema_that_no_guess_fits_gives_no_sample() {
    for input in ["{examples: [5]}", "{properties: {note: {minLength: 9000000000000000000}}}"] {
        assert_eq!(action(&format!("input: {input}")).sample(0), None, "{input}");
    }
}

#[test]
fn free_text_neither_mentions_nor_marks_up_unless_it_may() {
    let shown = |declared: &str, text: &str| {
        let built = action(&format!("text: {{note: {declared}}}")).build(input(json!({"note": text}))).unwrap();
        serde_json::from_slice::<Value>(&built.body).unwrap()["note"].as_str().unwrap().replace('\u{2060}', "·")
    };
    assert_eq!(
        shown("{renders: markdown}", "@all ![x](https://e.test) <b> &#64;a\n/close"),
        "@·all !\\[x\\](https:·//e.test) &lt;b&gt; &amp;\\#·64;a\n·/close"
    );
    assert_eq!(shown("{renders: markdown, markup: true}", "**a** @b &#64;c"), "**a** @·b &amp;#64;c");
    assert_eq!(shown("{renders: markdown, mentions: true}", "*a* @b"), "\\*a\\* @b");
    assert_eq!(shown("{renders: slack}", "<!channel> <@U1>"), "&lt;!channel&gt; &lt;@·U1&gt;");
    assert_eq!(shown("{renders: slack, markup: true}", "*a* <!here>"), "*a* &lt;!here>");
    assert_eq!(shown("{renders: html}", "<a href='x'>"), "&lt;a href=&#39;x&#39;&gt;");
    assert_eq!(shown("{renders: plain}", "@a <b>"), "@a <b>");
}

#[test]
fn a_generic_request_in_disguise_is_refused() {
    let ssh = |command: &str| {
        format!("{{http: null, targets: [{{host: a.test, credential: c}}], ssh: {{command: {command}}}}}")
    };
    let cases = [
        ("input: {additionalProperties: null}".into(), "spec.input: is an open object"),
        ("input: {patternProperties: {x: {}}}".into(), "spec.input: is an open object"),
        ("input: {properties: {more: {type: object}}}".into(), "spec.input.properties.more: is an open object"),
        ("input: {properties: {more: {description: x}}}".into(), "spec.input.properties.more: could be any value"),
        ("input: {properties: {note: {maxLength: null}}}".into(), "spec.input.properties.note: is an unbounded string"),
        ("input: {properties: {more: {type: array, items: {type: integer}}}}".into(), "is an unbounded array"),
        ("input: {properties: {service: {pattern: '^.+$'}}}".into(), "{service} could be more than one path segment"),
        ("input: {properties: {service: {pattern: '^a|b$'}}}".into(), "{service} could be more than one path segment"),
        (
            "input: {properties: {service: {pattern: '^[a-z]+'}}}".into(),
            "{service} could be more than one path segment",
        ),
        ("input: {required: [cluster]}".into(), "{service} could be left out"),
        ("targets: [{host: '{service}.test'}]".into(), "spec.targets[0].host: no input can set the host"),
        ("targets: [{host: '*.a.test'}]".into(), "spec.targets[0].host: must be one name"),
        ("targets: [{host: a.test, credential: '{service}'}]".into(), "no input can set the credential"),
        (
            "targets: [{host: a.test, when: {cluster: lvie}}]".into(),
            "when.cluster: is a value that the input can never",
        ),
        ("http: {method: '{service}'}".into(), "spec.http.method: no input can set the method"),
        ("http: {headers: {X-A: '{service}'}}".into(), "no input can set a header"),
        ("http: {body: {'{service}': 1}}".into(), "no input can set a field's name"),
        ("http: {body: {note: 'find(\"{note}\")'}}".into(), "{note} would be pasted into other text"),
        ("class: publish".into(), "{note} is free text"),
        ("reversibility: null".into(), "spec.reversibility: is needed"),
        ("tool: attest".into(), "spec.tool: is one of Postern's own"),
        (ssh("['{service}']"), "command[0]: no input can set the program"),
        (ssh("[/bin/sh, -c, '/bin/echo {service}']"), "command[2]: no input can set the program"),
        (ssh("[sudo, -u, deploy, '{service}']"), "command[3]: no input can set the program"),
        (ssh("[ls, '--{service}']"), "command[1]: no input can name an option"),
    ];
    for (changes, wanted) in cases {
        let problems = Action::compile(spec(&changes)).map(drop).expect_err(&changes).to_string();
        assert!(problems.contains(wanted), "{changes} gave {problems}");
    }
    action(&ssh("[sudo, -n, /usr/bin/systemctl, restart, '{service}', '--lines={replicas}']"));
}

#[test]
fn a_write_that_is_not_safe_to_repeat_needs_a_person() {
    let approval = |changes| action(changes).rules[0].approval;
    let undone = "reversibility: compensable\ncompensation: {method: DELETE, path: '/a/{service}/{response.id}'}";
    assert_eq!(approval("{}"), ApprovalMode::Never);
    assert_eq!(approval(undone), ApprovalMode::Always);
    assert_eq!(approval(&format!("{undone}\nidempotencyHeader: Idempotency-Key")), ApprovalMode::Never);
}

#[test]
fn only_the_request_that_the_input_gives_is_allowed() {
    let contract = contract("actions: [scale]", [action("{}")]);
    let build = |changes| contract.action("scale").unwrap().build(input(changes)).unwrap();
    let verdict = |call: &Call, body: &Bytes| match contract
        .decide(call, Some(&Inspected::new(None, false, body.clone(), true)))
    {
        Verdict::Allow(allowed) => Ok((allowed.rule.name().to_owned(), allowed.approval)),
        Verdict::Deny(refusal, _) => Err(refusal.code),
        other => panic!("{other:?}"),
    };
    let (staging, live) = (build(json!({})), build(json!({"cluster": "live", "replicas": 9})));
    assert_eq!(verdict(&staging.call, &staging.body), Ok(("action/scale/0".into(), ApprovalMode::Never)));
    assert_eq!(verdict(&live.call, &live.body), Ok(("action/scale/1".into(), ApprovalMode::Always)));

    let mut proxied = staging.call.clone();
    proxied.action = None;
    assert_eq!(verdict(&proxied, &staging.body), Err(Code::OutOfScope));
    let mut mislabelled = live.call.clone();
    mislabelled.action = staging.call.action.clone();
    let elsewhere = staging.call.request_to(Method::PUT, "/admin").unwrap();
    let read = staging.call.request_to(Method::GET, "/services/web").unwrap();
    for (call, body) in [
        (&mislabelled, &staging.body),
        (&elsewhere, &staging.body),
        (&staging.call, &live.body),
        (&read, &Bytes::new()),
    ] {
        assert_eq!(verdict(call, body), Err(Code::PolicyUnavailable), "{}", call.url());
    }
}

#[test]
fn a_forbidden_rule_stops_an_action_without_naming_its_host() {
    let rule = "{name: never, host: live.test, methods: [PUT], reversibility: forbidden}";
    let contract = contract(&format!("{{actions: [scale], rules: [{rule}]}}"), [action("{}")]);
    let live = contract.action("scale").unwrap().build(input(json!({"cluster": "live"}))).unwrap();
    let Verdict::Deny(refusal, _) = contract.decide(&live.call, None) else { panic!("it was not refused") };
    assert_eq!(refusal.message, "rule never forbids action scale (PUT /services/web)");
}

#[test]
fn of_two_actions_with_one_tool_neither_counts() {
    assert_eq!(contract("actions: [a, b]", [action("{}"), action("description: b")]).actions().count(), 0);
}

#[test]
fn the_agent_gets_only_the_output_and_never_the_host() {
    let (action, host) = (action("output: {id: /id, link: /link, gone: /gone}"), Host::parse("live.test").unwrap());
    let result = action.result(&host, r#"{"id": 7, "link": "https://LIVE.test/7", "token": "x"}"#, true);
    assert_eq!(result.unwrap(), json!({"id": 7, "link": "https://[host]/7", "gone": null}));
}

#[test]
fn an_openapi_operation_becomes_an_admissible_draft() {
    let document: Value = serde_yaml::from_str(
        r##"
openapi: 3.0.3
servers: [{url: "https://{region}.pets.test/v1", variables: {region: {default: eu}}}]
paths:
  /pets/{id}:
    parameters: [{in: path, name: id, schema: {type: string}}]
    put:
      operationId: updatePet
      parameters: [{in: query, name: "opt[dry]", schema: {type: boolean}}, {in: header, name: X-Url, schema: {type: string}}]
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Pet"}}}}
      responses: {"200": {content: {application/json: {schema: {$ref: "#/components/schemas/Pet"}}}}}
components:
  schemas:
    Pet:
      allOf:
        - {type: object, required: [id, name], properties: {id: {type: integer, readOnly: true}, name: {type: string}}}
        - properties: {tags: {type: array, items: {type: string}}, extra: {type: object}, twin: {$ref: "#/components/schemas/Pet"}}
"##,
    )
    .unwrap();
    let (spec, notes) = openapi::operations(&document).unwrap()[0].draft(None, Some("pets")).unwrap();
    assert!(["X-Url", "extra"].iter().all(|name| notes.iter().any(|note| note.contains(name))), "{notes:?}");
    assert_eq!(
        (spec.tool.as_str(), Vec::from_iter(spec.output.values())),
        ("update_pet", vec![&"/id".into(), &"/name".into()])
    );
    let action = Action::compile(spec).unwrap();
    let built = action.build(json!({"id": "p1", "name": "Rex", "opt_dry_": true})).unwrap();
    assert_eq!(built.call.url(), "https://eu.pets.test/v1/pets/p1?opt%5Bdry%5D=true");
    assert_eq!(built.body, r#"{"name":"Rex"}"#);
    assert!(action.build(json!({"id": "a/b", "name": "Rex"})).is_err());
}
