//! The webhooks. They gather what [`admission`] needs to know, and it decides.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{Json, Router, body::Body, extract::State, routing::post};
use k8s_openapi::api::{authorization::v1::SubjectAccessReview, core::v1::Namespace};
use kube::Api;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{
    POD_SECURITY_LABEL,
    certificates::FormerCa,
    intake::{Intake, Rejection},
    peers,
    review::Request,
};
use crate::{
    admission::{
        self, Findings, access,
        change::{Change, Right},
        pod::{self, Sidecar, Surroundings},
        workload,
    },
    api::{Credential, GROUP, SandboxContract},
    controller::{Controller, meters, sessions::usable},
    objects::{Error, Index, Key, Mirror, Selection},
    telemetry::clock,
    wire::{
        Client,
        ledger::{SKILL_HISTORY, SkillHistory},
    },
};

/// Injection adds kilobytes to each, however little it takes in the review.
const MOST_CONTAINERS: usize = 500;
/// The API server validates a pod within this time of its injection.
const LONGEST_ADMISSION: Duration = Duration::from_secs(60);

pub struct Webhook {
    pub controller: Controller,
    pub kube: kube::Client,
    /// Those that enforce a Pod Security level.
    pub namespaces: Mirror<Option<String>>,
    /// By their [`workload::links_of`].
    pub credentials_by_link: Index<Credential>,
    pub settings: watch::Receiver<Sidecar>,
    pub former_ca: watch::Receiver<FormerCa>,
}

impl Webhook {
    pub fn router(self: Arc<Self>, ledger: Client) -> Router {
        type Given = State<(Arc<Webhook>, Arc<Intake>)>;
        let history = ledger.clone();
        let mutate = async move |State((webhook, intake)): Given, body: Body| {
            let (request, _place) = intake.receive(body).await?;
            let (began, mut object) = (Instant::now(), request.object.clone());
            let findings = webhook.mutate(&request, &mut object, &history).await;
            Ok::<_, Rejection>(Json(request.answer(conclude("mutate", began, findings), Some(&object))))
        };
        let validate = async move |State((webhook, intake)): Given, uri: http::Uri, body: Body| {
            let (request, _place) = intake.receive(body).await?;
            let began = Instant::now();
            let findings = webhook.validate(&request, &ledger, uri.query() == Some(peers::PASSED_ON)).await;
            Ok::<_, Rejection>(Json(request.answer(conclude("validate", began, findings), None)))
        };
        let router = Router::new().route("/mutate", post(mutate)).route("/validate", post(validate));
        router.with_state((self, Arc::new(Intake::new())))
    }

    async fn mutate(&self, request: &Request, object: &mut Value, ledger: &Client) -> anyhow::Result<Findings> {
        if request.kind.group == GROUP {
            let home = self.settings.borrow().home.clone();
            let change = change(request, &home);
            *object = change.stamped(&request.uid, &clock::now());
            if let Some(digest) = admission::skill::new_content(&change) {
                block_again(object, digest, &request.namespace, ledger).await?;
            }
            // Refused here, before the API server's schema gets to say it in other words. Warnings come later.
            return Ok(Findings { warnings: Vec::new(), ..admission::check_resource(object) });
        }
        let inject = |sidecar: &Sidecar, surroundings: &Surroundings| match &request.old_object {
            Value::Null => pod::inject(object, sidecar, surroundings),
            old => pod::inject_ephemeral(object, old, surroundings),
        };
        let mut findings = self.beside(&request.namespace, &request.object, inject).await?;
        self.warn_of_pod_security(&request.namespace, &mut findings);
        Ok(findings)
    }

    async fn validate(&self, request: &Request, ledger: &Client, is_passed_on: bool) -> anyhow::Result<Findings> {
        let Request { namespace, object, old_object: old, .. } = request;
        match (request.kind.group.as_str(), request.kind.kind.as_str()) {
            (GROUP, _) => self.validate_own(request, ledger).await,
            ("", "Pod") if old.is_null() => self.validate_new_pod(request, is_passed_on).await,
            ("", "Pod") => self.beside(namespace, object, |_, around| pod::validate_update(object, old, around)).await,
            ("", "PodExecOptions" | "PodAttachOptions") => Ok(access::check_exec(object)),
            (_, "TokenRequest") => {
                let groups = request.user_info.groups.as_deref().unwrap_or_default();
                Ok(access::check_token_request(object, &request.name, groups))
            }
            _ => self.warn_of_workload(namespace, object).await,
        }
    }

