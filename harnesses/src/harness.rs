//! The description of a harness, and how one is found by a name or a request.

use std::fmt;
use std::path::Path;

use longhaul_strategies::Habits;

use crate::known::{ALL, OTHER};
use crate::launch::{LaunchBuilder, PolicyCheck, RoutingObstacle};
use crate::logs::Logs;

/// Many clients send these. A harness's own headers come first.
const COMMON_SESSION_HEADERS: [&str; 3] = ["session-id", "session_id", "x-session-id"];
const COMMON_AGENT_HEADER: &str = "x-session-id";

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

    /// The command that resumes a session, less the session's id. `None` if its requests do not tell that id.
    pub resume: Option<&'static str>,
    /// The command that offers its sessions.
    pub list_sessions: Option<&'static str>,
    /// The command that starts a session, less the first message.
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

    pub fn named(name: &str) -> &'static Harness {
        find(|harness| harness.name() == name)
    }

    pub fn of_program(program: &str) -> &'static Harness {
        let name = Path::new(program).file_name().unwrap_or_default();
        find(|harness| {
            name == harness.program || harness.other_program.is_some_and(|other| name == other)
        })
    }

    pub fn of_user_agent(user_agent: &str) -> &'static Harness {
        find(|harness| {
            harness
                .user_agent
                .is_some_and(|start| user_agent.starts_with(start))
        })
    }

    /// Those that only a prompt can show.
    pub fn known_by_prompt() -> Vec<&'static Habits> {
        ALL.iter()
            .map(|harness| &harness.habits)
            .filter(|habits| habits.system_words.is_some())
            .collect()
    }

    /// The headers that may name a session, the most telling first.
    pub fn session_headers() -> impl Iterator<Item = &'static str> {
        ALL.iter()
            .filter_map(|harness| harness.session_header)
            .chain(COMMON_SESSION_HEADERS)
    }

    /// The same for a sub-agent.
    pub fn agent_headers() -> impl Iterator<Item = &'static str> {
        ALL.iter()
            .filter_map(|harness| harness.agent_header)
            .chain([COMMON_AGENT_HEADER])
    }

    /// The commands of all that we know, for a message.
    pub fn programs() -> String {
        ALL.iter()
            .map(|harness| harness.program)
            .collect::<Vec<_>>()
            .join(", ")
    }
}

fn find(is_wanted: impl Fn(&Harness) -> bool) -> &'static Harness {
    ALL.iter()
        .copied()
        .find(|harness| is_wanted(harness))
        .unwrap_or(OTHER)
}

impl Default for &Harness {
    fn default() -> Self {
        OTHER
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

#[cfg(test)]
mod tests {
    use longhaul_providers::phrases::QUESTION_TOOLS;

    use super::*;

    #[test]
    fn each_description_is_whole_and_finds_its_own_harness() {
        for &harness in ALL {
            assert!(
                harness.is_known() && !harness.title.is_empty(),
                "{harness:?}"
            );
            assert!(harness.start.starts_with(harness.program), "{harness:?}");
            assert_eq!(Harness::named(harness.name()).title, harness.title);
            assert_eq!(
                Harness::of_program(&format!("/bin/{}", harness.program)),
                harness
            );
            assert!(
                harness
                    .user_agent
                    .is_none_or(|start| Harness::of_user_agent(start) == harness),
                "{harness:?}"
            );
            assert!(
                harness
                    .habits
                    .question_tool
                    .is_none_or(|tool| QUESTION_TOOLS.contains(&tool)),
                "{harness:?}"
            );
        }
    }
}
