//! What the search of the past adds to a human turn, at ten times the corpus's turns.

use anyhow::{Result, ensure};
use bytes::Bytes;
use longhaul_bench::{quantile, sink};
use longhaul_sim::{ModelAnswer, SimApi, SimClient};
use longhaul_tests::Postgres;
use serde_json::json;

use crate::latency::PAUSE;
use crate::{Bench, Path};

const TURNS: usize = 3100;
const STEPS_PER_TURN: usize = 6;
const VOCABULARY: f64 = 30_000.0;
const QUESTIONS: usize = 40;
const PASSAGES: &str = "[longhaul: passages from earlier";
const SUMMARY_REQUEST: &str =
    "Your task is to create a detailed summary of the conversation so far.";
const SUMMARY: &str = "This session is being continued from a previous conversation. @0";

pub async fn run(bench: &Bench) -> Result<()> {
    println!("median ms               plain turn  with a search  added  the first  with passages");
    let database = Postgres::start();
    for (name, settings) in [
        ("SQLite", String::new()),
        ("PostgreSQL", format!("store = '{}'", database.url())),
    ] {
        let path = bench.longhaul(&settings, &["--clock", "manual"])?;
        let mut random = fastrand::Rng::with_seed(1);
        let (mut conversation, replies) = long_conversation(bench.api, &mut random);
        go_on(&path, &mut conversation, "Thanks.").await?;
        ask(&path, &conversation, &replies, &mut random, name).await?;

        go_on(&path, &mut conversation, SUMMARY_REQUEST).await?;
        conversation.messages.clear();
        go_on(&path, &mut conversation, SUMMARY).await?;
        ask(
            &path,
            &conversation,
            &replies,
            &mut random,
            &format!("{name}, compacted"),
        )
        .await?;
    }
    Ok(())
}

/// Words whose frequencies follow Zipf's law, as those of real text do.
fn prose(random: &mut fastrand::Rng, words: usize) -> String {
    let word = |place: usize| {
        let end = if place % 12 == 11 { ".\n" } else { " " };
        format!("w{}{end}", VOCABULARY.powf(random.f64()) as u32)
    };
    (0..words).map(word).collect()
}

/// Each turn has about as many words as one of the corpus, and less output, so that it fits in one request.
fn long_conversation(api: SimApi, random: &mut fastrand::Rng) -> (SimClient, Vec<String>) {
    let mut conversation = SimClient::new(api);
    let mut replies = Vec::new();
    conversation.stream = true;
    for _ in 0..TURNS {
        conversation.user(prose(random, 40));
        for _ in 0..STEPS_PER_TURN {
            let call = ModelAnswer::call("bash", json!({"command": prose(random, 3)}));
            conversation.assistant(ModelAnswer {
                text: prose(random, 20),
                ..call
            });
            conversation.results([prose(random, 30)]);
        }
        let reply = prose(random, 180);
        conversation.assistant(ModelAnswer::text(&reply));
        replies.push(reply);
    }
    (conversation, replies)
}

/// One turn, and all the work that it leaves for the background.
async fn go_on(path: &Path, conversation: &mut SimClient, words: &str) -> Result<()> {
    conversation.user(words);
    time(path, conversation.request().body).await?;
    conversation.assistant(ModelAnswer::text("@0 "));
    Ok(())
}

async fn time(path: &Path, body: Bytes) -> Result<f64> {
    tokio::time::sleep(PAUSE).await;
    let milliseconds = path.client.time(body).await?;
    let clock = path.client.post(
        "/_longhaul/clock",
        json!({"now": 2_000_000_000}).to_string().into(),
    );
    clock
        .header("content-type", "application/json")
        .send()
        .await?
        .error_for_status()?;
    Ok(milliseconds)
}

/// Each question, in place of the one before, takes turns with a message that has nothing to search for.
async fn ask(
    path: &Path,
    conversation: &SimClient,
    replies: &[String],
    random: &mut fastrand::Rng,
    label: &str,
) -> Result<()> {
    let mut conversation = conversation.clone();
    conversation.user("MESSAGE");
    let body = conversation.body().to_string();
    let mut plain = Vec::new();
    let mut searched = Vec::new();
    let answered_before = sink::requests_with(PASSAGES);
    for number in 0..QUESTIONS {
        let reply = &replies[random.usize(..TURNS / 2)];
        let words = Vec::from_iter(reply.split([' ', '.', '\n']).take(13));
        let question = format!("What did you say about {}?", words.join(" "));
        let assent = format!("Yes{}", "!".repeat(number));
        plain.push(time(path, body.replace("MESSAGE", &assent).into()).await?);
        searched.push(time(path, body.replace("MESSAGE", &question).into()).await?);
    }
    let answered = sink::requests_with(PASSAGES) - answered_before;
    ensure!(answered > 0, "{label}: no question got passages");
    let first = searched[0];
    let plain = quantile(&mut plain, 0.5);
    let searched = quantile(&mut searched, 0.5);
    println!(
        "{label:<22}{plain:12.1}{searched:15.1}{:7.1}{:11.1}{answered:9} of {QUESTIONS}",
        searched - plain,
        first - plain
    );
    Ok(())
}
