//! The ledger alone, asked directly, as a sidecar that checks nothing would ask.

use std::{fs::File, process::Command};

use axum::{Router, extract::Request, middleware::map_request};
use futures_util::future::join_all;
use postern::{
    api::{API_VERSION, Code, Refusal},
    ledger::{Config, Ledger, Location},
    objects::{
        Key, Objects,
        local::{Local, StateFolder},
    },
    schema::LARGEST_ARTIFACT,
    wire::{Caller, Client, Role, Sidecar, blackboard::*, ledger::EXPORT},
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Handle;

use crate::{
    hand_offs::{faulty_finding, finding, note_schema},
    support::{PATIENCE, POSTERN},
};

pub struct Board {
    state: TempDir,
    store: Local,
    pub ledger: Ledger,
    router: Router,
    _alive: File,
}

impl Board {
    /// On SQLite, unless there is a `database`.
    pub async fn open(database: Option<Location>) -> Self {
        let state = TempDir::new().unwrap();
        let folder = StateFolder::create(state.path()).unwrap();
        let (run, _alive) = folder.begin_run("test").unwrap();
        let store = Local::for_run(folder, run);
        store.declare(objects(None)).unwrap();
        let config = Config::in_folder(state.path()).await.unwrap();
        let ledger = Ledger::open(Config { database: database.unwrap_or(config.database), ..config }).await.unwrap();
        Self { router: ledger.router_with_blackboard(&Objects::new(store.clone())), ledger, state, store, _alive }
    }

    fn client(&self, caller: Caller) -> Client {
        Client::in_process(Role::Ledger, self.router.clone(), caller, Handle::current())
    }

    fn agent_in(&self, namespace: &str, contract: &str, account: &str) -> Client {
        let (session, service_account) = (Key::new(namespace, "pod"), Some(account.into()));
        self.client(Caller::Sidecar(Sidecar { session, contract: contract.into(), service_account }))
    }

    fn agent(&self, contract: &str) -> Client {
        self.agent_in("default", contract, "bot")
    }

    /// A session whose every request has this id.
    fn repeating(&self, contract: &str, (sender, number): (i64, i64)) -> Client {
        let router = self.router.clone().layer(map_request(move |mut request: Request| {
            request.headers_mut().insert(CHANGE_ID, json!(ChangeId { sender, number }).to_string().parse().unwrap());
            std::future::ready(request)
        }));
        let sidecar =
            Sidecar { session: Key::new("default", contract), contract: contract.into(), service_account: None };
        Client::in_process(Role::Ledger, router, Caller::Sidecar(sidecar), Handle::current())
    }

    pub async fn write(&self, contract: &str, path: &str, artifact: impl ToString) -> Result<Listed, Refusal> {
        self.agent(contract).post_bytes(&format!("{WRITE}/{path}"), artifact.to_string().into()).await
    }

    async fn read(&self, contract: &str, path: &str) -> Result<String, Code> {
        self.agent(contract).post::<Artifact>(READ, &path).await.map(|found| found.text).map_err(|refusal| refusal.code)
    }

    async fn list(&self, contract: &str, listing: Value) -> Vec<String> {
        let page: Page<Listed> = self.agent(contract).post(LIST, &listing).await.unwrap();
        page.artifacts.into_iter().map(|listed| listed.path).collect()
    }

    async fn judge(&self, old: Option<Value>, new: Value) -> String {
        let offer = json!({"namespace": "default", "name": "note.v1", "old": old, "new": new});
        self.client(Caller::Role(Role::Controller)).post::<Vec<String>>(JUDGE, &offer).await.unwrap().join("\n")
    }

    /// Declares these objects and waits until the ledger has seen them, which a schema named `marker` shows.
    async fn declare(&self, note: Option<Value>, marker: &str) {
        let schema: Value = note_schema(1).to_string().replace("note.v1", marker).parse().unwrap();
        let mut all = objects(note);
        all.push(object("default", "ArtifactSchema", marker, json!({"schema": schema})));
        self.store.declare(all).unwrap();
        let trial = json!({"text": json!({"schema": marker, "producedBy": "a", "text": ""}).to_string()});
        let seen = async {
            while !self.agent("scout").post::<Value>(VALIDATE, &trial).await.unwrap().is_null() {
                tokio::task::yield_now().await;
            }
        };
        tokio::time::timeout(PATIENCE, seen).await.unwrap();
    }
}

pub fn object(namespace: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec})
}

