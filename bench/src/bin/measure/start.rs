//! From starting the process to the end of its first answer.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use longhaul_bench::client::Client;
use longhaul_bench::quantile;
use longhaul_bench::server::Server;
use longhaul_bench::workload::Workload;

use crate::Bench;

const STARTS: usize = 21;

pub async fn run(bench: &Bench, data_dir: &Path) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let data_dir = std::path::absolute(data_dir)?;
    let store = data_dir.join("longhaul.db");
    ensure!(
        store.exists(),
        "there is no store in {}; `fill` makes one",
        data_dir.display()
    );
    let calls: i64 =
        rusqlite::Connection::open(store)?
            .query_row("SELECT COUNT(*) FROM calls", [], |row| row.get(0))?;
    let args = [
        "--data-dir",
        data_dir
            .to_str()
            .context("the data folder's path is not UTF-8")?,
    ];
    let nginx = || Server::nginx(folder.path(), &bench.sink);
    let longhaul = || Server::longhaul(&bench.binary, folder.path(), &bench.sink, "", &args);
    println!("ms to the first answer, on a store of {calls} calls\n           median  slowest");
    for (name, start) in [
        ("nginx", &nginx as &dyn Fn() -> Result<Server>),
        ("longhaul", &longhaul),
    ] {
        let mut times = Vec::new();
        for body in Workload::scripted(bench.api, fastrand::u64(..), 400_000)
            .bodies_from(150_000)
            .take(STARTS)
        {
            let began = Instant::now();
            let server = start()?;
            Client::new(&server.url(), bench.api)?.time(body).await?;
            times.push(began.elapsed().as_secs_f64() * 1e3);
        }
        println!(
            "{name:<8}{:9.1}{:9.1}",
            quantile(&mut times, 0.5),
            quantile(&mut times, 1.0)
        );
    }
    Ok(())
}
