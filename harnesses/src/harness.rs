//! The description of a harness.

use std::fmt;

use longhaul_strategies::Habits;

use crate::launch::{LaunchBuilder, PolicyCheck, RoutingObstacle};
use crate::logs::{LogAuthor, Logs};

type FindObstacle = fn(&PolicyCheck) -> anyhow::Result<Option<RoutingObstacle>>;

pub struct Harness {
    /// Its name in the ledger, and how it compacts. The engine gets only this part.
    pub habits: Habits,
    /// Other habits, for a `User-Agent` that names a version which has them.
    pub habits_of_version: fn(&str) -> Option<&'static Habits>,
    /// What people call it.
    pub title: &'static str,
    /// Its command.
    pub program: &'static str,
    /// A second name under which it is installed.
    pub other_program: Option<&'static str>,

    /// How its `User-Agent` header starts, if that names it.
    pub user_agent: Option<&'static str>,
    /// The header with the id of its session.
    pub session_header: Option<&'static str>,
    /// The header that names a sub-agent, where it differs from the session.
    pub agent_header: Option<&'static str>,

    /// Points it at the proxy.
    pub prepare: fn(&mut LaunchBuilder) -> anyhow::Result<()>,
    /// Looks for a reason why it must not be pointed at the proxy.
    pub obstacle: Option<FindObstacle>,
    /// Those of its variables that would affect other programs if `longhaul env` exported them.
    pub unexported: &'static [&'static str],
    /// It sends HTTPS through the HTTP proxy where no other is named, as Node's clients do.
    pub proxies_like_node: bool,
    /// A variable that it sets in the agent's shell, if that shell has a terminal and so could pass for the user's.
    pub shell_variable: Option<&'static str>,

    /// The command that resumes a session, less the session's id. It is offered only where the
    /// requests tell that id, as in `session_header`. Elsewhere `list_sessions` is.
    pub resume: Option<&'static str>,
    /// The command that offers its sessions.
    pub list_sessions: Option<&'static str>,
    /// The command that starts a session. The first message is appended as its last argument.
    pub start: &'static str,

    pub logs: Option<&'static Logs>,
}

impl Harness {
    /// The values for what a description leaves out.
    pub(crate) const DEFAULT: Harness = Harness {
        habits: Habits::UNKNOWN,
        habits_of_version: |_| None,
        title: "",
        program: "",
        other_program: None,
        user_agent: None,
        session_header: None,
        agent_header: None,
        prepare: |_| Ok(()),
        obstacle: None,
        unexported: &[],
        proxies_like_node: false,
        shell_variable: None,
        resume: None,
        list_sessions: None,
        start: "YOUR-AGENT",
        logs: None,
    };

    /// Its name in the ledger.
    pub fn name(&self) -> &'static str {
        self.habits.name
    }

    pub fn is_known(&self) -> bool {
        self.habits.is_known()
    }

    /// What a log of this harness records of it.
    pub(crate) fn as_log_author(&self) -> LogAuthor {
        let logs = self.logs.unwrap_or(&Logs::DEFAULT);
        LogAuthor {
            name: self.name(),
            api: logs.api,
            unnamed_model: logs.unnamed_model,
        }
    }
}

impl PartialEq for Harness {
    fn eq(&self, other: &Harness) -> bool {
        self.name() == other.name()
    }
}

impl fmt::Debug for Harness {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