fn objects(note: Option<Value>) -> Vec<Value> {
    let contracts = [
        ("default", "scout", json!({"produces": ["finding.v1", "note.v1"]})),
        ("default", "rival", json!({"produces": ["finding.v1"], "artifactQuota": {"count": 3, "bytes": 1000}})),
        ("default", "fixer", json!({"consumes": ["plan.v1", "finding.v1"]})),
        ("default", "paused", json!({"consumes": ["finding.v1"], "suspended": true})),
        ("other", "fixer", json!({"consumes": ["finding.v1"]})),
    ];
    let contracts = contracts.into_iter().map(|(namespace, name, mut spec)| {
        spec["serviceAccounts"] = json!(["bot"]);
        object(namespace, "SandboxContract", name, spec)
    });
    contracts.chain(note.map(|note| object("default", "ArtifactSchema", "note.v1", json!({"schema": note})))).collect()
}

pub async fn only_a_valid_artifact_of_its_own_is_stored(board: &Board) {
    let plan = json!({"schema": "plan.v1", "producedBy": "scout"});
    let repeated = finding("scout").to_string().replacen('{', "{\"producedBy\": \"rival\",", 1);
    for (artifact, code, part) in [
        (
            faulty_finding("scout").to_string(),
            Code::InvalidArgument,
            "#: missing required property \"failureScenario\"",
        ),
        (finding("rival").to_string(), Code::InvalidArgument, "#/producedBy: must equal \"scout\""),
        (repeated, Code::InvalidArgument, "repeated key \"producedBy\""),
        (json!({"schema": "x.v1"}).to_string(), Code::InvalidArgument, "the known ones are adr.v1"),
        (plan.to_string(), Code::OutOfScope, "may not produce plan.v1; it produces finding.v1, note.v1"),
        (format!("{}{}", finding("scout"), " ".repeat(LARGEST_ARTIFACT)), Code::TooLarge, "at most 1048576 bytes"),
    ] {
        let refusal = board.write("scout", "bad.json", artifact).await.unwrap_err();
        assert!(refusal.code == code && refusal.message.contains(part), "{refusal}");
    }
    for path in ["a/../b", "a//b", "a%20b", "a%00"] {
        assert_eq!(board.write("scout", path, finding("scout")).await.unwrap_err().code, Code::InvalidArgument);
    }
    assert_eq!(board.list("scout", json!({})).await, [""; 0]);
}

pub async fn only_a_consumer_in_the_namespace_reads(board: &Board) {
    let text = format!("{:#}\n", finding("scout"));
    board.write("scout", "wave/1.json", &text).await.unwrap();
    assert_eq!(board.read("fixer", "wave/1.json").await.as_ref(), Ok(&text));
    assert_eq!(board.read("scout", "wave/1.json").await.as_ref(), Ok(&text));
    assert_eq!(board.read("rival", "wave/1.json").await, Err(Code::OutOfScope));
    assert_eq!(board.read("paused", "wave/1.json").await, Err(Code::SessionHalted));
    assert_eq!(board.read("absent", "wave/1.json").await, Err(Code::PolicyUnavailable));
    assert_eq!(board.list("fixer", json!({"prefix": "wave/", "schema": "finding.v1"})).await, ["wave/1.json"]);
    for (contract, listing) in
        [("rival", json!({})), ("fixer", json!({"prefix": "w_"})), ("fixer", json!({"schema": "plan.v1"}))]
    {
        assert_eq!(board.list(contract, listing).await, [""; 0]);
    }
    for (client, route, code) in [
        (board.agent_in("other", "fixer", "bot"), READ, Code::NotFound),
        (board.agent_in("default", "fixer", "stranger"), READ, Code::PolicyUnavailable),
        (board.agent("rival"), READ_ANY, Code::CredentialDenied),
        (board.client(Caller::Reader { namespace: "other".into() }), READ_ANY, Code::NotFound),
        (board.client(Caller::Reader { namespace: "default".into() }), REMOVE, Code::CredentialDenied),
    ] {
        assert_eq!(client.post::<Value>(route, &"wave/1.json").await.unwrap_err().code, code, "{route}");
    }
}

