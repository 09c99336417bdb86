//! What the model says.

use serde_json::Value;

use crate::{ModelCall, SeenPrompt};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SimStop {
    /// The model finished, with or without calls.
    #[default]
    Done,
    Length,
    Refusal,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelAnswer {
    pub thinking: Option<String>,
    pub text: String,
    pub calls: Vec<ModelCall>,
    pub stop: SimStop,
}

impl ModelAnswer {
    pub fn text(text: impl Into<String>) -> Self {
        ModelAnswer {
            text: text.into(),
            ..ModelAnswer::default()
        }
    }

    pub fn call(name: &str, arguments: Value) -> Self {
        ModelAnswer::default().and_call(name, arguments)
    }

    pub fn and_call(mut self, name: &str, arguments: Value) -> Self {
        self.calls.push(ModelCall::new(name, arguments));
        self
    }

    pub fn thinking(self, thinking: impl Into<String>) -> Self {
        ModelAnswer {
            thinking: Some(thinking.into()),
            ..self
        }
    }

    pub fn stopped(self, stop: SimStop) -> Self {
        ModelAnswer { stop, ..self }
    }

    /// Each section that `prompt` asks for, filled with prose that claims nothing.
    pub fn summary(prompt: &SeenPrompt) -> Self {
        let section = |heading| {
            format!("{heading}\nThe work went on as the user asked, one step after another.\n")
        };
        ModelAnswer::text(
            prompt
                .sections()
                .into_iter()
                .map(section)
                .collect::<Vec<_>>()
                .join("\n"),
        )
    }

    pub(crate) fn tokens(&self, bytes_per_token: f64) -> u64 {
        let calls: usize = self
            .calls
            .iter()
            .map(|call| call.name.len() + call.arguments.len())
            .sum();
        let bytes = self.thinking.as_ref().map_or(0, String::len) + self.text.len() + calls;
        (bytes as f64 / bytes_per_token).ceil() as u64
    }

    /// What is left of the answer under an output limit.
    pub(crate) fn within(self, limit: Option<u64>, bytes_per_token: f64) -> Self {
        match limit {
            Some(limit) if self.tokens(bytes_per_token) > limit => {
                let end = self
                    .text
                    .floor_char_boundary((limit as f64 * bytes_per_token) as usize);
                ModelAnswer::text(&self.text[..end]).stopped(SimStop::Length)
            }
            _ => self,
        }
    }
}
