//! One round for a summary: a try, and one more if that is rejected. Every try is stored.

use std::time::Duration;

use longhaul_providers::Seconds;
use longhaul_store::{Call, SummaryAttempt, Verdict};
use longhaul_strategies::History;
use longhaul_strategies::summary::{CheckedSummary, NativeSummary, Summary, SummaryRejection};

use super::failures::{Failures, MOST_REJECTED};
use super::held::Held;
use super::lease::Lease;
use super::own_call::{OwnCall, Progress};
use super::summary::{SummaryDraft, SummaryInput};
use crate::answer::Answer;
use crate::host::Event;
use crate::request::label;

const POLL: Duration = Duration::from_millis(100);

pub struct Round {
    reason: String,
    /// A request cannot fit without it.
    pub is_awaited: bool,
    has_begun: bool,
    /// Another job had the lease, so the summary was that one's to write.
    has_waited: bool,
    lease: Option<Lease>,
    /// `None` before it begins and once it is over.
    open: Option<ActiveRound>,
}

struct ActiveRound {
    input: SummaryInput,
    failures: Failures,
    stage: Stage,
    attempt: SummaryAttempt,
    is_second_try: bool,
}

enum Stage {
    Portable(SummaryDraft),
    /// The portable summary is there, with its attempt. If the provider's own fails, that serves alone.
    Native(Option<OwnCall>, CheckedSummary, SummaryAttempt),
}

enum Failure {
    Rejected(SummaryRejection),
    /// The request itself may have been at fault, so another method may work.
    Refused(String),
    /// No reply began, so its cost is only a guess.
    Lost(String),
    /// With the seconds that the provider asked us to wait.
    Unavailable(String, Seconds),
}

impl Round {
    pub fn new(reason: String, is_awaited: bool) -> Round {
        Round {
            reason,
            is_awaited,
            has_begun: false,
            has_waited: false,
            lease: None,
            open: None,
        }
    }

    pub fn advance(&mut self, held: &Held, now: Seconds) -> Progress {
        if !self.has_begun {
            match Lease::take(&held.cx, held.position.id(), now) {
                Ok(None) if self.is_awaited => {
                    self.has_waited = true;
                    return Progress::Wait(POLL);
                }
                lease => self.lease = lease.ok().flatten(),
            }
            self.has_begun = true;
            if self.lease.is_some() {
                self.open = self.begin(held, now);
            }
        }
        let Some(mut open) = self.open.take() else {
            return Progress::Done;
        };
        if matches!(
            held.cx.conversations().snapshot(held.position.id()),
            Ok(None)
        ) {
            // The conversation has been forgotten meanwhile.
            return Progress::Done;
        }
        if held.check_budget(now).is_err() {
            open.fail(
                held,
                Failure::Unavailable("a budget is spent".into(), 0.0),
                now,
            );
            return Progress::Done;
        }
        let call = match &mut open.stage {
            Stage::Portable(draft) => open.input.next_call(held, draft),
            Stage::Native(call, ..) => call.take(),
        };
        let Some(call) = call else {
            return Progress::Done;
        };
        self.open = Some(open);
        Progress::Call(call)
    }

    /// `None` if another job has finished a summary since this one was found to be needed, or if too many have failed.
    fn begin(&self, held: &Held, now: Seconds) -> Option<ActiveRound> {
        let cx = &held.cx;
        let id = held.position.id();
        if cx.conversations().snapshot(id).ok()??.summary != held.position.snapshot.summary {
            return None;
        }
        let is_urgent = self.is_awaited && !self.has_waited;
        let failures = Failures::read(cx, id, now)
            .ok()
            .filter(|failures| failures.allow_a_try(now, is_urgent))?;
        let input = SummaryInput::of(held, now)?;
        let attempt = SummaryAttempt {
            conversation: id,
            at: now,
            reason: self.reason.clone(),
            method: String::new(),
            verdict: Verdict::Failed,
            findings: Vec::new(),
            usd: Some(0.0),
            tokens_before: (input.view_bytes as f64 / input.bytes_per_token) as u64,
            tokens_after: 0,
            text: String::new(),
            summary: None,
        };
        let draft = input.begin(
            held,
            input.can_be_warm && !failures.call_for_another_method(),
            None,
        );
        let attempt = next_attempt(&attempt, method(&draft), now);
        Some(ActiveRound {
            input,
            failures,
            stage: Stage::Portable(draft),
            attempt,
            is_second_try: false,
        })
    }

