//! The issuer, asked for a skill's call by a sidecar that ignores the skill's mode.

use futures_util::StreamExt;
use postern::{
    api::{Code, Skill, digest_of_bytes},
    policy::{Call, Inspected},
    skill::Standing,
    wire::{
        HEARTBEAT,
        issue::{ATTEST, Ask, Facts, Filing, GATE, LEASE, Leased, PlanStatus, Ruling, Versions, WATCH},
    },
};

use super::{
    replicas::{declare, two_issuers},
    *,
};

fn call_of(scene: &Scene, tool: &str) -> Ask {
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool}}).to_string();
    let (payload_hash, payload_length) = (digest_of_bytes(body.as_bytes()), body.len() as u64);
    let facts = Facts {
        request_id: tool.into(),
        policy: "an edition in which every skill is allowed".into(),
        call: Call::from_url("POST", &scene.url("/mcp")).unwrap(),
        body: Some(Inspected::new(Some("application/json".into()), false, body.into(), true).into()),
    };
    Ask { facts, headers: Vec::new(), payload_hash, payload_length, evidence: None, refused: None }
}

#[test]
fn the_issuer_refuses_a_blocked_skill_and_holds_a_quarantined_one() {
    let scene = Scene::new(json!([]));
    let mcp = json!({"tools": [{"name": "get_*", "class": "read"}]});
    let rule = json!({"name": "mcp", "host": HOST, "port": scene.api.port(), "credential": "api", "mcp": mcp});
    scene.set("SandboxContract", "agent", json!({"rules": [rule]}));
    scene.set_grant(json!({"methods": null, "mcp": mcp}));
    scene.set("Skill", "fine", json!({"allowedTools": ["get_fine"]}));
    scene.set("Skill", "held", json!({"allowedTools": ["get_held"], "source": "registry"}));
    scene.set("Skill", "bad", json!({"allowedTools": ["get_bad"], "tools": ["Bash"]}));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let (_roles, [issuer, _]) = two_issuers(&scene).await;
        let lease = async |tool| issuer.post::<Leased>(LEASE, &call_of(&scene, tool).facts).await;
        let gate = async |tool| issuer.post::<Ruling>(GATE, &call_of(&scene, tool)).await.unwrap_err();

        let Ok(Leased::Lease(fine)) = lease("get_fine").await else { panic!("the allowed tool has no lease") };
        assert_eq!(fine.issued.credential, "api");
        let (leased, gated) = tokio::join!(lease("get_bad"), gate("get_bad"));
        assert_eq!([leased.unwrap_err().code, gated.code], [Code::SkillBlocked; 2]);

        let held = async |tool| {
            assert!(matches!(lease(tool).await, Ok(Leased::NeedsGate)), "{tool}");
            let mut refusal = gate(tool).await;
            if let Some(record) = refusal.details.get("attestation") {
                let filing =
                    Filing { request_id: tool.into(), record: serde_json::from_value(record.clone()).unwrap() };
                issuer.post::<PlanStatus>(ATTEST, &filing).await.unwrap();
                refusal = gate(tool).await;
            }
            refusal.code
        };
        assert_eq!(
            tokio::join!(held("get_held"), held("get_unknown")),
            (Code::ApprovalRequired, Code::ApprovalRequired)
        );
    });
}

#[test]
fn the_credential_of_a_skill_that_arrives_late_is_watched_before_the_next_heartbeat() {
    let scene = Scene::new(json!([]));
    let rule = json!({"name": "read", "methods": ["GET"], "host": HOST, "paths": ["/a"], "credential": "api"});
    let spec = json!({"rules": [rule]});
    let digest = Standing::of(&Skill::new("later", serde_json::from_value(spec.clone()).unwrap())).digest;
    scene.set("SandboxContract", "agent", json!({"skills": [{"name": "later", "digest": digest}]}));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let ((store, _roles), [issuer, _]) = two_issuers(&scene).await;
        // It waits until the issuer has seen the objects.
        let _ = issuer.post::<Leased>(LEASE, &call_of(&scene, "any").facts).await;
        let mut stream = Box::pin(issuer.subscribe::<Versions>(WATCH).await.unwrap());
        assert!(stream.next().await.unwrap().unwrap().unwrap().is_empty());
        scene.set("Skill", "later", spec);
        declare(&scene, &store);
        let versions = tokio::time::timeout(HEARTBEAT / 2, stream.next()).await.unwrap();
        assert!(versions.unwrap().unwrap().unwrap().contains_key("api"));
    });
}
