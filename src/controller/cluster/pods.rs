//! Gives each pod under a contract a session, ends it with the pod, and deletes it later.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use kube::api::ObjectMeta;

use crate::{
    api::{AgentSession, pod::READER_ACCOUNT, session_name},
    controller::{Controller, queue, sessions::has_ended},
    objects::{self, AgentPod, Error, Index, Key, Mirror},
};

pub struct Pods {
    controller: Controller,
    pods: Mirror<AgentPod>,
    /// The pods that finished with a halt unreported, by their Job's UID.
    halted_by_job: Index<AgentPod>,
    retention: Duration,
}

impl Pods {
    pub fn new(controller: Controller, pods: Mirror<AgentPod>, retention: Duration) -> Self {
        let halted_by_job = pods.index(|pod| {
            Vec::from_iter(pod.identity.job_uid.as_deref().filter(|_| pod.finished && pod.unreported_halt.is_some()))
        });
        Self { controller, pods, halted_by_job, retention }
    }

    pub async fn run(self) {
        self.controller.until_ready().await;
        self.pods.until_fresh().await;
        let shared = &self.controller.shared;
        // A session's name is its pod's, a dash and a piece of the UID.
        let of_sessions = queue::changes(&shared.sessions).map(|key| {
            let pod =
                shared.sessions.get(&key).and_then(|entry| Some(entry.value.as_ref().ok()?.spec.pod.name.clone()));
            let stem = || key.name.rsplit_once('-').unwrap_or_default().0.into();
            Key::new(&key.namespace, pod.unwrap_or_else(stem))
        });
        let pods = stream::select(queue::changes(&self.pods), of_sessions);
        let namespaces = queue::changes(&shared.contracts).map(|key| key.namespace);
        tokio::join!(
            queue::drive("pod", shared.objects.leader(), pods, |key| self.reconcile(key)),
            queue::drive("namespace", shared.objects.leader(), namespaces, |namespace| self.provide_reader(namespace)),
        );
    }

    /// Looks at the pod of this name, and at the sessions of every pod that has had it.
    async fn reconcile(&self, key: Key) -> objects::Result<()> {
        let shared = &self.controller.shared;
        let entry = self.pods.get(&key);
        let pod = entry.as_ref().and_then(|entry| entry.value.as_ref().ok());
        let running = pod.filter(|pod| !pod.finished);
        if let Some(AgentPod { contract, identity, .. }) = running {
            let session = Key::new(&key.namespace, session_name(&identity.name, &identity.uid));
            if shared.sessions.get(&session).is_none() {
                if let Some(earlier) = identity.job_uid.as_ref().and_then(|job| self.owing_a_halt(&key.namespace, job))
                {
                    return Err(anyhow::anyhow!("it waits to inherit the halt of pod {earlier}").into());
                }
                shared.begin_session(&key.namespace, contract, identity.clone()).await?;
            }
        }
        if let Some(Err(why)) = entry.as_ref().map(|entry| &entry.value) {
            tracing::warn!("pod {key} names a contract, but {why}");
        }

        for entry in shared.sessions.starting_with(&key.namespace, &session_name(&key.name, "")) {
            let Ok(session) = &entry.value else { continue };
            let is_running = running.is_some_and(|pod| pod.identity.uid == session.spec.pod.uid);
            if session.spec.pod.name == key.name && !is_running {
                ignore(self.retire(&key, session).await, |error| matches!(error, Error::NotFound(_)))?;
            }
        }
        Ok(())
    }

    async fn retire(&self, pod: &Key, session: &AgentSession) -> objects::Result<()> {
        let (shared, key) = (&self.controller.shared, Key::of(&session.metadata));
        if let Some(ended) = session.status.as_ref().and_then(|status| status.ended_at.as_ref()) {
            let is_old = Duration::try_from(jiff::Timestamp::now().duration_since(ended.0))
                .is_ok_and(|age| age > self.retention);
            return if is_old && !session.spec.halted {
                shared.objects.delete::<AgentSession>(&key).await
            } else {
                Ok(())
            };
        }
        // Another replica may have seen the pod before this one's watch has, and an end is for good.
        let live = match shared.objects.get::<Pod>(pod).await {
            Err(Error::NotFound(_)) => None,
            found => AgentPod::try_from(found?).ok(),
        };
        match live.filter(|live| live.identity.uid == session.spec.pod.uid) {
            Some(AgentPod { finished: false, .. }) => return Ok(()),
            Some(AgentPod { unreported_halt: Some(halt), .. }) => shared.halt(&key, halt).await?,
            _ => {}
        }
        shared.end_session(&key).await
    }

    /// A finished pod of this Job whose halt the mirror of sessions may not show yet. It does once it shows the end.
    fn owing_a_halt(&self, namespace: &str, job: &str) -> Option<String> {
        let halted = self.halted_by_job.get(&Key::new(namespace, job));
        let owing = halted.iter().flat_map(|entry| &entry.value).map(|pod| &pod.identity).find(|pod| {
            let session = self.controller.shared.sessions.get(&Key::new(namespace, session_name(&pod.name, &pod.uid)));
            session.is_some_and(|entry| entry.value.as_ref().is_ok_and(|session| !has_ended(session)))
        });
        owing.map(|pod| pod.name.clone())
    }

    /// Whoever RBAC lets create a token for this ServiceAccount may read the namespace's log.
    async fn provide_reader(&self, namespace: String) -> objects::Result<()> {
        let shared = &self.controller.shared;
        if shared.contracts.starting_with(&namespace, "").is_empty() {
            return Ok(());
        }
        let key = Key::new(namespace, READER_ACCOUNT);
        match shared.objects.get::<ServiceAccount>(&key).await {
            Err(Error::NotFound(_)) => {}
            found => return found.map(drop),
        }
        let account = ServiceAccount {
            metadata: ObjectMeta { namespace: Some(key.namespace), name: Some(key.name), ..Default::default() },
            automount_service_account_token: Some(false),
            ..Default::default()
        };
        ignore(shared.objects.create(&account).await.map(drop), |error| matches!(error, Error::Conflict(_)))
    }
}

fn ignore(outcome: objects::Result<()>, is_harmless: fn(&Error) -> bool) -> objects::Result<()> {
    outcome.or_else(|error| if is_harmless(&error) { Ok(()) } else { Err(error) })
}
