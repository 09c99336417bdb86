//! Whether each upstream can be reached from here, by the proxy's own client and with no credential.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use http::{HeaderMap, Method};
use longhaul_config::Config;
use reqwest::Url;

use super::Diagnosis;
use crate::upstream::client::UpstreamClient;
use crate::upstream::egress::Egress;
use crate::upstream::names::{BUILT_IN, base_url, signs_for};
use crate::upstream::route::Destination;

const TIMEOUT: Duration = Duration::from_secs(8);

/// A URL to try, and its name in the report.
struct NamedUrl<'a> {
    label: String,
    url: &'a str,
    destination: Destination,
}

/// `routes` are those of the installed harnesses whose network or AWS settings differ from this command's.
pub async fn check(config: &Config, routes: Vec<HarnessRoute>) -> Vec<Diagnosis> {
    let targets = targets(config, &routes);
    let problems: BTreeSet<_> = targets
        .iter()
        .flat_map(|target| target.destination.egress.network.problems())
        .collect();
    let mut diagnoses: Vec<_> = problems
        .into_iter()
        .map(|problem| Diagnosis::warning("network", problem, "correct or remove that value"))
        .collect();

    let client = UpstreamClient::new(&config.limits);
    let connections = targets
        .iter()
        .map(|target| reach(&client, &target.label, target.url, &target.destination));
    diagnoses.extend(join_all(connections).await);

    let signatures = targets
        .iter()
        .filter(|target| signs_for(config, &target.destination.upstream))
        .map(|target| credentials(&client, &target.label, &target.destination));
    diagnoses.extend(join_all(signatures).await);
    diagnoses
}

/// Every upstream by name, and then the routes. A URL that does not parse is left out.
fn targets<'a>(config: &'a Config, routes: &'a [HarnessRoute]) -> Vec<NamedUrl<'a>> {
    let target = |label: String, name: &str, url: &'a str, egress: Egress| {
        let destination = Destination::new(name, Url::parse(url).ok()?, egress, config);
        Some(NamedUrl {
            label,
            url,
            destination,
        })
    };
    let names = BUILT_IN
        .iter()
        .map(|(name, _)| *name)
        .chain(config.upstreams.keys().map(String::as_str));
    let urls: BTreeMap<_, _> = names
        .filter_map(|name| Some((name, base_url(config, name)?)))
        .collect();
    let mut targets = Vec::new();
    for (name, url) in urls {
        targets.extend(target(name.to_owned(), name, url, Egress::default()));
    }
    for route in routes {
        let label = format!("{}, as {} reaches it,", route.upstream, route.program);
        let url = base_url(config, &route.upstream).unwrap_or(&route.url);
        targets.extend(target(label, &route.upstream, url, route.egress.clone()));
    }
    targets
}

/// An upstream that a harness would call under `longhaul run`.
pub struct HarnessRoute {
    pub program: &'static str,
    pub upstream: String,
    pub url: String,
    pub egress: Egress,
}

/// Any HTTP status counts as an answer.
async fn reach(client: &UpstreamClient, label: &str, url: &str, place: &Destination) -> Diagnosis {
    let sent = client.send(place, Method::HEAD, HeaderMap::new(), "".into());
    let cause = match tokio::time::timeout(TIMEOUT, sent).await {
        Ok(Ok(_)) => return Diagnosis::ok("upstream", format!("{label} answers at {url}")),
        Ok(Err(failure)) => failure.to_string(),
        Err(_) => format!("no answer in {} s", TIMEOUT.as_secs()),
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
    Diagnosis::warning(
        "upstream",
        format!("{label} does not answer at {url}: {cause}"),
        remedy,
    )
}

async fn credentials(client: &UpstreamClient, label: &str, place: &Destination) -> Diagnosis {
    match client
        .signer
        .credentials(&place.egress.aws, &place.egress.network)
        .await
    {
        Ok(_) => Diagnosis::ok("signing", format!("{label} has AWS credentials")),
        Err(error) => Diagnosis::warning(
            "signing",
            format!("{label} cannot be signed for: {error:#}"),
            place.signing_remedy(),
        ),
    }
}
