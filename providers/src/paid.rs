//! Which requests cost money though they hold no prompt that we read: embeddings, images, sound, batches.

use memchr::memmem;

use crate::json::Node;

/// What the path of a `POST` says of its price.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payment {
    Paid,
    Free,
    /// It is taken to be paid if its body names a model.
    Unknown,
}

const FREE_ENDINGS: [&str; 12] = [
    "/moderations",
    "/assistants",
    "/api/show",
    "/api/pull",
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
        let is_media = ["/images/", "/audio/"]
            .iter()
            .any(|part| path.contains(part));
        // Google's methods follow the model's name, as in `models/NAME:embedContent`.
        let is_method_of_model = path
            .rsplit_once("/models/")
            .is_some_and(|(_, rest)| rest.contains(':'));
        if ends_with_any(&FREE_ENDINGS) {
            Payment::Free
        } else if is_media || is_method_of_model || ends_with_any(&PAID_ENDINGS) {
            Payment::Paid
        } else {
            Payment::Unknown
        }
    }
}

/// The model that a body names, be it JSON or a form with a file.
pub fn model_named_in(body: &[u8]) -> Option<String> {
    let in_form = || {
        let field = &body[memmem::find(body, b"; name=\"model\"")?..];
        let value = &field[memmem::find(field, b"\r\n\r\n")? + 4..];
        Some(String::from_utf8_lossy(
            &value[..memmem::find(value, b"\r\n")?],
        ))
    };
    let root = Node::root(body);
    let name = if root.is_object() {
        root.get("model")?.text()?
    } else {
        in_form()?
    };
    (!name.is_empty()).then(|| name.into_owned())
}
