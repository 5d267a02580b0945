//! The web page of `postern console`. It holds no rights of its own: every read and change is made as the user.

mod guard;
mod html;
mod layout;
mod listing;
mod pages;
mod problem;
mod records;

use std::{net::Ipv4Addr, sync::Arc};

use anyhow::Context;
use axum::{Router, extract::DefaultBodyLimit, http::header::CONTENT_TYPE, middleware, routing::get};
use tokio::net::TcpListener;

use self::{guard::Guard, listing::Listing, records::Records};
use crate::{
    api::{AgentSession, Approval, SandboxContract, Skill},
    audit::Auditor,
    ledger::read_key,
    objects::local::StateFolder,
    operate::{source::KeyedSource, target::Live},
};

const LARGEST_FORM: usize = 8 << 10;

pub struct Server {
    listener: TcpListener,
    guard: Arc<Guard>,
    console: Arc<Console>,
}

/// What the pages share.
struct Console {
    /// The path that every page is below, with a slash at each end.
    root: String,
    live: Live,
    state: Option<StateFolder>,
    approvals: Listing<Approval>,
    sessions: Listing<AgentSession>,
    skills: Listing<Skill>,
    contracts: Listing<SandboxContract>,
    records: Arc<Records>,
}

impl Server {
    pub async fn bind(records: KeyedSource, port: u16) -> anyhow::Result<Self> {
        let KeyedSource { auditor_key, source } = &records;
        let live = source.target.connect().await?;
        // A wrong path is better told now than on a page.
        auditor_key.as_deref().map(|file| read_key(file, Auditor::from_pem)).transpose()?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("can't listen on port {port}; choose another with --port"))?;
        let guard = Arc::new(Guard::new());
        let console = Arc::new(Console {
            root: guard.root(),
            state: source.target.state.as_deref().map(StateFolder::open).transpose()?,
            approvals: Listing::new(&live, "postern-approver"),
            sessions: Listing::new(&live, "postern-viewer"),
            skills: Listing::new(&live, "postern-viewer"),
            contracts: Listing::new(&live, "postern-viewer"),
            records: Arc::new(Records::new(records)),
            live,
        });
        Ok(Self { listener, guard, console })
    }

    /// Whoever has it acts as the user, until this process ends.
    pub fn url(&self) -> String {
        let port = self.listener.local_addr().map(|address| address.port()).unwrap_or_default();
        format!("http://{}:{port}{}", Ipv4Addr::LOCALHOST, self.console.root)
    }

    pub async fn serve(self) -> anyhow::Result<()> {
        let Self { listener, guard, console } = self;
        let asset = |kind: &'static str, text: &'static str| get(move || async move { ([(CONTENT_TYPE, kind)], text) });
        let pages = pages::router()
            .route("/console.css", asset("text/css; charset=utf-8", include_str!("assets/console.css")))
            .route("/console.js", asset("text/javascript; charset=utf-8", include_str!("assets/console.js")))
            .route("/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
            .layer(DefaultBodyLimit::max(LARGEST_FORM))
            .with_state(console.clone());
        // Outside the pages' router, so that the token is gone from the path before that is matched.
        let router = Router::new().fallback_service(pages).layer(middleware::from_fn_with_state(guard, guard::admit));
        tokio::select! {
            served = axum::serve(listener, router) => Ok(served?),
            () = console.records.keep_connected() => Ok(()),
        }
    }
}
