//! The other end of a connection, and whether the account that runs the proxy holds it.

use std::net::SocketAddr;
use std::sync::OnceLock;

use crate::host::blocking;

pub struct Peer {
    pub address: SocketAddr,
    /// The address that it has connected to.
    reached: SocketAddr,
    is_owner: OnceLock<bool>,
}

impl Peer {
    pub fn new(address: SocketAddr, reached: SocketAddr) -> Peer {
        Peer {
            address,
            reached,
            is_owner: OnceLock::new(),
        }
    }

    /// False where the system cannot tell. It is asked once a connection, and only when the answer is needed.
    ///
    /// Root is an account like any other, since the forwarders of containers and virtual machines run as root.
    pub fn is_owner(&self) -> bool {
        *self.is_owner.get_or_init(|| {
            let found =
                blocking(|| is_our_socket(canonical(self.address), canonical(self.reached)));
            found.unwrap_or_else(|error| {
                tracing::warn!(
                    "cannot tell which account has connected, so it must log in: {error:#}"
                );
                false
            })
        })
    }
}

/// An IPv6 socket that speaks IPv4 is known by its IPv4 address.
fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

/// Asks the kernel for this one socket. The tables in `/proc/net` grow with the machine's traffic, and skip rows
/// while they change.
#[cfg(target_os = "linux")]
fn is_our_socket(from: SocketAddr, to: SocketAddr) -> anyhow::Result<bool> {
    use netlink_packet_core::{NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
    use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, SocketId, StateFlags};
    use netlink_packet_sock_diag::{AF_INET, AF_INET6, IPPROTO_TCP, SockDiagMessage, TCP_LISTEN};
    use rustix::net::{
        self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink,
    };

    const ANY_COOKIE: [u8; 8] = [0xff; 8];
    let mut question = NetlinkMessage::from(SockDiagMessage::InetRequest(InetRequest {
        family: if from.is_ipv4() { AF_INET } else { AF_INET6 },
        protocol: IPPROTO_TCP,
        extensions: ExtensionFlags::empty(),
        states: StateFlags::all(),
        socket_id: SocketId {
            source_address: from.ip(),
            source_port: from.port(),
            destination_address: to.ip(),
            destination_port: to.port(),
            interface_id: 0,
            cookie: ANY_COOKIE,
        },
    }));
    question.header.flags = NLM_F_REQUEST;
    question.finalize();
    let mut bytes = vec![0; question.buffer_len()];
    question.serialize(&mut bytes);

    let kernel = net::socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        Some(netlink::SOCK_DIAG),
    )?;
    net::send(&kernel, &bytes, SendFlags::empty())?;
    let mut answer = [0; 4096];
    let (length, _) = net::recv(&kernel, &mut answer, RecvFlags::DONTWAIT)?;
    let payload = NetlinkMessage::deserialize(&answer[..length])?.payload;
    let NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(found)) = payload else {
        return Ok(false);
    };
    // A closed socket has no inode and may be shown as root's. For one that is gone, a listener on its port answers.
    let is_open = found.header.inode != 0 && found.header.state != TCP_LISTEN;
    Ok(is_open && found.header.uid == rustix::process::geteuid().as_raw())
}

/// macOS lists sockets by process and by their own address, which it lets no second account bind. A process is ours
/// if we may signal it, which tells root nothing.
#[cfg(not(target_os = "linux"))]
fn is_our_socket(from: SocketAddr, _to: SocketAddr) -> anyhow::Result<bool> {
    use listeners::{Protocol, SocketState};
    use rustix::process::{Pid, geteuid, test_kill_process};

    anyhow::ensure!(!geteuid().is_root(), "longhaul runs as root");
    let is_ours =
        |pid: u32| Pid::from_raw(pid as i32).is_some_and(|pid| test_kill_process(pid).is_ok());
    let sockets = listeners::get_all().map_err(|error| anyhow::anyhow!("{error}"))?;
    let mut connected = sockets
        .iter()
        .filter(|it| it.protocol == Protocol::TCP && it.state != SocketState::Listen);
    Ok(connected.any(|it| canonical(it.socket) == from && is_ours(it.process.pid)))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    fn connect(listen: &str, host: &str) -> Option<(TcpStream, TcpStream)> {
        let listener = TcpListener::bind((listen, 0)).ok()?;
        let client = TcpStream::connect((host, listener.local_addr().unwrap().port())).ok()?;
        Some((client, listener.accept().unwrap().0))
    }

    #[test]
    fn our_own_socket_is_told_in_either_family_until_it_is_closed() {
        let ipv4 = connect("127.0.0.1", "127.0.0.1").unwrap();
        // A container may have no IPv6.
        let ipv6 = [
            ("::1", "::1"),
            ("127.0.0.1", "::ffff:127.0.0.1"),
            ("::ffff:127.0.0.1", "127.0.0.1"),
        ];
        for (client, accepted) in ipv6
            .into_iter()
            .filter_map(|(listen, host)| connect(listen, host))
            .chain([ipv4])
        {
            let from = accepted.peer_addr().unwrap();
            let to = accepted.local_addr().unwrap();
            assert!(Peer::new(from, to).is_owner(), "{from}");
            drop(client);
            // A process that another test is starting may hold a copy for a moment.
            std::io::Read::read_to_end(&mut &accepted, &mut Vec::new()).unwrap();
            assert!(!Peer::new(from, to).is_owner(), "{from}");
        }
    }

    #[test]
    fn a_listener_of_ours_does_not_vouch_for_a_connection_from_its_port() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        assert!(
            !Peer::new(
                listener.local_addr().unwrap(),
                "127.0.0.1:7811".parse().unwrap()
            )
            .is_owner()
        );
    }
}
