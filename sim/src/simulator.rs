//! The provider as a plain function from a request to a reply.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::bedrock::{self, Credential};
use crate::cache::Cache;
use crate::prompt::hash;
use crate::refusal::{Refusal, Verdict};
use crate::route::{Operation, Route};
use crate::wire::{self, Incoming, Outgoing};
use crate::{Answer, Api, Caching, Fault, Profile, Prompt, Purpose, Record, Reply, Request, Stop};

/// Where the clock starts: 2027-01-04 09:00 UTC.
pub const START: u64 = 1_799_053_200;

const ANTHROPIC_BODY_LIMIT: usize = 32 << 20;

type Model = Box<dyn FnMut(&Prompt) -> Answer + Send>;
type FaultRule = Box<dyn FnMut(&Record) -> Option<Fault> + Send>;
type Adjustment = Box<dyn Fn(&str, &mut Profile) + Send>;

/// Clones are the same provider. The closures that it is given must not call it.
#[derive(Clone, Default)]
pub struct Simulator(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    now: Option<u64>,
    cache: Cache,
    credential: Option<Credential>,
    adjustments: Vec<Adjustment>,
    model: Option<Model>,
    summariser: Option<Model>,
    next_answer: Option<Answer>,
    faults: VecDeque<(Purpose, Fault)>,
    fault_rule: Option<FaultRule>,
    reply_headers: Vec<(String, String)>,
    records: VecDeque<Arc<Record>>,
    record_limit: Option<usize>,
    served: u64,
    total_usd: f64,
}

impl Simulator {
    pub fn call(&self, request: &Request) -> Reply {
        self.exchange(request).0.reply.clone()
    }

    pub fn now(&self) -> u64 {
        self.0.lock().now.unwrap_or(START)
    }

    pub fn set_now(&self, unix_seconds: u64) {
        self.0.lock().now = Some(unix_seconds);
    }

    /// Changes the profile of every model, starting from [`Profile::of`].
    pub fn configure(&self, change: impl Fn(&mut Profile) + Send + 'static) {
        self.configure_model("", change);
    }

    /// Changes the profile of the models whose name starts with `prefix`.
    pub fn configure_model(&self, prefix: &str, change: impl Fn(&mut Profile) + Send + 'static) {
        let prefix = prefix.to_owned();
        self.0.lock().adjustments.push(Box::new(move |model, profile| {
            if model.starts_with(&prefix) {
                change(profile);
            }
        }));
    }

    /// From now on, a request without this credential gets a 403.
    pub fn require(&self, credential: Credential) {
        self.0.lock().credential = Some(credential);
    }

    /// Sets who answers steps. The default says "Done."
    pub fn set_model(&self, model: impl FnMut(&Prompt) -> Answer + Send + 'static) {
        self.0.lock().model = Some(Box::new(model));
    }

    /// Sets who answers summary requests. The default is [`Answer::summary`].
    pub fn set_summariser(&self, summariser: impl FnMut(&Prompt) -> Answer + Send + 'static) {
        self.0.lock().summariser = Some(Box::new(summariser));
    }

    /// Sets the answer to the next step that is accepted, ahead of the model.
    pub fn answer_next(&self, answer: Answer) {
        self.0.lock().next_answer = Some(answer);
    }

    /// Queues a fault for one valid request of this purpose.
    pub fn fail_next(&self, purpose: Purpose, fault: Fault) {
        self.0.lock().faults.push_back((purpose, fault));
    }

    /// Asks `rule` about each valid request that no queued fault meets, before it is answered.
    pub fn fail_when(&self, rule: impl FnMut(&Record) -> Option<Fault> + Send + 'static) {
        self.0.lock().fault_rule = Some(Box::new(rule));
    }

    /// Adds a header to every later reply.
    pub fn reply_with_header(&self, name: &str, value: &str) {
        self.0.lock().reply_headers.push((name.into(), value.into()));
    }

    /// Keeps only the newest records. Each holds a whole history, so a long run needs this.
    pub fn limit_records(&self, count: usize) {
        self.0.lock().record_limit = Some(count);
    }

    /// Oldest first.
    pub fn records(&self) -> Vec<Arc<Record>> {
        self.0.lock().records.iter().cloned().collect()
    }

    pub fn records_of(&self, purpose: Purpose) -> Vec<Arc<Record>> {
        self.0.lock().records.iter().filter(|record| record.purpose == purpose).cloned().collect()
    }

    pub fn take_records(&self) -> Vec<Arc<Record>> {
        self.0.lock().records.drain(..).collect()
    }

    pub fn last(&self) -> Option<Arc<Record>> {
        self.0.lock().records.back().cloned()
    }

    pub fn refusals(&self) -> Vec<String> {
        self.0.lock().records.iter().filter_map(|record| record.refusal.clone()).collect()
    }

    /// The bill for every request so far.
    pub fn total_usd(&self) -> f64 {
        self.0.lock().total_usd
    }

    pub(crate) fn exchange(&self, request: &Request) -> (Arc<Record>, Option<Fault>) {
        let mut record = Record::new(request, self.now());
        let route = Route::of(request).filter(|_| request.method == "POST");
        let body = request.json();
        let mut state = self.0.lock();
        let admitted = state.credential.as_ref().map_or(Ok(()), |credential| credential.check(request));
        let fault = match route {
            _ if let Err(refusal) = admitted => {
                (record.reply, record.refusal) = (bedrock::refusal(&refusal), Some(refusal.message));
                None
            }
            Some(route) => {
                record.api = Some(route.api);
                let body = body.map_err(|error| Refusal::new(format!("The request body is not valid JSON: {error}")));
                body.and_then(|body| state.serve(&route, &body, &mut record)).unwrap_or_else(|refusal| {
                    let usual = || Reply::json(refusal.status, &refusal.body(route.api));
                    record.reply = if route.bedrock { bedrock::refusal(&refusal) } else { usual() };
                    record.refusal = Some(refusal.message);
                    None
                })
            }
            None => {
                record.reply = other_path(&request.path);
                state.fault(&mut record)
            }
        };
        (state.keep(record), fault)
    }
}

