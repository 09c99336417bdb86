//! `longhaul search`.

use std::process::ExitCode;

use longhaul_store::{Hit, Tenant};
use longhaul_strategies::words::opening;

use super::output::{counted, print, print_json, short, time};

#[derive(clap::Args)]
pub struct Args {
    /// Whole words, in any order and any case
    #[arg(required = true)]
    text: Vec<String>,
    /// The most conversations to show
    #[arg(long, default_value_t = 20)]
    limit: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Like `grep`, it exits with 1 when it finds nothing.
pub fn run(args: Args, tenant: &Tenant) -> anyhow::Result<ExitCode> {
    let hits = tenant.search(&args.text.join(" "), args.limit)?;
    match &hits[..] {
        _ if args.json => print_json(&hits)?,
        [] => eprintln!("No stored message has all of these words."),
        _ => print(hits.iter().map(paragraph).collect::<Vec<_>>().join("\n\n"))?,
    }
    Ok(if hits.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn paragraph(hit: &Hit) -> String {
    let (id, at, title) = (short(hit.conversation), time(hit.active_at), opening(&hit.title, 60));
    let excerpts: String = hit.excerpts.iter().map(|line| format!("\n    {line}")).collect();
    format!("{id}  {at}  {title}  ({}){excerpts}", counted(hit.messages, "message"))
}
