use std::time::Duration;

use postern::{api::Code, ledger::Location};
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    time::{sleep, timeout},
};

use crate::{blackboard::ledger::*, hand_offs::finding, ledger::rig::execute, support::PATIENCE};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "postgres suite: needs a server; run tests/postgres.sh"]
async fn the_blackboard_behaves_as_on_sqlite() {
    let url = super::new_database(&tempfile::tempdir().unwrap()).await;
    let board = Board::open(Some(Location::Postgres(url.into()))).await;
    only_a_valid_artifact_of_its_own_is_stored(&board).await;
    only_a_consumer_in_the_namespace_reads(&board).await;
    owners_and_quotas_hold_in_a_race(&board).await;
    a_repeated_change_is_made_once_and_undoes_no_later_one(&board).await;
    a_deleted_schema_cannot_come_back_narrower(&board).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "postgres suite: needs a server; run tests/postgres.sh"]
async fn a_replica_that_is_cut_off_refuses_what_it_has_in_hand_and_heals() {
    let url = super::new_database(&tempfile::tempdir().unwrap()).await;
    let server = url.parse::<http::Uri>().unwrap().port_u16().unwrap();
    let (relay, cut) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), watch::Sender::new(false));
    let url = url.replace(&format!(":{server}/"), &format!(":{}/", relay.local_addr().unwrap().port()));
    let state = cut.subscribe();
    tokio::spawn(async move {
        while let Ok((mut near, _)) = relay.accept().await {
            let (mut far, mut state) = (TcpStream::connect(("127.0.0.1", server)).await.unwrap(), state.clone());
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    _ = state.wait_for(|cut| *cut) => {}
                    _ = copy_bidirectional(&mut near, &mut far) => return,
                }
                let _ = state.wait_for(|cut| !cut).await;
            });
        }
    });
    let board = Board::open(Some(Location::Postgres(url.into()))).await;
    board.write("scout", "a", finding("scout")).await.unwrap();

    cut.send_replace(true);
    let refusal = board.write("scout", "a", finding("scout")).await.unwrap_err();
    assert_eq!((refusal.code, refusal.exact_cause()), (Code::AuditUnavailable, "the ledger can't reach PostgreSQL"));
    assert!(!board.ledger.reaches_database());

    cut.send_replace(false);
    let healed = async {
        while !board.ledger.reaches_database() {
            sleep(Duration::from_millis(50)).await;
        }
    };
    timeout(PATIENCE, healed).await.unwrap();
    board.write("scout", "a", finding("scout")).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "postgres suite: needs a server; run tests/postgres.sh"]
async fn a_server_with_no_room_for_a_connection_is_not_lost() {
    let url = super::new_database(&tempfile::tempdir().unwrap()).await;
    // The limit doesn't hold for a superuser.
    let (_, name) = url.rsplit_once('/').unwrap();
    execute(&url, &format!("CREATE ROLE {name} LOGIN; ALTER DATABASE {name} OWNER TO {name}")).await;
    let board = Board::open(Some(Location::Postgres(url.replace("//postern@", &format!("//{name}@")).into()))).await;
    execute(&url, &format!("ALTER ROLE {name} CONNECTION LIMIT 0")).await;
    execute(&url, &format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{name}'")).await;
    // It asks each second, and nothing shows that it has.
    sleep(Duration::from_secs(3)).await;
    assert!(board.ledger.reaches_database());
}
