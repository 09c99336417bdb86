//! One round for a summary: a try, and one more if that is rejected. Every try is stored.

use std::time::Duration;

use longhaul_providers::Seconds;
use longhaul_store::{Call, SummaryAttempt, Verdict};
use longhaul_strategies::History;
use longhaul_strategies::summary::{Checked, Native, Rejection, Summary};

use super::failures::{Failures, MOST_REJECTED};
use super::lease::Lease;
use super::summary::{Material, Writing};
use super::{Held, OwnCall, Progress};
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
    open: Option<Open>,
}

struct Open {
    material: Material,
    failures: Failures,
    stage: Stage,
    attempt: SummaryAttempt,
    is_second_try: bool,
}

enum Stage {
    Portable(Writing),
    /// The portable summary is there, with its attempt. If the provider's own fails, that serves alone.
    Native(Option<OwnCall>, Checked, SummaryAttempt),
}

enum Miss {
    Rejected(Rejection),
    /// The request itself may have been at fault, so another method may work.
    Refused(String),
    /// No reply began, so its cost is only a guess.
    Lost(String),
    /// With the seconds that the provider asked us to wait.
    Unavailable(String, Seconds),
}

impl Round {
    pub fn new(reason: String, is_awaited: bool) -> Round {
        Round { reason, is_awaited, has_begun: false, has_waited: false, lease: None, open: None }
    }

    pub fn advance(&mut self, held: &Held, now: Seconds) -> Progress {
        if !self.has_begun {
            match Lease::take(&held.cx, held.position.id(), now) {
                Ok(None) if self.is_awaited => {
                    self.has_waited = true;
                    return Progress::Wait(POLL);
                }
                lease => (self.lease, self.has_begun) = (lease.ok().flatten(), true),
            }
            self.open = self.lease.as_ref().and_then(|_| self.begin(held, now));
        }
        let Some(mut open) = self.open.take() else { return Progress::Done };
        if matches!(held.cx.records.standing(held.position.id()), Ok(None)) {
            // The conversation has been forgotten meanwhile.
            return Progress::Done;
        }
        if held.check_budget(now).is_err() {
            open.fail(held, Miss::Unavailable("a budget is spent".into(), 0.0), now);
            return Progress::Done;
        }
        let call = match &mut open.stage {
            Stage::Portable(writing) => open.material.next_call(held, writing),
            Stage::Native(call, ..) => call.take(),
        };
        self.open = call.as_ref().map(|_| open);
        call.map_or(Progress::Done, Progress::Call)
    }

    /// `None` if another job has finished a summary since this one was found to be needed, or if too many have failed.
    fn begin(&self, held: &Held, now: Seconds) -> Option<Open> {
        let (records, id) = (&held.cx.records, held.position.id());
        records.standing(id).ok()?.filter(|standing| standing.summary == held.position.standing.summary)?;
        let is_urgent = self.is_awaited && !self.has_waited;
        let failures = Failures::read(records, id, now).ok().filter(|failures| failures.allow_a_try(now, is_urgent))?;
        let material = Material::of(held, now)?;
        let attempt = SummaryAttempt {
            conversation: id,
            at: now,
            reason: self.reason.clone(),
            method: String::new(),
            verdict: Verdict::Failed,
            findings: Vec::new(),
            usd: Some(0.0),
            tokens_before: (material.view_bytes as f64 / material.bytes_per_token) as u64,
            tokens_after: 0,
            text: String::new(),
            summary: None,
        };
        let writing = material.begin(held, material.can_be_warm && !failures.call_for_another_method(), None);
        let attempt = anew(&attempt, method(&writing), now);
        Some(Open { material, failures, stage: Stage::Portable(writing), attempt, is_second_try: false })
    }

    pub fn on_reply(&mut self, held: &mut Held, answer: &Answer, row: &Call, now: Seconds) {
        self.open = self.open.take().and_then(|open| open.on_reply(held, answer, row, now));
    }

    pub fn prolong(&self, now: Seconds) {
        self.lease.iter().for_each(|lease| lease.prolong(now));
    }
}

impl Open {
    /// `None` once the round is over.
    fn on_reply(mut self, held: &mut Held, answer: &Answer, row: &Call, now: Seconds) -> Option<Open> {
        self.attempt.usd = self.attempt.usd.zip(row.usd).map(|(before, now)| before + now.dollars());
        if let Some(miss) = Miss::of(answer) {
            return self.fail(held, miss, now);
        }
        let Stage::Portable(writing) = &mut self.stage else {
            let native = self.material.check_native(held, &answer.reply).map_err(Miss::Rejected);
            return self.end_native(held, native, now);
        };
        if writing.is_warm {
            held.note_renewal(row.at);
        }
        self.attempt.text = answer.reply.text.clone();
        let checked = match self.material.check(writing, &answer.reply) {
            Ok(None) => return Some(self),
            Ok(Some(checked)) => checked,
            Err(rejection) => return self.fail(held, Miss::Rejected(rejection), now),
        };
        match self.material.native_call(held) {
            Some(call) => {
                let attempt = anew(&self.attempt, "native", now);
                Some(Open { stage: Stage::Native(Some(call), checked, self.attempt), attempt, ..self })
            }
            None => self.succeed(held, self.attempt.clone(), &checked, None, now),
        }
    }

