//! Many streams at once, timing each event from the sink's write to the client's read.

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use longhaul_bench::client::Client;
use longhaul_bench::quantile;
use longhaul_bench::sink::{EVENT_INTERVAL, EVENTS_HEADER, clock};
use longhaul_bench::workload::Workload;

use crate::Bench;

const STREAMS: u32 = 200;
const EVENTS: usize = 150;
/// So many at each end of a stream are not timed, since not all streams are running then.
const MARGIN: usize = 25;
const ROUNDS: u32 = 3;

pub async fn run(bench: &Bench) -> Result<()> {
    let paths = bench.paths("")?;
    let mut delays = [const { Vec::new() }; 3];
    for round in 0..ROUNDS {
        let opening = |stream| {
            Workload::scripted(bench.api, u64::from(round * STREAMS + stream), 10_000)
                .bodies_from(0)
                .next()
        };
        let bodies: Vec<Bytes> = (0..STREAMS).filter_map(opening).collect();
        for (path, delays) in paths.iter().zip(&mut delays) {
            let streams = (0..)
                .zip(&bodies)
                .map(|(place, body)| tokio::spawn(read(path.client.clone(), place, body.clone())));
            for stream in try_join_all(streams).await? {
                delays.extend(stream?);
            }
        }
    }
    println!("delay of an event in µs   median      p99");
    let mut medians = Vec::new();
    for (path, delays) in paths.iter().zip(&mut delays) {
        let median = quantile(delays, 0.5);
        let p99 = quantile(delays, 0.99);
        println!("{:<23}{median:9.0}{p99:9.0}", path.name);
        medians.push(median);
    }
    println!("times nginx: {:.2}", medians[2] / medians[1]);
    Ok(())
}

/// The delays of one stream. The streams' starts are spread out, so that their events are too.
async fn read(client: Client, place: u32, body: Bytes) -> Result<Vec<f64>> {
    tokio::time::sleep(EVENT_INTERVAL * place / 20).await;
    let mut response = client
        .model_call(body)
        .header(EVENTS_HEADER, EVENTS)
        .send()
        .await?;
    let mut delays = Vec::new();
    let mut unread = String::new();
    while let Some(chunk) = response.chunk().await? {
        let now = clock();
        unread += str::from_utf8(&chunk)?;
        while let Some((stamp, rest)) = unread
            .split_once('@')
            .and_then(|(_, rest)| rest.split_once(' '))
        {
            delays.push((now - stamp.parse::<u64>()?) as f64);
            unread = rest.to_owned();
        }
    }
    ensure!(
        delays.len() == EVENTS,
        "a stream had {} of {EVENTS} events",
        delays.len()
    );
    Ok(delays[MARGIN..EVENTS - MARGIN].to_vec())
}
