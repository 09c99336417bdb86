//! `longhaul doctor --live`: a short, made-up conversation with a real provider, through a proxy of its own.

use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::ValueEnum;
use longhaul_config::Config;
use longhaul_providers::{Api, Usage};
use longhaul_sim::{SimApi, SimClient};
use longhaul_strategies::words::dollars;

use super::Diagnosis;
use super::probe::Probe;
use crate::cli::Settings;
use crate::cli::output::{Amount, agrees, counted, print, tokens};
use crate::cli::quiz::read_key;
use crate::host::clock::Clock;
use crate::server::scratch_proxy::ScratchProxy;
use crate::upstream::names::base_url;
use longhaul_engine::{Models, usd};

/// A limit so low that a few outputs force a cut.
const POLICY: [(&str, &str); 7] = [
    ("LONGHAUL_COMPACT_LIMIT_TOKENS", "16000"),
    ("LONGHAUL_COMPACT_ENABLED", "true"),
    ("LONGHAUL_COMPACT_ON_SUBSCRIPTION", "true"),
    ("LONGHAUL_PRUNE_ENABLED", "true"),
    ("LONGHAUL_PRUNE_KEEP_RECENT_TOKENS", "1500"),
    ("LONGHAUL_SPILL_ENABLED", "false"),
    ("LONGHAUL_CACHE_KEEP_WARM", "false"),
];
/// For the price: the calls of a typical check, if nothing is cached.
const USUAL_CALLS: [Usage; 10] = [Usage {
    input: 0,
    cache_read: None,
    cache_write: 12_000,
    cache_write_long: 0,
    output: 300,
}; 10];

/// The defaults for a built-in upstream.
struct Provider {
    upstream: &'static str,
    api: ApiName,
    cheap_model: &'static str,
    key_variable: &'static str,
}

const PROVIDERS: [Provider; 3] = [
    Provider {
        upstream: "anthropic",
        api: ApiName::Anthropic,
        cheap_model: "claude-haiku-4-5",
        key_variable: "ANTHROPIC_API_KEY",
    },
    Provider {
        upstream: "openai",
        api: ApiName::Responses,
        cheap_model: "gpt-6.1-terra",
        key_variable: "OPENAI_API_KEY",
    },
    Provider {
        upstream: "gemini",
        api: ApiName::Gemini,
        cheap_model: "gemini-3.8-flash",
        key_variable: "GEMINI_API_KEY",
    },
];

#[derive(clap::Args)]
pub struct LiveArgs {
    /// The model to check [default: a cheap one, on anthropic, openai and gemini]
    #[arg(long, requires = "live")]
    model: Option<String>,
    /// The API to speak [default: the provider's own, or else chat]
    #[arg(long, value_enum, requires = "live")]
    api: Option<ApiName>,
    /// The variable that holds the key [default: the provider's usual one, or else no key]
    #[arg(long, value_name = "NAME", requires = "live")]
    key_variable: Option<String>,
    /// Do not ask before spending
    #[arg(short, long, requires = "live")]
    yes: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum ApiName {
    Chat,
    Responses,
    Anthropic,
    Gemini,
}

impl ApiName {
    fn api(self) -> Api {
        match self {
            ApiName::Chat => Api::Chat,
            ApiName::Responses => Api::Responses,
            ApiName::Anthropic => Api::Anthropic,
            ApiName::Gemini => Api::Gemini,
        }
    }

    fn sim_api(self) -> SimApi {
        match self {
            ApiName::Chat => SimApi::Chat,
            ApiName::Responses => SimApi::Responses,
            ApiName::Anthropic => SimApi::Anthropic,
            ApiName::Gemini => SimApi::Gemini,
        }
    }
}

pub async fn run(
    upstream: String,
    options: LiveArgs,
    settings: &Settings,
) -> anyhow::Result<ExitCode> {
    let config = settings.load_with(&POLICY)?;
    let url = base_url(&config, &upstream).with_context(|| {
        format!("there is no upstream {upstream:?}; name anthropic, openai, gemini or a section of [upstreams]")
    })?;
    let known = PROVIDERS.iter().find(|it| it.upstream == upstream);
    let api = options
        .api
        .or(known.map(|it| it.api))
        .unwrap_or(ApiName::Chat);
    let model = options
        .model
        .or(known.map(|it| it.cheap_model.to_owned()))
        .with_context(|| format!("name a model that {upstream} serves, with --model"))?;
    let variable = options
        .key_variable
        .or(known.map(|it| it.key_variable.to_owned()));
    let key = variable.as_deref().map(read_key).transpose()?;

    let payer = variable.map_or("with no key".to_owned(), |name| {
        format!("with the key in {name}")
    });
    let price = price(&config, &model, api.api())?;
    print(format!(
        "This makes about ten calls to {model} at {url}, {payer}.\n{price}"
    ))?;
    if !options.yes && !agrees("Go ahead?")? {
        bail!("nothing was sent; answer y, or give --yes");
    }
    let conversation = SimClient {
        model,
        path_prefix: format!("/{upstream}"),
        ..SimClient::new(api.sim_api())
    };
    let proxy = ScratchProxy::start_paid(config).await?;
    check_and_print_cost(Probe::new(proxy, conversation, key)).await
}

async fn check_and_print_cost(mut probe: Probe) -> anyhow::Result<ExitCode> {
    let outcome = probe.check().await;
    let bill = probe.proxy.bill()?;
    if let Err(error) = outcome {
        let remedy = "check the key, the model's name and --api; if an earlier line is ok, use --observe there for now";
        probe.report(Diagnosis::failure("call", format!("{error:#}"), remedy))?;
    }
    let spent = Amount {
        has_unpriced: bill.unpriced_calls > 0,
        ..Amount::of(Some(bill.total_usd), false)
    };
    print(format!(
        "Cost of {}: {}",
        counted(bill.calls, "call"),
        spent.shown()
    ))?;
    Ok(if probe.has_failed {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

fn price(config: &Config, model: &str, api: Api) -> anyhow::Result<String> {
    let model = Models::new(config.clone().into())?.find(model, api, Clock::System.now());
    let prompt_tokens = USUAL_CALLS.iter().map(Usage::prompt).sum();
    let size = format!("They hold about {} tokens", tokens(prompt_tokens));
    Ok(match usd(&model, &USUAL_CALLS, None) {
        Some(usd) => format!(
            "{size}, and cost about {} if nothing is cached.",
            dollars(usd)
        ),
        None => format!("{size}. The model's price is unknown."),
    })
}
