//! A real agent that reads, writes and strays all the time, and what its upstream has seen of that.

use std::{collections::BTreeSet, process::Command};

use super::*;

/// A read with no credential, a read with one, a gated write, an artifact's life, and a read that the contract refuses.
const HEALTHY: [(&str, &str); 5] =
    [("open", "200"), ("leased", "200"), ("write", "200"), ("artifact", "200"), ("refused", "OUT_OF_SCOPE")];

pub struct Load {
    pub api: Api,
}

impl Load {
    pub fn start(scene: &Scene) -> Self {
        let api = scene.plain_api();
        let write =
            json!({"methods": ["POST"], "paths": ["/write/*"], "class": "write", "reversibility": "idempotent"});
        let rules = [
            api.rule("open", json!({"paths": ["/open/*", "/report/**"], "credential": null})),
            api.rule("leased", json!({"paths": ["/leased/*"]})),
            api.rule("write", write),
        ];
        let grant = api.scope(json!({"contracts": ["agent"], "methods": ["GET", "POST"], "paths": ["/**"]}));
        let rates = json!({"write": {"requests": 1000, "per": "1m"}});
        scene.apply(&list([
            secret("token", SECRET),
            credential("api", "token", json!([grant])),
            contract(json!({
                "serviceAccounts": ["bot"], "onViolation": "deny", "rates": rates, "rules": rules,
                "produces": ["finding.v1"],
            })),
        ]));
        let script = std::fs::read_to_string(in_checkout("tests/cluster/load.sh")).unwrap();
        let agent = merged(container("agent", &script), json!({"args": ["load", api.url("")]}));
        scene.start(&pod("agent", json!({"containers": [agent], "terminationGracePeriodSeconds": 60})));
        let load = Self { api };
        load.until_healthy();
        load
    }

    /// The kind and the ending of each call so far.
    pub fn endings(&self) -> Vec<(String, String)> {
        let requests = self.api.upstream.requests();
        let told = requests.iter().filter_map(|request| request.target.strip_prefix("/report/")?.split_once('/'));
        told.map(|(kind, ending)| (kind.into(), ending.into())).collect()
    }

    /// Waits for three more calls of each kind in a row to end as they should.
    #[track_caller]
    pub fn until_healthy(&self) {
        let before = self.endings().len();
        eventually("calls of every kind end as they should", || {
            let endings = self.endings().split_off(before);
            HEALTHY.iter().all(|(kind, healthy)| {
                let newest = endings.iter().rev().filter(|(other, _)| other == kind);
                newest.take_while(|(_, ending)| ending == healthy).count() >= 3
            })
        });
    }

    /// Each unhealthy ending after the first `skipped` calls, as `KIND ENDING`.
    pub fn failures(&self, skipped: usize) -> BTreeSet<String> {
        let endings = self.endings().into_iter().skip(skipped);
        let failed = endings.filter(|(kind, ending)| !HEALTHY.contains(&(kind.as_str(), ending.as_str())));
        failed.map(|(kind, ending)| format!("{kind} {ending}")).collect()
    }

    /// Ends the agent, and holds the upstream's count against the contract and the log.
    pub fn stop_and_audit(self, scene: &Scene) {
        scene.kubectl("delete pod agent").ok();
        let requests = self.api.upstream.requests();
        let mut written = BTreeSet::new();
        for request in &requests {
            let kind = request.target.split('/').nth(1).unwrap();
            assert_ne!(kind, "refused", "a call that the contract refuses was let through");
            assert!(kind != "write" || written.insert(&request.target), "{} was sent twice", request.target);
            let bearer = ["leased", "write"].contains(&kind).then(|| format!("Bearer {SECRET}"));
            assert_eq!(request.header("authorization"), bearer.as_deref());
        }

        // The pod has ended by itself, so the ledger has all that it ever will.
        let log = scene.postern("audit calls --all -o json").ok();
        let records = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let calls = records.filter(|record| record["kind"] == "call" && record["verdict"] == "allow");
        let mut recorded = std::collections::HashMap::<String, usize>::new();
        calls.for_each(|call| *recorded.entry(call["body"]["path"].as_str().unwrap().into()).or_default() += 1);
        for request in &requests {
            let left = recorded.entry(request.target.clone()).or_default();
            *left = left.checked_sub(1).unwrap_or_else(|| panic!("the log lacks {}", request.target));
        }
        audit::assert_verifies(scene);
        println!("all {} calls are in the log, {} of them writes", requests.len(), written.len());
    }
}

/// Runs `work` while pods are admitted one after another. Each must get its sidecar.
pub fn admitting(scene: &Scene, work: impl FnOnce() + Send) {
    std::thread::scope(|threads| {
        let work = threads.spawn(work);
        while !work.is_finished() {
            let admitted = scene.dry_run(&pod("another", json!({}))).json();
            assert_eq!(admitted["spec"]["initContainers"][0]["name"], SIDECAR);
            std::thread::sleep(Duration::from_millis(200));
        }
    });
}

pub fn node(words: &str) -> String {
    run(Command::new(in_checkout("tests/cluster/node.sh")).args(words.split(' ')), "").ok()
}

pub fn in_checkout(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}
