//! Trying a node's links and ports.

use std::io;
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::time::Duration;

use ferry_pipeline::{Error, ErrorKind, Finding};
use ferry_transport::{LinkStatus, Network};

use super::Report;

const DIAL_TIME: Duration = Duration::from_secs(3);

impl Report {
    /// A link that is down is only a warning: nodes are set up one at a time.
    pub(super) fn try_links(&mut self, network: &Network) {
        let transport = self.status.as_ref().map(|status| &status.transport);
        let (links, refused) = transport.map(|it| (it.links.clone(), it.refused.clone())).unwrap_or_default();
        for (neighbour, link) in network.links.iter().filter(|(_, link)| link.folder.is_none()) {
            let known = links.iter().find(|it| it.neighbour == *neighbour && it.dials == link.dial);
            let finding = match &link.dial {
                Some(address) => Some(try_dialling(neighbour, address, known)),
                None => known.and_then(trouble),
            };
            self.add(&format!("link to {neighbour}"), finding);
        }
        self.add("last minute", refused.into_iter().map(Finding::Warning));
    }

    /// Does nothing unless the node is stopped, since it would hold the port itself.
    pub fn try_listening(&mut self, subject: &str, address: &str, remedy: &str) {
        let Some(Err(error)) = self.is_stopped.then(|| TcpListener::bind(address)) else { return };
        let cause = format!("cannot listen on {address}: {error}");
        let finding = match error.kind() {
            // The service may have a right that this shell lacks.
            io::ErrorKind::PermissionDenied => {
                Finding::Warning(format!("{cause}; give the node CAP_NET_BIND_SERVICE, or use a port from 1024 up"))
            }
            _ => Finding::Fault(Error::new(ErrorKind::Config, cause, remedy)),
        };
        self.add(subject, [finding]);
    }
}

/// It makes no handshake, which would take the link from a running node. So only that node knows who answers.
fn try_dialling(neighbour: &str, address: &str, known: Option<&LinkStatus>) -> Finding {
    let mut outcome = Err(io::ErrorKind::NotFound.into());
    let dialled = address.to_socket_addrs().and_then(|addresses| {
        for address in addresses {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, DIAL_TIME));
        }
        outcome
    });
    match (dialled, known) {
        (Err(error), _) => {
            Finding::Warning(format!("cannot reach {address}: {error}; start {neighbour}, or open the firewall"))
        }
        (Ok(_), Some(link)) => trouble(link).unwrap_or_else(|| Finding::Fine(format!("{address} answers"))),
        (Ok(_), None) => {
            Finding::Fine(format!("something answers at {address}; start this node to learn if it is {neighbour}"))
        }
    }
}

fn trouble(link: &LinkStatus) -> Option<Finding> {
    link.problem.as_ref().filter(|_| !link.up).map(|problem| Finding::Warning(format!("it is down: {problem}")))
}
