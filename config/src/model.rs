//! What the user says about a model, and how `[models."name"]` sections match one.

use serde::Deserialize;

/// Overrides for the model catalogue. `None` leaves the catalogue's value.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct ModelSettings {
    /// The catalogue's name for this model, such as the model behind an Azure deployment.
    pub alias: Option<String>,
    pub window: Option<u64>,
    pub prices: Option<PriceSettings>,
    pub cache_seconds: Option<u64>,
    pub cache_minimum_tokens: Option<u64>,
    pub binds_thinking: Option<bool>,
}

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct PriceSettings {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    pub cache_write_long: Option<f64>,
    pub long_context: Option<LongContextSettings>,
}

/// Multiplies the prices of a call whose prompt is longer than `above_tokens`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct LongContextSettings {
    pub above_tokens: u64,
    pub input_factor: f64,
    pub output_factor: f64,
}

/// Whether a section's name covers `model`, which may itself be a narrower pattern.
pub(crate) fn covers(pattern: &str, model: &str) -> bool {
    pattern
        .strip_suffix('*')
        .map_or(pattern == model, |prefix| model.starts_with(prefix))
}

/// Orders patterns from the widest to the narrowest.
pub(crate) fn specificity(pattern: &str) -> (bool, usize) {
    (!pattern.ends_with('*'), pattern.len())
}

/// A value for each model section, widest first, and one for models that have none.
#[derive(Clone, Default)]
pub(crate) struct ByModel<T> {
    pub sections: Vec<(String, T)>,
    pub otherwise: T,
}

impl<T> ByModel<T> {
    pub(crate) fn get(&self, model: &str) -> &T {
        let narrowest = self
            .sections
            .iter()
            .rfind(|(pattern, _)| covers(pattern, model));
        narrowest.map_or(&self.otherwise, |(_, value)| value)
    }
}
