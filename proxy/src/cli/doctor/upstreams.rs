//! Whether each upstream can be reached from here, by the proxy's own client and with no credential.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use http::{HeaderMap, Method};
use longhaul_config::Config;
use reqwest::Url;

use super::Finding;
use crate::upstream::client::UpstreamClient;
use crate::upstream::egress::Egress;
use crate::upstream::names::{BUILT_IN, base_url, signs_for};
use crate::upstream::route::Destination;

const PATIENCE: Duration = Duration::from_secs(8);

/// `runs` are the ways out that the installed harnesses would have, where those differ from this command's own.
pub async fn check(config: &Config, runs: Vec<HarnessRoute>) -> Vec<Finding> {
    let names = BUILT_IN
        .iter()
        .map(|(name, _)| *name)
        .chain(config.upstreams.keys().map(String::as_str));
    let urls: BTreeMap<_, _> = names
        .filter_map(|name| Some((name, base_url(config, name)?)))
        .collect();
    let own = urls
        .into_iter()
        .map(|(name, url)| (name.to_owned(), name, url, Egress::default()));
    let of_runs = runs.iter().map(|run| {
        let url = base_url(config, &run.upstream).unwrap_or(&run.url);
        (
            format!("{}, as {} reaches it,", run.upstream, run.program),
            &*run.upstream,
            url,
            run.egress.clone(),
        )
    });
    let places: Vec<_> = own
        .chain(of_runs)
        .filter_map(|(label, name, url, egress)| {
            Some((
                label,
                url,
                Destination::new(name, Url::parse(url).ok()?, egress, config),
            ))
        })
        .collect();

    let problems: BTreeSet<_> = places
        .iter()
        .flat_map(|(.., place)| place.egress.network.problems())
        .collect();
    let faulty = problems
        .into_iter()
        .map(|problem| Finding::warning("network", problem, "correct or remove that value"));
    let client = UpstreamClient::new(&config.limits);
    let reached = join_all(
        places
            .iter()
            .map(|(label, url, place)| reach(&client, label, url, place)),
    )
    .await;
    let signing = places
        .iter()
        .filter(|(.., place)| signs_for(config, &place.upstream));
    let credentials =
        join_all(signing.map(|(label, _, place)| credentials(&client, label, place))).await;
    faulty.chain(reached).chain(credentials).collect()
}

/// A place that a harness would call under `longhaul run`.
pub struct HarnessRoute {
    pub program: &'static str,
    pub upstream: String,
    pub url: String,
    pub egress: Egress,
}

/// Any status will do.
async fn reach(client: &UpstreamClient, label: &str, url: &str, place: &Destination) -> Finding {
    let sent = client.send(place, Method::HEAD, HeaderMap::new(), "".into());
    let cause = match tokio::time::timeout(PATIENCE, sent).await {
        Ok(Ok(_)) => return Finding::ok("upstream", format!("{label} answers at {url}")),
        Ok(Err(failure)) => failure.to_string(),
        Err(_) => format!("no answer in {} s", PATIENCE.as_secs()),
    };
    let remedy = place
        .egress
        .network
        .towards(&place.url)
        .remedy(&place.upstream, &cause);
    let cause = cause
        .split_once(": ")
        .map_or(&*cause, |(_, cause)| cause)
        .trim_end_matches(&remedy)
        .trim_end_matches(". ");
    Finding::warning(
        "upstream",
        format!("{label} does not answer at {url}: {cause}"),
        remedy,
    )
}

async fn credentials(client: &UpstreamClient, label: &str, place: &Destination) -> Finding {
    match client
        .signer
        .credentials(&place.egress.aws, &place.egress.network)
        .await
    {
        Ok(_) => Finding::ok("signing", format!("{label} has AWS credentials")),
        Err(error) => Finding::warning(
            "signing",
            format!("{label} cannot be signed for: {error:#}"),
            place.signing_remedy(),
        ),
    }
}
