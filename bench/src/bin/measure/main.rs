//! Measures a longhaul binary beside nginx and a direct call. docs/performance.md has the results.

mod disk;
mod fleet;
mod latency;
mod length;
mod load;
mod passages;
mod start;
mod streams;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use longhaul_bench::client::Client;
use longhaul_bench::server::Server;
use longhaul_bench::{crash, sink};
use longhaul_sim::SimApi;
use tempfile::TempDir;

/// Measures a longhaul binary on loopback. Needs Linux, and nginx on the path.
#[derive(Parser)]
struct Arguments {
    /// An optimised build of longhaul
    binary: PathBuf,
    /// The API that the conversations use: anthropic, chat, responses or gemini
    #[arg(long, global = true, default_value = "anthropic", value_parser = api_named)]
    api: SimApi,
    #[command(subcommand)]
    benchmark: Benchmark,
}

fn api_named(name: &str) -> Result<SimApi> {
    let is_named = |api: &SimApi| format!("{api:?}").eq_ignore_ascii_case(name);
    SimApi::ALL
        .into_iter()
        .find(is_named)
        .context("there is no such API")
}

#[derive(Subcommand)]
enum Benchmark {
    /// Round trips of one conversation at 1 MB and at 10 MB
    Latency,
    /// A later step of a conversation of 2,000 steps, of 20,000, and of 2,000 among 12 such
    Length,
    /// The delay of each event, with 200 streams at once
    Streams,
    /// CPU time, requests a second and memory, with 200 conversations near 200 KB
    Load,
    /// Memory over many calls
    Soak {
        #[arg(long, default_value_t = 100_000)]
        calls: usize,
    },
    /// The time from starting the process to its first answer
    Start {
        /// A data folder, such as one that `fill` made. Each start adds a call to it
        data_dir: PathBuf,
    },
    /// The data folder's size after playing transcripts
    Disk {
        /// In the neutral format of `longhaul replay`, gzipped
        #[arg(required = true)]
        transcripts: Vec<PathBuf>,
    },
    /// Round trips and the database's work with three replicas. Needs PostgreSQL's programs on the path
    Fleet,
    /// What the search of the past adds to a human turn, on both stores. Needs PostgreSQL's programs on the path
    Passages,
    /// `kill -9` at random moments, checking what each leaves behind
    Crash {
        #[arg(long, default_value_t = 1000)]
        kills: usize,
        #[arg(long, default_value_t = 1)]
        seed: u64,
    },
}

/// What every benchmark has.
struct Bench {
    binary: PathBuf,
    api: SimApi,
    sink: String,
}

/// One way to the sink.
struct Path {
    name: &'static str,
    client: Client,
    /// `None` for the direct call.
    server: Option<Server>,
    folder: TempDir,
}

impl Bench {
    fn longhaul(&self, settings: &str, args: &[&str]) -> Result<Path> {
        let folder = tempfile::tempdir()?;
        let server = Server::longhaul(&self.binary, folder.path(), &self.sink, settings, args)?;
        Ok(Path {
            name: "longhaul",
            client: Client::new(&server.url(), self.api)?,
            server: Some(server),
            folder,
        })
    }

    fn direct(&self) -> Result<Path> {
        Ok(Path {
            name: "direct",
            client: Client::new(&self.sink, self.api)?,
            server: None,
            folder: tempfile::tempdir()?,
        })
    }

    /// Direct, through nginx, and through longhaul with these settings.
    fn paths(&self, settings: &str) -> Result<[Path; 3]> {
        let folder = tempfile::tempdir()?;
        let server = Server::nginx(folder.path(), &self.sink)?;
        let nginx = Path {
            name: "nginx",
            client: Client::new(&server.url(), self.api)?,
            server: Some(server),
            folder,
        };
        Ok([self.direct()?, nginx, self.longhaul(settings, &[])?])
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Arguments {
        binary,
        api,
        benchmark,
    } = Arguments::parse();
    let bench = Bench {
        binary: std::path::absolute(binary)?,
        api,
        sink: sink::start(api)?,
    };
    match benchmark {
        Benchmark::Latency => latency::run(&bench).await,
        Benchmark::Length => length::run(&bench).await,
        Benchmark::Streams => streams::run(&bench).await,
        Benchmark::Load => load::run(&bench).await,
        Benchmark::Soak { calls } => load::soak(&bench, calls).await,
        Benchmark::Start { data_dir } => start::run(&bench, &data_dir).await,
        Benchmark::Disk { transcripts } => disk::run(&bench, &transcripts).await,
        Benchmark::Fleet => fleet::run(&bench).await,
        Benchmark::Passages => passages::run(&bench).await,
        Benchmark::Crash { kills, seed } => {
            let tally = crash::run(&bench.binary, kills, seed).await?;
            println!(
                "{kills} kills: no edit forgotten, no file missing, the store whole\n{tally:#?}"
            );
            Ok(())
        }
    }
}
