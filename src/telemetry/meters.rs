//! The metrics that several roles have, and gauges that are read at each scrape.

use std::{
    sync::{LazyLock, Mutex, MutexGuard},
    time::Instant,
};

use prometheus::{
    GaugeVec, IntGaugeVec,
    core::{Collector, Desc},
    opts,
    proto::MetricFamily,
};

use super::{admin::Probe, register};
use crate::sync::lock;

static EXPIRY: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    let options = opts!("postern_certificate_expiry_timestamp_seconds", "When a certificate that is in use expires.");
    register(IntGaugeVec::new(options, &["certificate"]))
});
static BEHIND_SINCE: Mutex<Option<Instant>> = Mutex::new(None);

/// Adds a value to the series that has these labels.
pub type Add<'a> = &'a dyn Fn(&[&str], f64);

/// Registers a gauge that has only the series which `read` adds, so that none outlives its object. Call it once.
pub fn sample(name: &str, help: &str, labels: &'static [&'static str], read: impl Fn(Add) + Send + Sync + 'static) {
    let options = opts!(name, help);
    let blank = move || GaugeVec::new(options.clone(), labels).expect("metric names are fixed and valid");
    let sampled = Sampled { description: blank(), blank, read };
    prometheus::register(Box::new(sampled)).expect("each metric is registered once");
}

pub fn describe_process(role: &'static str, has_spool: bool, ready: impl Probe) {
    sample("postern_build_info", "Always 1.", &["role", "version"], move |add| {
        add(&[role, env!("CARGO_PKG_VERSION")], 1.0);
    });
    sample("postern_ready", "1 while the readiness probe passes.", &[], move |add| add(&[], ready().is_ok().into()));
    if has_spool {
        sample("postern_ledger_lag_seconds", "For how long the ledger has been behind this spool.", &[], |add| {
            add(&[], behind_since().map_or(0.0, |since| since.elapsed().as_secs_f64()));
        });
    }
}

/// For a spool to say that it has records to send, or that the ledger has caught up.
pub fn note_ledger_is_behind(is_behind: bool) {
    let mut since = behind_since();
    *since = is_behind.then(|| since.unwrap_or_else(Instant::now));
}

/// Of several certificates in DER, the one that lasts longest counts.
pub fn note_expiry(name: &'static str, certificates: impl IntoIterator<Item: AsRef<[u8]>>) {
    let expiry = |der: &[u8]| Some(x509_parser::parse_x509_certificate(der).ok()?.1.validity().not_after.timestamp());
    if let Some(latest) = certificates.into_iter().filter_map(|der| expiry(der.as_ref())).max() {
        EXPIRY.with_label_values(&[name]).set(latest);
    }
}

fn behind_since() -> MutexGuard<'static, Option<Instant>> {
    lock(&BEHIND_SINCE)
}

struct Sampled<B, R> {
    description: GaugeVec,
    blank: B,
    read: R,
}

impl<B: Fn() -> GaugeVec + Send + Sync, R: Fn(Add) + Send + Sync> Collector for Sampled<B, R> {
    fn desc(&self) -> Vec<&Desc> {
        self.description.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let gauges = (self.blank)();
        (self.read)(&|labels, value| gauges.with_label_values(labels).add(value));
        gauges.collect()
    }
}