pub async fn owners_and_quotas_hold_in_a_race(board: &Board) {
    let rivals = ["scout", "rival", "scout", "rival"].map(|name| board.write(name, "contested", finding(name)));
    let mut winners: Vec<_> = join_all(rivals).await.into_iter().flatten().map(|listed| listed.produced_by).collect();
    winners.dedup();
    let [owner] = &winners[..] else { panic!("{winners:?}") };
    let loser = if owner == "scout" { "rival" } else { "scout" };
    assert_eq!(board.agent(loser).post::<()>(REMOVE, &"contested").await.unwrap_err().code, Code::OutOfScope);
    assert_eq!(board.read("fixer", "contested").await, Ok(finding(owner).to_string()));
    board.agent(owner).post::<()>(REMOVE, &"contested").await.unwrap();

    let writes = ["q/1", "q/2", "q/3", "q/4", "q/5", "q/6"].map(|path| board.write("rival", path, finding("rival")));
    let kept: Vec<_> = join_all(writes).await.into_iter().flatten().map(|listed| listed.path).collect();
    assert_eq!((kept.len(), &board.list("rival", json!({})).await), (3, &kept));
    board.write("rival", &kept[0], finding("rival")).await.expect("a replacement takes no new place");
    let padded = format!("{:1000}", finding("rival").to_string());
    assert_eq!(board.write("rival", &kept[0], padded).await.unwrap_err().code, Code::TooLarge);
    assert_eq!(board.read("rival", &kept[0]).await, Ok(finding("rival").to_string()));
}