    fn end_native(&self, held: &Held, native: Result<Native, Miss>, now: Seconds) -> Option<Open> {
        let Stage::Native(_, checked, portable) = &self.stage else { return None };
        let verdict = if native.is_ok() { Verdict::Accepted } else { Verdict::Failed };
        let findings = native.as_ref().err().map(Miss::words).into_iter().collect();
        self.store(held, SummaryAttempt { verdict, findings, ..self.attempt.clone() });
        self.succeed(held, portable.clone(), checked, native.ok(), now)
    }

    fn succeed(
        &self,
        held: &Held,
        mut attempt: SummaryAttempt,
        checked: &Checked,
        native: Option<Native>,
        now: Seconds,
    ) -> Option<Open> {
        attempt.verdict = if checked.mends.is_empty() { Verdict::Accepted } else { Verdict::Mended };
        (attempt.findings, attempt.text) = (checked.mends.clone(), checked.sections.to_string());
        let summary = Summary::of(&History::new(&held.request.prompt), checked.sections.clone(), native);
        attempt.summary = summary.and_then(|summary| serde_json::to_string(&summary).ok());
        self.store(held, attempt);
        if self.failures != Failures::default() {
            Failures::default().keep(&held.cx.records, held.position.id(), now);
        }
        None
    }

    /// Returns the round if it has another try.
    fn fail(mut self, held: &Held, miss: Miss, now: Seconds) -> Option<Open> {
        let Stage::Portable(writing) = &self.stage else { return self.end_native(held, Err(miss), now) };
        let verdict = if matches!(miss, Miss::Rejected(_)) { Verdict::Rejected } else { Verdict::Failed };
        self.store(held, SummaryAttempt { verdict, findings: vec![miss.words()], ..self.attempt.clone() });
        let again = match &miss {
            _ if self.is_second_try => None,
            // A warm request has the caller's tools and output limit, so it is likely to end the same way again.
            Miss::Rejected(why @ (Rejection::ToolCall | Rejection::CutOff | Rejection::Blank | Rejection::Refusal)) => {
                Some((false, Some(why)))
            }
            Miss::Rejected(why) => Some((writing.is_warm, Some(why))),
            Miss::Refused(_) | Miss::Lost(_) if writing.is_warm => Some((false, None)),
            _ => None,
        };
        if let Some((is_warm, rejected)) = again {
            let writing = self.material.begin(held, is_warm, rejected);
            let attempt = anew(&self.attempt, method(&writing), now);
            return Some(Open { stage: Stage::Portable(writing), attempt, is_second_try: true, ..self });
        }
        match &miss {
            Miss::Unavailable(_, retry_after) => self.failures.note_unanswered(now, *retry_after),
            Miss::Refused(_) if self.attempt.usd.is_none_or(|usd| usd == 0.0) => {
                self.failures.note_unanswered(now, 0.0)
            }
            Miss::Lost(_) => self.failures.note_unanswered(now, 0.0),
            _ if self.failures.note_rejected(now) => {
                let text = format!(
                    "no more summaries are paid for today, after {MOST_REJECTED} failed in a row; the last: {}",
                    held.cx.without_secrets(miss.words(), &held.request.prompt.body)
                );
                held.cx.warn(Some(held.position.id()), "summaries_stopped", text, now);
            }
            _ => {}
        }
        self.failures.keep(&held.cx.records, held.position.id(), now);
        None
    }

    fn store(&self, held: &Held, mut attempt: SummaryAttempt) {
        attempt.tokens_after = (attempt.text.len() as f64 / self.material.bytes_per_token) as u64;
        for finding in &mut attempt.findings {
            *finding = held.cx.without_secrets(std::mem::take(finding), &held.request.prompt.body);
        }
        held.cx.host.notify(Event::SummaryJudged(attempt.verdict));
        let (id, findings) = (attempt.conversation.to_string(), label(&attempt.findings.join("; ")));
        tracing::info!("{} {} summary: {:?} {findings}", &id[..8], attempt.method, attempt.verdict);
        held.cx.records.add_summary(attempt);
    }
}

fn method(writing: &Writing) -> &'static str {
    if writing.is_warm { "warm" } else { "flattened" }
}

/// The next try of the same round.
fn anew(attempt: &SummaryAttempt, method: &str, at: Seconds) -> SummaryAttempt {
    SummaryAttempt { at, method: method.to_owned(), usd: Some(0.0), text: String::new(), ..attempt.clone() }
}

impl Miss {
    /// `None` if the model has answered.
    fn of(answer: &Answer) -> Option<Miss> {
        let status = answer.status.map(|status| format!("status {status}: ")).unwrap_or_default();
        let words = format!("{status}{}", if answer.complaint.is_empty() { "no reply" } else { &answer.complaint });
        let has_failed = answer.is_refused() || answer.status.is_none() || answer.reply.error.is_some();
        let is_busy = matches!(answer.status, Some(429 | 503 | 529)) || answer.retry_after > 0.0 || answer.was_not_sent;
        if !has_failed {
            None
        } else if is_busy && answer.refusal(&[]).is_none() {
            Some(Miss::Unavailable(words, answer.retry_after))
        } else if answer.status.is_none() {
            Some(Miss::Lost(words))
        } else {
            Some(Miss::Refused(words))
        }
    }

    fn words(&self) -> String {
        match self {
            Miss::Rejected(rejection) => rejection.to_string(),
            Miss::Refused(words) | Miss::Lost(words) | Miss::Unavailable(words, _) => words.clone(),
        }
    }
}
