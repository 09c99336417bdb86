//! `longhaul quiz`: what does the model still know from the view alone?

mod client;
mod prompts;

use std::process::ExitCode;

use anyhow::{Context, ensure};
use longhaul_config::Config;
use longhaul_providers::catalogue::Model;
use longhaul_providers::{Api, Usage};
use longhaul_store::{Call, ConversationId, Notice, Record};
use longhaul_strategies::words::{dollars, opening};
use serde::Serialize;

use super::Settings;
use super::output::{agrees, counted, percent, plain, print, print_json, short, tokens};
use super::reports::open;
use crate::host::blocking;
use crate::host::clock::command_time;
use crate::upstream::names::base_url;
use client::{QuizClient, QuizModel};
use longhaul_engine::{Models, Rebuilt, usd};
use longhaul_reports::context::{call_at, rebuild};
use longhaul_reports::find;
use prompts::Question;

/// A prompt that is sent once is not worth writing to the cache.
const POLICY: [(&str, &str); 3] = [
    ("LONGHAUL_CACHE_MARKERS", "false"),
    ("LONGHAUL_CACHE_KEEP_WARM", "false"),
    ("LONGHAUL_COMPACT_ENABLED", "false"),
];
/// A key goes by default only to the provider that it is for.
const KEY_VARIABLES: [(&str, Api, &str); 3] = [
    ("anthropic", Api::Anthropic, "ANTHROPIC_API_KEY"),
    ("openai", Api::Responses, "OPENAI_API_KEY"),
    ("gemini", Api::Gemini, "GEMINI_API_KEY"),
];
/// The questions are written from this much of the history at most, which bounds the price.
const MOST_HISTORY_TOKENS: u64 = 200_000;
/// Where the model's window is unknown and the view has not shown it to be larger.
const LEAST_HISTORY_TOKENS: u64 = 20_000;
/// For the price: what one question adds to a reply, with some thought.
const TOKENS_PER_QUESTION: u64 = 150;

#[derive(clap::Args)]
pub struct Args {
    /// The start of a conversation's id, or `last`
    id: String,
    /// How many questions to ask
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u8).range(1..=50))]
    questions: u8,
    /// The model that asks, answers and grades [default: the conversation's]
    #[arg(long)]
    model: Option<String>,
    /// The upstream to call [default: the conversation's]
    #[arg(long, value_name = "UPSTREAM")]
    via: Option<String>,
    /// The variable that holds the key [default: the provider's usual one, or else no key]
    #[arg(long, value_name = "NAME")]
    key_variable: Option<String>,
    /// Do not ask before spending
    #[arg(short, long)]
    yes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Score {
    conversation: ConversationId,
    model: String,
    correct: usize,
    questions: Vec<Question>,
    /// `None` for an unpriced model.
    usd: Option<f64>,
}

pub async fn run(args: Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    let config = settings.load_with(&POLICY)?;
    let (tenant, call, rebuilt) = blocking(|| {
        let tenant = open(&config)?;
        let call = call_at(&tenant, find(&tenant, &args.id)?.id, None)?;
        let rebuilt = rebuild(&tenant, &call)?;
        anyhow::Ok((tenant, call, rebuilt))
    })?;
    let conversation = call
        .conversation
        .context("the call belongs to no conversation")?;
    require_testable(&rebuilt)?;

    let (quiz_model, destination) = choose_model(&args, &config, &call)?;
    let model =
        Models::new(config.clone().into())?.find(&quiz_model.model, quiz_model.api, command_time());
    let forwarded = rebuilt.forwarded().context("the view cannot be rebuilt")?;
    let view = prompts::transcript(&forwarded, usize::MAX >> 1);
    let history = prompts::transcript(&rebuilt.original, history_bytes(&model, &call));
    let price = price(&model, &history, &view, args.questions);
    let announcement = format!("This makes three calls to {destination}.\n{price}");
    eprintln!("{}", plain(&announcement));
    ensure!(
        args.yes || agrees("Go ahead?")?,
        "nothing was sent; answer y, or give --yes"
    );

    let client = quiz_model.connect(config).await?;
    let questions = take_quiz(&client, &history, &view, args.questions).await;
    let cost = client.cost()?;
    let questions =
        questions.with_context(|| format!("the quiz stopped after costing {}", cost.shown()))?;
    let correct = questions.iter().filter(|asked| asked.correct).count();
    let usd = cost.is_known().then_some(cost.usd);
    let score = Score {
        conversation,
        model: quiz_model.model.clone(),
        correct,
        questions,
        usd,
    };
    if args.json {
        print_json(&score)?;
    } else {
        print(format!("{}\n\nCost: {}", score.in_words(), cost.shown()))?;
    }
    let notice = Notice {
        conversation: Some(conversation),
        at: command_time(),
        kind: "quiz".to_owned(),
        text: score.in_words(),
    };
    blocking(|| tenant.write(&[Record::Notice(notice)])).context("cannot keep the score")?;
    Ok(ExitCode::SUCCESS)
}