pub async fn a_repeated_change_is_made_once_and_undoes_no_later_one(board: &Board) {
    let version = |contract: &str, title: &str| finding(contract).to_string().replace("Tokens are logged", title);
    let write = async |contract, id, title| {
        let (client, route) = (board.repeating(contract, id), format!("{WRITE}/once"));
        client.post_bytes::<Listed>(&route, version(contract, title).into()).await.map_err(|refusal| refusal.code)
    };
    let remove = async |id| board.repeating("scout", id).post::<()>(REMOVE, &"once").await.map_err(|it| it.code);
    let records = async || {
        let export = board.client(Caller::Reader { namespace: "default".into() }).open(EXPORT).await.unwrap();
        let export = axum::body::to_bytes(export, usize::MAX).await.unwrap();
        String::from_utf8_lossy(&export).matches(r#""kind":"artifact""#).count()
    };
    board.write("scout", "once", finding("scout")).await.unwrap();
    let before = records().await;

    // One sender removes it, and another finds nothing to remove.
    assert_eq!([remove((1, 1)).await, remove((2, 1)).await], [Ok(()); 2]);
    let copies = join_all([(); 4].map(|()| write("scout", (3, 1), "The first title"))).await;
    assert!(copies[0].is_ok() && copies.iter().all(|copy| *copy == copies[0]), "{copies:?}");
    write("scout", (4, 3), "The second title").await.unwrap();
    board.ledger.trim().await.unwrap();
    assert_eq!(write("scout", (3, 1), "The first title").await, copies[0]);
    assert_eq!([remove((1, 1)).await, remove((2, 1)).await], [Ok(()); 2]);
    assert_eq!(write("scout", (3, 1), "\"no longer admissible").await, copies[0]);
    // Their sender gave up on these before the ledger ever saw them.
    assert_eq!(write("scout", (4, 1), "A late title").await, Err(Code::InvalidRequest));
    assert_eq!(remove((4, 2)).await, Err(Code::InvalidRequest));
    assert_eq!(board.read("scout", "once").await, Ok(version("scout", "The second title")));

    // An id is its session's own, and what was refused stays refused.
    assert_eq!(write("rival", (3, 1), "A rival's title").await, Err(Code::OutOfScope));
    remove((4, 4)).await.unwrap();
    assert_eq!(write("rival", (3, 1), "A rival's title").await, Err(Code::OutOfScope));
    assert_eq!(board.read("scout", "once").await, Err(Code::NotFound));
    assert_eq!(records().await - before, 4);
}

pub async fn a_deleted_schema_cannot_come_back_narrower(board: &Board) {
    let dangling: Value = note_schema(9).to_string().replace("finding.v1.", "later.v1.").parse().unwrap();
    assert_eq!(board.judge(None, dangling.clone()).await, "");
    assert_eq!(board.judge(Some(dangling), note_schema(1)).await, "", "it was never published");
    assert!(board.judge(Some(note_schema(9)), note_schema(8)).await.contains("lowered from 9 to 8"));

    board.declare(Some(note_schema(5)), "one.v1").await;
    board.declare(None, "two.v1").await;
    assert!(board.judge(None, note_schema(4)).await.contains("lowered from 5 to 4"));
    assert_eq!(board.judge(None, note_schema(6)).await, "");

    // As if admission were switched off.
    board.declare(Some(note_schema(1)), "three.v1").await;
    let note = |text| json!({"schema": "note.v1", "producedBy": "scout", "text": text});
    board.write("scout", "note", note("12345")).await.unwrap();
    assert!(board.write("scout", "note", note("123456")).await.unwrap_err().message.contains("longer than 5"));
    let offer = json!({"namespace": "default", "name": "note.v1", "new": {}});
    assert_eq!(board.agent("scout").post::<Value>(JUDGE, &offer).await.unwrap_err().code, Code::CredentialDenied);
}

#[tokio::test]
async fn an_invalid_or_foreign_write_stores_nothing() {
    only_a_valid_artifact_of_its_own_is_stored(&Board::open(None).await).await;
}

#[tokio::test]
async fn reading_takes_consumes() {
    only_a_consumer_in_the_namespace_reads(&Board::open(None).await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_writers_keep_to_owners_and_quotas() {
    owners_and_quotas_hold_in_a_race(&Board::open(None).await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_is_safe_to_send_again() {
    a_repeated_change_is_made_once_and_undoes_no_later_one(&Board::open(None).await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_has_only_so_many_senders_remembered() {
    let board = Board::open(None).await;
    let remove = async |id| board.repeating("scout", id).post::<()>(REMOVE, &"absent").await.map_err(|it| it.code);
    for sender in 0..256 {
        remove((sender, 1)).await.unwrap();
    }
    assert_eq!(remove((256, 1)).await, Err(Code::RateLimited));
    assert_eq!(remove((0, 2)).await, Ok(()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_published_schema_outlives_its_object() {
    a_deleted_schema_cannot_come_back_narrower(&Board::open(None).await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn people_list_read_and_sweep_more_than_a_page() {
    let board = Board::open(None).await;
    let mut artifact = finding("scout");
    artifact["title"] = "\u{9b}2J".into();
    for n in 0..=PAGE {
        board.write("scout", &format!("f/{n}"), &artifact).await.unwrap();
    }
    let postern = |line: &str| {
        let output =
            Command::new(POSTERN).args(line.split(' ')).arg("--state").arg(board.state.path()).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    assert_eq!(postern("artifacts").1.matches("finding.v1").count(), PAGE + 1);
    assert_eq!(postern("artifacts f/7 -o json"), (0, format!("{artifact}\n")));
    assert!(postern("artifacts f/7").1.contains(r"\u{9b}2J"));
    assert_eq!(postern("artifacts absent").0, 1);
    assert_eq!(postern("audit export").1.matches(r#""kind":"artifact""#).count(), PAGE + 1);
    assert_eq!(postern("doctor"), (0, format!("{} artifacts checked, 0 invalid\n", PAGE + 1)));

    let url = format!("sqlite:{}", Config::folder(board.state.path()).join("ledger.db").display());
    let damage =
        sqlx::query("UPDATE artifacts SET body = $1 WHERE path = 'f/99'").bind(faulty_finding("scout").to_string());
    damage.execute(&sqlx::AnyPool::connect(&url).await.unwrap()).await.unwrap();
    let (status, report) = postern("doctor");
    assert!(status == 1 && report.starts_with("default/f/99: 2 violations of finding.v1\n"), "{report}");
}
