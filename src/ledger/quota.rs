//! How much each session may write, so that one can't fill the disk, or push the others out through retention.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use crate::{
    api::{Period, Rate, RateScope},
    policy::Bucket,
    sync::lock,
};

const DAY: Period = Period::seconds(24 * 3600);

/// A token is a KiB. Each replica keeps its own count, and a restart forgets it.
pub struct Quota {
    rate: Rate,
    sessions: Mutex<HashMap<String, Bucket>>,
}

impl Quota {
    pub fn new(bytes_per_day: u64) -> Self {
        let requests = bytes_per_day.div_ceil(1024).try_into().unwrap_or(u32::MAX).max(1);
        Self { rate: Rate { requests, per: DAY, burst: None, scope: RateScope::Session }, sessions: Mutex::default() }
    }

    /// A batch of any size passes while a token is left. The session then waits until it has paid for it.
    pub fn check(&self, session: &str, now: i64) -> Result<(), Duration> {
        lock(&self.sessions).get(session).copied().unwrap_or_default().take(&self.rate, now)
    }

    pub fn charge(&self, session: String, bytes: usize, now: i64) {
        let mut sessions = lock(&self.sessions);
        let bucket = sessions.entry(session).or_default();
        if bucket.take(&self.rate, now).is_ok() {
            bucket.refund();
        }
        bucket.debt += bytes as f64 / 1024.0;
    }

    pub fn forget_paid(&self, now: i64) {
        lock(&self.sessions).retain(|_, bucket| {
            let mut probe = *bucket;
            probe.take(&self.rate, now).is_err() || probe.debt > 1.0
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_waits_until_it_has_paid_and_is_then_forgotten() {
        const HOUR: i64 = 3_600_000_000;
        let quota = Quota::new(24 << 20);
        quota.charge("noisy".into(), 26 << 20, 0);
        assert_eq!([HOUR, 3 * HOUR].map(|now| quota.check("noisy", now).is_ok()), [false, true]);
        quota.forget_paid(3 * HOUR);
        assert_eq!(lock(&quota.sessions).len(), 1);
        quota.forget_paid(27 * HOUR);
        assert!(lock(&quota.sessions).is_empty());
    }
}