impl State {
    fn serve(&mut self, route: &Route, body: &Value, record: &mut Record) -> Verdict<Option<Fault>> {
        if route.api == Api::Anthropic && record.request.body.len() > ANTHROPIC_BODY_LIMIT {
            return Err(Refusal::new("Request exceeds the maximum allowed number of bytes.").status(413));
        }
        let model = body["model"].as_str().or(route.model.as_deref()).unwrap_or_default();
        let mut profile = Profile::at(route.api, model, record.at);
        if let (Caching::Prefix { seconds }, true) =
            (&mut profile.caching, body["prompt_cache_retention"] == "in_memory")
        {
            *seconds = 600;
        }
        self.adjustments.iter().for_each(|adjust| adjust(model, &mut profile));
        let request = record.request.clone();
        let incoming = Incoming { route, request: &request, body, profile: &profile };

        record.prompt = Prompt { model: model.into(), ..wire::read(&incoming) };
        record.purpose = if route.operation == Operation::Count { Purpose::Count } else { record.prompt.purpose() };
        wire::check(&incoming, &mut record.prompt)?;
        let tokens = record.prompt.units.iter().map(|unit| unit.tokens(profile.bytes_per_token)).sum();
        if tokens > profile.window && record.purpose != Purpose::Count {
            return overflow(&incoming, tokens, record);
        }

        let fault = self.fault(record);
        match fault {
            Some(Fault::Reply(_)) => {}
            _ if record.purpose == Purpose::Count => record.reply = wire::count(route.api, tokens),
            _ => self.generate(&incoming, record),
        }
        Ok(fault)
    }

    fn generate(&mut self, incoming: &Incoming, record: &mut Record) {
        let (prompt, profile) = (&record.prompt, incoming.profile);
        self.served += 1;
        let key = hash(&(self.served, prompt.units.last().map(|unit| unit.hash)));
        let mut answer = self.answer(prompt, record.purpose).within(prompt.max_output, profile.bytes_per_token);
        let id_prefix = if incoming.route.api == Api::Anthropic { "toolu" } else { "call" };
        for (index, call) in answer.calls.iter_mut().enumerate().filter(|(_, call)| call.id.is_empty()) {
            call.id = format!("{id_prefix}_{key:016x}{index}");
        }
        record.usage = self.cache.serve(incoming.route.api, prompt, profile, record.at);
        record.usage.output = answer.tokens(profile.bytes_per_token);
        let is_free = incoming.route.api == Api::Anthropic && answer.stop == Stop::Refusal && record.usage.output == 0;
        record.usd = if is_free { 0.0 } else { profile.prices.usd(&record.usage) };
        let outgoing = Outgoing { incoming, prompt, answer: &answer, usage: record.usage, key, at: record.at };
        record.reply = wire::write(&outgoing);
        if incoming.route.bedrock && prompt.stream {
            record.reply = bedrock::event_stream(&record.reply);
        }
    }

    fn answer(&mut self, prompt: &Prompt, purpose: Purpose) -> Answer {
        let ask = |model: &mut Option<Model>| model.as_mut().map(|model| model(prompt));
        match purpose {
            Purpose::Ping => Answer::text("OK"),
            Purpose::Compaction => Answer::text("The provider's own summary of the conversation so far."),
            Purpose::Summary => ask(&mut self.summariser).unwrap_or_else(|| Answer::summary(prompt)),
            _ => self.next_answer.take().or_else(|| ask(&mut self.model)).unwrap_or_else(|| Answer::text("Done.")),
        }
    }

    /// The fault that meets this request. One that replaces the reply is written into the record.
    fn fault(&mut self, record: &mut Record) -> Option<Fault> {
        let fault = match self.faults.iter().position(|(purpose, _)| *purpose == record.purpose) {
            Some(index) => self.faults.remove(index)?.1,
            None => self.fault_rule.as_mut()?(record)?,
        };
        if let Fault::Reply(reply) = &fault {
            record.reply = reply.clone();
        }
        Some(fault)
    }

    fn keep(&mut self, mut record: Record) -> Arc<Record> {
        record.reply.headers.extend_from_slice(&self.reply_headers);
        self.total_usd += record.usd;
        let record = Arc::new(record);
        self.records.push_back(record.clone());
        let excess = self.records.len().saturating_sub(self.record_limit.unwrap_or(usize::MAX));
        self.records.drain(..excess);
        record
    }
}

fn overflow(incoming: &Incoming, tokens: u64, record: &mut Record) -> Verdict<Option<Fault>> {
    let refusal = Refusal::overflow(incoming.route.api, tokens, incoming.profile.window);
    if !(record.prompt.stream && incoming.profile.overflow_in_stream) {
        return Err(refusal);
    }
    record.reply = wire::error_stream(incoming.route.api, &refusal);
    record.refusal = Some(refusal.message);
    Ok(None)
}

fn other_path(target: &str) -> Reply {
    let path = target.split('?').next().unwrap_or_default();
    if path.ends_with("/models") || path.ends_with("/api/hello") {
        Reply::json(200, &json!({"object": "list", "data": [], "models": [], "has_more": false}))
    } else if path.ends_with("/inference-profiles") {
        Reply::json(200, &json!({"inferenceProfileSummaries": []}))
    } else {
        Reply::json(404, &Refusal::new("The simulated provider has no such path.").status(404).body(Api::Chat))
    }
}
