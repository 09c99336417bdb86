//! Stores what is new in one log: a ledger row for each call, with the history that led to it.

use std::ops::Range;

use longhaul_engine::{label, price};
use longhaul_harnesses::logs::{BranchStatus, Log, LogSource, PaidCall};
use longhaul_providers::{Api, Seconds};
use longhaul_store::{Conversation, ConversationId, Purpose};

use super::breaks::CacheTrail;
use super::spool::{Messages, Spooled};
use super::twins::{self, Twin};
use super::writer::Writer;
use super::{Importer, Tally};

/// A last reply that is incomplete and younger than this may still be coming.
const STILL_COMING: Seconds = 600.0;

pub struct Filing<'a> {
    importer: &'a Importer<'a>,
    name: String,
    log: Log,
    api: Api,
    messages: Messages,
    /// By call.
    twins: Vec<Option<Twin>>,
    is_unfinished: bool,
}

impl<'a> Filing<'a> {
    pub fn new(
        importer: &'a Importer<'a>,
        source: &LogSource,
        spooled: Spooled,
    ) -> anyhow::Result<Filing<'a>> {
        let Spooled {
            mut log,
            api,
            messages,
        } = spooled;
        let is_coming = |call: &mut PaidCall| {
            let is_incomplete = call.billed.is_partial || call.billed.usage.is_none();
            is_incomplete && (importer.now - call.at).abs() < STILL_COMING
        };
        let is_unfinished = log.calls.pop_if(is_coming).is_some();
        let first_time = log.calls.iter().map(|call| call.at).find(|at| *at > 0.0);
        let stand_in = first_time.or(source.modified_at()).unwrap_or(importer.now);
        log.calls
            .iter_mut()
            .filter(|call| call.at == 0.0)
            .for_each(|call| call.at = stand_in);
        let twins = twins::find(importer.tenant, &log)?;
        Ok(Filing {
            importer,
            name: source.name(),
            log,
            api,
            messages,
            twins,
            is_unfinished,
        })
    }

    /// Returns whether all of the log is stored.
    pub fn store(self, tally: &mut Tally) -> anyhow::Result<bool> {
        tally.add_log(&self.name, &self.log);
        tally.unfinished_calls += u64::from(self.is_unfinished);
        for twin in self.twins.iter().flatten() {
            *if twin.is_new {
                &mut tally.proxied_calls
            } else {
                &mut tally.known_calls
            } += 1;
        }
        let is_done = !self.is_unfinished;
        if let Some(wanted) = self.wanted_entries() {
            self.store_calls(wanted, tally)?;
        }
        Ok(is_done)
    }

    fn calls(&self) -> impl DoubleEndedIterator<Item = (&PaidCall, &Option<Twin>)> {
        self.log.calls.iter().zip(&self.twins)
    }

    /// Those in the histories of the new calls, but none that a forgotten conversation had. `None` with no new call.
    fn wanted_entries(&self) -> Option<Range<usize>> {
        let mut new = self
            .calls()
            .filter(|(_, twin)| twin.is_none())
            .map(|(call, _)| call.entry);
        let first = new.next()?;
        let last = new.next_back().unwrap_or(first);
        let summary = self.log.entries[..first]
            .iter()
            .rposition(|entry| entry.standing == BranchStatus::Summary);
        let forgotten = self
            .calls()
            .rfind(|(_, twin)| twin.as_ref().is_some_and(|twin| twin.counted.is_forgotten));
        Some(
            summary
                .max(forgotten.map(|(call, _)| call.entry + 1))
                .unwrap_or(0)..last + 1,
        )
    }

    /// The conversation that the proxy made of this session, or else one of the log's own.
    fn home(&self) -> anyhow::Result<(ConversationId, Option<Conversation>)> {
        let (log, tenant) = (&self.log, self.importer.tenant);
        let (session, agent) = (
            log.session.as_deref().map(label),
            log.agent.as_deref().map(label),
        );
        let own_id = match &session {
            Some(session) => ConversationId::of_logged(session, agent.as_deref()),
            None => ConversationId(log.calls[0].key),
        };
        let stored = tenant.conversation_state(own_id)?.conversation;
        let mut parent = None;
        let last_twin = self.twins.iter().flatten().next_back();
        if let Some(id) = last_twin
            .and_then(|twin| twin.counted.conversation)
            .filter(|id| *id != own_id)
        {
            let theirs = tenant.conversation_state(id)?.conversation;
            let is_same = |it: &Conversation| {
                it.session.is_none() || it.session == session && it.agent == agent
            };
            if stored.is_none()
                && last_twin.is_some_and(|twin| twin.counted.is_proxied)
                && theirs.as_ref().is_some_and(is_same)
            {
                return Ok((id, None));
            }
            parent = Some(id);
        }
        if let Some(session) = session.as_deref().filter(|_| agent.is_some()) {
            let main = tenant.conversation_of_session(session, None)?;
            parent = Some(main.map_or(ConversationId::of_logged(session, None), |main| main.id));
        }
        let times = || {
            self.calls()
                .filter(|(_, twin)| twin.is_none())
                .map(|(call, _)| call.at)
        };
        let head = log.calls.iter().rfind(|call| self.is_kept_step(call));
        let conversation = Conversation {
            id: own_id,
            parent: stored.as_ref().map_or(parent, |stored| stored.parent),
            title: self.title()?,
            harness: log.harness.name().to_owned(),
            project: log.project.as_deref().map(label),
            session,
            agent,
            run: None,
            side: false,
            head: head.map_or(0, |call| call.key),
            started_at: times().fold(Seconds::MAX, f64::min),
            active_at: times().fold(0.0, f64::max),
        };
        Ok((own_id, Some(conversation)))
    }

    /// The store knows a forgotten secret only whole, so it goes before the title is cut.
    fn title(&self) -> anyhow::Result<String> {
        if self
            .twins
            .iter()
            .flatten()
            .any(|twin| twin.counted.is_forgotten)
        {
            return Ok(String::new());
        }
        let heading = self.log.heading.as_deref().unwrap_or_default().as_bytes();
        let secret = self.importer.tenant.forgotten()?.secrets_in(heading);
        let cleaned = secret.and_then(|secret| secret.remove_from(heading));
        Ok(Log::title_of(&String::from_utf8_lossy(
            cleaned.as_deref().unwrap_or(heading),
        )))
    }

    fn is_kept_step(&self, call: &PaidCall) -> bool {
        call.purpose == Purpose::Step && self.log.entries[call.entry].standing == BranchStatus::Kept
    }

    fn store_calls(mut self, wanted: Range<usize>, tally: &mut Tally) -> anyhow::Result<()> {
        let Importer {
            machine,
            models,
            tenant,
            logins,
            ..
        } = self.importer;
        let (home, conversation) = self.home()?;
        let is_forgotten = tenant.forgotten()?.has(home);
        let subscription = logins.is_subscription(&self.log);
        let mut writer = Writer::new(home, self.api, conversation);
        let (mut trail, mut next_entry) = (CacheTrail::default(), 0);
        for (place, call) in self.log.calls.iter().enumerate() {
            let is_step = call.purpose == Purpose::Step;
            let mut reply = None;
            while next_entry < call.entry + usize::from(is_step) {
                let (message, standing) =
                    (self.messages.next()?, self.log.entries[next_entry].standing);
                trail.has_compacted |= standing == BranchStatus::Summary;
                writer.turn_to(standing);
                if wanted.contains(&next_entry) && !is_forgotten {
                    if next_entry == call.entry {
                        reply = Some(message);
                    } else {
                        writer.add(message);
                    }
                }
                next_entry += 1;
                writer.write_if_full(tenant)?;
            }
            let is_kept_step = self.is_kept_step(call);
            let link = is_step.then(|| writer.link(call.key));
            if self.twins[place].is_none() {
                let mut row = self.log.row(call, self.api);
                let model = models.find(&row.model, row.api, row.at);
                row.conversation = Some(home);
                row.machine = machine.to_string();
                row.subscription = subscription;
                row.window = model.window;
                row.link = link;
                if is_kept_step {
                    trail.explain(call, model.cache, &mut row);
                }
                price(&mut row, |name| models.find(name, self.api, call.at));
                tally.add_call(&row);
                tally.forgotten_calls += u64::from(is_forgotten);
                writer.add_call(row, reply.as_ref());
            }
            reply.into_iter().for_each(|reply| writer.add(reply));
            trail.note(call, is_kept_step);
        }
        Ok(writer.write(tenant)?)
    }
}
