//! Conversations that are rendered once, so that making a request costs only a copy.

use bytes::Bytes;
use longhaul_sim::{ModelAnswer, ModelCall, SimApi, SimClient, WorkScript};
use serde_json::{Value, json};

/// A whole conversation, and the requests that a harness sends on its way through it.
#[derive(Default)]
pub struct Workload {
    /// A body up to the opening of its messages, and then every message with a comma after it.
    rendered: Vec<u8>,
    requests: Vec<Ending>,
}

struct Ending {
    /// Where the request's last message starts.
    shared: usize,
    /// That message and the end of the body. On Anthropic's API it has the cache marker.
    last: Vec<u8>,
}

impl Workload {
    /// A simulated coding conversation of about `bytes`. No two seeds share a message.
    pub fn scripted(api: SimApi, seed: u64, bytes: usize) -> Workload {
        let mut conversation = SimClient::new(api);
        let mut size = 0;
        for (index, mut step) in WorkScript::new(seed).enumerate() {
            step.user = step.user.map(|task| format!("Ticket {seed}: {task}"));
            for (number, call) in step.answer.calls.iter_mut().enumerate() {
                call.id = format!("toolu_{seed:08x}{index:08x}{number}");
            }
            step.append_to(&mut conversation);
            size += step
                .outputs
                .iter()
                .map(|output| output.text.len())
                .sum::<usize>();
            if size > bytes {
                break;
            }
        }
        Workload::of(&conversation)
    }

    /// One task of many commands, each with 600 bytes of output. No two seeds share a message.
    pub fn of_short_steps(api: SimApi, seed: usize, steps: usize) -> Workload {
        let mut conversation = SimClient::new(api);
        conversation.user(format!("Ticket {seed}: make every target build."));
        for step in 0..steps {
            let command = format!("make target-{seed}-{step}");
            let mut call = ModelCall::new("bash", json!({"command": command}));
            call.id = format!("toolu_{seed:08x}{step:08x}");
            conversation.assistant(ModelAnswer {
                calls: vec![call],
                ..ModelAnswer::default()
            });
            let line = |unit| {
                format!(
                    "compiled unit {unit} of target {seed:02}-{step:05}, with no warning or error\n"
                )
            };
            conversation.results([(0..10).map(line).collect::<String>()]);
        }
        Workload::of(&conversation)
    }

    /// One request before each of the model's answers.
    pub fn of(conversation: &SimClient) -> Workload {
        let field = match conversation.api {
            SimApi::Anthropic | SimApi::Chat => "messages",
            SimApi::Responses => "input",
            SimApi::Gemini => "contents",
        };
        let mut body = conversation.body();
        let messages = body
            .as_object_mut()
            .and_then(|members| members.remove(field));
        let Some(Value::Array(messages)) = messages else {
            return Workload::default();
        };
        let mut rendered = body.to_string().into_bytes();
        rendered.pop();
        rendered.extend(format!(r#","{field}":["#).bytes());
        let mut requests = Vec::new();
        let mut messages = messages.into_iter().peekable();
        while let Some(mut message) = messages.next() {
            let shared = rendered.len();
            rendered.extend(format!("{message},").bytes());
            if !is_models(&message) && messages.peek().is_some_and(is_models) {
                if conversation.api == SimApi::Anthropic {
                    add_cache_marker(&mut message);
                }
                let last = format!("{message}]}}").into_bytes();
                requests.push(Ending { shared, last });
            }
        }
        Workload { rendered, requests }
    }

    /// The bodies in order, from the first that has at least `bytes`.
    pub fn bodies_from(self, bytes: usize) -> impl Iterator<Item = Bytes> + Send {
        let is_smaller = |ending: &Ending| ending.shared + ending.last.len() < bytes;
        let smaller = self.requests.partition_point(is_smaller);
        self.bodies_after(smaller)
    }

    /// The bodies in order, without the first `skipped`.
    pub fn bodies_after(self, skipped: usize) -> impl Iterator<Item = Bytes> + Send {
        let Workload { rendered, requests } = self;
        let body = move |ending: Ending| [&rendered[..ending.shared], &ending.last].concat().into();
        requests.into_iter().skip(skipped).map(body)
    }
}

fn is_models(message: &Value) -> bool {
    let kind = message["role"].as_str().or(message["type"].as_str());
    matches!(
        kind,
        Some("assistant" | "model" | "function_call" | "reasoning")
    )
}

fn add_cache_marker(message: &mut Value) {
    if message["content"].is_string() {
        message["content"] = json!([{"type": "text", "text": message["content"]}]);
    }
    if let Some(block) = message["content"]
        .as_array_mut()
        .and_then(|blocks| blocks.last_mut())
    {
        block["cache_control"] = json!({"type": "ephemeral"});
    }
}
