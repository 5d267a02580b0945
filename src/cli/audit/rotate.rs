//! `postern audit rotate`.

use std::path::PathBuf;

use anyhow::Context;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::api::{Api, PostParams};
use secrecy::ExposeSecret;

use crate::{
    audit::{Auditor, KeyError, Signer},
    cli::output,
    ledger::{read_key, replace_file},
    operate::source::{Source, ledger_folder, text_of},
    wire::ledger::{AUDITOR_FILE, AUDITOR_PUBLIC_FILE, AUDITOR_SECRET, SIGNING_FILE, SIGNING_SECRET},
};

#[derive(clap::Args)]
pub struct Args {
    key: Key,
    #[command(flatten)]
    source: Source,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Key {
    /// The key that signs the log. Only the public half of the old one is kept.
    Signing,
    /// The key that opens records. The old one is kept beside it.
    Auditor,
}

pub async fn run(Args { key, source }: Args) -> anyhow::Result<()> {
    let mut store = match (source.target.connect().await?.kube, &source.target.state) {
        (Some(kube), _) => Store::Secrets(Api::namespaced(kube.clone(), &source.home(&kube).await?).into(), None),
        (None, state) => Store::Folder(ledger_folder(state.as_deref().context("there is no state folder")?)?),
    };
    match key {
        Key::Signing => {
            let signer = store.read(SIGNING_SECRET, SIGNING_FILE, Signer::from_pem).await?.rotated();
            store.write(SIGNING_SECRET, SIGNING_FILE, signer.to_pem().expose_secret()).await?;
            output::line(&format!("the signing key is now {}; auditors need `postern audit key` again", signer.id()))
        }
        Key::Auditor => {
            let auditor = store.read(AUDITOR_SECRET, AUDITOR_FILE, Auditor::from_pem).await;
            let auditor =
                auditor.context("an auditor's own key is rotated by giving Postern the new public key")?.rotated();
            // The private half first, so that nothing is ever sealed to a key that was not kept.
            store.write(AUDITOR_SECRET, AUDITOR_FILE, auditor.to_pem().expose_secret()).await?;
            store.write(SIGNING_SECRET, AUDITOR_PUBLIC_FILE, &auditor.public().to_pem()).await?;
            output::line(&format!("the auditor's key is now {}", auditor.public().id()))
        }
    }
}

enum Store {
    Folder(PathBuf),
    /// With the Secret as it was read, so that of two racing rotations one fails and no key is lost.
    Secrets(Box<Api<Secret>>, Option<Box<Secret>>),
}

impl Store {
    async fn read<K>(&mut self, secret: &str, file: &str, parse: fn(&str) -> Result<K, KeyError>) -> anyhow::Result<K> {
        match self {
            Self::Folder(folder) => read_key(&folder.join(file), parse),
            Self::Secrets(secrets, read) => Ok(parse(text_of(read.insert(secrets.get(secret).await?.into()), file)?)?),
        }
    }

    async fn write(&mut self, secret: &str, file: &str, text: &str) -> anyhow::Result<()> {
        match self {
            Self::Folder(folder) => replace_file(&folder.join(file), text),
            Self::Secrets(secrets, read) => {
                let mut changed = match read.take() {
                    Some(read) => *read,
                    None => secrets.get(secret).await?,
                };
                changed.data.get_or_insert_default().insert(file.into(), ByteString(text.into()));
                let replaced = secrets.replace(secret, &PostParams::default(), &changed).await;
                replaced.map(drop).with_context(|| format!("can't update the Secret {secret}"))
            }
        }
    }
}