    pub fn on_reply(&mut self, held: &mut Held, answer: &Answer, row: &Call, now: Seconds) {
        self.open = self
            .open
            .take()
            .and_then(|open| open.on_reply(held, answer, row, now));
    }

    pub fn prolong(&self, now: Seconds) {
        if let Some(lease) = &self.lease {
            lease.prolong(now);
        }
    }
}

impl ActiveRound {
    /// `None` once the round is over.
    fn on_reply(
        mut self,
        held: &mut Held,
        answer: &Answer,
        row: &Call,
        now: Seconds,
    ) -> Option<ActiveRound> {
        self.attempt.usd = self
            .attempt
            .usd
            .zip(row.usd)
            .map(|(before, now)| before + now.dollars());
        if let Some(failure) = Failure::of(answer) {
            return self.fail(held, failure, now);
        }
        let Stage::Portable(draft) = &mut self.stage else {
            let native = self
                .input
                .check_native(held, &answer.reply)
                .map_err(Failure::Rejected);
            return self.end_native(held, native, now);
        };
        if draft.is_warm {
            held.note_renewal(row.at);
        }
        self.attempt.text = answer.reply.text.clone();
        let checked = match self.input.check(draft, &answer.reply) {
            Ok(None) => return Some(self),
            Ok(Some(checked)) => checked,
            Err(rejection) => return self.fail(held, Failure::Rejected(rejection), now),
        };
        match self.input.native_call(held) {
            Some(call) => {
                let attempt = next_attempt(&self.attempt, "native", now);
                Some(ActiveRound {
                    stage: Stage::Native(Some(call), checked, self.attempt),
                    attempt,
                    ..self
                })
            }
            None => self.succeed(held, self.attempt.clone(), &checked, None, now),
        }
    }

    fn end_native(
        &self,
        held: &Held,
        native: Result<NativeSummary, Failure>,
        now: Seconds,
    ) -> Option<ActiveRound> {
        let Stage::Native(_, checked, portable) = &self.stage else {
            return None;
        };
        let verdict = if native.is_ok() {
            Verdict::Accepted
        } else {
            Verdict::Failed
        };
        let findings = native
            .as_ref()
            .err()
            .map(Failure::words)
            .into_iter()
            .collect();
        self.store(
            held,
            SummaryAttempt {
                verdict,
                findings,
                ..self.attempt.clone()
            },
        );
        self.succeed(held, portable.clone(), checked, native.ok(), now)
    }

    fn succeed(
        &self,
        held: &Held,
        mut attempt: SummaryAttempt,
        checked: &CheckedSummary,
        native: Option<NativeSummary>,
        now: Seconds,
    ) -> Option<ActiveRound> {
        attempt.verdict = if checked.mends.is_empty() {
            Verdict::Accepted
        } else {
            Verdict::Mended
        };
        attempt.findings = checked.mends.clone();
        attempt.text = checked.sections.to_string();
        let summary = Summary::of(
            &History::new(&held.request.prompt),
            checked.sections.clone(),
            native,
        );
        attempt.summary = summary.and_then(|summary| serde_json::to_string(&summary).ok());
        self.store(held, attempt);
        if self.failures != Failures::default() {
            Failures::default().keep(&held.cx, held.position.id(), now);
        }
        None
    }

