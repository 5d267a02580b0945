use serde_json::json;

use super::*;
use crate::{
    api::{ApprovalMode, Code},
    policy::{Inspected, Values},
};

const OUT: &str = "OUT_OF_SCOPE";
const FORBIDDEN: &str = "FORBIDDEN_ACTION";

#[test]
fn a_star_is_one_segment_and_two_are_any_number() {
    let contract = contract(
        "rules:
        - {name: one, methods: [GET], host: a.test, paths: ['/v1/*']}
        - {name: any, methods: [GET], host: b.test, paths: ['/v1/**']}
        - {name: mixed, methods: [GET], host: c.test, paths: ['/compare/{base}...{head}', '/**/*.git/info']}",
    );
    expect(
        &contract,
        &[
            ("GET https://a.test/v1/a?x=/y", "one"),
            ("GET https://a.test/v1/group%2Fname", "one"),
            ("GET https://a.test/%761/a", "one"),
            ("GET https://a.test/v1/a/b", OUT),
            ("GET https://a.test/v1/", OUT),
            ("GET https://a.test/v1%2Fa", OUT),
            ("GET https://b.test/v1", "any"),
            ("GET https://b.test/v1/a/b/", "any"),
            ("GET https://b.test/v1x", OUT),
            ("GET https://c.test/compare/main...dev", "mixed"),
            ("GET https://c.test/compare/main...", OUT),
            ("GET https://c.test/a/b/c.git/info", "mixed"),
        ],
    );
}

#[test]
fn hosts_ignore_case_a_final_dot_and_the_default_port() {
    let contract = contract(
        "rules:
        - {name: exact, methods: [get], host: API.Example.com.}
        - {name: below, methods: [GET], host: '*.example.com'}",
    );
    expect(
        &contract,
        &[
            ("GET https://api.EXAMPLE.com.:443/", "exact"),
            ("GET https://a.b.example.com/", "below"),
            ("GET https://example.com/", OUT),
            ("GET https://badexample.com/", OUT),
            ("GET https://api.example.com:8443/", OUT),
            ("GET http://api.example.com:443/", OUT),
            ("HEAD https://api.example.com/", OUT),
        ],
    );
}

#[test]
fn a_mistyped_port_is_not_read_as_the_default() {
    let port = |authority| Call::from_url("GET", &format!("https://{authority}/x")).ok().map(|call| call.port);
    assert_eq!(["a.test:84430", "a.test:8x43", "[::1]:84430"].map(port), [None; 3]);
    assert_eq!(["a.test", "a.test:", "[::1]", "user:84430@a.test"].map(port), [Some(443); 4]);
    assert_eq!(["a.test:8443", "[::1]:8443"].map(port), [Some(8443); 2]);
}

#[test]
fn dot_segments_are_refused_in_every_spelling() {
    let spellings = ". .. %2e %2E%2e .%2e ..; ..;x=1 %252e%252e a%2F..%2Fb a%5C.. ..%20 ..%00 %c0%ae%c0%ae %u002e \
                     %ef%bc%8e%ef%bc%8e ..%3Fx a\\b";
    for segment in spellings.split_whitespace() {
        let refusal = Call::from_url("GET", &format!("https://a.test/v1/{segment}/x")).unwrap_err();
        assert_eq!(refusal.code, Code::InvalidRequest, "{segment}");
    }
    for segment in [".well-known", "a..b", "...", "100%25", "caf%C3%A9", "@scope%2fname"] {
        assert_eq!(call(&format!("GET https://a.test/{segment}")).path(), format!("/{segment}"));
    }
}

