//! Settings and stretches of work that several topics share.

use std::sync::Arc;

use longhaul_sim::{RequestPurpose, SeenCall, SimApi, ToolOutput};
use longhaul_tests::{Agent, Proxy, lines};

/// Only spilling, above 8 KiB.
pub const SPILLING: &str =
    "spill.above_bytes = 8192\nprune.enabled = false\ncompact.enabled = false\n";

/// Only pruning, from 20,000 tokens.
pub const PRUNING: &str = "preset = \"thrifty\"\nspill.enabled = false\nprune.floor_tokens = 20000\nprune.keep_recent_tokens = 4000\ncompact.enabled = false\n";

/// Only compaction, to stay under [`LIMIT`].
pub const COMPACTING: &str =
    "spill.enabled = false\nprune.enabled = false\ncompact.limit_tokens = 30000\n";
pub const LIMIT: u64 = 30_000;

/// What the simulated model writes in every section of a summary.
pub const SUMMARY_PROSE: &str = "The work went on as the user asked";

/// Longer than any cache that the tests ask for.
pub const LONG_PAUSE: u64 = 2 * 3600;

pub const CLAUDE_CODE: &str = "claude-cli/2.1.358 (external, cli)";
pub const CODEX: &str = "codex_exec/0.177.3 (Debian 12.0.0; x86_64)";
pub const GEMINI_CLI: &str = "GeminiCLI-tui/0.72.0/gemini-4-neon (linux; x64; terminal)";
pub const OPENCODE: &str = "opencode/1.19.5 ai-sdk/provider-utils/4.0.46 runtime/bun/1.4.4";

/// A PNG of one pixel.
pub const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/// Runs `test` once for each API, with a proxy of its own.
pub fn on_each_api(config: &str, test: impl Fn(&Proxy, Agent)) {
    for api in SimApi::ALL {
        eprintln!("on {api:?}");
        let proxy = Proxy::with_config(config);
        test(&proxy, proxy.agent(api));
    }
}

pub fn set_header(agent: &mut Agent, name: &str, value: &str) {
    agent.conversation.headers.push((name.into(), value.into()));
}

/// What [`lint_files`] gets for the file with this number: 6 KB, or 1,500 to 2,000 tokens.
pub fn report(number: usize) -> String {
    lines(&format!("module{number}"), 6000)
}

/// One command a step. The user speaks again after every fifth file.
pub fn lint_files(
    agent: &mut Agent,
    numbers: impl IntoIterator<Item = usize>,
) -> Vec<Arc<SeenCall>> {
    let mut records = Vec::new();
    for number in numbers {
        records.push(agent.shell(&format!("lint src/module{number}.rs"), report(number)));
        if number % 5 == 4 {
            records.push(agent.next_turn(&format!("Now go on from part {number}.")));
        }
    }
    records
}

/// Lints twenty files and comes back after a pause, which prunes under [`PRUNING`]. Gives the pruned view.
pub fn prune(proxy: &Proxy, agent: &mut Agent) -> Arc<SeenCall> {
    lint_files(agent, 0..20);
    proxy.advance(LONG_PAUSE);
    let view = agent.view();
    assert!(!view.prompt.contains(&report(0)), "nothing was pruned");
    view
}

/// Lints files until calls leave the view, and gives the step at which they did.
pub fn compact(agent: &mut Agent) -> Arc<SeenCall> {
    let first = agent.conversation.messages.len();
    let mut calls = 0;
    for number in first..first + 80 {
        for record in lint_files(agent, [number]) {
            if record.prompt.calls().len() < calls {
                return record;
            }
            calls = record.prompt.calls().len();
        }
    }
    panic!("nothing was compacted");
}

/// The text with the summary and the record.
#[track_caller]
pub fn checkpoint(record: &SeenCall) -> &str {
    let texts = record.prompt.user_texts();
    texts
        .iter()
        .rev()
        .find_map(|text| Some(&text[text.find("<checkpoint>\n")?..]))
        .expect("the view has no checkpoint")
}

/// The content of the first file that `text` names.
#[track_caller]
pub fn named_file(proxy: &Proxy, text: &str) -> String {
    let path = proxy
        .paths_in(text)
        .into_iter()
        .next()
        .unwrap_or_else(|| panic!("no path in {text:.600}"));
    std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

pub fn with_image(text: &str) -> ToolOutput {
    ToolOutput {
        images: vec![PIXEL.into()],
        ..ToolOutput::from(text)
    }
}

pub fn summaries(proxy: &Proxy) -> Vec<Arc<SeenCall>> {
    proxy.provider.records_of(RequestPurpose::Summary)
}

/// How many requests each conversation has, most first.
pub fn request_counts(proxy: &Proxy) -> Vec<u64> {
    let conversations = proxy.api("conversations");
    let mut counts: Vec<u64> = conversations
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["requests"].as_u64().unwrap())
        .collect();
    counts.sort_by(|a, b| b.cmp(a));
    counts
}

pub fn cost(proxy: &Proxy, field: &str) -> f64 {
    let cost = proxy.api("cost");
    cost[field]
        .as_f64()
        .unwrap_or_else(|| panic!("no {field} in {cost}"))
}

#[track_caller]
pub fn assert_close(ours: f64, theirs: f64, tolerance: f64) {
    assert!(
        theirs > 0.0 && (ours / theirs - 1.0).abs() <= tolerance,
        "{ours} is not within {tolerance} of {theirs}"
    );
}

/// The ledger's total is the provider's bill.
#[track_caller]
pub fn assert_billed_truly(proxy: &Proxy) {
    assert_close(cost(proxy, "total_usd"), proxy.provider.total_usd(), 1e-4);
}

/// Whether any file of the proxy's holds `needle`.
pub fn is_on_disk(proxy: &Proxy, needle: &str) -> bool {
    let holds =
        |path| String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).contains(needle);
    longhaul_tests::files_under(&proxy.data_dir())
        .iter()
        .any(holds)
}
