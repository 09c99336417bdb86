//! Three replicas on PostgreSQL beside one process on SQLite. Each conversation changes replica at every step.

use std::time::Duration;

use anyhow::{Context, Result};
use longhaul_bench::client::Client;
use longhaul_bench::quantile;
use longhaul_bench::server::cpu_time_of;
use longhaul_bench::workload::Workload;
use longhaul_tests::Postgres;

use crate::load::{FIRST_BYTES, STEPS, check_ledger};
use crate::{Bench, Path};

const CONVERSATIONS: u64 = 30;
/// So that a request finds its replica idle.
const PAUSE: Duration = Duration::from_millis(10);
const COUNTERS: [(&str, &str); 4] = [
    ("statements", "SELECT sum(calls) FROM pg_stat_statements"),
    (
        "commits",
        "SELECT sum(calls) FROM pg_stat_statements WHERE query ILIKE 'commit%'",
    ),
    (
        "KB of write-ahead log",
        "SELECT (pg_current_wal_lsn() - '0/0') / 1e3",
    ),
    (
        "KB of growth",
        "SELECT pg_database_size(current_database()) / 1e3",
    ),
];

pub async fn run(bench: &Bench) -> Result<()> {
    let database = Postgres::start();
    database.query("CREATE EXTENSION pg_stat_statements");
    let replica = |number| {
        bench.longhaul(
            &format!("store = '{}'\nmachine = 'replica-{number}'", database.url()),
            &[],
        )
    };
    let replicas = (0..3).map(replica).collect::<Result<Vec<_>>>()?;

    println!("round trip in ms   median      p99  proxy CPU ms each");
    play(bench, "direct", &[bench.direct()?]).await?;
    play(bench, "one process", &[bench.longhaul("", &[])?]).await?;
    let before = work(&database)?;
    let calls = play(bench, "three replicas", &replicas).await?;
    let after = work(&database)?;
    check_ledger(&replicas[0].client, CONVERSATIONS, calls).await?;

    println!("the database's work for each of {calls} calls");
    let names = COUNTERS
        .map(|(name, _)| name)
        .into_iter()
        .chain(["ms of CPU"]);
    for (name, (before, after)) in names.zip(before.iter().zip(after)) {
        println!("{:9.1} {name}", (after - before) / calls as f64);
    }
    Ok(())
}

/// Prints a row, and returns the number of calls.
async fn play(bench: &Bench, name: &str, paths: &[Path]) -> Result<usize> {
    let grow = |seed| Workload::scripted(bench.api, seed, 3 * FIRST_BYTES).bodies_from(FIRST_BYTES);
    let mut conversations: Vec<_> = (0..CONVERSATIONS).map(grow).collect();
    let mut times = Vec::new();
    for step in 0..STEPS {
        for (place, body) in conversations
            .iter_mut()
            .filter_map(Iterator::next)
            .enumerate()
        {
            let client: &Client = &paths[(step + place) % paths.len()].client;
            tokio::time::sleep(PAUSE).await;
            times.push(client.time(body).await?);
        }
    }
    let mut cpu = Duration::ZERO;
    for server in paths.iter().filter_map(|path| path.server.as_ref()) {
        cpu += server.settled_cpu_time().await?;
    }
    let [median, p99] = [0.5, 0.99].map(|share| quantile(&mut times, share));
    println!(
        "{name:<16}{median:9.2}{p99:9.2}{:19.2}",
        cpu.as_secs_f64() * 1e3 / times.len() as f64
    );
    Ok(times.len())
}

/// The [`COUNTERS`], then the server's CPU time.
fn work(database: &Postgres) -> Result<Vec<f64>> {
    // A process may end between its listing and this; its parent then has its time.
    let cpu: Duration = database
        .pids()
        .iter()
        .filter_map(|pid| cpu_time_of(pid).ok())
        .sum();
    let count = |(name, query): (&str, &str)| match database.query(query).as_str() {
        "" => Ok(0.0),
        number => number
            .parse()
            .with_context(|| format!("cannot count {name}")),
    };
    COUNTERS
        .into_iter()
        .map(count)
        .chain([Ok(cpu.as_secs_f64() * 1e3)])
        .collect()
}
