/// Why a body is relayed as it is.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unreadable {
    #[error("it is not a JSON object")]
    NotAnObject,
    #[error("it has no `{0}`")]
    Lacks(&'static str),
    #[error("it holds malformed JSON")]
    Malformed,
    #[error("it holds more JSON values than longhaul reads")]
    TooManyValues,
}
