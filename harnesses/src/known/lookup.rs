//! Finds a harness in the list, by a name or by a request.

use std::path::Path;

use longhaul_strategies::Habits;

use super::{ALL, OTHER};
use crate::Harness;
use crate::logs::Logs;

/// Many clients send these. A harness's own headers come first.
const COMMON_SESSION_HEADERS: [&str; 3] = ["session-id", "session_id", "x-session-id"];
const COMMON_AGENT_HEADER: &str = "x-session-id";

impl Harness {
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

/// The harnesses whose logs can be read.
pub(crate) fn log_formats() -> impl Iterator<Item = (&'static Harness, &'static Logs)> {
    ALL.iter()
        .filter_map(|&harness| Some((harness, harness.logs?)))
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
