//! The open connections of one pool.

use std::{
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use axum::body::Body;
use hyper::client::conn::{http1, http2};

use crate::sync::lock;

const MOST_IDLE: usize = 64;
/// A connection that two sweeps in a row find unused is closed.
const SWEEP: Duration = Duration::from_secs(30);

pub(super) enum Link {
    /// It carries one call at a time.
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

#[derive(Clone, Default)]
pub(super) struct Kept(Arc<Mutex<Links>>);

#[derive(Default)]
struct Links {
    /// The latest is last, with whether it was used since the last sweep.
    idle: Vec<(Link, bool)>,
    is_swept: bool,
}

impl Kept {
    pub fn take(&self) -> Option<Link> {
        let idle = &mut lock(&self.0).idle;
        loop {
            match idle.last_mut()? {
                (Link::Http2(shared), used) if !shared.is_closed() => {
                    *used = true;
                    return Some(Link::Http2(shared.clone()));
                }
                (Link::Http1(sender), _) if sender.is_ready() => return idle.pop().map(|(link, _)| link),
                _ => idle.pop(),
            };
        }
    }

    /// Keeps a new HTTP/2 connection for all calls, unless another that was dialled beside it came first.
    pub fn share(&self, sender: http2::SendRequest<Body>) {
        if !matches!(lock(&self.0).idle.last(), Some((Link::Http2(first), _)) if !first.is_closed()) {
            self.keep(Link::Http2(sender));
        }
    }

    /// Keeps an HTTP/1 connection once its answer has been read to the end.
    pub fn give_back(&self, mut sender: http1::SendRequest<Body>) {
        if sender.is_ready() {
            return self.keep(Link::Http1(sender));
        }
        let kept = Arc::downgrade(&self.0);
        tokio::spawn(async move {
            sender.ready().await.ok()?;
            kept.upgrade().map(|links| Self(links).keep(Link::Http1(sender)))
        });
    }

    fn keep(&self, link: Link) {
        let mut links = lock(&self.0);
        if links.idle.len() < MOST_IDLE {
            links.idle.push((link, true));
        }
        if !std::mem::replace(&mut links.is_swept, true) {
            tokio::spawn(sweep(Arc::downgrade(&self.0)));
        }
    }
}

async fn sweep(links: Weak<Mutex<Links>>) -> Option<()> {
    loop {
        tokio::time::sleep(SWEEP).await;
        let links = links.upgrade()?;
        let mut links = lock(&links);
        links.idle.retain_mut(|(_, used)| std::mem::take(used));
        links.is_swept = !links.idle.is_empty();
        links.is_swept.then_some(())?;
    }
}
