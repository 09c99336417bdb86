//! Things that go wrong on request.

use tokio::sync::watch;

use crate::refusal::Refusal;
use crate::{Api, Reply};

/// Without sockets, only `Reply` has an effect.
#[derive(Clone, Debug)]
pub enum Fault {
    /// Send this in place of an answer. Nothing is billed or cached.
    Reply(Reply),
    /// Send nothing until the gate opens.
    Stall(Gate),
    /// Send this many events, then nothing until the gate opens.
    StallAfter(usize, Gate),
    /// Close the connection before any byte.
    Reset,
    /// Close the connection in the middle of the last event.
    HalfEvent,
    /// End a chunk inside each character of more than one byte.
    SplitCharacters,
    /// Compress the reply, whatever the client accepts.
    Gzip,
}

impl Fault {
    /// An error in the API's own shape. A 429 or 5xx carries `retry-after: 7`.
    pub fn error(api: Api, status: u16, message: &str) -> Self {
        let reply = Reply::json(status, &Refusal::new(message).status(status).body(api));
        Fault::Reply(if status >= 429 { reply.with_header("retry-after", "7") } else { reply })
    }

    pub fn redirect(location: &str) -> Self {
        Fault::Reply(Reply::new(307, "text/plain", Vec::new()).with_header("location", location))
    }
}

/// Holds stalled replies until it is opened. Clones are the same gate.
#[derive(Clone, Debug, Default)]
pub struct Gate(watch::Sender<bool>);

impl Gate {
    pub fn open(&self) {
        self.0.send_replace(true);
    }

    pub(crate) async fn opened(&self) {
        // This gate is itself a sender, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(|open| *open).await;
    }
}
