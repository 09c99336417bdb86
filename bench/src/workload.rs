//! Conversations for the Messages API, rendered once, so that making a request costs only a copy.

use bytes::Bytes;
use longhaul_sim::{ModelAnswer, ModelCall, SimApi, SimClient, WorkScript};
use serde_json::{Value, json};

/// A whole conversation, and the requests that a harness sends on its way through it.
pub struct Workload {
    /// A body up to the opening of its messages, and then every message with a comma after it.
    rendered: Vec<u8>,
    requests: Vec<RequestEnd>,
}

/// What sets one request apart from the rendered conversation.
struct RequestEnd {
    /// Where the request's last message starts.
    shared: usize,
    /// That message with the cache marker, which moves on with every request.
    last: Vec<u8>,
}

impl Workload {
    /// A simulated coding conversation of about `bytes`. No two seeds share a message.
    pub fn scripted(seed: u64, bytes: usize) -> Workload {
        let mut conversation = SimClient::new(SimApi::Anthropic);
        let mut size = 0;
        for (index, mut step) in WorkScript::new(seed).enumerate() {
            step.user = step.user.map(|task| format!("Ticket {seed}: {task}"));
            for (number, call) in step.answer.calls.iter_mut().enumerate() {
                call.id = format!("toolu_{seed:08x}{index:08x}{number}");
            }
            step.append_to(&mut conversation);
            for output in &step.outputs {
                size += output.text.len();
            }
            if size > bytes {
                break;
            }
        }
        Workload::of(&conversation)
    }

    /// One task of many commands, each with 600 bytes of output. No two seeds share a message.
    pub fn of_short_steps(seed: usize, steps: usize) -> Workload {
        let mut conversation = SimClient::new(SimApi::Anthropic);
        conversation.user(format!("Ticket {seed}: make every target build."));
        for step in 0..steps {
            let call = ModelCall::new(
                "bash",
                json!({"command": format!("make target-{seed}-{step}")}),
            );
            let calls = vec![ModelCall {
                id: format!("toolu_{seed:08x}{step:08x}"),
                ..call
            }];
            conversation.assistant(ModelAnswer {
                calls,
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

    /// One request before each of the conversation's assistant messages.
    pub fn of(conversation: &SimClient) -> Workload {
        let mut body = conversation.body();
        let messages = body
            .as_object_mut()
            .and_then(|members| members.remove("messages"));
        let Some(Value::Array(messages)) = messages else {
            return Workload {
                rendered: vec![],
                requests: vec![],
            };
        };
        let mut rendered = body.to_string().into_bytes();
        // The messages take the place of the closing brace.
        rendered.pop();
        rendered.extend(br#","messages":["#);
        let mut requests = Vec::new();
        let mut messages = messages.into_iter().peekable();
        while let Some(message) = messages.next() {
            let shared = rendered.len();
            rendered.extend(format!("{message},").bytes());
            if messages
                .peek()
                .is_some_and(|next| next["role"] == "assistant")
            {
                requests.push(RequestEnd {
                    shared,
                    last: format!("{}]}}", with_cache_marker(message)).into_bytes(),
                });
            }
        }
        Workload { rendered, requests }
    }

    /// The bodies in order, from the first that has at least `bytes`.
    pub fn bodies_from(self, bytes: usize) -> impl Iterator<Item = Bytes> + Send {
        let smaller = self
            .requests
            .iter()
            .take_while(|end| end.shared + end.last.len() < bytes)
            .count();
        self.bodies_after(smaller)
    }

    /// The bodies in order, without the first `skipped`.
    pub fn bodies_after(self, skipped: usize) -> impl Iterator<Item = Bytes> + Send {
        let Workload { rendered, requests } = self;
        requests
            .into_iter()
            .skip(skipped)
            .map(move |end| [&rendered[..end.shared], &end.last].concat().into())
    }
}

fn with_cache_marker(mut message: Value) -> Value {
    if message["content"].is_string() {
        message["content"] = json!([{"type": "text", "text": message["content"]}]);
    }
    if let Some(block) = message["content"]
        .as_array_mut()
        .and_then(|blocks| blocks.last_mut())
    {
        block["cache_control"] = json!({"type": "ephemeral"});
    }
    message
}
