//! Whether each upstream can be reached, by the proxy's own client and with no credential.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use http::{HeaderMap, Method};
use longhaul_config::Config;

use super::Finding;
use crate::upstream::client::Client;
use crate::upstream::route::{BUILT_IN, base_url};

const PATIENCE: Duration = Duration::from_secs(8);

pub async fn check(config: &Config) -> Vec<Finding> {
    let names = BUILT_IN.iter().map(|(name, _)| *name).chain(config.upstreams.keys().map(String::as_str));
    let urls: BTreeMap<_, _> = names.filter_map(|name| Some((name, base_url(config, name)?))).collect();
    let client = Client::new(&config.limits);
    let check_one = async |(name, url): (&str, &str)| match reach(&client, name, url).await {
        Ok(()) => Finding::ok("upstream", format!("{name} answers at {url}")),
        Err(error) => {
            let remedy = format!(
                "if you use it, check that {url} is right and up, and your network, HTTPS_PROXY and SSL_CERT_FILE"
            );
            Finding::warning("upstream", error, remedy)
        }
    };
    join_all(urls.into_iter().map(check_one)).await
}

/// Any status will do.
async fn reach(client: &Client, name: &str, url: &str) -> anyhow::Result<()> {
    let sent = client.send(name, Method::HEAD, url.parse()?, HeaderMap::new(), "".into());
    let late = |_| anyhow::anyhow!("{name} gave no answer in {} s", PATIENCE.as_secs());
    tokio::time::timeout(PATIENCE, sent).await.map_err(late)??;
    Ok(())
}
