//! Calls the model that writes, answers and grades a quiz. The calls go through a scratch proxy, so they take the
//! user's upstream settings and leave nothing but their cost in the store.

use anyhow::{Context, ensure};
use longhaul_config::Config;
use longhaul_providers::{Api, Role, Stop, Tap, compose};
use longhaul_sim::SimRequest;
use serde_json::json;

use crate::cli::output::Amount;
use crate::server::scratch_proxy::ScratchProxy;

const MOST_OUTPUT_TOKENS: u32 = 8000;

pub struct QuizModel {
    pub upstream: String,
    pub api: Api,
    pub model: String,
    pub key: Option<String>,
}

pub struct QuizClient<'a> {
    quiz_model: &'a QuizModel,
    proxy: ScratchProxy,
}

impl QuizModel {
    pub async fn connect(&self, config: Config) -> anyhow::Result<QuizClient<'_>> {
        Ok(QuizClient {
            quiz_model: self,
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
        let mut add_header =
            |name: &str, value: String| request.headers.push((name.to_owned(), value));
        if self.api == Api::Anthropic {
            add_header("anthropic-version", "2023-06-01".to_owned());
        }
        if let Some(key) = self.key.clone() {
            match self.api {
                Api::Anthropic => add_header("x-api-key", key),
                Api::Gemini => add_header("x-goog-api-key", key),
                Api::Chat | Api::Responses => add_header("authorization", format!("Bearer {key}")),
            }
        }
        request
    }
}

impl QuizClient<'_> {
    pub async fn ask(&self, text: &str) -> anyhow::Result<String> {
        let QuizModel {
            model, api, key, ..
        } = self.quiz_model;
        // Some errors quote the key.
        let without_key = |error: anyhow::Error| {
            let mut message = format!("{error:#}");
            if let Some(key) = key {
                message = message.replace(key, "[key]");
            }
            anyhow::Error::msg(message)
        };
        let answered = self
            .proxy
            .send(self.quiz_model.request(text))
            .await
            .map_err(without_key)
            .with_context(|| format!("the call to {model} failed"))?;
        let mut tap = Tap::new(*api, false);
        tap.feed(&answered.body);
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
