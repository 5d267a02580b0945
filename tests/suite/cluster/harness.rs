//! kubectl, a namespace for each test, agents' pods, and an upstream that they can reach.

use std::{
    fs::File,
    io::{BufRead, BufReader, Write},
    net::IpAddr,
    process::{Child, Command, Stdio},
    sync::{
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
pub use serde_json::{Value, json};

pub use crate::support::upstream::{Response, Upstream};
use crate::support::{PATIENCE, POSTERN};

/// What [`Scene::stage`] puts in the Secret.
pub const SECRET: &str = "s3cr3t-0f-the-cluster-suite-4e1f";
pub const SIDECAR: &str = "postern-sidecar";

/// A pod or a rollout can take longer than anything in one process.
const CLUSTER_PATIENCE: Duration = Duration::from_secs(120);

/// One test's namespace. Its pods are deleted when this is dropped, after their logs are shown if the test failed.
pub struct Scene {
    pub namespace: String,
    _turn: File,
}

/// How a command ended.
#[derive(Debug)]
pub struct Ran {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

/// An upstream with a name in the cluster's DNS.
pub struct Api {
    pub upstream: Upstream,
    pub host: String,
}

/// A command that is still running, and is ended when this is dropped.
pub struct Running {
    child: Child,
    lines: mpsc::Receiver<String>,
}

/// Keeps one of Postern's roles at no replicas until it is dropped.
pub struct Outage(&'static str, u32);

impl Scene {
    pub fn new() -> Self {
        Self::after(File::lock_shared)
    }

    /// For a test that disturbs Postern itself. No other runs meanwhile.
    pub fn alone() -> Self {
        Self::after(File::lock)
    }

    fn after(wait_for_turn: fn(&File) -> std::io::Result<()>) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        let turn = File::open(setting("POSTERN_TEST_KUBECONFIG")).unwrap();
        wait_for_turn(&turn).unwrap();
        loop {
            let number = NEXT.fetch_add(1, Ordering::SeqCst);
            assert!(number <= 64, "every namespace that suite.sh made is used; start a new cluster");
            let namespace = format!("test-{number}");
            if run(kubectl(&namespace).args(["create", "serviceaccount", "bot"]), "").succeeded {
                return Self { namespace, _turn: turn };
            }
        }
    }

    /// `words` is split at spaces.
    pub fn kubectl(&self, words: &str) -> Ran {
        self.kubectl_with(words, &Value::Null)
    }

    /// Gives `input` on stdin.
    pub fn kubectl_with(&self, words: &str, input: &Value) -> Ran {
        run(kubectl(&self.namespace).args(words.split_whitespace()), &input.to_string())
    }

    /// Runs `postern` on this machine, as an operator would.
    pub fn postern(&self, words: &str) -> Ran {
        let mut command = Command::new(POSTERN);
        command.env("KUBECONFIG", setting("POSTERN_TEST_KUBECONFIG"));
        run(command.args(words.split_whitespace()).args(["-n", &self.namespace]), "")
    }

    #[track_caller]
    pub fn apply(&self, object: &Value) {
        self.kubectl_with("apply -f -", object).ok();
    }

    /// What admission says, with nothing stored.
    pub fn dry_run(&self, object: &Value) -> Ran {
        self.kubectl_with("create --dry-run=server -o json -f -", object)
    }

    /// A merge patch. `words` is the object, and any flags.
    pub fn patch(&self, words: &str, patch: Value) -> Ran {
        self.kubectl_with(&format!("patch {words} --type merge --patch-file /dev/stdin"), &patch)
    }

    /// `Null` if there is none.
    pub fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {what} -o json")).stdout).unwrap_or_default()
    }

    /// Waits until the value at a JSON pointer into the object is `wanted`.
    #[track_caller]
    pub fn wait(&self, what: &str, pointer: &str, wanted: impl Into<Value>) {
        let wanted = wanted.into();
        eventually(&format!("{what} has {wanted} at {pointer}"), || self.get(what).pointer(pointer) == Some(&wanted));
    }

    /// Serves `handler` over TLS on this machine, and gives it a name in this namespace.
    pub fn api<F>(&self, handler: impl Fn(http::Request<Bytes>) -> F + Send + Sync + 'static) -> Api
    where
        F: Future<Output = Response> + Send + 'static,
    {
        let host = format!("api.{}.svc.cluster.local", self.namespace);
        let upstream = Upstream::https(&[&host]).at(node_ip(), 0).serve(handler);
        self.apply(&list([
            json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "api"}, "spec": {"clusterIP": "None"}}),
            json!({
                "apiVersion": "discovery.k8s.io/v1",
                "kind": "EndpointSlice",
                "metadata": {"name": "api", "labels": {"kubernetes.io/service-name": "api"}},
                "addressType": "IPv4",
                "endpoints": [{"addresses": [node_ip()]}],
                "ports": [{"port": upstream.port()}],
            }),
        ]));
        Api { upstream, host }
    }

    /// An [`Api`] that answers `ok`.
    pub fn plain_api(&self) -> Api {
        self.api(async |_| Response::new("ok".into()))
    }

    /// Applies Secret `token`, Credential `api` and contract `agent`, which all allow `GET /allowed/**` of `api`.
    /// `changes` is merged into the contract's spec.
    pub fn stage(&self, api: &Api, changes: Value) {
        let grant = api.scope(json!({"contracts": ["agent"]}));
        let spec = merged(json!({"serviceAccounts": ["bot"], "rules": [api.rule("read", json!({}))]}), changes);
        self.apply(&list([secret("token", SECRET), credential("api", "token", json!([grant])), contract(spec)]));
    }

    /// Starts the pod, and waits until its first container runs.
    #[track_caller]
    pub fn start(&self, pod: &Value) {
        self.apply(pod);
        self.wait(
            &format!("pod/{}", pod["metadata"]["name"].as_str().unwrap()),
            "/status/containerStatuses/0/started",
            true,
        );
    }

    /// Runs a shell script in a pod's first container.
    pub fn sh(&self, pod: &str, script: &str) -> Ran {
        run(&mut self.exec(pod, script), "")
    }

    pub fn spawn(&self, pod: &str, script: &str) -> Running {
        Running::new(&mut self.exec(pod, script))
    }

    /// The body that the pod `agent` gets, or the code of Postern's refusal.
    #[track_caller]
    pub fn curl(&self, arguments: &str) -> String {
        let ran = self.sh("agent", &format!("curl -sS --max-time 30 {arguments}"));
        let refusal: Value = serde_json::from_str(&ran.stdout).unwrap_or_default();
        refusal["error"]["code"].as_str().map_or(ran.stdout + &ran.stderr, String::from)
    }

    /// The name of a pod's session, once it has one.
    #[track_caller]
    pub fn session_of(&self, pod: &str) -> String {
        let uid = self.get(&format!("pod/{pod}"))["metadata"]["uid"].clone();
        let name = postern::api::session_name(pod, uid.as_str().unwrap());
        self.wait(&format!("session/{name}"), "/spec/pod/uid", uid);
        name
    }

    /// A token such as the pod's sidecar holds for `role`, got as its kubelet would get it.
    #[track_caller]
    pub fn sidecar_token(&self, pod: &str, role: &str) -> String {
        let node = self.get(&format!("pod/{pod}"))["spec"]["nodeName"].clone();
        let uid = self.get(&format!("pod/{pod}"))["metadata"]["uid"].clone();
        let kubelet = format!("--as system:node:{} --as-group system:nodes", node.as_str().unwrap());
        let bound =
            format!("--bound-object-kind Pod --bound-object-name {pod} --bound-object-uid {}", uid.as_str().unwrap());
        self.kubectl(&format!("create token bot --audience postern.dev/{role} {bound} {kubelet}")).ok()
    }

    /// The logs of the pod's sidecar and of Postern's roles.
    pub fn logs(&self, pod: &str) -> String {
        let roles = self.kubectl("logs -n postern -l app.kubernetes.io/name=postern --tail -1").ok();
        roles + &self.kubectl(&format!("logs {pod} -c {SIDECAR}")).ok()
    }

    fn exec(&self, pod: &str, script: &str) -> Command {
        let mut command = kubectl(&self.namespace);
        command.args(["exec", "--quiet", pod, "--", "sh", "-c", script]);
        command
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for look in ["get pods,postern,events", "logs -l postern.dev/contract --all-containers --prefix --tail 25"]
            {
                let Ran { stdout, stderr, .. } = self.kubectl(look);
                eprintln!("kubectl -n {} {look}\n{stdout}\n{stderr}", self.namespace);
            }
        }
        self.kubectl("delete jobs,pods --all --wait=false");
    }
}

