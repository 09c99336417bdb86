//! Asks, once, before longhaul makes calls of its own with the user's login, or routes an organisation's.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Context;
use longhaul_config::{Config, Setting, Source};
use longhaul_harnesses::launch::{self, PaymentMethod};
use longhaul_harnesses::read_json;
use serde::{Deserialize, Serialize};

use crate::host::private_file::write_private;
use crate::upstream::runs::Consent;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Answers {
    keep_warm: Option<bool>,
    subscription_summaries: Option<bool>,
    /// Whether a harness may be routed on a Team or Enterprise login, by the organisation's id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    organisations: BTreeMap<String, bool>,
}

pub fn file(config: &Config) -> PathBuf {
    config.data_dir.join("answers.json")
}

/// Each answer that the user has given, after the setting that it stands in for.
pub fn answers(config: &Config) -> anyhow::Result<Vec<(&'static str, bool)>> {
    let Answers {
        keep_warm,
        subscription_summaries,
        ..
    } = read_json(&file(config))?;
    let all = [
        ("cache.keep_warm", keep_warm),
        ("compact.on_subscription", subscription_summaries),
    ];
    Ok(all
        .into_iter()
        .filter_map(|(setting, answer)| Some((setting, answer?)))
        .collect())
}

/// `--keep-warm` on `longhaul run` holds for that run, not for the shared proxy.
pub fn is_for_one_run(entry: &Setting) -> bool {
    entry.source == Source::Flag("--keep-warm".into())
}

/// A setting decides where the user has made one; then an earlier answer; then, on a terminal, a question.
pub fn obtain(config: &Config, login: PaymentMethod) -> anyhow::Result<Consent> {
    let policy = config.policy("", "");
    let is_set = |key: &str| {
        config
            .settings()
            .iter()
            .any(|entry| entry.name() == key && entry.source != Source::Default)
    };
    let warm_is_set = is_set("cache.keep_warm");
    let summaries_are_set = is_set("compact.on_subscription");
    let before: Answers = read_json(&file(config))?;
    let mut answers = before.clone();
    if has_terminal() && !config.observe {
        if answers.keep_warm.is_none() && !warm_is_set && login != PaymentMethod::ChatGpt {
            answers.keep_warm = ask(&format!(
                "When you pause, the provider's cache expires and the next call pays for the whole prompt again.\n\
                 {}Keep it warm with small calls while the agent is open (at most ${:.2} a pause and ${:.2} a day)?",
                terms(login),
                policy.cache.keep_warm_pause_usd,
                policy.cache.keep_warm_daily_usd
            ))?;
        }
        if answers.subscription_summaries.is_none()
            && login != PaymentMethod::Key
            && !summaries_are_set
        {
            answers.subscription_summaries = ask(&format!(
                "longhaul takes older tool steps out of the prompt, and keeps what you and the agent said. With summary\n\
                 calls of its own, the agent also keeps what those steps found, and a long request can be cut further.\n\
                 They count against your quota; `longhaul replay --subscription` shows the effect on your own logs.\n\
                 {}Allow them?",
                terms(login)
            ))?;
        }
    }
    if answers != before {
        save(config, &answers)?;
    }
    let by_flag = config.settings().into_iter().any(is_for_one_run);
    Ok(Consent {
        keep_warm: by_flag || !warm_is_set && answers.keep_warm == Some(true),
        subscription_summaries: !summaries_are_set && answers.subscription_summaries == Some(true),
    })
}

/// The user's answers about organisations.
pub struct Organisations<'a> {
    pub config: &'a Config,
    pub may_ask: bool,
}

impl launch::ConsentAnswers for Organisations<'_> {
    fn for_organisation(&self, id: &str, question: &str) -> anyhow::Result<Option<bool>> {
        let mut answers: Answers = read_json(&self.file())?;
        let should_ask = !answers.organisations.contains_key(id) && self.may_ask && has_terminal();
        if should_ask && let Some(answer) = ask(question)? {
            answers.organisations.insert(id.to_owned(), answer);
            save(self.config, &answers)?;
        }
        Ok(answers.organisations.get(id).copied())
    }

    fn file(&self) -> PathBuf {
        file(self.config)
    }
}

fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

fn save(config: &Config, answers: &Answers) -> anyhow::Result<()> {
    write_private(&file(config), &serde_json::to_vec(answers)?)
        .context("cannot save the answers")?;
    eprintln!(
        "Saved. To be asked again, delete {}",
        file(config).display()
    );
    Ok(())
}

/// What to know before calls of ours are made on this login.
fn terms(login: PaymentMethod) -> &'static str {
    match login {
        PaymentMethod::Key => "",
        PaymentMethod::Subscription => {
            "Anthropic documents a proxy in front of a Claude login, but its terms reserve that login for its own\n\
             programs. Calls that longhaul makes by itself are a grey area, at your account's risk. For another\n\
             vendor's login, check its terms.\n"
        }
        PaymentMethod::ChatGpt => {
            "We do not know whether OpenAI's terms allow such calls on a ChatGPT login: check them.\n"
        }
    }
}

/// `None` for anything but yes or no, which leaves the question for the next run.
fn ask(question: &str) -> io::Result<Option<bool>> {
    eprint!("{question} [y/N] ");
    io::stderr().flush()?;
    let answer = io::stdin().lines().next().transpose()?;
    let answer = answer.map(|answer| answer.trim().to_lowercase());
    Ok(match answer.as_deref() {
        Some("y" | "yes") => Some(true),
        Some("" | "n" | "no") => Some(false),
        _ => None,
    })
}
