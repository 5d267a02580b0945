use std::{
    net::SocketAddr,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
};

use axum::{Json, Router, routing::post};
use http::HeaderMap;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
};
use tokio_util::sync::CancellationToken;

use super::*;
use crate::{api::Refusal, wire::server};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Killed,
    Paused,
    Unfit,
    /// Unfit, and it takes no more connections.
    Closed,
    Slow,
}

/// The ids of the changes that the replicas have had.
type Ids = Arc<std::sync::Mutex<Vec<ChangeId>>>;

/// Two replicas, of which the first meets `fault` while it has a request. Their Service gives it two turns in three,
/// or if it is to close, more in a row than a request has tries.
async fn service_with(fault: Fault) -> (Client, Arc<AtomicUsize>, Ids) {
    let pair = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let certificate = Arc::<server::Certificate>::default();
    certificate.set(pair.cert.pem().as_bytes(), pair.signing_key.serialize_pem().as_bytes()).unwrap();
    let listen = async || TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (struck, mut replicas) = (CancellationToken::new(), Vec::<SocketAddr>::new());
    let (ids, closed) = (Ids::default(), CancellationToken::new());
    for number in 0..2 {
        let (listener, struck, ids, closed) = (listen().await, struck.clone(), ids.clone(), closed.clone());
        let takes_connections = {
            let closed = closed.clone();
            move || number == 1 || !closed.is_cancelled()
        };
        let answer = async move |headers: HeaderMap| -> Result<Json<(usize, bool)>, Refusal> {
            let id = headers.get(blackboard::CHANGE_ID).map(|id| serde_json::from_slice(id.as_bytes()).unwrap());
            ids.lock().unwrap().extend::<Option<ChangeId>>(id);
            match (number, fault) {
                (1, _) => {}
                (_, Fault::Slow) => sleep(3 * SUSPICION).await,
                (_, Fault::Unfit) => return Err(Role::Issuer.unavailable()),
                (_, Fault::Closed) => {
                    closed.cancel();
                    return Err(Role::Issuer.unavailable());
                }
                _ => {
                    struck.cancel();
                    std::future::pending().await
                }
            }
            Ok(Json((number, headers.contains_key(RESENT))))
        };
        let router = server::marking_unfit(Router::new().fallback(post(answer)), move || number == 1);
        replicas.push(listener.local_addr().unwrap());
        tokio::spawn(server::serve(listener, certificate.clone(), router, takes_connections, std::future::pending()));
    }

    let (front, dialled) = (listen().await, Arc::new(AtomicUsize::new(0)));
    let (url, turns) = (format!("https://{}", front.local_addr().unwrap()), dialled.clone());
    tokio::spawn(async move {
        while let Ok((mut near, _)) = front.accept().await {
            let round = if fault == Fault::Closed { 2 * MOST_TRIES } else { 3 };
            let number = usize::from(turns.fetch_add(1, SeqCst) % round == round - 1);
            let struck = if number == 0 { struck.clone() } else { CancellationToken::new() };
            let mut far = TcpStream::connect(replicas[number]).await.unwrap();
            tokio::spawn(async move {
                struck.run_until_cancelled(copy_bidirectional(&mut near, &mut far)).await;
                if fault == Fault::Paused {
                    std::future::pending::<()>().await;
                }
            });
        }
    });
    (anonymous(Role::Issuer, &url, &pair.cert.pem(), Dialer::plain()).unwrap(), dialled, ids)
}

#[tokio::test]
async fn a_request_moves_to_another_replica_and_says_that_it_is_a_repeat() {
    for fault in [Fault::Killed, Fault::Paused, Fault::Unfit, Fault::Closed] {
        let (client, ..) = service_with(fault).await;
        assert_eq!(client.post::<(usize, bool)>("/ask", &()).await.unwrap(), (1, true), "{fault:?}");
        assert_eq!(client.post::<(usize, bool)>("/ask", &()).await.unwrap(), (1, false), "{fault:?}");
    }
}

#[tokio::test]
async fn a_change_to_an_artifact_is_sent_again_under_the_same_id_and_the_next_has_another() {
    for route in [blackboard::REMOVE.into(), format!("{}/a.json", blackboard::WRITE)] {
        let (client, _, ids) = service_with(Fault::Killed).await;
        assert_eq!(client.post::<(usize, bool)>(&route, &()).await.unwrap(), (1, true));
        assert_eq!(client.post::<(usize, bool)>(&route, &()).await.unwrap(), (1, false));
        let ids = ids.lock().unwrap();
        assert_eq!(*ids, [1, 1, 2].map(|number| ChangeId { number, ..ids[0] }));
    }
}

#[tokio::test]
async fn a_change_waits_until_the_one_before_has_ended() {
    let (client, _, ids) = service_with(Fault::Killed).await;
    let change = async || client.post::<(usize, bool)>(blackboard::REMOVE, &()).await.unwrap();
    tokio::join!(change(), change());
    assert_eq!(Vec::from_iter(ids.lock().unwrap().iter().map(|id| id.number)), [1, 1, 2]);
}

#[tokio::test]
async fn a_replica_that_is_only_slow_is_waited_for() {
    let (client, dialled, _) = service_with(Fault::Slow).await;
    assert_eq!(client.post::<(usize, bool)>("/ask", &()).await.unwrap(), (0, false));
    assert_eq!(dialled.load(SeqCst), 1);
}