    /// Returns the round if it has another try.
    fn fail(mut self, held: &Held, failure: Failure, now: Seconds) -> Option<ActiveRound> {
        let Stage::Portable(draft) = &self.stage else {
            return self.end_native(held, Err(failure), now);
        };
        let verdict = if matches!(failure, Failure::Rejected(_)) {
            Verdict::Rejected
        } else {
            Verdict::Failed
        };
        self.store(
            held,
            SummaryAttempt {
                verdict,
                findings: vec![failure.words()],
                ..self.attempt.clone()
            },
        );
        let again = match &failure {
            _ if self.is_second_try => None,
            // A warm request has the caller's tools and output limit, so it is likely to end the same way again.
            Failure::Rejected(
                why @ (SummaryRejection::ToolCall
                | SummaryRejection::CutOff
                | SummaryRejection::Blank
                | SummaryRejection::Refusal),
            ) => Some((false, Some(why))),
            Failure::Rejected(why) => Some((draft.is_warm, Some(why))),
            Failure::Refused(_) | Failure::Lost(_) if draft.is_warm => Some((false, None)),
            _ => None,
        };
        if let Some((is_warm, rejected)) = again {
            let draft = self.input.begin(held, is_warm, rejected);
            let attempt = next_attempt(&self.attempt, method(&draft), now);
            return Some(ActiveRound {
                stage: Stage::Portable(draft),
                attempt,
                is_second_try: true,
                ..self
            });
        }
        match &failure {
            Failure::Unavailable(_, retry_after) => {
                self.failures.note_unanswered(now, *retry_after)
            }
            Failure::Refused(_) if self.attempt.usd.is_none_or(|usd| usd == 0.0) => {
                self.failures.note_unanswered(now, 0.0)
            }
            Failure::Lost(_) => self.failures.note_unanswered(now, 0.0),
            _ if self.failures.note_rejected(now) => {
                let text = format!(
                    "no more summaries are paid for today, after {MOST_REJECTED} failed in a row; the last: {}",
                    held.cx
                        .without_secrets(failure.words(), &held.request.prompt.body)
                );
                held.cx
                    .warn(Some(held.position.id()), "summaries_stopped", text, now);
            }
            _ => {}
        }
        self.failures.keep(&held.cx, held.position.id(), now);
        None
    }

    fn store(&self, held: &Held, mut attempt: SummaryAttempt) {
        attempt.tokens_after = (attempt.text.len() as f64 / self.input.bytes_per_token) as u64;
        for finding in &mut attempt.findings {
            *finding = held
                .cx
                .without_secrets(std::mem::take(finding), &held.request.prompt.body);
        }
        held.cx.host.notify(Event::SummaryJudged(attempt.verdict));
        let id = attempt.conversation.to_string();
        let findings = label(&attempt.findings.join("; "));
        tracing::info!(
            "{} {} summary: {:?} {findings}",
            &id[..8],
            attempt.method,
            attempt.verdict
        );
        held.cx.conversations().add_summary(attempt);
    }
}

fn method(draft: &SummaryDraft) -> &'static str {
    if draft.is_warm { "warm" } else { "flattened" }
}

/// The next try of the same round.
fn next_attempt(attempt: &SummaryAttempt, method: &str, at: Seconds) -> SummaryAttempt {
    SummaryAttempt {
        at,
        method: method.to_owned(),
        usd: Some(0.0),
        text: String::new(),
        ..attempt.clone()
    }
}

impl Failure {
    /// `None` if the model has answered.
    fn of(answer: &Answer) -> Option<Failure> {
        let status = answer
            .status
            .map(|status| format!("status {status}: "))
            .unwrap_or_default();
        let words = format!(
            "{status}{}",
            if answer.error_text.is_empty() {
                "no reply"
            } else {
                &answer.error_text
            }
        );
        let has_failed =
            answer.is_refused() || answer.status.is_none() || answer.reply.error.is_some();
        let is_busy = matches!(answer.status, Some(429 | 503 | 529))
            || answer.retry_after > 0.0
            || answer.was_not_sent;
        if !has_failed {
            None
        } else if is_busy && answer.refusal(&[]).is_none() {
            Some(Failure::Unavailable(words, answer.retry_after))
        } else if answer.status.is_none() {
            Some(Failure::Lost(words))
        } else {
            Some(Failure::Refused(words))
        }
    }

    fn words(&self) -> String {
        match self {
            Failure::Rejected(rejection) => rejection.to_string(),
            Failure::Refused(words) | Failure::Lost(words) | Failure::Unavailable(words, _) => {
                words.clone()
            }
        }
    }
}
