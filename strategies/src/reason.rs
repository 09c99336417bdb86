//! Why the planner did what it did, and how that is put to the user.

use std::fmt;

use crate::words::{counted, grouped};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    /// The steps and outputs that left, and the view's tokens before and after.
    Cut {
        trigger: Trigger,
        steps: u64,
        outputs: u64,
        before: u64,
        after: u64,
    },
    NoCut(CutObstacle),
    Restored {
        outputs: u64,
    },
    /// The user's notes or retired statements have changed the view.
    Steered,
    /// This many passages that had left stand before the user's new message.
    Passages(u64),
    /// The provider refused every view that had edits.
    Unedited,
}

/// What makes a cut due. `gathered` is what could leave, in tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trigger {
    Ordered,
    ColdCache { gathered: u64 },
    BetweenRequests { gathered: u64 },
    WithinRequest { gathered: u64 },
    Near { limit: u64 },
    Full { limit: u64 },
}

/// What stands in the way of a cut.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CutObstacle {
    Observing,
    Paused,
    /// New edits cannot be stored, or the upstream refuses them.
    Held,
    /// It is a side request, or the provider holds its history.
    NoStep,
    TurnedOff,
    /// The provider would refuse a cut in an open tool round.
    BoundThinking,
    BelowFloor {
        floor: u64,
    },
    TooLittle {
        gathered: u64,
        needed: u64,
    },
    AwaitsSummary,
    /// The view is near its limit, and has room to wait for a human turn or a cold cache.
    AwaitsMoment,
}

/// Something that the user should know.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PlanWarning {
    /// Steps of the request in progress have left with no summary.
    NoSummary,
    OriginalsDoNotFit,
    /// This many things that the agent works by have left, for lack of room.
    LastingFiled(u64),
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Reason::Cut {
                trigger,
                steps,
                outputs,
                before,
                after,
            } => {
                match (steps, outputs) {
                    (0, _) => write!(f, "Pruned {}", counted(outputs, "output")),
                    (_, 0) => write!(f, "Compacted {}", counted(steps, "step")),
                    _ => write!(
                        f,
                        "Compacted {} and pruned {}",
                        counted(steps, "step"),
                        counted(outputs, "output")
                    ),
                }?;
                write!(
                    f,
                    ", from {} to {} tokens: {trigger}.",
                    grouped(before),
                    grouped(after)
                )
            }
            Reason::NoCut(obstacle) => write!(f, "No cut: {obstacle}."),
            Reason::Restored { outputs } => {
                write!(f, "Restored {}, as you asked.", counted(outputs, "output"))
            }
            Reason::Steered => f.write_str("Steered its memory, as you asked."),
            Reason::Passages(count) => write!(
                f,
                "Brought back {} from the past.",
                counted(count, "passage")
            ),
            Reason::Unedited => {
                f.write_str("Restored every output: the provider refused all views with edits.")
            }
        }
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (gathered, when) = match *self {
            Trigger::Ordered => return f.write_str("you asked for it"),
            Trigger::Near { limit } => {
                return write!(f, "the view is near its limit of {} tokens", grouped(limit));
            }
            Trigger::Full { limit } => {
                return write!(
                    f,
                    "the view has all but reached its limit of {} tokens",
                    grouped(limit)
                );
            }
            Trigger::ColdCache { gathered } => (gathered, "a pause outlasts the cache"),
            Trigger::BetweenRequests { gathered } => (gathered, "a request has ended"),
            Trigger::WithinRequest { gathered } => (gathered, "the request goes on"),
        };
        write!(
            f,
            "{when}, and {} tokens of older steps have gathered",
            grouped(gathered)
        )
    }
}

impl fmt::Display for CutObstacle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            CutObstacle::Observing => f.write_str("longhaul only observes this conversation"),
            CutObstacle::Paused => f.write_str("you have paused new edits"),
            CutObstacle::Held => {
                f.write_str("new edits cannot be stored, or the upstream has refused them")
            }
            CutObstacle::NoStep => {
                f.write_str("this call is no step, or the provider holds its history")
            }
            CutObstacle::TurnedOff => {
                f.write_str("pruning and compaction are off, or left to the provider")
            }
            CutObstacle::BoundThinking => {
                f.write_str("this upstream takes a cut only between requests")
            }
            CutObstacle::BelowFloor { floor } => {
                write!(f, "the view is under {} tokens", grouped(floor))
            }
            CutObstacle::TooLittle { gathered, needed } => {
                write!(
                    f,
                    "{} tokens could leave, and a cut now needs {}",
                    grouped(gathered),
                    grouped(needed)
                )
            }
            CutObstacle::AwaitsSummary => f.write_str("it waits for a summary"),
            CutObstacle::AwaitsMoment => {
                f.write_str("it waits for the next request or a cold cache")
            }
        }
    }
}

impl fmt::Display for PlanWarning {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            PlanWarning::NoSummary => f.write_str(
                "No valid summary came in time. The agent goes on with what was said, the list of files and the history \
                 on disk, and has been told so.",
            ),
            PlanWarning::OriginalsDoNotFit => {
                f.write_str("The originals that you asked for would not fit in the window, so they stay in their files.")
            }
            PlanWarning::LastingFiled(count) => write!(
                f,
                "Skills, rules, reports and input that longhaul does not know have outgrown their room, so {} went to \
                 the history files. The agent has been told.",
                counted(count, "older item")
            ),
        }
    }
}
