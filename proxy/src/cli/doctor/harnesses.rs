//! A dry run of `longhaul run` for each installed harness.

use std::process::Stdio;
use std::time::Duration;

use longhaul_config::Config;
use longhaul_harnesses::launch::PolicyCheck;
use longhaul_harnesses::{Environment, Harness, known};

use super::Diagnosis;
use super::upstreams::HarnessRoute;
use crate::launch::{self, Preparation, consent};
use crate::upstream::network::Network;
use crate::upstream::runs::Run;

/// Also returns the routes of harnesses that have their own network or AWS settings.
pub async fn check(config: &Config) -> (Vec<Diagnosis>, Vec<HarnessRoute>) {
    let environment = Environment::current().unwrap_or_default();
    let mut diagnoses = Vec::new();
    let mut routes = Vec::new();
    for program in known::ALL.iter().map(|harness| harness.program) {
        if environment.locate(program).is_none() {
            continue;
        }
        let Some(version) = version(program).await else {
            diagnoses.push(Diagnosis::warning(
                program,
                format!("`{program} --version` fails"),
                "reinstall it",
            ));
            continue;
        };
        match dry_run(program, config, &environment, &mut routes) {
            Err(error) => diagnoses.push(Diagnosis::warning(
                program,
                format!("{error:#}"),
                "correct that file or variable",
            )),
            Ok(warnings) if warnings.is_empty() => diagnoses.push(Diagnosis::ok(
                program,
                format!("{version}; start it with `longhaul run {program}`"),
            )),
            Ok(warnings) => diagnoses.extend(
                warnings
                    .iter()
                    .map(|text| Diagnosis::warning(program, text, "see docs/harnesses.md")),
            ),
        }
    }
    if diagnoses.is_empty() {
        let known = Harness::programs();
        let remedy = "install one, or start another program with `longhaul run -- COMMAND`";
        diagnoses.push(Diagnosis::warning(
            "harnesses",
            format!("none of {known} is on the PATH"),
            remedy,
        ));
    }
    (diagnoses, routes)
}

async fn version(program: &str) -> Option<String> {
    let output = tokio::process::Command::new(program)
        .arg("--version")
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output();
    let output = tokio::time::timeout(Duration::from_secs(30), output)
        .await
        .ok()?
        .ok()?;
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn dry_run(
    program: &'static str,
    config: &Config,
    environment: &Environment,
    routes: &mut Vec<HarnessRoute>,
) -> anyhow::Result<Vec<String>> {
    let answers = &consent::Organisations {
        config,
        may_ask: false,
    };
    let policy_check = PolicyCheck {
        environment,
        program,
        arguments: Some(&[]),
        answers,
    };
    if let Some(obstacle) = launch::obstacle(&policy_check)? {
        return Ok(vec![format!("it will not be routed: {}", obstacle.reason)]);
    }
    let scratch = tempfile::tempdir()?;
    let mut config = config.clone();
    config.data_dir = scratch.path().to_owned();
    let run = Run {
        id: "doctor".into(),
        ..Run::default()
    };
    let mut preparation = Preparation::new(&config, run);
    let launch = preparation.launch(environment, program, &[])?;
    let Run {
        upstreams, egress, ..
    } = preparation.run;
    let usual = Network::of_variables(
        |name| environment.get(name).map(String::from),
        &environment.folder,
    );
    if egress.network != usual || egress.aws != Default::default() {
        let route = |(upstream, url)| HarnessRoute {
            program,
            upstream,
            url,
            egress: egress.clone(),
        };
        routes.extend(upstreams.into_iter().map(route));
    }
    Ok(launch.warnings)
}
