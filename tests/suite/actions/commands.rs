//! `postern test` and `postern action import`.

use super::*;

const CASES: &str = include_str!("../../../examples/actions/tests/cases.yaml");

/// The exit status, all that was printed, and the JUnit report.
fn test(objects: &[Value], cases: &str) -> (Option<i32>, String, String) {
    let space = Workspace::new();
    space.write("policy.yaml", &documents(objects));
    space.write("cases.yaml", cases);
    let output = space.output("test -f policy.yaml --junit report.xml cases.yaml");
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code(), printed, std::fs::read_to_string(space.path("report.xml")).unwrap_or_default())
}

#[test]
fn the_example_passes_its_cases_and_every_attempt() {
    let (status, printed, report) = test(&example(), CASES);
    assert_eq!(status, Some(0), "{printed}");
    for attempt in
        ["extra url", "outside", "scheme", "../", "shell", "Unicode", "repeated", "huge", "timeout", "old approval"]
    {
        assert_eq!(
            printed.lines().filter(|line| line.contains("(target ") && line.contains(attempt)).count(),
            2,
            "{printed}"
        );
    }
    assert!(report.contains(r#"<testsuites tests="28" failures="0">"#), "{report}");
}

#[test]
fn it_fails_when_a_check_is_taken_out_of_the_policy() {
    let mut objects = example();
    merge(&mut objects[1]["spec"]["targets"][1], "approval: null");
    merge(&mut objects[1]["spec"], "input: {properties: {replicas: {maximum: null}}}");
    merge(&mut objects[2]["spec"], "grants: []");
    let (status, printed, report) = test(&objects, CASES);
    assert_eq!(status, Some(1));
    for failed in ["live waits for one", "no more than 20 replicas", "(target 0): a valid input"] {
        assert!(printed.lines().any(|line| line.starts_with("FAIL") && line.contains(failed)), "{printed}");
    }
    assert!(report.contains("<failure message=\"approval is &quot;never&quot;, not &quot;always&quot;"), "{report}");
}

#[test]
fn free_text_stays_data_in_a_form_a_query_and_a_command() {
    let text = "{input: {properties: {service: {pattern: null}}}, reversibility: irreversible, targets: [{host: ops.example, credential: ops-live}]}";
    let mut objects = example();
    merge(&mut objects[1]["spec"], text);
    let mut over_ssh = objects.clone();
    merge(
        &mut objects[1]["spec"],
        "http: {path: /services/a/scale, body: null, form: {a: '{service}'}, query: {b: '{service}'}}",
    );
    merge(&mut over_ssh[1]["spec"], "{http: null, ssh: {command: [scale, '{service}']}}");
    over_ssh[3]["spec"]["inject"] = json!({"ssh": {"username": "ops", "hostKeys": [ssh::SOME_HOST_KEY]}});
    over_ssh[3]["spec"]["grants"] = json!([{"contracts": ["operator"], "protocol": "ssh", "host": "ops.example"}]);
    for objects in [objects, over_ssh] {
        let (status, printed, _) = test(&objects, "[]");
        assert!(status == Some(0) && printed.contains("shell punctuation"), "{printed}");
    }
}

#[test]
fn an_imported_draft_passes_admission() {
    let space = Workspace::new();
    let get = "{operationId: getPet, parameters: [{in: path, name: id, schema: {type: string}}], responses: {200: {}}}";
    space.write(
        "api.yaml",
        &format!("openapi: 3.1.0\nservers: [{{url: 'https://a.test'}}]\npaths: {{'/pets/{{id}}': {{get: {get}}}}}"),
    );
    let printed = |arguments| String::from_utf8(space.output(arguments).stdout).unwrap();
    assert!(printed("action import api.yaml").contains("getPet"));
    space.write("draft.yaml", &printed("action import api.yaml --operation getPet"));
    assert!(std::fs::read_to_string(space.path("draft.yaml")).unwrap().contains("tool: get_pet"));
    assert!(space.output("check -f draft.yaml").status.success());
    assert_eq!(space.output("action import api.yaml --operation other").status.code(), Some(2));
}

#[test]
fn a_file_of_cases_may_begin_with_a_byte_order_mark() {
    let cases = "\u{feff}- call: GET https://elsewhere.test/\r\n  expect: {verdict: deny}\r\n";
    let (status, printed, _) = test(&example(), cases);
    assert!(status == Some(0) && printed.contains("GET https://elsewhere.test/"), "{printed}");
}

#[test]
fn a_file_that_has_lost_its_cases_does_not_pass() {
    let (status, printed, _) = test(&example(), "");
    assert!(status == Some(1) && printed.contains("holds no cases"), "{printed}");
}