    /// Its sidecar may be as this replica injected a moment ago, or as another does.
    async fn validate_new_pod(&self, request: &Request, is_passed_on: bool) -> anyhow::Result<Findings> {
        let judge = |sidecar: &Sidecar, around: &Surroundings| {
            let findings = pod::validate(&request.object, sidecar, around);
            let former = self.former_ca.borrow().clone().filter(|(_, ended)| ended.elapsed() < LONGEST_ADMISSION);
            let former = former.filter(|_| !findings.problems.is_empty());
            let earlier =
                former.map(|(ca, _)| pod::validate(&request.object, &Sidecar { ca, ..sidecar.clone() }, around));
            earlier.filter(|earlier| earlier.problems.is_empty()).unwrap_or(findings)
        };
        let mut findings = self.beside(&request.namespace, &request.object, judge).await?;
        if !is_passed_on && peers::may_differ_on(&findings) {
            let sidecar = self.settings.borrow().clone();
            if peers::any_admits(self.kube.clone(), &sidecar, request).await {
                findings.problems.clear();
            }
        }
        Ok(findings)
    }

    async fn validate_own(&self, request: &Request, ledger: &Client) -> anyhow::Result<Findings> {
        let home = self.settings.borrow().home.clone();
        let change = change(request, &home);
        if request.object.is_null() {
            let findings = change.check_deletion();
            let stands = findings.problems.is_empty() || !self.is_terminating(&request.namespace).await?;
            return Ok(if stands { findings } else { Findings::default() });
        }
        let mut findings = admission::check_resource(&request.object);
        if change.kind == "Skill" && request.object["spec"]["signature"].is_string() {
            let publishers = self.controller.shared.skills.publishers(&request.namespace);
            findings.warnings = admission::skill::check_skill(&request.object, &publishers).unwrap_or_default();
        }
        findings.extend(change.check());
        if change.kind == "ArtifactSchema" && findings.problems.is_empty() {
            findings.extend(super::schemas::check_against_published(&change, ledger).await?);
        }
        for right in change.needed_rights() {
            if !self.is_allowed(request, &right).await? {
                let Right { verb, resource, name, field, because, .. } = right;
                let resource = right.subresource.map_or(resource.into(), |part| format!("{resource}/{part}"));
                findings.refuse(field, format!("{} may not {verb} {resource} {name:?}: {because}", change.user));
            }
        }
        Ok(findings)
    }

    /// A workload is never refused, since its contract may be applied a moment later. Its pods will be.
    async fn warn_of_workload(&self, namespace: &str, object: &Value) -> anyhow::Result<Findings> {
        let Some(template) = workload::template(object) else { return Ok(Findings::default()) };
        let admit = |sidecar: &Sidecar, around: &Surroundings| workload::admit(&mut object.clone(), sidecar, around);
        let Findings { problems, warnings } = self.beside(namespace, template, admit).await?;
        let mut findings = Findings { problems: Vec::new(), warnings };
        for problem in problems {
            findings.warn(problem.field, format!("Postern will refuse these pods: {}", problem.message));
        }
        self.warn_of_pod_security(namespace, &mut findings);
        Ok(findings)
    }

    /// Only a warning, because an exemption that no API shows may let the pod in.
    fn warn_of_pod_security(&self, namespace: &str, findings: &mut Findings) {
        let entry = self.namespaces.get(&Key::new("", namespace));
        let level = entry.as_ref().and_then(|entry| entry.value.as_ref().ok()?.as_ref());
        if let Some(level) = level.filter(|level| *level != "privileged" && !self.settings.borrow().cni) {
            let fix = format!("install Postern with cni.enabled=true, or label it {POD_SECURITY_LABEL}=privileged");
            let why =
                format!("its Pod Security level, {level}, forbids the NET_ADMIN that Postern's sidecar starts with");
            findings.warn("metadata.namespace", format!("{why}; {fix}"));
        }
    }

