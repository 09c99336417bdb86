//! Plays transcripts at their own pace on a manual clock, and weighs all that longhaul keeps of them.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use longhaul_bench::client::Client;
use longhaul_bench::workload::Workload;
use longhaul_sim::{ClientMessage, ModelAnswer, ModelCall, START, SimApi, SimClient, ToolOutput};
use serde_json::{Value, json};

use crate::Bench;

pub async fn run(bench: &Bench, transcripts: &[PathBuf]) -> Result<()> {
    let path = bench.longhaul("history.retention_days = 0", &["--clock", "manual"])?;
    let mut texts = HashSet::new();
    let mut now = START as f64;
    let mut sent = 0;
    let mut calls = 0;
    for file in transcripts {
        let transcript = Transcript::read(file, bench.api, &mut texts)
            .with_context(|| format!("cannot read {}", file.display()))?;
        for (body, pause) in Workload::of(&transcript.conversation)
            .bodies_from(0)
            .zip(transcript.pauses)
        {
            now = advance(&path.client, now, now + pause).await?;
            sent += body.len();
            calls += 1;
            path.client.time(body).await?;
        }
    }
    advance(&path.client, now, now).await?;
    // A search brings the index up to date.
    let data = path.folder.path().join("data");
    let mut search = Command::new(&bench.binary);
    search
        .env_clear()
        .env("HOME", path.folder.path())
        .env("LONGHAUL_DATA_DIR", &data)
        .args(["search", "the"]);
    ensure!(
        search.output()?.status.success(),
        "`longhaul search` failed"
    );

    let megabytes = |bytes: u64| bytes as f64 / 1e6;
    let unique = megabytes(texts.iter().map(|text| text.len() as u64).sum());
    let all = megabytes(allocated(&data)?);
    let spill = megabytes(allocated(&data.join("spill"))?);
    println!(
        "{calls} calls sent {:.0} MB, of which {unique:.1} MB is unique content",
        megabytes(sent as u64)
    );
    println!(
        "on disk: {all:.1} MB ({:.1} store, {spill:.1} spill files), {:.2} times that",
        all - spill,
        all / unique
    );
    Ok(())
}

/// Stops at each of longhaul's timers on the way.
async fn advance(client: &Client, mut now: f64, until: f64) -> Result<f64> {
    loop {
        let set = client.post("/_longhaul/clock", json!({"now": now}).to_string().into());
        let answer: Value = set.send().await?.error_for_status()?.json().await?;
        if now >= until {
            return Ok(now);
        }
        now = answer["next"]
            .as_f64()
            .unwrap_or(until)
            .max(now + 1.0)
            .min(until);
    }
}

/// Whole blocks, as `du` counts.
fn allocated(path: &Path) -> Result<u64> {
    let Ok(metadata) = fs::metadata(path) else {
        return Ok(0);
    };
    let inner = fs::read_dir(path)
        .into_iter()
        .flatten()
        .map(|entry| allocated(&entry?.path()));
    Ok(metadata.blocks() * 512 + inner.sum::<Result<u64>>()?)
}

struct Transcript {
    conversation: SimClient,
    /// The seconds before each call.
    pauses: Vec<f64>,
}

impl Transcript {
    /// Adds all that was said, called and returned to `texts`.
    fn read(file: &Path, api: SimApi, texts: &mut HashSet<String>) -> Result<Transcript> {
        let mut conversation = SimClient::new(api);
        let mut pauses = Vec::new();
        let mut last_call = None;
        let mut calls: Vec<ModelCall> = Vec::new();
        for line in BufReader::new(flate2::read::GzDecoder::new(File::open(file)?)).lines() {
            let line: Value = serde_json::from_str(&line?)?;
            let word = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            let text = word(&line["text"]);
            texts.insert(text.clone());
            match line["role"].as_str() {
                Some("user") => conversation.user(text),
                Some("assistant") => {
                    let call = |call: &Value| ModelCall {
                        id: word(&call["id"]),
                        ..ModelCall::new(&word(&call["name"]), call["arguments"].clone())
                    };
                    calls = line["tool_calls"]
                        .as_array()
                        .into_iter()
                        .flatten()
                        .map(call)
                        .collect();
                    texts.extend(calls.iter().map(|call| call.input().to_string()));
                    let at = line["at"].as_f64().unwrap_or_default();
                    pauses.push((at - last_call.replace(at).unwrap_or(at)).max(1.0));
                    conversation.assistant(ModelAnswer {
                        text,
                        calls: calls.clone(),
                        ..ModelAnswer::default()
                    });
                }
                Some("tool") => {
                    let call = calls
                        .iter()
                        .find(|call| line["id"] == call.id)
                        .context("an output has no call")?;
                    let result = (
                        call.clone(),
                        ToolOutput {
                            is_error: line["is_error"] == true,
                            ..ToolOutput::from(text)
                        },
                    );
                    match conversation.messages.last_mut() {
                        Some(ClientMessage::Results(results)) => results.push(result),
                        _ => conversation
                            .messages
                            .push(ClientMessage::Results(vec![result])),
                    }
                }
                _ => {}
            }
        }
        Ok(Transcript {
            conversation,
            pauses,
        })
    }
}
