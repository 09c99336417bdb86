//! Things that go wrong on request.

use tokio::sync::watch;

use crate::refusal::SimRefusal;
use crate::{SimApi, SimReply};

/// Without sockets, only `SimReply` has an effect.
#[derive(Clone, Debug)]
pub enum Fault {
    /// Send this in place of an answer. Nothing is billed or cached.
    Reply(SimReply),
    /// Send nothing until the gate opens.
    Stall(StallGate),
    /// Send this many events, then nothing until the gate opens.
    StallAfter(usize, StallGate),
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
    pub fn error(api: SimApi, status: u16, message: &str) -> Self {
        let reply = SimReply::json(status, &SimRefusal::new(message).status(status).body(api));
        Fault::Reply(if status >= 429 {
            reply.with_header("retry-after", "7")
        } else {
            reply
        })
    }

    pub fn redirect(location: &str) -> Self {
        Fault::Reply(SimReply::new(307, "text/plain", Vec::new()).with_header("location", location))
    }
}

/// Holds stalled replies until it is opened. Clones are the same gate.
#[derive(Clone, Debug, Default)]
pub struct StallGate(watch::Sender<bool>);

impl StallGate {
    pub fn open(&self) {
        self.0.send_replace(true);
    }

    pub(crate) async fn opened(&self) {
        // This gate is itself a sender, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(|open| *open).await;
    }
}
