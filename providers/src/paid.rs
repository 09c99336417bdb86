//! Which requests cost money though they hold no prompt that we read: embeddings, images, sound, batches.

/// What the path of a `POST` says of its price.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payment {
    Paid,
    Free,
    /// It is taken to be paid if its body names a model.
    Unknown,
}

const FREE_ENDINGS: [&str; 9] = [
    "/moderations",
    "/cancel",
    ":cancel",
    "/count-tokens",
    "/count_tokens",
    ":computeTokens",
    "/tokenize",
    "/detokenize",
    ":fetchPredictOperation",
];

const PAID_ENDINGS: [&str; 14] = [
    "/embeddings",
    "/completions",
    "/complete",
    "/rerank",
    "/batches",
    "/videos",
    "/remix",
    "/fine_tuning/jobs",
    "/cachedContents",
    "/interactions",
    "/invoke",
    "/invoke-with-response-stream",
    "/converse",
    "/converse-stream",
];

impl Payment {
    pub fn of(path: &str) -> Payment {
        let ends_with_any = |endings: &[&str]| endings.iter().any(|ending| path.ends_with(ending));
        let is_media = ["/images/", "/audio/"].iter().any(|part| path.contains(part));
        // Google's methods follow the model's name, as in `models/NAME:embedContent`.
        let is_method_of_model = path.rsplit_once("/models/").is_some_and(|(_, rest)| rest.contains(':'));
        if ends_with_any(&FREE_ENDINGS) {
            Payment::Free
        } else if is_media || is_method_of_model || ends_with_any(&PAID_ENDINGS) {
            Payment::Paid
        } else {
            Payment::Unknown
        }
    }
}
