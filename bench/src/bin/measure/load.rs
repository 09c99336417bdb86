//! Many conversations at once, each sending its next request as soon as it has an answer.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use longhaul_bench::client::Client;
use longhaul_bench::workload::Workload;

use crate::Bench;

const CONVERSATIONS: u64 = 200;
/// Each grows from this size for this many steps, which averages about 200 KB.
pub const FIRST_BYTES: usize = 100_000;
pub const STEPS: usize = 40;
/// In the soak, a conversation grows from nothing to this size, and a new one takes its place.
const SOAK_BYTES: usize = 350_000;

pub async fn run(bench: &Bench) -> Result<()> {
    println!("          requests  mean KB  a second  CPU µs each  idle MB  peak MB");
    let mut cpu_each = Vec::new();
    for path in bench.paths("")? {
        let client = &path.client;
        let server = path.server.as_ref();
        tokio::time::sleep(Duration::from_secs(1)).await;
        let idle = server.map(|server| server.resident_mb()).transpose()?;
        let grow =
            |seed| Workload::scripted(bench.api, seed, 3 * FIRST_BYTES).bodies_from(FIRST_BYTES);
        let mut conversations: Vec<_> = (0..CONVERSATIONS).map(grow).collect();
        // A conversation's first request is all new, which a growing conversation's never are.
        for conversation in &mut conversations {
            play(client, conversation.take(1)).await?;
        }
        let before = if let Some(server) = server {
            server.settled_cpu_time().await?
        } else {
            Duration::ZERO
        };
        let start = Instant::now();
        let played = try_join_all(
            conversations
                .into_iter()
                .map(|bodies| play(client, bodies.take(STEPS))),
        )
        .await?;
        let seconds = start.elapsed().as_secs_f64();
        let sizes = played.concat();
        let requests = sizes.len() as f64;
        let bytes = sizes.iter().sum::<usize>() as f64;
        print!(
            "{:<9}{requests:9}{:9.0}{:10.0}",
            path.name,
            bytes / requests / 1e3,
            requests / seconds
        );
        if let Some((server, idle)) = server.zip(idle) {
            let each = (server.settled_cpu_time().await? - before).as_secs_f64() * 1e6 / requests;
            print!("{each:13.0}{idle:9.1}{:9.1}", server.peak_resident_mb()?);
            cpu_each.push(each);
        }
        println!();
        if path.name == "longhaul" {
            check_ledger(client, CONVERSATIONS, sizes.len() + CONVERSATIONS as usize).await?;
        }
    }
    println!("CPU time over nginx's: {:.2}", cpu_each[1] / cpu_each[0]);
    Ok(())
}

/// Returns the size of each request.
async fn play(client: &Client, bodies: impl Iterator<Item = Bytes>) -> Result<Vec<usize>> {
    let mut sizes = Vec::new();
    for body in bodies {
        sizes.push(body.len());
        client.time(body).await?;
    }
    Ok(sizes)
}

/// A figure counts only if longhaul did all its work: it knew each conversation, and recorded each call.
pub async fn check_ledger(client: &Client, conversations: u64, requests: usize) -> Result<()> {
    let health = client.get("/_longhaul/health").await?;
    let rows = client
        .get("/_longhaul/api/conversations?limit=1000")
        .await?;
    let counts: Vec<u64> = rows
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|row| row["requests"].as_u64())
        .collect();
    let recorded = (counts.len() as u64, counts.iter().sum::<u64>() as usize);
    ensure!(
        recorded == (conversations, requests),
        "the ledger has (conversations, requests) {recorded:?}"
    );
    ensure!(health["faults"] == 0, "longhaul had faults: {health}");
    Ok(())
}

pub async fn soak(bench: &Bench, calls: usize) -> Result<()> {
    let path = bench.longhaul("", &[])?;
    let server = path.server.as_ref().context("longhaul is a server")?;
    let made = Cell::new(0);
    let seed = Cell::new(0);
    println!("   calls  resident MB  peak MB");
    let agent = async || {
        loop {
            for body in Workload::scripted(bench.api, seed.replace(seed.get() + 1), SOAK_BYTES)
                .bodies_from(0)
            {
                if made.get() >= calls {
                    return anyhow::Ok(());
                }
                path.client.time(body).await?;
                made.set(made.get() + 1);
                if made.get().is_multiple_of(calls.div_ceil(10)) {
                    println!(
                        "{:8}{:13.1}{:9.1}",
                        made.get(),
                        server.resident_mb()?,
                        server.peak_resident_mb()?
                    );
                }
            }
        }
    };
    try_join_all((0..CONVERSATIONS).map(|_| agent()))
        .await
        .map(drop)
}
