//! What a step costs as its conversation grows long, and as long conversations grow many.

use std::time::Duration;

use anyhow::{Context, Result};
use longhaul_bench::quantile;
use longhaul_bench::workload::Workload;

use crate::Bench;
use crate::latency::{PAUSE, UNCUT};
use crate::load::check_ledger;

/// The first request is all new, and the next few may cut.
const WARM_UP: usize = 8;
/// Linux counts CPU time in hundredths of a second, so it takes this many to measure it.
const TIMED: usize = 240;

#[derive(Clone, Copy)]
struct Cost {
    round_trip_ms: f64,
    cpu_ms: f64,
}

pub async fn run(bench: &Bench) -> Result<()> {
    for (label, settings) in [("default settings", ""), ("nothing cut", UNCUT)] {
        println!("{label:<17} steps  body MB  median round trip ms  CPU ms each  peak MB");
        let short = later_steps(bench, settings, 1, 2_000).await?;
        let long = later_steps(bench, settings, 1, 20_000).await?;
        let many = later_steps(bench, settings, 12, 2_000).await?;
        for (name, cost) in [
            ("20,000 steps over 2,000", long),
            ("among 12 over alone", many),
        ] {
            let round_trip = cost.round_trip_ms / short.round_trip_ms;
            let cpu = cost.cpu_ms / short.cpu_ms;
            println!("{name}: round trip {round_trip:.2}, CPU time {cpu:.2}");
        }
    }
    Ok(())
}

/// Conversations that have had `steps` take turns to go on.
async fn later_steps(
    bench: &Bench,
    settings: &str,
    conversations: usize,
    steps: usize,
) -> Result<Cost> {
    let path = bench.longhaul(settings, &[])?;
    let server = path.server.as_ref().context("longhaul is a server")?;
    let rounds = TIMED / conversations;
    let grow = |seed| {
        Workload::of_short_steps(bench.api, seed, steps + WARM_UP + rounds).bodies_after(steps)
    };
    let mut bodies: Vec<_> = (0..conversations).map(grow).collect();
    let mut times = Vec::new();
    let mut size = 0;
    let mut before = Duration::ZERO;
    for round in 0..WARM_UP + rounds {
        if round == WARM_UP {
            times = Vec::new();
            before = server.settled_cpu_time().await?;
        }
        for body in bodies.iter_mut().filter_map(Iterator::next) {
            size = body.len();
            tokio::time::sleep(PAUSE).await;
            times.push(path.client.time(body).await?);
        }
    }
    let cpu_ms =
        (server.settled_cpu_time().await? - before).as_secs_f64() * 1e3 / times.len() as f64;
    check_ledger(
        &path.client,
        conversations as u64,
        conversations * (WARM_UP + rounds),
    )
    .await?;
    let round_trip_ms = quantile(&mut times, 0.5);
    let peak = server.peak_resident_mb()?;
    println!(
        "{conversations:2} at once{steps:14}{:9.1}{round_trip_ms:22.2}{cpu_ms:13.2}{peak:9.0}",
        size as f64 / 1e6
    );
    Ok(Cost {
        round_trip_ms,
        cpu_ms,
    })
}
