//! Stores what is new in one log: a ledger row for each call, with the history that led to it.

use std::ops::Range;

use longhaul_engine::{label, price};
use longhaul_harnesses::logs::{BranchStatus, Log, LogSource, PaidCall};
use longhaul_providers::{Api, Seconds};
use longhaul_store::{Conversation, ConversationId, Purpose};

use super::breaks::CacheState;
use super::buffer::{BufferedLog, MessageReader};
use super::context::ImportContext;
use super::matching::{ExistingRow, existing_rows};
use super::report::ImportReport;
use super::writer::Writer;

/// A last reply that is incomplete and younger than this may still be coming.
const STILL_COMING: Seconds = 600.0;

pub struct LogImport<'a> {
    context: ImportContext<'a>,
    name: String,
    log: Log,
    api: Api,
    messages: MessageReader,
    /// For each call of the log, the ledger row that it already has.
    existing: Vec<Option<ExistingRow>>,
    /// Its last reply is still coming, and has been left out.
    is_unfinished: bool,
}

impl<'a> LogImport<'a> {
    pub fn new(
        context: ImportContext<'a>,
        source: &LogSource,
        content: BufferedLog,
    ) -> anyhow::Result<LogImport<'a>> {
        let BufferedLog {
            mut log,
            api,
            messages,
        } = content;
        let is_coming = |call: &mut PaidCall| {
            let is_incomplete = call.billed.is_partial || call.billed.usage.is_none();
            is_incomplete && (context.now - call.at).abs() < STILL_COMING
        };
        let is_unfinished = log.calls.pop_if(is_coming).is_some();
        let first_time = log.calls.iter().map(|call| call.at).find(|at| *at > 0.0);
        let default_time = first_time.or(source.modified_at()).unwrap_or(context.now);
        for call in &mut log.calls {
            if call.at == 0.0 {
                call.at = default_time;
            }
        }
        let existing = existing_rows(context.tenant, &log)?;
        Ok(LogImport {
            context,
            name: source.name(),
            log,
            api,
            messages,
            existing,
            is_unfinished,
        })
    }

    /// Returns whether all of the log is stored.
    pub fn store(self, report: &mut ImportReport) -> anyhow::Result<bool> {
        report.add_log(&self.name, &self.log);
        report.unfinished_calls += u64::from(self.is_unfinished);
        for row in self.existing.iter().flatten() {
            if row.is_newly_matched {
                report.proxied_calls += 1;
            } else {
                report.known_calls += 1;
            }
        }
        let is_done = !self.is_unfinished;
        if let Some(wanted) = self.wanted_entries() {
            self.store_calls(wanted, report)?;
        }
        Ok(is_done)
    }

    /// The calls that the ledger lacks.
    fn new_calls(&self) -> impl DoubleEndedIterator<Item = &PaidCall> {
        let calls = self.log.calls.iter().zip(&self.existing);
        calls.filter(|(_, row)| row.is_none()).map(|(call, _)| call)
    }

    /// The last call that belongs to a forgotten conversation.
    fn last_forgotten_call(&self) -> Option<&PaidCall> {
        let is_forgotten =
            |row: &Option<ExistingRow>| row.as_ref().is_some_and(|row| row.status.is_forgotten);
        let index = self.existing.iter().rposition(is_forgotten)?;
        Some(&self.log.calls[index])
    }

    /// The entries in the histories of the new calls, except those of a forgotten conversation. `None` if no call is new.
    fn wanted_entries(&self) -> Option<Range<usize>> {
        let first = self.new_calls().next()?.entry;
        let last = self.new_calls().next_back()?.entry;
        let last_summary = self.log.entries[..first]
            .iter()
            .rposition(|entry| entry.standing == BranchStatus::Summary);
        let after_forgotten = self.last_forgotten_call().map(|call| call.entry + 1);
        let start = last_summary.max(after_forgotten).unwrap_or(0);
        Some(start..last + 1)
    }

    /// The conversation that gets the new calls. It is the one that the proxy made of this session, or else one of the
    /// log's own, which comes with the record to store.
    fn conversation(&self) -> anyhow::Result<(ConversationId, Option<Conversation>)> {
        let log = &self.log;
        let tenant = self.context.tenant;
        let session = log.session.as_deref().map(label);
        let agent = log.agent.as_deref().map(label);
        let own_id = match &session {
            Some(session) => ConversationId::of_logged(session, agent.as_deref()),
            None => ConversationId(log.calls[0].key),
        };
        let stored = tenant.conversation_state(own_id)?.conversation;
        let mut parent = None;
        if let Some(last_row) = self.existing.iter().flatten().next_back()
            && let Some(id) = last_row.status.conversation
            && id != own_id
        {
            let other = tenant.conversation_state(id)?.conversation;
            let is_same_session = other.is_some_and(|other| {
                other.session.is_none() || other.session == session && other.agent == agent
            });
            if stored.is_none() && last_row.status.is_proxied && is_same_session {
                return Ok((id, None));
            }
            parent = Some(id);
        }
        if agent.is_some()
            && let Some(session) = &session
        {
            let main = tenant.conversation_of_session(session, None)?;
            parent = Some(main.map_or(ConversationId::of_logged(session, None), |main| main.id));
        }
        let times = || self.new_calls().map(|call| call.at);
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

    /// A forgotten secret is recognised only whole, so it is removed before the title is shortened.
    fn title(&self) -> anyhow::Result<String> {
        if self.last_forgotten_call().is_some() {
            return Ok(String::new());
        }
        let heading = self.log.heading.as_deref().unwrap_or_default().as_bytes();
        let secret = self.context.tenant.forgotten()?.secrets_in(heading);
        let cleaned = secret.and_then(|secret| secret.remove_from(heading));
        Ok(Log::title_of(&String::from_utf8_lossy(
            cleaned.as_deref().unwrap_or(heading),
        )))
    }

    fn is_kept_step(&self, call: &PaidCall) -> bool {
        call.purpose == Purpose::Step && self.log.entries[call.entry].standing == BranchStatus::Kept
    }

    fn store_calls(
        mut self,
        wanted: Range<usize>,
        report: &mut ImportReport,
    ) -> anyhow::Result<()> {
        let ImportContext {
            machine,
            models,
            tenant,
            logins,
            ..
        } = self.context;
        let (id, conversation) = self.conversation()?;
        let is_forgotten = tenant.forgotten()?.has(id);
        let subscription = logins.is_subscription(&self.log);
        let mut writer = Writer::new(id, self.api, conversation);
        let mut cache = CacheState::default();
        let mut next_entry = 0;
        for (index, call) in self.log.calls.iter().enumerate() {
            let is_step = call.purpose == Purpose::Step;
            let mut reply = None;
            while next_entry < call.entry + usize::from(is_step) {
                let message = self.messages.next()?;
                let standing = self.log.entries[next_entry].standing;
                cache.has_compacted |= standing == BranchStatus::Summary;
                writer.switch_branch(standing);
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
            let link = if is_step {
                Some(writer.link(call.key))
            } else {
                None
            };
            if self.existing[index].is_none() {
                let mut row = self.log.row(call, self.api);
                let model = models.find(&row.model, row.api, row.at);
                row.conversation = Some(id);
                row.machine = machine.to_string();
                row.subscription = subscription;
                row.window = model.window;
                row.link = link;
                if is_kept_step {
                    cache.explain(call, model.cache, &mut row);
                }
                price(&mut row, |name| models.find(name, self.api, call.at));
                report.add_call(&row);
                report.forgotten_calls += u64::from(is_forgotten);
                writer.add_call(row, reply.as_ref());
            }
            if let Some(reply) = reply {
                writer.add(reply);
            }
            cache.note(call, is_kept_step);
        }
        Ok(writer.write(tenant)?)
    }
}
