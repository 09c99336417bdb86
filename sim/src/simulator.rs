//! The provider as a plain function from a request to a reply.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::bedrock::{self, Credential};
use crate::cache::SimCache;
use crate::prompt::hash;
use crate::refusal::{Checked, SimRefusal};
use crate::route::{RouteOperation, SimRoute};
use crate::wire::{self, WireReply, WireRequest};
use crate::{
    Caching, Fault, ModelAnswer, Profile, RequestPurpose, START, SeenCall, SeenPrompt, SimApi,
    SimReply, SimRequest, SimStop,
};

const ANTHROPIC_BODY_LIMIT: usize = 32 << 20;

type Responder = Box<dyn FnMut(&SeenPrompt) -> ModelAnswer + Send>;
type FaultRule = Box<dyn FnMut(&SeenCall) -> Option<Fault> + Send>;
type Adjustment = Box<dyn Fn(&str, &mut Profile) + Send>;

/// Clones are the same provider. The closures that it is given must not call it.
#[derive(Clone, Default)]
pub struct Simulator(Arc<Mutex<SimulatorState>>);

#[derive(Default)]
struct SimulatorState {
    now: Option<u64>,
    cache: SimCache,
    credential: Option<Credential>,
    adjustments: Vec<Adjustment>,
    model: Option<Responder>,
    summariser: Option<Responder>,
    next_answer: Option<ModelAnswer>,
    faults: VecDeque<(RequestPurpose, Fault)>,
    fault_rule: Option<FaultRule>,
    reply_headers: Vec<(String, String)>,
    records: VecDeque<Arc<SeenCall>>,
    record_limit: Option<usize>,
    served: u64,
    total_usd: f64,
}

