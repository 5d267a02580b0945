//! Follows the controller's word on the session, and holds a halt of the sidecar's own until the controller has it.
//!
//! Both are kept on disk, so a restart neither lifts a halt nor needs the controller.

#[cfg(test)]
mod tests;
mod view;

use std::{
    fs, io,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use self::view::View;
use crate::{
    api::{Code, Halt},
    call::Standing,
    sync::lock,
    telemetry::clock,
    wire::{
        Client, Followed, issue,
        session::{self, Report, State, Update},
    },
};

const LATCH_FILE: &str = "halt.json";
const STATE_FILE: &str = "state.json";
const POLICY_FILE: &str = "policy.json";
/// After a restart, the saved policy may be outdated, so the controller gets this long to answer first.
const WAIT_FOR_CONTROLLER: Duration = Duration::from_secs(2);
const REPEAT_REPORT: Duration = Duration::from_millis(500);

pub(super) struct Session {
    folder: PathBuf,
    standing: Arc<Standing>,
    controller: Client,
    issuer: Client,
    view: Mutex<View>,
    to_report: Notify,
}

impl Session {
    pub fn open(folder: PathBuf, standing: Arc<Standing>, controller: Client, issuer: Client) -> io::Result<Arc<Self>> {
        fs::create_dir_all(&folder)?;
        let (state, latch) = (load(folder.join(STATE_FILE)), load(folder.join(LATCH_FILE)));
        let view = View {
            // A file that can't be read may have held a halt.
            latch: if state.is_err() {
                Some(unreadable_halt())
            } else {
                latch.unwrap_or_else(|_| Some(unreadable_halt()))
            },
            state: state.ok().flatten().unwrap_or_default(),
            policy: standing.policy(),
            unreported_generation: None,
            heard: fs::metadata(folder.join(POLICY_FILE)).and_then(|file| file.modified()).unwrap_or(SystemTime::now()),
            connected: false,
            confusion: None,
            left_with_issuer: None,
            settled: false,
            termination_log: None,
        };
        let session = Self { folder, standing, controller, issuer, view: Mutex::new(view), to_report: Notify::new() };
        session.change(|_| {});
        Ok(Arc::new(session))
    }

    pub async fn run(self: Arc<Self>) {
        let give_up = async {
            sleep(WAIT_FOR_CONTROLLER).await;
            self.use_saved_policy();
        };
        tokio::join!(self.controller.follow(session::WATCH, |followed| self.hear(followed)), self.report(), give_up);
    }

    pub fn halt(&self, halt: Halt) {
        self.change(|view| {
            if view.latch.is_none() && !view.state.halted {
                self.save(LATCH_FILE, &halt);
                view.latch = Some(halt);
                view.write_termination_log();
            }
        });
        self.to_report.notify_one();
    }

    pub fn name(&self) -> String {
        lock(&self.view).state.session.clone()
    }

    pub fn policy_age(&self) -> Duration {
        lock(&self.view).heard.elapsed().unwrap_or_default()
    }

    pub fn is_settled(&self) -> bool {
        lock(&self.view).settled
    }

    pub fn started(&self) -> Result<(), String> {
        match self.standing.policy() {
            Err(refusal) if refusal.code != Code::SessionHalted => Err(refusal.exact_cause().into()),
            _ => Ok(()),
        }
    }

    /// A Job's next pod inherits a halt only if the controller heard of it.
    pub async fn until_halt_is_reported(&self) {
        let reported = self.standing.until(|| lock(&self.view).unsent_halt().is_none());
        let _ = timeout(Duration::from_secs(5), reported).await;
    }

    pub fn leave_halts_in(&self, file: PathBuf) {
        let mut view = lock(&self.view);
        view.termination_log = Some(file);
        view.write_termination_log();
    }

    /// For when [`run`](Self::run) has ended.
    pub async fn deliver_halt(&self) {
        let Some(halt) = lock(&self.view).unsent_halt() else { return };
        while self.controller.post::<()>(session::REPORT, &Report::Halted(halt.clone())).await.is_err() {
            if self.leave_with_issuer().await {
                return;
            }
            sleep(REPEAT_REPORT).await;
        }
        self.change(|view| {
            view.state.halted = true;
            view.latch = None;
            view.write_termination_log();
        });
    }

    /// The pod may be deleted before the controller is back. Says whether the issuer has the halt.
    async fn leave_with_issuer(&self) -> bool {
        let Some(halt) = lock(&self.view).unsent_halt() else { return true };
        let is_taken = self.issuer.post::<()>(issue::HALT, &halt).await.is_ok();
        if is_taken {
            self.change(|view| view.left_with_issuer = Some(halt.id));
        }
        is_taken
    }

    /// Messages come as JSON, since one that this version can't read must not pass for a broken stream.
    fn hear(&self, followed: Followed<Value>) {
        match followed {
            Followed::Message(message) => {
                let is_policy = message.get("policy").is_some();
                match serde_path_to_error::deserialize(message) {
                    Ok(Update::State(state)) => self.change(|view| self.take_state(view, state)),
                    Ok(Update::Policy(policy)) => self.hear_policy(policy),
                    Err(error) => {
                        let why = format!("this version of the sidecar doesn't understand the controller: {error}");
                        if !is_policy {
                            lock(&self.view).confusion = Some(why.clone());
                        }
                        self.hear_policy(Err(why));
                    }
                }
            }
            Followed::Heartbeat => {
                lock(&self.view).heard = SystemTime::now();
                // The file's time is how a restarted sidecar knows the policy's age.
                let _ =
                    fs::File::open(self.folder.join(POLICY_FILE)).and_then(|file| file.set_modified(SystemTime::now()));
            }
            Followed::Lost(why) => self.change(|view| {
                if std::mem::take(&mut view.connected) {
                    tracing::warn!("lost the controller: {why}");
                }
                view.expire_policy();
                view.policy = view.policy.clone().map_err(|refusal| refusal.because(why));
            }),
        }
    }

    fn hear_policy(&self, policy: Result<session::Policy, String>) {
        let policy = lock(&self.view).confusion.clone().map_or(policy, Err);
        self.save(POLICY_FILE, &policy);
        self.change(|view| {
            view.unreported_generation = view.take_policy(policy);
            (view.heard, view.connected) = (SystemTime::now(), true);
        });
        self.to_report.notify_one();
    }

    fn take_state(&self, view: &mut View, state: State) {
        view.confusion = None;
        let saved = self.save(STATE_FILE, &state);
        if view.latch.as_ref().is_some_and(|latch| state.last_halt.as_ref().is_some_and(|last| last.id == latch.id)) {
            view.latch = None;
            view.write_termination_log();
            if saved {
                let _ = fs::remove_file(self.folder.join(LATCH_FILE));
            }
        }
        view.state = state;
    }

    fn use_saved_policy(&self) {
        self.change(|view| {
            if let (false, Ok(Some(policy))) = (view.settled, load(self.folder.join(POLICY_FILE))) {
                view.take_policy(policy);
                view.expire_policy();
            }
            view.settled = true;
        });
    }

    async fn report(&self) {
        loop {
            let (latch, generation) = {
                let view = lock(&self.view);
                (view.latch.clone(), view.unreported_generation)
            };
            let Some(report) = latch.map(Report::Halted).or(generation.map(Report::Enforcing)) else {
                self.to_report.notified().await;
                continue;
            };
            match (self.controller.post::<()>(session::REPORT, &report).await, report) {
                (Ok(()), Report::Enforcing(sent)) => {
                    lock(&self.view).unreported_generation.take_if(|now| *now == sent);
                }
                // A halt counts as reported only once the stream shows it.
                (sent, _) => {
                    if sent.is_err() {
                        self.leave_with_issuer().await;
                    }
                    let _ = timeout(REPEAT_REPORT, self.to_report.notified()).await;
                }
            }
        }
    }

    /// Edits the view, and makes it the standing.
    fn change(&self, edit: impl FnOnce(&mut View)) {
        let mut view = lock(&self.view);
        edit(&mut view);
        let policy = if view.latch.is_some() || view.state.halted { Err(view.halted()) } else { view.policy.clone() };
        self.standing.set_policy(policy);
    }

    fn save(&self, name: &str, value: &impl Serialize) -> bool {
        let (path, draft) = (self.folder.join(name), self.folder.join("draft"));
        let saved = fs::write(&draft, serde_json::json!(value).to_string()).and_then(|()| fs::rename(draft, &path));
        if let Err(error) = &saved {
            tracing::error!("can't write {}: {error}", path.display());
            // What is there is outdated. With no policy saved, a restart waits for the controller.
            let _ = fs::remove_file(self.folder.join(POLICY_FILE));
        }
        saved.is_ok()
    }
}

fn load<T: DeserializeOwned>(path: PathBuf) -> io::Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => Ok(Some(serde_json::from_slice(&read?)?)),
    }
}

fn unreadable_halt() -> Halt {
    let (id, reason) =
        (crate::call::RequestId::next().as_str().into(), "the sidecar's saved state is unreadable".into());
    Halt { id, time: clock::now(), reason, call: None, code: None }
}
