//! The ledger's background work.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use super::{Log, keys::Keys, retention::Sizes};
use crate::{sync::lock, telemetry::clock};

/// A busy namespace's head is published this often.
const PUBLISHING_PAUSE: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_secs(15);
const ROUND: Duration = Duration::from_secs(60);

impl Log {
    pub(super) async fn keep_up(self: Arc<Self>) {
        tokio::join!(self.keep_publishing(), self.keep_tidy(), self.keep_in_contact());
    }

    /// Reads the key files again. Those in use stay if the files are bad.
    pub(super) fn current_keys(&self) -> Arc<Keys> {
        match self.config.keys.load() {
            Ok(keys) => self.keys.store(Arc::new(keys)),
            Err(error) => tracing::error!("the keys in use are kept: {error:#}"),
        }
        self.keys.load_full()
    }

    async fn keep_publishing(&self) {
        // The process before this one may have died between a commit and its head.
        let namespaces = loop {
            match self.namespaces().await {
                Ok(namespaces) => break namespaces,
                Err(_) => sleep(RETRY_PAUSE).await,
            }
        };
        lock(&self.unpublished).extend(namespaces);
        loop {
            let published = self.publish_heads().await;
            sleep(if published { PUBLISHING_PAUSE } else { RETRY_PAUSE }).await;
            self.grown.notified().await;
        }
    }

    async fn keep_tidy(&self) {
        let mut sizes = Sizes::default();
        loop {
            if let Err(error) = self.trim_knowing(&mut sizes).await {
                tracing::error!("can't apply retention: {error:#}");
            }
            sleep(ROUND).await;
            self.current_keys();
            self.quota.iter().for_each(|quota| quota.forget_paid(clock::micros()));
        }
    }
}