impl Simulator {
    pub fn call(&self, request: &SimRequest) -> SimReply {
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
        self.0
            .lock()
            .adjustments
            .push(Box::new(move |model, profile| {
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
    pub fn set_model(&self, model: impl FnMut(&SeenPrompt) -> ModelAnswer + Send + 'static) {
        self.0.lock().model = Some(Box::new(model));
    }

    /// Sets who answers summary requests. The default is [`ModelAnswer::summary`].
    pub fn set_summariser(
        &self,
        summariser: impl FnMut(&SeenPrompt) -> ModelAnswer + Send + 'static,
    ) {
        self.0.lock().summariser = Some(Box::new(summariser));
    }

    /// Sets the answer to the next step that is accepted, ahead of the model.
    pub fn answer_next(&self, answer: ModelAnswer) {
        self.0.lock().next_answer = Some(answer);
    }

    /// Queues a fault for one valid request of this purpose.
    pub fn fail_next(&self, purpose: RequestPurpose, fault: Fault) {
        self.0.lock().faults.push_back((purpose, fault));
    }

    /// Asks `rule` about each valid request that no queued fault meets, before it is answered.
    pub fn fail_when(&self, rule: impl FnMut(&SeenCall) -> Option<Fault> + Send + 'static) {
        self.0.lock().fault_rule = Some(Box::new(rule));
    }

    /// Adds a header to every later reply.
    pub fn reply_with_header(&self, name: &str, value: &str) {
        self.0
            .lock()
            .reply_headers
            .push((name.into(), value.into()));
    }

    /// Keeps only the newest records. Each holds a whole history, so a long run needs this.
    pub fn limit_records(&self, count: usize) {
        self.0.lock().record_limit = Some(count);
    }

    /// Oldest first.
    pub fn records(&self) -> Vec<Arc<SeenCall>> {
        self.0.lock().records.iter().cloned().collect()
    }

    pub fn records_of(&self, purpose: RequestPurpose) -> Vec<Arc<SeenCall>> {
        self.0
            .lock()
            .records
            .iter()
            .filter(|record| record.purpose == purpose)
            .cloned()
            .collect()
    }

    pub fn take_records(&self) -> Vec<Arc<SeenCall>> {
        self.0.lock().records.drain(..).collect()
    }

    pub fn last(&self) -> Option<Arc<SeenCall>> {
        self.0.lock().records.back().cloned()
    }

    pub fn refusals(&self) -> Vec<String> {
        self.0
            .lock()
            .records
            .iter()
            .filter_map(|record| record.refusal.clone())
            .collect()
    }

    /// The bill for every request so far.
    pub fn total_usd(&self) -> f64 {
        self.0.lock().total_usd
    }

    pub(crate) fn exchange(&self, request: &SimRequest) -> (Arc<SeenCall>, Option<Fault>) {
        let mut record = SeenCall::new(request, self.now());
        let route = if request.method == "POST" {
            SimRoute::of(request)
        } else {
            None
        };
        let body = request.json();
        let mut state = self.0.lock();
        let admitted = state
            .credential
            .as_ref()
            .map_or(Ok(()), |credential| credential.check(request));
        let fault = match route {
            _ if let Err(refusal) = admitted => {
                record.reply = bedrock::refusal(&refusal);
                record.refusal = Some(refusal.message);
                None
            }
            Some(route) => {
                record.api = Some(route.api);
                let body = body.map_err(|error| {
                    SimRefusal::new(format!("The request body is not valid JSON: {error}"))
                });
                body.and_then(|body| state.serve(&route, &body, &mut record))
                    .unwrap_or_else(|refusal| {
                        let usual = || SimReply::json(refusal.status, &refusal.body(route.api));
                        record.reply = if route.bedrock {
                            bedrock::refusal(&refusal)
                        } else {
                            usual()
                        };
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

impl SimulatorState {
    fn serve(
        &mut self,
        route: &SimRoute,
        body: &Value,
        record: &mut SeenCall,
    ) -> Checked<Option<Fault>> {
        if route.api == SimApi::Anthropic && record.request.body.len() > ANTHROPIC_BODY_LIMIT {
            return Err(
                SimRefusal::new("Request exceeds the maximum allowed number of bytes.").status(413),
            );
        }
        let model = body["model"]
            .as_str()
            .or(route.model.as_deref())
            .unwrap_or_default();
        let mut profile = Profile::at(route.api, model, record.at);
        if let (Caching::Prefix { seconds }, true) = (
            &mut profile.caching,
            body["prompt_cache_retention"] == "in_memory",
        ) {
            *seconds = 600;
        }
        for adjust in &self.adjustments {
            adjust(model, &mut profile);
        }
        let request = record.request.clone();
        let incoming = WireRequest {
            route,
            request: &request,
            body,
            profile: &profile,
        };

        record.prompt = SeenPrompt {
            model: model.into(),
            ..wire::read(&incoming)
        };
        record.purpose = if route.operation == RouteOperation::Count {
            RequestPurpose::Count
        } else {
            record.prompt.purpose()
        };
        wire::check(&incoming, &mut record.prompt)?;
        let tokens = record
            .prompt
            .units
            .iter()
            .map(|unit| unit.tokens(profile.bytes_per_token))
            .sum();
        if tokens > profile.window && record.purpose != RequestPurpose::Count {
            return overflow(&incoming, tokens, record);
        }

        let fault = self.fault(record);
        match fault {
            Some(Fault::Reply(_)) => {}
            _ if record.purpose == RequestPurpose::Count => {
                record.reply = wire::count(route.api, tokens)
            }
            _ => self.generate(&incoming, record),
        }
        Ok(fault)
    }

    fn generate(&mut self, incoming: &WireRequest, record: &mut SeenCall) {
        let prompt = &record.prompt;
        let profile = incoming.profile;
        self.served += 1;
        let key = hash(&(self.served, prompt.units.last().map(|unit| unit.hash)));
        let mut answer = self
            .answer(prompt, record.purpose)
            .within(prompt.max_output, profile.bytes_per_token);
        let id_prefix = if incoming.route.api == SimApi::Anthropic {
            "toolu"
        } else {
            "call"
        };
        for (index, call) in answer
            .calls
            .iter_mut()
            .enumerate()
            .filter(|(_, call)| call.id.is_empty())
        {
            call.id = format!("{id_prefix}_{key:016x}{index}");
        }
        record.usage = self
            .cache
            .serve(incoming.route.api, prompt, profile, record.at);
        record.usage.output = answer.tokens(profile.bytes_per_token);
        let is_free = incoming.route.api == SimApi::Anthropic
            && answer.stop == SimStop::Refusal
            && record.usage.output == 0;
        record.usd = if is_free {
            0.0
        } else {
            profile.prices.usd(&record.usage)
        };
        let outgoing = WireReply {
            incoming,
            prompt,
            answer: &answer,
            usage: record.usage,
            key,
            at: record.at,
        };
        record.reply = wire::write(&outgoing);
        if incoming.route.bedrock && prompt.stream {
            record.reply = bedrock::event_stream(&record.reply);
        }
    }

    fn answer(&mut self, prompt: &SeenPrompt, purpose: RequestPurpose) -> ModelAnswer {
        let ask = |model: &mut Option<Responder>| model.as_mut().map(|model| model(prompt));
        match purpose {
            RequestPurpose::Ping => ModelAnswer::text("OK"),
            RequestPurpose::Compaction => {
                ModelAnswer::text("The provider's own summary of the conversation so far.")
            }
            RequestPurpose::Summary => {
                ask(&mut self.summariser).unwrap_or_else(|| ModelAnswer::summary(prompt))
            }
            _ => self
                .next_answer
                .take()
                .or_else(|| ask(&mut self.model))
                .unwrap_or_else(|| ModelAnswer::text("Done.")),
        }
    }

    /// The fault that meets this request. One that replaces the reply is written into the record.
    fn fault(&mut self, record: &mut SeenCall) -> Option<Fault> {
        let fault = match self
            .faults
            .iter()
            .position(|(purpose, _)| *purpose == record.purpose)
        {
            Some(index) => self.faults.remove(index)?.1,
            None => self.fault_rule.as_mut()?(record)?,
        };
        if let Fault::Reply(reply) = &fault {
            record.reply = reply.clone();
        }
        Some(fault)
    }

    fn keep(&mut self, mut record: SeenCall) -> Arc<SeenCall> {
        record.reply.headers.extend_from_slice(&self.reply_headers);
        self.total_usd += record.usd;
        let record = Arc::new(record);
        self.records.push_back(record.clone());
        let excess = self
            .records
            .len()
            .saturating_sub(self.record_limit.unwrap_or(usize::MAX));
        self.records.drain(..excess);
        record
    }
}

fn overflow(incoming: &WireRequest, tokens: u64, record: &mut SeenCall) -> Checked<Option<Fault>> {
    let refusal = SimRefusal::overflow(incoming.route.api, tokens, incoming.profile.window);
    if !(record.prompt.stream && incoming.profile.overflow_in_stream) {
        return Err(refusal);
    }
    record.reply = wire::error_stream(incoming.route.api, &refusal);
    record.refusal = Some(refusal.message);
    Ok(None)
}

fn other_path(target: &str) -> SimReply {
    let path = target.split('?').next().unwrap_or_default();
    if path.ends_with("/models") || path.ends_with("/api/hello") {
        SimReply::json(
            200,
            &json!({"object": "list", "data": [], "models": [], "has_more": false}),
        )
    } else if path.ends_with("/inference-profiles") {
        SimReply::json(200, &json!({"inferenceProfileSummaries": []}))
    } else {
        SimReply::json(
            404,
            &SimRefusal::new("The simulated provider has no such path.")
                .status(404)
                .body(SimApi::Chat),
        )
    }
}