fn require_testable(rebuilt: &Rebuilt) -> anyhow::Result<()> {
    ensure!(
        !rebuilt.view.is_empty(),
        "longhaul has taken nothing out of this conversation, so there is nothing to test"
    );
    let is_sealed = rebuilt
        .view
        .checkpoint
        .as_ref()
        .is_some_and(|it| it.text_for(&rebuilt.route).1.is_some());
    ensure!(
        !is_sealed,
        "the view holds the provider's own compaction, which a quiz cannot show to the model"
    );
    Ok(())
}

/// How much of the history the questions are written from.
fn history_bytes(model: &Model, call: &Call) -> usize {
    let known_to_fit = call
        .usage
        .map_or(0, |usage| usage.prompt())
        .max(LEAST_HISTORY_TOKENS);
    let room = model
        .window
        .map_or(known_to_fit, |window| window * 2 / 3)
        .min(MOST_HISTORY_TOKENS);
    (room as f64 * model.bytes_per_token) as usize
}

/// The API key in the variable that `--key-variable` or its default names.
pub(super) fn read_key(variable: &str) -> anyhow::Result<String> {
    let value = std::env::var(variable).unwrap_or_default();
    let key = value.trim();
    ensure!(
        !key.is_empty(),
        "{variable} is not set; set it, or name another variable with --key-variable"
    );
    Ok(key.to_owned())
}

/// The model to call, and a description of it for the confirmation.
fn choose_model(args: &Args, config: &Config, call: &Call) -> anyhow::Result<(QuizModel, String)> {
    let upstream = args.via.clone().unwrap_or_else(|| call.upstream.clone());
    let url = base_url(config, &upstream).with_context(|| {
        format!("there is no upstream {upstream:?} in the settings; give --via anthropic, openai, gemini or a section of [upstreams]")
    })?;
    let known = KEY_VARIABLES.iter().find(|(name, ..)| *name == upstream);
    ensure!(
        known.is_some() || !call.subscription || args.via.is_some(),
        "a quiz needs an API key, and this conversation ran on a subscription; give --via anthropic, openai or gemini"
    );
    let api = match known {
        Some((_, api, _)) if upstream != call.upstream => *api,
        _ => call.api,
    };
    let variable = args
        .key_variable
        .as_deref()
        .or(known.map(|(.., variable)| *variable));
    let key = variable.map(read_key).transpose()?;
    let model = args.model.clone().unwrap_or_else(|| call.model.clone());
    let payer = variable.map_or("with no key".to_owned(), |name| {
        format!("with the key in {name}")
    });
    let destination = format!("{model} at {url}, {payer}");
    let quiz_model = QuizModel {
        upstream,
        api,
        model,
        key,
    };
    Ok((quiz_model, destination))
}

fn price(model: &Model, history: &str, view: &str, questions: u8) -> String {
    let output = TOKENS_PER_QUESTION * u64::from(questions);
    let [history, view] =
        [history, view].map(|text| (text.len() as f64 / model.bytes_per_token) as u64);
    let calls = [history, view, output].map(|input| Usage {
        input,
        output,
        ..Usage::default()
    });
    let size = format!(
        "They send about {} tokens of the history and {} of the view",
        tokens(history),
        tokens(view)
    );
    match usd(model, &calls, None) {
        Some(usd) => format!("{size}, and cost about {}.", dollars(usd)),
        None => format!("{size}. The model's price is unknown."),
    }
}

async fn take_quiz(
    client: &QuizClient<'_>,
    history: &str,
    view: &str,
    count: u8,
) -> anyhow::Result<Vec<Question>> {
    let reply = client
        .ask(&prompts::ask_for_questions(history, count))
        .await?;
    let mut questions = prompts::read_questions(&reply, count)?;
    let reply = client
        .ask(&prompts::ask_for_answers(view, &questions))
        .await?;
    prompts::read_answers(&reply, &mut questions)?;
    let reply = client.ask(&prompts::ask_for_grades(&questions)).await?;
    prompts::read_grades(&reply, &mut questions)?;
    Ok(questions)
}

impl Score {
    fn in_words(&self) -> String {
        let Score {
            conversation,
            model,
            correct,
            questions,
            ..
        } = self;
        let missed = |asked: &Question| {
            let [question, expected, answer] =
                [&asked.question, &asked.expected, &asked.answer].map(|text| opening(text, 400));
            format!("\n\n{question}\n  In the history: {expected}\n  From the view:  {answer}")
        };
        let forgotten: String = questions
            .iter()
            .filter(|asked| !asked.correct)
            .map(missed)
            .collect();
        let heading = if forgotten.is_empty() {
            ""
        } else {
            "\nForgotten, unless the agent reads its files:"
        };
        let share = percent(Some(*correct as f64 / questions.len() as f64));
        format!(
            "{correct} of {} right from the view of {} alone ({share}), model-labelled by {model}.{heading}{forgotten}",
            counted(questions.len() as u64, "question"),
            short(*conversation)
        )
    }
}
