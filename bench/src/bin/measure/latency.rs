//! One growing conversation, each request sent along every path in turn.

use std::time::Duration;

use anyhow::Result;
use longhaul_bench::quantile;
use longhaul_bench::workload::Workload;

use crate::Bench;

const WARM_UP: usize = 5;
const TIMED: usize = 101;
/// No model answers at once, so no request finds the proxy still busy with the one before.
pub const PAUSE: Duration = Duration::from_millis(10);
/// Nothing leaves the history, so longhaul reads and forwards all of it: its worst case.
pub const UNCUT: &str =
    "prune.enabled = false\ncompact.enabled = false\n[models.\"*\"]\nwindow = 100000000\n";

pub async fn run(bench: &Bench) -> Result<()> {
    println!("median round trip in ms    body MB   direct    nginx longhaul  times nginx");
    round_trips(bench, "default settings", "", 1_000_000).await?;
    let small = round_trips(bench, "nothing cut", UNCUT, 1_000_000).await?;
    let large = round_trips(bench, "nothing cut", UNCUT, 10_000_000).await?;
    let [nginx, longhaul] = [1, 2].map(|path| (large[path] - large[0]) / (small[path] - small[0]));
    println!("added time at 10 MB over that at 1 MB: nginx {nginx:.1}, longhaul {longhaul:.1}");
    Ok(())
}

/// The median of each path, for bodies around `bytes`.
async fn round_trips(bench: &Bench, label: &str, settings: &str, bytes: usize) -> Result<[f64; 3]> {
    let paths = bench.paths(settings)?;
    let bodies = Workload::scripted(bench.api, 1, bytes + 500_000)
        .bodies_from(bytes - 250_000)
        .take(WARM_UP + TIMED);
    let mut times = [const { Vec::new() }; 3];
    let mut sizes = Vec::new();
    for (round, body) in bodies.enumerate() {
        sizes.push(body.len() as f64 / 1e6);
        // The order rotates, since whoever goes first finds the processor's caches coldest.
        for path in (0..paths.len()).map(|turn| (round + turn) % paths.len()) {
            tokio::time::sleep(PAUSE).await;
            times[path].push(paths[path].client.time(body.clone()).await?);
        }
    }
    let medians @ [direct, nginx, longhaul] =
        times.map(|mut times| quantile(&mut times[WARM_UP..], 0.5));
    let size = quantile(&mut sizes[WARM_UP..], 0.5);
    println!(
        "{label:<25}{size:9.2}{direct:9.2}{nginx:9.2}{longhaul:9.2}{:13.2}",
        longhaul / nginx
    );
    Ok(medians)
}