impl Ran {
    /// Its stdout.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.succeeded, "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    pub fn refused(&self, words: &str) {
        assert!(!self.succeeded && self.stderr.contains(words), "expected a refusal with {words:?}, but: {self:#?}");
    }
}

impl Api {
    pub fn url(&self, path: &str) -> String {
        format!("https://{}:{}{path}", self.host, self.upstream.port())
    }

    /// The fields that cover `GET /allowed/**` in a rule or a grant, with `changes` merged in.
    pub fn scope(&self, changes: Value) -> Value {
        let scope = json!({
            "methods": ["GET"],
            "host": self.host,
            "port": self.upstream.port(),
            "paths": ["/allowed/**"],
            "networks": [format!("{}/32", node_ip())],
            "caBundle": self.upstream.ca_pem,
        });
        merged(scope, changes)
    }

    /// A rule with the Credential `api`.
    pub fn rule(&self, name: &str, changes: Value) -> Value {
        merged(self.scope(json!({"name": name, "credential": "api"})), changes)
    }
}

impl Running {
    pub fn new(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (stdout, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
        std::thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self { child, lines }
    }

    /// Reads up to the first line that has `words`, and gives every line read.
    #[track_caller]
    pub fn until(&self, words: &str) -> Vec<String> {
        let (deadline, mut read) = (Instant::now() + PATIENCE, Vec::<String>::new());
        while !read.last().is_some_and(|line| line.contains(words)) {
            let line = self.lines.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            assert!(line.is_ok() && Instant::now() < deadline, "no line had {words:?}; the last was {:?}", read.last());
            read.extend(line);
        }
        read
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Outage {
    /// Needs [`Scene::alone`].
    pub fn of(role: &'static str) -> Self {
        let replicas = at_home(&format!("get deployment/postern-{role} -o jsonpath={{.spec.replicas}}")).ok();
        let outage = Self(role, replicas.parse().unwrap());
        outage.scale(0);
        let pods = format!("get pods -o name -l app.kubernetes.io/component={role}");
        eventually("its pods are gone", || at_home(&pods).ok().is_empty());
        outage
    }

    fn scale(&self, replicas: u32) {
        at_home(&format!("scale deployment/postern-{} --replicas {replicas}", self.0)).ok();
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        self.scale(self.1);
        at_home(&format!("rollout status deployment/postern-{} --timeout 2m", self.0)).ok();
        // Its Service leads to it a moment after it is ready.
        let probe = contract(json!({})).to_string();
        let admits = || run(kubectl("default").args(["create", "--dry-run=server", "-f", "-"]), &probe).succeeded;
        eventually("admission answers", admits);
    }
}

pub fn kubectl(namespace: &str) -> Command {
    let mut command = Command::new("kubectl");
    command.args(["--kubeconfig", &setting("POSTERN_TEST_KUBECONFIG"), "--namespace", namespace]);
    command
}

/// kubectl in Postern's own namespace.
pub fn at_home(words: &str) -> Ran {
    run(kubectl("postern").args(words.split_whitespace()), "")
}

pub fn run(command: &mut Command, input: &str) -> Ran {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // Not every command reads it.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
    Ran { succeeded: output.status.success(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// Like `wait_until`, at a pace that suits a condition which runs kubectl.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + CLUSTER_PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(400));
    }
}

/// A pod that idles under the contract `agent`, as the ServiceAccount `bot`. `changes` is merged into its spec.
pub fn pod(name: &str, changes: Value) -> Value {
    let idle = container("agent", "trap exit TERM; sleep 3600 & wait");
    let spec = json!({"serviceAccountName": "bot", "terminationGracePeriodSeconds": 10, "containers": [idle]});
    let metadata = json!({"name": name, "labels": {"postern.dev/contract": "agent"}});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": merged(spec, changes)})
}

pub fn unlabelled(pod: Value) -> Value {
    merged(pod, json!({"metadata": {"labels": null}}))
}

pub fn container(name: &str, script: &str) -> Value {
    json!({"name": name, "image": setting("CLUSTER_TEST_IMAGE"), "command": ["sh", "-c", script]})
}

/// A Job whose pods are like [`pod`]'s.
pub fn job(name: &str, retries: u32, changes: Value) -> Value {
    let pod = pod(name, merged(changes, json!({"restartPolicy": "Never"})));
    let template = json!({"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]});
    let spec = json!({"backoffLimit": retries, "template": template});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec})
}

/// The contract `agent`.
pub fn contract(spec: Value) -> Value {
    resource("SandboxContract", "agent", spec)
}

pub fn credential(name: &str, secret: &str, grants: Value) -> Value {
    let source = json!({"secret": {"name": secret, "key": "value"}});
    let spec = json!({"source": source, "inject": {"bearer": {}}, "placeholderEnv": ["API_TOKEN"], "grants": grants});
    resource("Credential", name, spec)
}

pub fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "postern.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn secret(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"value": value}})
}

pub fn list(items: impl IntoIterator<Item = Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": Value::from_iter(items)})
}

pub fn merged(mut value: Value, changes: Value) -> Value {
    json_patch::merge(&mut value, &changes);
    value
}

pub fn node_ip() -> IpAddr {
    setting("CLUSTER_NODE_IP").parse().unwrap()
}

pub fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run this suite with tests/cluster/run.sh"))
}
