//! The engine's public interface.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use longhaul_config::Budget;
use longhaul_providers::{Endpoint, Prompt, Seconds, Unreadable};
use longhaul_store::ConversationId;
use longhaul_strategies::History;
use parking_lot::Mutex;

use crate::answer::Answer;
use crate::budget::{self, BudgetStatus, Overspent};
use crate::context::{Incoming, Settings, TenantContext};
use crate::exchange::{Attempt, Exchange, Halt, Next, Outgoing};
use crate::health::{Health, catch_panic};
use crate::host::{Event, Host};
use crate::ledger;
use crate::recognise::recognise;
use crate::records::{Backlog, Caches, Records};
use crate::request::{Envelope, Request, label};
use crate::upkeep::{Job, Progress, Schedule, Ticket};

/// `C` is whatever the host needs to call a provider as the client did. The engine only holds it and hands it back.
///
/// A request goes [`Engine::open`], [`Engine::prepare`], and then [`Engine::on_reply`], with another `prepare` each
/// time that [`Engine::on_refusal`] says so. A [`Job`] goes [`Engine::advance`] and [`Engine::on_own_reply`] in turns,
/// and then [`Engine::finish`].
pub struct Engine<C> {
    settings: Settings,
    host: Arc<dyn Host>,
    health: Arc<Health>,
    caches: Arc<Caches>,
    tenants: Mutex<HashMap<String, Arc<TenantContext>>>,
    schedule: Schedule<C>,
}

/// A client's request.
impl<C: Clone> Engine<C> {
    pub fn new(settings: Settings, host: Arc<dyn Host>, health: Arc<Health>) -> Engine<C> {
        let caches = Caches::new(settings.waiting_bytes).into();
        let schedule = Schedule::new(settings.held_bytes);
        Engine {
            settings,
            host,
            health,
            caches,
            tenants: Mutex::default(),
            schedule,
        }
    }

    /// Parses only the messages that are new to this tenant.
    pub fn read(
        &self,
        tenant: &str,
        endpoint: &Endpoint,
        body: Bytes,
    ) -> Result<Prompt, Unreadable> {
        let mut prompt = Prompt::read(endpoint, body, &self.context(tenant).records)?;
        prompt.model = label(&prompt.model);
        Ok(prompt)
    }

    pub fn open(&self, request: Request) -> Exchange {
        Exchange::new(self.context(&request.envelope.tenant), request)
    }

    /// What is sent has been stored, unless the store is away and nothing else would fit.
    pub fn prepare(&self, exchange: &mut Exchange, now: Seconds) -> Result<Next, Halt> {
        let next = exchange.prepare(now)?;
        if let Some(id) = exchange.advances() {
            self.schedule
                .release(&exchange.request().envelope.tenant, id);
        }
        Ok(next)
    }

    /// For an answer that holds an error: whether to `prepare` again before the client sees it.
    pub fn on_refusal(&self, exchange: &mut Exchange, answer: &Answer, now: Seconds) -> bool {
        catch_panic("reading a refusal", || exchange.on_refusal(answer, now)).unwrap_or(false)
    }

    /// The newest try was lost with its connection, and the host is sending it again.
    pub fn on_resend(&self, exchange: &Exchange, lost: &Answer) {
        exchange.on_resend(lost);
    }

    /// Ends an exchange with the answer to its last try, however that has ended.
    pub fn on_reply(&self, exchange: Exchange, answer: &Answer, credential: C) {
        if let Some(held) = catch_panic("recording a call", || exchange.on_reply(answer)).flatten()
        {
            let is_due = held.is_fresh;
            self.schedule.hold(held, credential);
            if is_due {
                self.host.notify(Event::UpkeepDue);
            }
        }
    }

    /// A count of tokens gets the edits in force, and changes nothing.
    pub fn view_to_count(&self, request: &Request) -> Outgoing {
        let cx = self.context(&request.envelope.tenant);
        let history = History::new(&request.prompt);
        if history.steps.len() <= 1 {
            return Outgoing::unedited(request);
        }
        let incoming = Incoming {
            cx: &cx,
            request,
            history: &history,
        };
        let view = || Attempt::in_force(incoming, recognise(incoming)).outgoing(request, &history);
        catch_panic("counting the view", view).unwrap_or_else(|| Outgoing::unedited(request))
    }

    /// For a body that cannot be read: whether it may be sent.
    pub fn admit_unread(&self, envelope: &Envelope, now: Seconds) -> Result<(), Overspent> {
        budget::check(&self.context(&envelope.tenant), envelope, None, now)
    }

