//! What the operating system must do for us so that no client can hold a connection for ever.

use std::time::Duration;

use rustix::net::sockopt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpStream;

const PROBE_AFTER: Duration = Duration::from_secs(120);
/// The most that macOS allows where it names no limit.
const MANY_FILES: u64 = 10_240;

/// Each call in flight takes two descriptors, and a shell may start us with only 256.
pub fn allow_many_connections() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.max(maximum.or(Some(MANY_FILES)));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
}

/// Probes find a client that has vanished. On Linux, one that takes no byte for `silence` is dropped too.
pub fn tune(stream: &TcpStream, silence: Duration) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    sockopt::set_socket_keepalive(stream, true)?;
    sockopt::set_tcp_keepidle(stream, PROBE_AFTER.min(silence))?;
    #[cfg(target_os = "linux")]
    {
        let millis = i32::try_from(silence.as_millis()).unwrap_or(i32::MAX);
        sockopt::set_tcp_user_timeout(stream, millis.unsigned_abs())?;
    }
    Ok(())
}
