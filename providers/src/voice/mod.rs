//! Who speaks in a text that was sent as the user's. Harnesses put much else under that role.

mod classify;

/// It plays no part in a step's keys, so it may get better from release to release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Voice {
    /// A person, for all that the text shows.
    Person,
    /// The harness's record that the user ran one of its commands.
    Command,
    /// The harness's record that the user broke a turn off.
    Interruption,
    /// The body of a skill or of a command.
    Briefing,
    /// Instructions that last, such as a folder's rules.
    Rules,
    /// A mode that lasts until the next such text.
    Mode,
    /// True only when it was sent.
    Reminder,
    /// What a sub-agent or a background task has found.
    Report,
    /// The harness's own summary, or its request for one.
    Summary,
    /// Announces that the next text is a tool's result.
    ResultHeading,
    /// The output of a tool or of a shell command.
    Result,
    /// Opens as results do where a client has no tool calls, but a person might write so too.
    MaybeResult,
}
