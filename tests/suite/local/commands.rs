//! `check` and `explain`, and what each command says when it is used wrongly.

use serde_json::{Value, json};

use super::{SECRET, Scene, secret, text};

#[track_caller]
fn assert_says(scene: &Scene, arguments: &str, status: i32, words: &str) {
    let output = scene.space.output(arguments);
    let said = text(&[output.stdout, output.stderr].concat());
    assert!(said.contains(words) && !said.contains(SECRET), "postern {arguments}: {said}");
    assert_eq!(output.status.code(), Some(status), "postern {arguments}: {said}");
}

#[test]
fn check_and_run_refuse_a_bad_contract_in_admission_s_words_with_its_line() {
    let scene = Scene::new();
    assert_says(&scene, "check -f conf", 0, "no problems in 3 objects");

    let bad = scene.contract("", &["name: post, methods: [POST]"]);
    scene.space.write("conf/contract.yaml", &bad);
    let problem = postern::admission::check_resource(&serde_yaml::from_str(&bad).unwrap()).problems.remove(0);
    let words = format!("conf/contract.yaml:8: SandboxContract/triage: spec.rules[1].class: {}", problem.message);
    assert_says(&scene, "check -f conf", 1, &words);
    assert_says(&scene, "run -f conf -- touch started", 1, &words);
    assert!(!scene.space.path("started").exists());

    let report: Value = serde_json::from_slice(&scene.space.output("check -f conf -o json").stdout).unwrap();
    assert_eq!((&report["ok"], &report["findings"][0]["line"]), (&json!(false), &json!(8)));
}

#[test]
fn check_names_what_an_api_server_would_refuse_and_never_quotes_a_secret() {
    let scene = Scene::new();
    let faults = [
        (secret(SECRET).replace("stringData", "data"), "bad.yaml:4: Secret/api: data.token: is not base64"),
        (secret("12").replace('\'', ""), "stringData.token: must be text"),
        (secret(SECRET).replace("name: api", "name: My_Key"), "metadata.name: is not a valid name"),
        (format!("{}---\n{}", secret(SECRET), secret(SECRET)), "bad.yaml:8: Secret/api: metadata.name: is also"),
        (secret(SECRET).replace("'}", ""), "bad.yaml:"),
        (String::new(), "hold no objects"),
    ];
    for (content, words) in faults {
        scene.space.write("bad.yaml", &content);
        assert_says(&scene, "check -f bad.yaml", 1, words);
    }
}

#[test]
fn explain_gives_both_decisions() {
    let scene = Scene::new();
    let rule = format!("name: admin, methods: [GET], port: {}, paths: [/admin], credential: api", scene.api.port());
    scene.space.write("conf/contract.yaml", &scene.contract("", &[&rule]));
    let explain = |method: &str, path| {
        let output = scene.space.output(&format!("explain -f conf -o json {method} {}", scene.url(path)));
        let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
        let (contract, credential) = (&answer["contract"], &answer["credential"]);
        json!([output.status.code(), contract["rule"], contract["code"], credential["grant"], credential["code"]])
    };
    assert_eq!(explain("get", "/items/1"), json!([0, "items", null, "spec.grants[0]", null]));
    assert_eq!(explain("GET", "/admin"), json!([1, "admin", null, null, "CREDENTIAL_DENIED"]));
    assert_eq!(explain("PUT", "/items/1"), json!([1, null, "OUT_OF_SCOPE", null, null]));
    assert_says(&scene, "explain -f conf GET https://other.test/", 1, "the session would halt");
}

#[test]
fn a_run_checks_every_contract_in_its_files_and_records_only_its_own() {
    let scene = Scene::new();
    let run = "run -f conf -f second.yaml --contract triage --state state -- true";
    scene.space.write("second.yaml", &scene.contract("mode: lax", &[]).replace("triage", "second"));
    assert_says(&scene, run, 1, "SandboxContract/second: spec.mode");

    scene.space.write("second.yaml", &scene.contract("", &[]).replace("triage", "second"));
    assert_says(&scene, run, 0, "");
    let records = text(&scene.space.output("audit calls --all --state state -o json").stdout);
    assert!(records.contains(r#""contract":"triage""#) && !records.contains(r#""contract":"second""#), "{records}");
}

#[test]
fn wrong_use_names_the_fix() {
    let scene = Scene::new();
    scene.space.write("second.yaml", &scene.contract("", &[]).replace("triage", "second"));
    let uses = [
        ("run -f conf -f second.yaml -- true", 2, "choose a contract with --contract"),
        ("run -f conf --contract third -- true", 2, "the files hold default/triage"),
        ("run -f conf --resolve api.example.test -- true", 2, "api.example.com=127.0.0.1"),
        ("run -f conf --upstream-ca second.yaml -- true", 2, "holds no PEM certificate"),
        (&format!("run -f conf --secret-env api/token={SECRET} -- true"), 2, "without a $"),
        ("run -f missing.yaml -- true", 1, "can't read missing.yaml"),
        ("run -f conf/contract.yaml -- true", 0, "hold no Credential default/api"),
        ("run -f conf -f second.yaml --contract second --state state -- true", 0, ""),
        ("explain -f conf GET api.example.test", 2, "must start with https://"),
        ("sessions --state conf", 1, "is not a state folder"),
        ("resume nobody --state state", 1, "there is no AgentSession named nobody"),
        ("revoke nothing --state state", 1, "there is no Credential named nothing"),
    ];
    for (arguments, status, words) in uses {
        assert_says(&scene, arguments, status, words);
    }
}

#[test]
fn a_table_shows_control_characters_and_doesn_t_send_them() {
    let scene = Scene::new();
    let agent = scene.run();
    let halt = format!("halt {} --state state --reason", scene.space.session()["name"].as_str().unwrap());
    assert!(scene.space.postern(&halt).arg("a\x1b[2J\nb").output().unwrap().status.success());
    assert_says(&scene, "sessions --state state", 0, r"a\u{1b}[2J\nb");
    agent.wait_for_log(r"a\u{1b}[2J\nb");
}
