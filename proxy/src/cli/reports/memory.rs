//! `longhaul memory`.

use longhaul_store::Tenant;
use longhaul_strategies::steering::Direction;
use longhaul_strategies::words::{grouped, opening};

use crate::cli::output::{print, print_json, short, table, time};
use longhaul_reports::context::call_at;
use longhaul_reports::memory::{Memory, MemoryText, Speaker};
use longhaul_reports::steering::noun;
use longhaul_reports::{find, word};

/// How much is shown of what is only listed.
const OPENING_BYTES: usize = 80;

#[derive(clap::Args)]
pub struct Args {
    /// A conversation's id, its start, or `last`
    #[arg(default_value = "last")]
    id: String,
    /// The call's number, from 1 [default: the agent's newest]
    #[arg(long, value_name = "N")]
    at: Option<u32>,
    /// Also print the system prompt, the tools, thinking and each tool step whole
    #[arg(long)]
    full: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, tenant: &Tenant) -> anyhow::Result<()> {
    let conversation = find(tenant, &args.id)?;
    let call = call_at(tenant, conversation.id, args.at)?;
    let memory = Memory::at(tenant, &call)?;
    if args.json {
        return Ok(print_json(&memory)?);
    }
    print(format!(
        "{}  {}",
        short(conversation.id),
        conversation.title
    ))?;
    let hint = if args.full {
        ""
    } else {
        "\nTool steps and the harness's texts get a line each; --full prints everything."
    };
    let number = tenant.call_number(call.id)?;
    print(format!(
        "What the model saw at call {number}, {}: about {} tokens.{hint}",
        time(memory.at),
        grouped(memory.tokens)
    ))?;
    let is_shown = |passage: &&MemoryText| {
        args.full || passage.step.is_some() && passage.speaker != Speaker::Thinking
    };
    let mut is_in_a_list = false;
    for passage in memory.passages.iter().filter(is_shown) {
        let is_listed = !args.full
            && !matches!(
                passage.speaker,
                Speaker::User | Speaker::Assistant | Speaker::Longhaul
            );
        let gap = if is_listed && is_in_a_list { "" } else { "\n" };
        let text = if is_listed {
            format!(" {}", opening(&passage.text, OPENING_BYTES))
        } else {
            indented(&passage.text)
        };
        print(format!("{gap}[{}]{text}", heading(passage)))?;
        is_in_a_list = is_listed;
    }
    if let Some(reply) = &memory.reply {
        print(format!("\n[assistant, in reply]{}", indented(reply)))?;
    }
    if !memory.steering.is_empty() {
        print(format!(
            "\nYour steering, as it stands for the next call:\n{}",
            notes_table(&memory.steering)
        ))?;
    }
    Ok(())
}

pub fn notes_table(directions: &[Direction]) -> String {
    let row = |it: &Direction| {
        [
            it.number.to_string(),
            noun(it.kind).into(),
            time(it.at),
            it.text.clone(),
        ]
    };
    table(
        [">NUMBER", "KIND", "GIVEN", "TEXT"],
        directions.iter().map(row),
    )
}

fn heading(passage: &MemoryText) -> String {
    let mut parts = Vec::new();
    if let Some(step) = passage.step
        && passage.index.is_some()
    {
        parts.push(format!("step {step}"));
    }
    parts.push(opening(&passage.name, OPENING_BYTES));
    if let Some(item) = passage.item {
        parts.push(format!("item {item}, {} tokens", grouped(passage.tokens)));
    }
    parts.extend(passage.change.map(word));
    parts.join(", ")
}

/// The indent keeps any text from passing for a heading.
fn indented(text: &str) -> String {
    text.trim_end()
        .lines()
        .map(|line| {
            if line.is_empty() {
                "\n".to_owned()
            } else {
                format!("\n    {line}")
            }
        })
        .collect()
}