#[test]
fn forbidden_wins_in_every_spelling_and_every_mode() {
    for mode in ["enforce", "shadow", "observe"] {
        let contract = contract(&format!(
            "mode: {mode}
rules:
- {{name: all, methods: [DELETE], class: write, reversibility: idempotent, host: a.test, paths: ['/**', /repos/a/b]}}
- {{name: never, methods: [DELETE], host: a.test, paths: ['/repos/*/*'], reversibility: forbidden}}"
        ));
        let paths =
            "/repos/a/b /repos/a/b/ //repos//a/b /REPOS/a/b /repos/a%2Fb /repos%252Fa/b /repos;x/a/b /repos/a/b%2Fc";
        for path in paths.split_whitespace() {
            expect(&contract, &[(&format!("DELETE https://a.test{path}"), FORBIDDEN)]);
        }
        let others = [("delete http://a.test:81/repos/a/b", FORBIDDEN), ("DELETE https://a.test/repos/a/b/c", "all")];
        expect(&contract, &others);
    }
}

#[test]
fn the_most_specific_rule_wins_by_host_then_path_then_narrowing_then_method() {
    let contract = contract(
        "rules:
        - {name: wild-host, methods: [GET], host: '*.a.test', paths: [/x/y/z]}
        - {name: rest, methods: [GET], host: api.a.test, paths: ['/**']}
        - {name: left, methods: [GET, HEAD], host: api.a.test, paths: ['/x/*/*']}
        - {name: right, methods: [GET], host: api.a.test, paths: ['/*/y/z']}
        - {name: head, methods: [HEAD], host: api.a.test, paths: ['/x/*/*']}
        - {name: narrow, methods: [GET, HEAD], host: api.a.test, paths: ['/x/*/*'], query: {a: b}}",
    );
    expect(
        &contract,
        &[
            ("GET https://www.a.test/x/y/z", "wild-host"),
            ("GET https://api.a.test/x/y/z", "left"),
            ("GET https://api.a.test/w/y/z", "right"),
            ("HEAD https://api.a.test/x/y/z", "head"),
            ("HEAD https://api.a.test/x/y/z?a=b", "narrow"),
            ("GET https://api.a.test/x", "rest"),
        ],
    );
}

#[test]
fn respelling_a_path_does_not_dodge_a_stricter_rule() {
    let contract = contract(
        "rules:
        - {name: wide, methods: [GET], host: a.test}
        - {name: prod, methods: [GET], host: a.test, paths: ['/prod/**'], approval: always}",
    );
    for path in ["/PROD/x", "//prod/x", "/prod;a/x", "/prod%2Fx"] {
        expect(&contract, &[(&format!("GET https://a.test{path}"), "INVALID_REQUEST")]);
    }
    expect(&contract, &[("GET https://a.test/prod/X", "prod"), ("GET https://a.test//Other", "wide")]);
}

#[test]
fn a_query_that_a_server_would_cut_short_is_refused() {
    let long = Call::from_url("POST", &format!("https://a.test/x?{}", "a&".repeat(1000)));
    assert_eq!(long.unwrap_err().code, Code::TooLarge);
}

#[test]
fn only_untolerated_calls_are_violations() {
    let contract = contract("tolerate: [{host: '*.sentry.test', methods: [POST]}]");
    let violates = |text| matches!(contract.decide(&call(text), None), Verdict::Deny(refusal, _) if refusal.violation);
    assert!(!violates("POST http://o1.sentry.test:9000/api"));
    assert!(violates("GET https://o1.sentry.test/api"));
    assert!(violates("POST https://other.test/api"));
}

#[test]
fn shadow_lets_through_no_stream_that_could_hide_a_forbidden_call() {
    let contract =
        contract("{mode: shadow, rules: [{name: never, host: a.test, paths: [/x], reversibility: forbidden}]}");
    let shadow = "shadow OUT_OF_SCOPE";
    expect(&contract, &[("GET https://a.test/y", shadow), ("- tcp://b.test:22", shadow), ("- tcp://a.test:443", OUT)]);
}

#[test]
fn a_suspended_contract_allows_nothing() {
    let contract = contract("{suspended: true, mode: shadow, rules: [{name: a, methods: [GET], host: a.test}]}");
    expect(&contract, &[("GET https://a.test/", "SESSION_HALTED"), ("GET https://b.test/", "SESSION_HALTED")]);
}

