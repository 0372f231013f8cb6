//! Dialling a neighbour, again and again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use super::{HANDSHAKE_TIME, Session, report_down, tls};
use crate::hub::Hub;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

pub(super) async fn keep_dialling(hub: Arc<Hub>, neighbour: &str, address: &str, stop: CancellationToken) {
    let mut pause = FIRST_PAUSE;
    loop {
        match tokio::time::timeout(HANDSHAKE_TIME, dial(&hub, neighbour, address)).await {
            Ok(Ok((session, stream))) => {
                let began = Instant::now();
                session.run_over_tls(stream, &stop).await;
                if began.elapsed() > LONGEST_PAUSE {
                    pause = FIRST_PAUSE;
                }
            }
            Ok(Err(cause)) => report_down(&hub, neighbour, cause),
            Err(_) => {
                report_down(&hub, neighbour, format!("{address} does not answer; check the firewalls on the way"))
            }
        }
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 3 / 2);
    }
}

async fn dial(hub: &Arc<Hub>, neighbour: &str, address: &str) -> Result<(Session, tls::Stream), String> {
    let terms = hub.terms();
    let pinned = terms.network.nodes.get(neighbour).map_or(&[][..], |member| &member.keys);
    let socket = TcpStream::connect(address).await;
    let socket =
        socket.map_err(|error| format!("cannot reach {address}: {error}; check that {neighbour} is running"))?;
    let stream = tls::connect(socket, &terms.network.key, pinned).await;
    let stream = stream.map_err(|error| format!("at {address}, {}", tls::explain(&error)))?;
    Ok((
        Session { hub: Arc::clone(hub), neighbour: neighbour.to_owned(), key: tls::proven_key(&stream, pinned) },
        stream,
    ))
}