    pub fn on_unread_reply(&self, envelope: &Envelope, model: &str, answer: &Answer) {
        let cx = self.context(&envelope.tenant);
        catch_panic("recording a call", || {
            ledger::record_unread(&cx, envelope, &label(model), answer)
        });
    }

    fn context(&self, tenant: &str) -> Arc<TenantContext> {
        let mut tenants = self.tenants.lock();
        if let Some(context) = tenants.get(tenant) {
            return context.clone();
        }
        let settings = self.settings.clone();
        let host = self.host.clone();
        let health = self.health.clone();
        let records = Records::new(tenant, host.clone(), health.clone(), self.caches.clone());
        let context = TenantContext {
            settings,
            host,
            health,
            records,
            summarising: Mutex::default(),
        };
        tenants
            .entry(tenant.to_owned())
            .or_insert(context.into())
            .clone()
    }
}

/// Calls of our own.
impl<C: Clone> Engine<C> {
    /// The next job that is due, with the credential for its calls.
    pub fn poll_upkeep(&self, now: Seconds) -> Option<(Job, C)> {
        loop {
            let (waiting, credential) = self.schedule.take_due(now)?;
            let ticket = Ticket::of(&waiting.0);
            let mut held = catch_panic("upkeep", || waiting.into_held()).flatten();
            if let Some(task) = catch_panic("upkeep", || held.as_mut()?.decide(now)).flatten() {
                return Some((Job::new(held?, task), credential));
            }
            self.schedule
                .put_back(ticket, held.and_then(|held| held.held_on(now)));
        }
    }

    /// When [`Engine::poll_upkeep`] is next worth asking.
    pub fn next_upkeep(&self) -> Option<Seconds> {
        self.schedule.next_due()
    }

    /// Has a conversation's new orders acted on at the next poll. False if its last request is no longer held.
    pub fn wake(&self, tenant: &str, conversation: ConversationId, now: Seconds) -> bool {
        let is_held = self.schedule.wake(tenant, conversation, now);
        self.host.notify(Event::UpkeepDue);
        is_held
    }

    pub fn advance(&self, job: &mut Job, now: Seconds) -> Progress {
        catch_panic("upkeep", || job.advance(now)).unwrap_or(Progress::Done)
    }

    /// Every call that `advance` has asked for must end here, however it has ended.
    pub fn on_own_reply(&self, job: &mut Job, answer: &Answer, now: Seconds) {
        catch_panic("upkeep", || job.on_reply(answer, now));
    }

    pub fn on_own_resend(&self, job: &Job, lost: &Answer) {
        job.on_resend(lost);
    }

    /// Keeps other replicas from taking a job over. Call it a few times a minute while a call is under way.
    pub fn prolong(&self, job: &Job, now: Seconds) {
        job.prolong(now);
    }

    pub fn finish(&self, job: Job, now: Seconds) {
        if let Some((held, goes_on)) = job.finish() {
            let ticket = Ticket::of(&held);
            let held = if goes_on { held.held_on(now) } else { None };
            self.schedule.put_back(ticket, held);
        }
    }
}

/// The records.
impl<C: Clone> Engine<C> {
    /// Writes all that waits. Call it soon after [`Event::Backlog`].
    pub fn write(&self) {
        for cx in self.contexts() {
            cx.flush();
        }
    }

    pub fn backlog(&self) -> Backlog {
        self.caches.backlog()
    }

    /// Notices changed budgets, and problems that have ended. Call it about once a second.
    pub fn recheck(&self) {
        for cx in self.contexts() {
            cx.records.recheck();
        }
    }

    /// Tells the user, in the log and the store, unless they have been told the same.
    pub fn warn(&self, tenant: &str, kind: &str, text: String, now: Seconds) {
        self.context(tenant).warn(None, kind, text, now);
    }

    pub fn budget(&self, tenant: &str) -> Budget {
        budget::limits(&self.context(tenant))
    }

    /// Where each budget stands that applies to the tenant, or to this conversation of it.
    pub fn budget_statuses(
        &self,
        tenant: &str,
        conversation: Option<ConversationId>,
        now: Seconds,
    ) -> Vec<BudgetStatus> {
        budget::budget_statuses(&self.context(tenant), conversation, now)
    }

    fn contexts(&self) -> Vec<Arc<TenantContext>> {
        self.tenants.lock().values().cloned().collect()
    }
}
