//! The model that sets and sits a quiz. Its calls go through a scratch proxy, so they take the user's upstream settings
//! and leave nothing but their cost in the store.

use anyhow::{Context, ensure};
use longhaul_config::Config;
use longhaul_providers::{Api, Role, Stop, Tap, compose};
use longhaul_sim::SimRequest;
use serde_json::json;

use crate::cli::output::Amount;
use crate::server::scratch_proxy::ScratchProxy;

const MOST_OUTPUT_TOKENS: u32 = 8000;

pub struct Examiner {
    pub upstream: String,
    pub api: Api,
    pub model: String,
    pub key: Option<String>,
}

pub struct Sitting<'a> {
    examiner: &'a Examiner,
    proxy: ScratchProxy,
}

impl Examiner {
    pub async fn sit(&self, config: Config) -> anyhow::Result<Sitting<'_>> {
        Ok(Sitting {
            examiner: self,
            proxy: ScratchProxy::start_paid(config).await?,
        })
    }

    fn request(&self, text: &str) -> SimRequest {
        let model = &self.model;
        let messages = [compose::string_message(self.api, Role::User, text)];
        let (path, body) = match self.api {
            Api::Anthropic => (
                "v1/messages".to_owned(),
                json!({"model": model, "max_tokens": MOST_OUTPUT_TOKENS, "messages": messages}),
            ),
            Api::Chat => (
                "v1/chat/completions".to_owned(),
                json!({"model": model, "messages": messages}),
            ),
            Api::Responses => (
                "v1/responses".to_owned(),
                json!({"model": model, "store": false, "input": messages}),
            ),
            Api::Gemini => (
                format!("v1beta/models/{model}:generateContent"),
                json!({"contents": messages}),
            ),
        };
        let mut request = SimRequest::post(format!("/{}/{path}", self.upstream), body.to_string());
        let version =
            (self.api == Api::Anthropic).then(|| ("anthropic-version", "2023-06-01".to_owned()));
        let credential = self.key.clone().map(|key| match self.api {
            Api::Anthropic => ("x-api-key", key),
            Api::Gemini => ("x-goog-api-key", key),
            Api::Chat | Api::Responses => ("authorization", format!("Bearer {key}")),
        });
        request.headers.extend(
            version
                .into_iter()
                .chain(credential)
                .map(|(name, value)| (name.to_owned(), value)),
        );
        request
    }
}

impl Sitting<'_> {
    pub async fn ask(&self, text: &str) -> anyhow::Result<String> {
        let Examiner {
            model, api, key, ..
        } = self.examiner;
        // Some errors quote the key.
        let without_key = |error: anyhow::Error| {
            anyhow::Error::msg(key.iter().fold(format!("{error:#}"), |words, key| {
                words.replace(key, "[key]")
            }))
        };
        let answered = self
            .proxy
            .send(self.examiner.request(text))
            .await
            .map_err(without_key);
        let mut tap = Tap::new(*api, false);
        tap.feed(
            &answered
                .with_context(|| format!("the call to {model} failed"))?
                .body,
        );
        let reply = tap.finish();
        ensure!(
            reply.stop != Some(Stop::Length),
            "the output limit cut the reply off; ask for fewer --questions"
        );
        Ok(reply.text)
    }

    pub fn cost(&self) -> anyhow::Result<Amount> {
        let bill = self.proxy.bill()?;
        Ok(Amount {
            has_unpriced: bill.unpriced_calls > 0,
            ..Amount::of(Some(bill.total_usd), false)
        })
    }
}