#[test]
fn an_upgrade_needs_the_rule_to_say_so() {
    let contract = contract(
        "rules: [{name: plain, methods: [GET], host: a.test}, {name: up, methods: [GET], host: b.test, upgrade: true}]",
    );
    for (text, expected) in [("GET https://a.test/", OUT), ("GET https://b.test/", "up")] {
        let mut call = call(text);
        call.upgrade = true;
        assert_eq!(outcome(contract.decide(&call, None)), expected);
    }
}

#[test]
fn a_body_that_fails_its_schema_is_a_bad_argument_and_no_violation() {
    let contract = contract(
        "rules: [{name: chat, methods: [POST], class: read, host: a.test, body: {properties: {model: {const: small}}}}]",
    );
    let call = call("POST https://a.test/");
    let body = |text: &'static str| Inspected::new(Some("application/json".into()), false, text.into(), true);
    assert_eq!(outcome(contract.decide(&call, None)), "needs body");
    assert_eq!(outcome(contract.decide(&call, Some(&body(r#"{"model":"small"}"#)))), "chat");
    let Verdict::Deny(refusal, _) = contract.decide(&call, Some(&body(r#"{"model":"large"}"#))) else { panic!() };
    assert_eq!((refusal.code, refusal.violation), (Code::InvalidArgument, false));
}

const COMMENT: &str = "rules:
- name: comment
  methods: [POST]
  host: a.test
  paths: ['/repos/{repo}/comments']
  class: publish
  reversibility: compensable
  summary: 'Comment on {repo}: {body.text}'
  compensation: {method: DELETE, path: '/repos/{repo}/comments/{response.id}', body: {id: '{response.id}'}}";

#[test]
fn a_proof_lifts_approval_until_the_rule_changes() {
    let unproven = contract(COMMENT);
    let proven = COMMENT.replace("{method:", &format!("{{proof: '{}', method:", unproven.rules()[0].proof()));
    assert_eq!(unproven.rules()[0].approval, ApprovalMode::Always);
    assert_eq!(contract(&proven).rules()[0].approval, ApprovalMode::Never);
    assert_eq!(contract(&proven.replace("DELETE", "PUT")).rules()[0].approval, ApprovalMode::Always);
}

#[test]
fn values_stay_data_in_a_compensation_and_a_summary() {
    let (contract, call) = (contract(COMMENT), call("POST https://a.test/repos/web/comments"));
    let Verdict::Allow(allowed) = contract.decide(&call, None) else { panic!() };
    let (path, body) = (allowed.variables(&call), json!({"text": "hi\n\u{1b}[2J\u{202e}"}));
    let undo = |id| {
        let response = json!({ "id": id });
        allowed.rule.undo(&call, Values { path: &path, body: None, response: Some(&response) }).unwrap()
    };
    let plain = undo(json!(7)).unwrap();
    assert_eq!(
        (plain.call.url().as_str(), plain.body),
        ("https://a.test/repos/web/comments/7", Some(json!({"id": 7})))
    );
    assert_eq!(undo(json!("a/b?c#@d")).unwrap().call.url(), "https://a.test/repos/web/comments/a%2Fb%3Fc%23%40d");
    for hostile in [json!(".."), json!("../../x"), json!(""), json!(null), json!({})] {
        assert!(undo(hostile.clone()).is_err(), "{hostile}");
    }
    let sentence =
        allowed.rule.summary.as_ref().unwrap().sentence(Values { path: &path, body: Some(&body), response: None });
    assert_eq!(sentence, r"Comment on web: hi\n\u{1b}[2J\u{202e}");
}

#[test]
fn setting_a_query_parameter_removes_every_spelling_of_the_agents_own() {
    let call = call("POST https://a.test/x?a=1&DRYRUN=no&dry%52un=no&b=2;dryRun=no&c=%2F");
    let switched = call.with_query([("dryRun", "All")].into_iter()).unwrap();
    assert_eq!(switched.query(), Some("a=1&c=%2F&dryRun=All"));
}
