//! The HTTP clients, one for each set of proxy and TLS options.

use std::error::Error;
use std::time::Duration;

use longhaul_trust::crypto;
use moka::sync::Cache;

use super::client_options::ClientOptions;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// Makes rustls usable. Call it before building any HTTP client.
pub fn install_crypto() {
    let _ = crypto().install_default();
}

/// Clones share their clients.
#[derive(Clone)]
pub struct Transport {
    read_timeout: Duration,
    clients: Cache<ClientOptions, reqwest::Client>,
}

impl Transport {
    pub fn new(read_timeout: Duration) -> Transport {
        install_crypto();
        Transport {
            read_timeout,
            clients: Cache::new(256),
        }
    }

    /// Each is built on first use, since reading the authorities takes time.
    pub fn client(&self, options: ClientOptions) -> Result<reqwest::Client, String> {
        let build = || {
            // A redirect would take the key and the body to a host that nobody configured.
            let builder = reqwest::Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(CONNECT_TIMEOUT)
                .read_timeout(self.read_timeout);
            options.configure(builder)?.build().map_err(cause)
        };
        self.clients
            .try_get_with_by_ref(&options, build)
            .map_err(|cause| cause.to_string())
    }
}

/// An error with all its causes, and without the URL, whose query may hold a key.
pub fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    causes
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}
