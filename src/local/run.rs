//! `postern run`: the roles round one confined command.

use std::{ffi::OsString, fs, panic::resume_unwind, path::PathBuf, thread};

use anyhow::{Context, bail};
use k8s_openapi::api::core::v1::Secret;
use tokio::{runtime::Handle, sync::mpsc, task::JoinHandle};

use super::{
    declared::Declared,
    environment::{EnvironmentSecrets, SecretVariable},
    files::Files,
    reload::{Loaded, Reloader},
    roles::{self, Roles},
    sandbox::{Event, Plan, Sandbox, Swap, TRUST_DIR},
    state_folder, trust_bundle,
};
use crate::{
    api::{SandboxContract, SessionPod, random_id, session_name},
    call::name_variables,
    ledger::Ledger,
    objects::{Key, local::shell_word},
    sidecar::{Authority, Sidecar},
    telemetry::{
        otel::{self, Place},
        terminal::{WrongUse, tell},
    },
    upstream::{self, public_roots},
};

pub struct Options {
    pub files: Vec<PathBuf>,
    /// In place of files.
    pub observe: bool,
    pub contract: Option<String>,
    pub state: Option<PathBuf>,
    pub secret_variables: Vec<SecretVariable>,
    pub upstream: upstream::Settings,
    pub command: Vec<OsString>,
}

/// Gives the command's exit status. The sidecar runs on the caller's runtime, which must be the process's only thread.
pub async fn run(options: Options) -> anyhow::Result<u8> {
    let telemetry = otel::Settings::from_env(Place::Machine)?;
    let files =
        if options.observe { Files::observing(options.contract.as_deref()) } else { Files::open(&options.files) }?;
    let secrets = EnvironmentSecrets::read(options.secret_variables)?;
    // A process's first key waits tens of milliseconds for its entropy, so the files are read meanwhile.
    let (loaded, roots, authority) = thread::scope(|scope| {
        let authority = scope.spawn(Authority::ephemeral);
        (Loaded::new(files, secrets, options.contract.as_deref()), public_roots(), authority.join())
    });
    let ((loaded, contract, warnings), authority) = (loaded?, authority.unwrap_or_else(|panic| resume_unwind(panic))?);
    warnings.iter().for_each(tell);
    tell_what_is_missing(&loaded.declared, &contract);
    let placeholders = loaded.declared.placeholders_of(&contract);
    let environment = loaded.secrets.agent_environment(placeholders.into_iter(), TRUST_DIR);
    name_variables(environment.iter().filter_map(|(name, value)| Some((name.to_str()?, value.as_encoded_bytes()))));

    let contract = loaded.contract.clone();
    let program = options.command.iter().take(1).map(|program| program.to_string_lossy().into()).collect();
    let pod = SessionPod { name: contract.name.clone(), uid: random_id(), images: program, ..SessionPod::default() };
    let session = session_name(&pod.name, &pod.uid);
    let (state, state_paths) = state_folder(options.state.as_deref(), &session)?;
    let hidden: Vec<PathBuf> = loaded.files.real_paths().map(Into::into).chain(state_paths).collect();
    check_standard_streams(&loaded.files)?;
    let trust_bundle = trust_bundle(&authority, &roots);
    let mut sandbox = Sandbox::prepare(Plan { command: &options.command, environment, hidden, trust_bundle })?;

    let (background, folder) = (second_thread()?, state.path().to_owned());
    let ledger = background.spawn(async move { Ledger::in_folder(&folder).await });
    let listeners = sandbox.until_ready().await?;
    super::export(telemetry, &state, &options.upstream)?;
    let folder = shell_word(&state.path().to_string_lossy());
    let (run, _alive) = state.begin_run(&session)?;
    let reloader = Reloader::new(loaded, &state, &run)?;
    let (ledger, objects, upstream) = (ledger.await??, reloader.objects(), options.upstream);
    let config = roles::Config { state, run, ledger, objects, contract, pod, upstream };
    let roles = background.spawn(Roles::start(config)).await??;
    let (swaps, swapped) = mpsc::channel(16);
    let reloading = background.spawn(reloader.follow(swapped));

    let sidecar = roles.start_sidecar(listeners, authority)?;
    let status = supervise(&mut sandbox, &sidecar, &swaps, reloading).await;
    drop(sandbox);
    sidecar.shutdown().await;
    drop(swaps);
    if let Err(error) = tokio::join!(background.spawn(roles.finish()), otel::finish()).0? {
        tell(format_args!("{error:#}"));
    }
    if options.observe {
        tell(format_args!("to draft a contract from this run: postern suggest --state {folder}"));
    }
    status
}

/// Starts the command once the sidecar has its policy, and waits for its end.
async fn supervise(
    sandbox: &mut Sandbox,
    sidecar: &Sidecar,
    swaps: &mpsc::Sender<Swap>,
    mut reloading: JoinHandle<anyhow::Result<()>>,
) -> anyhow::Result<u8> {
    loop {
        let is_waiting = !sandbox.has_started();
        tokio::select! {
            () = sidecar.until_started(), if is_waiting => sandbox.start()?,
            event = sandbox.next() => match event? {
                Event::Exited(status) => return Ok(status),
                // If the reloader has stopped, the next turn says why.
                Event::Swapped(swap) => drop(swaps.send(swap).await),
            },
            stopped = &mut reloading => {
                stopped?.context("the command is stopped, because a halt or an edit would no longer reach it")?;
                bail!("the files are no longer watched");
            }
        }
    }
}

fn tell_what_is_missing(declared: &Declared, contract: &SandboxContract) {
    let namespace = Key::of(&contract.metadata).namespace;
    for (name, credential) in declared.credentials_of(contract) {
        let Some(credential) = credential else {
            tell(format_args!(
                "warning: the files hold no Credential {namespace}/{name}, so calls with it are refused"
            ));
            continue;
        };
        for secret in credential.spec.source.secrets() {
            if declared.get::<Secret>(&Key::new(&namespace, secret)).is_none() {
                let fix = format!("add it, or pass --secret-env {secret}/KEY=VARIABLE");
                tell(format_args!("warning: the files hold no Secret {namespace}/{secret}; {fix}"));
            }
        }
    }
}

/// The agent inherits these, and could open what they lead to again through /proc, past every cover.
fn check_standard_streams(files: &Files) -> Result<(), WrongUse> {
    for (number, name) in ["stdin", "stdout", "stderr"].into_iter().enumerate() {
        let Ok(path) = fs::canonicalize(format!("/proc/self/fd/{number}")) else { continue };
        if path.is_dir() || files.includes(&path) {
            return Err(WrongUse(format!("{name} is {}, which the agent must not hold; use a pipe", path.display())));
        }
    }
    Ok(())
}

/// A runtime that lasts as long as the process.
fn second_thread() -> anyhow::Result<Handle> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    thread::Builder::new().name("roles".into()).spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}
