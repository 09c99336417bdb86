//! The proxy in front of a real llama.cpp server with a small context. `.ci/suites/llama` runs these.

use std::env;
use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command};

use longhaul_sim::{ModelAnswer, SimApi, SimClient, SimRequest};
use longhaul_tests::{Proxy, eventually, lines, send};
use serde_json::json;
use tempfile::NamedTempFile;

const CONTEXT: u64 = 2048;
const STEPS: usize = 30;

struct Server {
    child: Child,
    url: String,
    log: NamedTempFile,
}

impl Server {
    fn start() -> Server {
        let given = |name| env::var_os(name).expect("run these tests with .ci/suites/llama");
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let log = NamedTempFile::new().unwrap();
        let options = format!(
            "--host 127.0.0.1 --port {port} --ctx-size {CONTEXT} --parallel 1 --threads 1 --cache-ram 0 --offline --no-ui"
        );
        let mut command = Command::new(given("LLAMA_SERVER"));
        command
            .args(options.split(' '))
            .arg("--model")
            .arg(given("LLAMA_MODEL"));
        command.arg("--chat-template-file").arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/llama/template.jinja"
        ));
        let child = command.stderr(File::create(&log).unwrap()).spawn().unwrap();
        let server = Server {
            child,
            url: format!("http://127.0.0.1:{port}"),
            log,
        };
        let health = SimRequest {
            method: "GET".into(),
            ..SimRequest::post("/health", "")
        };
        eventually("the model is loaded", || {
            send(&server.url, &health).is_ok_and(|reply| reply.status == 200)
        });
        server
    }

    /// The number that follows `before` on each line of the log that has `label`.
    fn logged(&self, label: &str, before: char) -> Vec<u64> {
        let number = |line: &str| {
            let (_, rest) = line.split_once(label)?.1.split_once(before)?;
            rest.split([' ', ','])
                .find(|word| !word.is_empty())?
                .parse()
                .ok()
        };
        let log = fs::read_to_string(&self.log).unwrap();
        // For a task that it refuses, the slot reports what it still holds of the one before.
        let refused = log
            .split("send_error: task id = ")
            .skip(1)
            .filter_map(|rest| rest.split(',').next());
        let refused: Vec<String> = refused.map(|id| format!("| task {id} |")).collect();
        log.lines()
            .filter(|line| !refused.iter().any(|task| line.contains(task)))
            .filter_map(number)
            .collect()
    }

    /// The prompt tokens that it computed, those that it took from its cache, and those that it wrote, by its own log.
    fn tokens(&self) -> [u64; 3] {
        let computed = self.logged("prompt eval time", '/');
        let written = self.logged("  eval time", '/');
        // What a slot holds at the end lacks only the last token written.
        let held: u64 = self
            .logged("stop processing", '=')
            .iter()
            .map(|tokens| tokens + 1)
            .sum();
        let (computed, written): (u64, u64) = (computed.iter().sum(), written.iter().sum());
        [computed, held.saturating_sub(computed + written), written]
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The proxy is not told the size of the context. The model's replies are read, and scripted ones take their place.
fn outlives_the_context(api: SimApi) {
    let server = Server::start();
    let proxy = Proxy::with_config(&format!("upstreams.llama.url = '{}'", server.url));
    let mut conversation = SimClient::new(api);
    conversation.model = "small".into();
    conversation.path_prefix = "/llama".into();
    conversation.tools.retain(|tool| tool.name == "bash");
    conversation.include_usage = false;
    // With 16 or fewer, a request is taken for a renewal of the cache.
    conversation.fields =
        json!({if api == SimApi::Responses { "max_output_tokens" } else { "max_tokens" }: 24});
    conversation.user("Read the logs. Never touch the zebra folder.");
    for step in 0..STEPS {
        conversation.stream = step % 3 > 0;
        let reply = proxy.send(&conversation.request());
        assert_eq!(reply.status, 200, "step {step}: {}", reply.text());
        conversation
            .clone()
            .receive(&reply.body())
            .unwrap_or_else(|error| panic!("step {step}: {error}"));
        let call = ModelAnswer::call("bash", json!({"command": format!("cat part-{step}.log")}));
        conversation.assistant(ModelAnswer {
            text: lines(&format!("note {step}"), 250),
            ..call
        });
        conversation.results([lines(&format!("part {step}"), 700)]);
        proxy.advance(5);
    }

    let cost = proxy.api("cost");
    let ours = ["input_tokens", "cache_read_tokens", "output_tokens"]
        .map(|name| cost[name].as_u64().unwrap());
    println!(
        "{api:?}: computed, cached and written tokens: {ours:?}\n{}",
        proxy.log()
    );
    let answered = proxy.log().matches(" llama small 200:").count();
    eventually("the server has logged every call", || {
        server.logged("stop processing", '=').len() >= answered
    });
    assert_eq!(server.tokens(), ours);
    assert!(ours[1] > ours[0], "most tokens should come from the cache");
    assert_eq!(proxy.api("conversations").as_array().unwrap().len(), 1);
    assert!(
        proxy
            .log()
            .contains(&format!("its window is taken to be {CONTEXT} tokens"))
    );
    assert!(
        proxy.log().contains("summary: Rejected"),
        "the model cannot write a summary"
    );

    conversation.path_prefix = String::new();
    conversation.stream = false;
    let direct = send(&server.url, &conversation.request()).unwrap();
    let refusal: serde_json::Value = serde_json::from_slice(&direct.body()).unwrap();
    assert!(
        refusal["error"]["n_prompt_tokens"].as_u64().unwrap() > 4 * CONTEXT,
        "{refusal}"
    );
}

#[test]
#[ignore = "needs llama.cpp"]
fn chat() {
    outlives_the_context(SimApi::Chat);
}

#[test]
#[ignore = "needs llama.cpp"]
fn responses() {
    outlives_the_context(SimApi::Responses);
}

#[test]
#[ignore = "needs llama.cpp"]
fn anthropic() {
    outlives_the_context(SimApi::Anthropic);
}
