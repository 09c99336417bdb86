//! Who is calling, as far as the headers tell. Ids are hints: content decides which conversation a request is in.

use http::HeaderMap;
use longhaul_strategies::{Harness, History};

use crate::traffic::app::label;
use crate::upstream::route::Route;

const SESSION_HEADERS: [&str; 5] =
    ["x-claude-code-session-id", "x-parent-session-id", "session-id", "session_id", "x-session-id"];
/// These name a sub-agent where they differ from the session.
const AGENT_HEADERS: [&str; 3] = ["x-claude-code-agent-id", "thread-id", "x-session-id"];

#[derive(Clone)]
pub struct Caller {
    pub harness: Harness,
    /// The harness and its version, as it names itself.
    pub user_agent: String,
    pub session: Option<String>,
    pub agent: Option<String>,
}

impl Caller {
    pub fn read(headers: &HeaderMap, route: &Route) -> Caller {
        let first = |names: &[&str]| names.iter().find_map(|name| headers.get(*name)?.to_str().ok()).map(label);
        let user_agent = first(&["user-agent"]).unwrap_or_else(|| "a client with no user agent".to_owned());
        let launched =
            route.run.as_ref().map(|run| Harness::named(&run.harness)).filter(|harness| *harness != Harness::Unknown);
        let session = first(&SESSION_HEADERS);
        let agent = first(&AGENT_HEADERS).filter(|agent| Some(agent) != session.as_ref());
        Caller { harness: launched.unwrap_or_else(|| Harness::of_user_agent(&user_agent)), user_agent, session, agent }
    }

    pub fn harness(&self, history: &History) -> Harness {
        if self.harness == Harness::Unknown { Harness::of_prompt(history) } else { self.harness }
    }
}
