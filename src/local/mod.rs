//! The four roles in one process, with files in place of the API server.

pub mod attended;
pub mod declared;
pub mod environment;
mod files;
pub mod proxy;
mod reload;
mod roles;
#[cfg(target_os = "linux")]
mod run;
#[cfg(target_os = "linux")]
pub mod sandbox;
#[cfg(target_os = "linux")]
mod watch;

use std::{
    env,
    fs::{self, File},
    os::fd::AsRawFd,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use rustls::pki_types::CertificateDer;

#[cfg(target_os = "linux")]
pub use self::run::{Options, run};
use crate::{
    objects::local::StateFolder,
    sidecar::Authority,
    telemetry::{
        otel::{self, Surroundings},
        terminal::WrongUse,
    },
    upstream,
};

/// The pod's CA, then the public roots, which are for hosts whose TLS the sidecar doesn't open.
pub fn trust_bundle(authority: &Authority, public_roots: &[CertificateDer<'_>]) -> String {
    let roots: Vec<_> = public_roots.iter().map(|root| pem::Pem::new("CERTIFICATE", &root[..])).collect();
    let style = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    format!("{}\n{}", authority.certificate_pem(), pem::encode_many_config(&roots, style))
}

/// Stdout is the command's, and it could forge lines there, so decisions go to a file that is hidden from it.
fn export(settings: Option<otel::Settings>, state: &StateFolder, upstream: &upstream::Settings) -> anyhow::Result<()> {
    let (upstream, file) = (upstream.clone(), Some(state.path().join(otel::DECISIONS_FILE)));
    settings.map_or(Ok(()), |settings| settings.start(Surroundings { upstream, file, ..Surroundings::default() }))
}

/// The folder, and what to hide for it. The user's other runs are hidden whichever folder this one has.
fn state_folder(chosen: Option<&Path>, session: &str) -> anyhow::Result<(StateFolder, Vec<PathBuf>)> {
    let configured = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let usual = configured.or_else(|| Some(env::home_dir()?.join(".local/state"))).map(|path| path.join("postern"));
    let state = match (chosen, &usual) {
        (Some(chosen), _) => StateFolder::create(chosen)?,
        (None, Some(usual)) => {
            StateFolder::create(&usual.join(session)).context("pass --state DIR to keep records elsewhere")?
        }
        (None, None) => bail!(WrongUse("there is no home folder to keep records in; pass --state DIR".into())),
    };
    // It is made now so that it can be covered before any later run fills it.
    let usual = usual.and_then(|usual| fs::create_dir_all(&usual).and_then(|()| usual.canonicalize()).ok());
    let own = Some(state.path().to_owned()).filter(|own| !usual.as_ref().is_some_and(|usual| own.starts_with(usual)));
    Ok((state, usual.into_iter().chain(own).collect()))
}

/// A path that leads to an open file, whatever has become of its name.
fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
