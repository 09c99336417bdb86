//! What a job asks of the host.

use std::time::Duration;

use bytes::Bytes;
use longhaul_store::Purpose;

/// A call that longhaul makes itself, to the held request's upstream and with its credential.
#[derive(Clone)]
pub struct OwnCall {
    pub purpose: Purpose,
    /// It may differ from the request's, whose path may name that.
    pub model: String,
    /// Goes at the end of the request's path.
    pub path_suffix: &'static str,
    pub body: Bytes,
    pub betas: Vec<&'static str>,
    /// It starts with the held prompt, which the cache may serve.
    pub repeats_prompt: bool,
}

pub enum Progress {
    /// Make this call, and report how it went.
    Call(OwnCall),
    /// Another job is writing the same summary. Ask again after this long.
    Wait(Duration),
    Done,
}
