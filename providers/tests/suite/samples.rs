//! Requests and replies in each API's shape. The fuzz targets start from the same files.

use longhaul_providers::{Api, Endpoint, NoMemo, Prompt};
use serde_json::Value;

fn sample(api: Api, ending: &str) -> String {
    std::fs::read_to_string(format!(
        "{}/tests/samples/{}.{ending}",
        env!("CARGO_MANIFEST_DIR"),
        api.name()
    ))
    .unwrap()
}

/// A tool, a system prompt, the user's "Fix it.", a `read` call, and its output "first\nsecond".
pub fn request(api: Api) -> String {
    sample(api, "request.json")
}

/// Says "Voilà ✓" and calls a tool. Of 1,000 prompt tokens 700 are read from the cache; the output has 50.
pub fn stream(api: Api) -> String {
    sample(api, "stream.txt")
}

/// The same reply, not streamed.
pub fn reply(api: Api) -> String {
    sample(api, "reply.json")
}

pub fn read(api: Api, body: impl ToString) -> Prompt {
    Prompt::read(
        &Endpoint::generate(api, "model"),
        body.to_string().into(),
        &NoMemo,
    )
    .unwrap()
}

/// The sample request with top-level members set.
pub fn read_with(api: Api, members: Value) -> Prompt {
    let mut body = parse(request(api));
    members
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| body[key] = value.clone());
    read(api, body)
}

pub fn parse(json: impl AsRef<[u8]>) -> Value {
    serde_json::from_slice(json.as_ref()).unwrap()
}
