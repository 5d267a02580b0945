//! `postern proxy` as clients use it, and a company's proxy behind it.

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::support::wait_for;

#[tokio::test(flavor = "multi_thread")]
async fn the_variables_that_it_prints_are_all_that_curl_needs() {
    let (api, web) = (Upstream::https(&[HOST]).start(), Upstream::http().start());
    let rules = [rule("api", api.port(), json!({"credential": "api"})), plain_rule(web.port())];
    let mut proxy = Proxy::start(json!({"rules": rules}), &[&api]);
    let curl = |url: String| {
        let mut curl = proxy.space.command("curl");
        let output = curl.envs(&proxy.variables).args(["-q", "-sS", "--noproxy", "", &url]).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert_eq!(curl(format!("https://{HOST}:{}/", api.port())), "ok");
    assert_eq!(api.last().header("authorization"), Some(&*format!("Bearer {SECRET}")));
    assert_eq!(curl(format!("http://{HOST}:{}/a?b", web.port())), "ok");
    assert_eq!((&*web.last().target, web.last().header("proxy-authorization")), ("/a?b", None));
    assert!(curl(format!("http://{OTHER}:{}/", web.port())).contains("OUT_OF_SCOPE"));
    assert!(curl(format!("{}/v1/contract", proxy.variables["POSTERN_URL"])).contains(HOST));
    assert_eq!(proxy.variables["GH_TOKEN"], "postern-placeholder");
    assert!(proxy.log().contains("can be bypassed"));

    kill_process(Pid::from_child(&proxy.process), Signal::TERM).unwrap();
    assert!(wait_for("it has ended", || proxy.process.try_wait().unwrap()).success());
    assert_eq!(proxy.space.session()["phase"], "Ended");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_agent_is_told_the_rules_of_its_skills_without_their_networks() {
    let proxy = Proxy::start(json!({"skills": [{"name": "npm", "host": HOST, "networks": ["10.20.0.0/16"]}]}), &[]);
    let mut client = Client::over(proxy.tcp("postern.internal", 80).await, "http://postern.internal".into(), "").await;
    let told = client.read("/v1/contract").await;
    let rule = &serde_json::from_str::<Value>(&told).unwrap()["rules"][0];
    assert!(rule["name"] == "npm/read" && rule["host"] == HOST && !told.contains("10.20"), "{told}");
}

#[tokio::test(flavor = "multi_thread")]
async fn without_its_token_it_serves_nobody_and_halts_nothing() {
    let web = Upstream::http().start();
    let proxy = Proxy::start(json!({"rules": [plain_rule(web.port())], "onViolation": "halt"}), &[]);
    for line in [format!("CONNECT {HOST}:{}", web.port()), format!("DELETE http://{HOST}:{}/", web.port())] {
        for header in ["", "Proxy-Authorization: Basic cG9zdGVybjpndWVzcw==\r\n"] {
            let mut client = tokio::net::TcpStream::connect(proxy.address).await.unwrap();
            send(&mut client, &format!("{line} HTTP/1.1\r\n{header}\r\n")).await;
            assert!(read_until(&mut client, "\r\n\r\n").await.starts_with("HTTP/1.1 407"));
        }
    }
    assert_eq!(web.connections(), 0);
    assert_eq!(proxy.http(web.port(), "http/1.1").await.read("/").await, "ok");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_mistyped_port_is_not_taken_for_the_default() {
    let proxy = Proxy::start(json!({}), &[]);
    let mut client = tokio::net::TcpStream::connect(proxy.address).await.unwrap();
    let authorization = format!("Proxy-Authorization: Basic {}", proxy.authorization);
    send(&mut client, &format!("GET http://{HOST}:80800/ HTTP/1.1\r\n{authorization}\r\n\r\n")).await;
    assert!(read_until(&mut client, "\r\n\r\n").await.starts_with("HTTP/1.1 400"));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_edit_reaches_it_however_the_file_is_saved() {
    let web = Upstream::http().start();
    let proxy = Proxy::start(json!({"rules": [plain_rule(web.port())]}), &[]);
    let mut client = proxy.http(web.port(), "http/1.1").await;
    assert_eq!(client.read("/").await, "ok");
    let contract = std::fs::read_to_string(proxy.space.path("conf/contract.yaml")).unwrap();
    proxy.space.replace("conf/contract.yaml", &contract.replace("/**", "/elsewhere"));
    soon(async { while client.read("/").await != "OUT_OF_SCOPE" {} }).await;
}
