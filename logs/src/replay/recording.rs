//! A transcript that is ready to be played, and the loop over its events.

use std::collections::HashMap;

use longhaul_config::{Config, Policy};
use longhaul_harnesses::logs::{LogEvent, LogTranscript};
use longhaul_providers::{Seconds, Unreadable};

use super::calibration::Calibration;
use super::outcome::{Outcome, RunResult};
use super::player::Player;
use super::quotes::{self, Quote};
use super::setup::{RunOptions, Setup};
use super::skipping::RecordedStep;

/// A transcript, ready to be played any number of times.
pub struct Recording {
    pub(super) transcript: LogTranscript,
    /// By the index of the reply's event.
    quotes: HashMap<usize, Vec<Quote>>,
    pub(super) calibration: Calibration,
}

impl Recording {
    pub fn new(transcript: LogTranscript) -> Recording {
        Recording {
            quotes: quotes::find(&transcript),
            transcript,
            calibration: Calibration::default(),
        }
    }

    /// Plays it under `policy`, or directly if there is none. The engine sees every step.
    pub fn play(&self, setup: &Setup, policy: Option<&Policy>) -> Result<Outcome, Unreadable> {
        let options = RunOptions {
            subscription: false,
            weights: Config::default().quota,
            may_skip: false,
        };
        Ok(self.run(setup, policy, options)?.outcome)
    }

    pub(super) fn run(
        &self,
        setup: &Setup,
        policy: Option<&Policy>,
        options: RunOptions,
    ) -> Result<RunResult, Unreadable> {
        let events = &self.transcript.events;
        let mut player = Player::new(&self.transcript, &self.calibration, setup, policy, options);
        let mut last_reply = 0;
        for (index, (_, event)) in events.iter().enumerate() {
            if is_reply(event) && index > self.transcript.inherited {
                player.wait_until(events[index - 1].0);
                player.start_step(index, true);
                player.play_step(&RecordedStep {
                    new_events: &events[last_reply..index],
                    answer: event,
                    quotes: self.quotes.get(&index).map_or(&[], Vec::as_slice),
                    next_at: self.next_request_at(index),
                })?;
                last_reply = index;
            } else if is_reply(event) {
                player.start_step(index, false);
            }
            player.add_event(event, index);
        }
        Ok(player.finish())
    }

    /// When the first request after the event at `index` is sent.
    fn next_request_at(&self, index: usize) -> Seconds {
        let events = &self.transcript.events;
        let next_reply = (index + 1..events.len()).find(|next| is_reply(&events[*next].1));
        next_reply.map_or(f64::MAX, |next| events[next - 1].0)
    }
}

fn is_reply(event: &LogEvent) -> bool {
    matches!(event, LogEvent::Assistant { .. })
}

#[cfg(test)]
mod tests {
    use longhaul_harnesses::logs::ToolCall;
    use longhaul_providers::Api;
    use longhaul_providers::catalogue::Catalogue;
    use serde_json::json;

    use super::*;

    /// Rounds of forty calls, each after the user has spoken. Every fourth follows a long pause.
    fn long_transcript() -> LogTranscript {
        let mut events = Vec::new();
        let mut at = 1.79e9;
        for round in 0..8 {
            at += if round % 4 == 0 { 5000.0 } else { 30.0 };
            events.push((at, LogEvent::User(format!("Do part {round}."))));
            for step in 0..=40 {
                at += 5.0;
                let id = format!("call-{round}-{step}");
                let call = ToolCall {
                    id: id.clone(),
                    name: "bash".into(),
                    arguments: json!({"command": id}),
                };
                let calls = if step < 40 { vec![call] } else { Vec::new() };
                events.push((
                    at,
                    LogEvent::Assistant {
                        text: "So.".into(),
                        thinking: String::new(),
                        calls,
                        usage: None,
                    },
                ));
                if step < 40 {
                    events.push((
                        at,
                        LogEvent::Output {
                            text: format!("{id} went well\n").repeat(60),
                            id,
                            is_error: false,
                        },
                    ));
                }
            }
        }
        LogTranscript {
            events,
            ..LogTranscript::default()
        }
    }

    #[test]
    fn steps_that_skip_the_engine_cost_what_they_would_through_it() {
        let recording = Recording::new(long_transcript());
        for (name, api) in [
            ("claude-sonnet-4-6", Api::Anthropic),
            ("gpt-5.5", Api::Responses),
        ] {
            let setup = Setup {
                name: name.into(),
                api,
                model: Catalogue::default().find(name, api, 1.79e9),
                long_cache: false,
            };
            let options = RunOptions {
                subscription: false,
                weights: Config::default().quota,
                may_skip: true,
            };
            for (policy, tolerance) in [(None, 0.001), (Some(&Policy::default()), 0.03)] {
                let exact = recording.play(&setup, policy).unwrap();
                let quick = recording.run(&setup, policy, options).unwrap().outcome;
                assert!(
                    (quick.usd / exact.usd - 1.0).abs() < tolerance,
                    "{name}: {quick:?} against {exact:?}"
                );
                assert_eq!(exact.cuts > 0, policy.is_some());
            }
        }
    }
}