    /// Calls `judge` with the pod's contract and the Credentials that may bear on it.
    ///
    /// They come from the mirrors, unless something is amiss there: one `kubectl apply` can outrun a watch.
    async fn beside(
        &self,
        namespace: &str,
        pod: &Value,
        judge: impl FnOnce(&Sidecar, &Surroundings) -> Findings,
    ) -> anyhow::Result<Findings> {
        anyhow::ensure!(pod::count_containers(pod) <= MOST_CONTAINERS, "it has over {MOST_CONTAINERS} containers");
        let (shared, sidecar) = (&self.controller.shared, self.settings.borrow().clone());
        let Some(name) = pod::contract_of(pod).filter(|name| is_name(name)) else {
            return Ok(judge(&sidecar, &Surroundings { namespace, ..Default::default() }));
        };
        let key = Key::new(namespace, name);
        let entry = shared.contracts.get(&key).filter(|_| shared.is_fresh());
        if let Ok(compiled) = usable(entry.as_ref(), name, Some(pod::service_account_of(pod)))
            && shared.missing_credentials(namespace, &compiled.spec).is_empty()
        {
            let links = workload::links_in(pod, &compiled.spec).into_iter();
            let linked = links.flat_map(|name| self.credentials_by_link.get(&Key::new(namespace, name)));
            let entries: BTreeMap<_, _> = linked.map(|entry| (entry.metadata.name.clone(), entry)).collect();
            let credentials = entries.values().flat_map(|entry| &entry.value).collect();
            return Ok(judge(&sidecar, &Surroundings { namespace, contract: Some(&compiled.spec), credentials }));
        }
        let contract = match shared.objects.get::<SandboxContract>(&key).await {
            Err(Error::NotFound(_)) => None,
            found => Some(found?.spec),
        };
        let selection = Selection { namespace: Some(namespace.into()), label: None };
        let credentials = shared.objects.list::<Credential>(selection).await?;
        let credentials = credentials.iter().collect();
        Ok(judge(&sidecar, &Surroundings { namespace, contract: contract.as_ref(), credentials }))
    }

    async fn is_terminating(&self, namespace: &str) -> anyhow::Result<bool> {
        let namespace: Namespace = self.controller.shared.objects.get(&Key::new("", namespace)).await?;
        Ok(namespace.metadata.deletion_timestamp.is_some())
    }

    async fn is_allowed(&self, request: &Request, right: &Right) -> anyhow::Result<bool> {
        let user = &request.user_info;
        let review: SubjectAccessReview = serde_json::from_value(json!({"spec": {
            "user": user.username,
            "uid": user.uid,
            "groups": user.groups,
            "extra": user.extra,
            "resourceAttributes": {
                "namespace": request.namespace,
                "verb": right.verb,
                "group": right.group,
                "resource": right.resource,
                "subresource": right.subresource,
                "name": right.name,
            },
        }}))?;
        let review = Api::all(self.kube.clone()).create(&Default::default(), &review).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }
}

/// Content that a review blocked must not run between its registration and its first scan.
async fn block_again(skill: &mut Value, digest: String, namespace: &str, ledger: &Client) -> anyhow::Result<()> {
    let history = ledger.post::<SkillHistory>(SKILL_HISTORY, &namespace).await;
    if history.map_err(|refusal| anyhow::anyhow!("{}", refusal.exact_cause()))?.blocked.contains(&digest) {
        skill["spec"]["review"] = json!({"mode": "block", "digest": digest, "by": "an earlier review"});
    }
    Ok(())
}

fn change<'a>(request: &'a Request, home: &'a str) -> Change<'a> {
    Change {
        kind: &request.kind.kind,
        namespace: &request.namespace,
        old: &request.old_object,
        new: &request.object,
        user: request.user_info.username.as_deref().unwrap_or_default(),
        home,
    }
}

/// Mutation comes before the API server has checked the label, and the name goes into a URL.
fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || matches!(letter, '-' | '.'))
}

/// What can't be judged is refused.
fn conclude(webhook: &str, began: Instant, findings: anyhow::Result<Findings>) -> Findings {
    let result =
        findings.as_ref().map_or("failed", |found| if found.problems.is_empty() { "allowed" } else { "refused" });
    meters::count_review(webhook, result, began);
    findings.unwrap_or_else(|error| {
        tracing::warn!("can't judge a request: {error:#}");
        let mut findings = Findings::default();
        findings.refuse("metadata", format!("Postern can't judge this now ({error:#}); try again"));
        findings
    })
}
