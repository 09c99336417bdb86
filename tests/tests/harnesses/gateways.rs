//! A user's own gateway, login and past conversations stay as they are under `longhaul run`.

use longhaul_sim::Provider;
use longhaul_tests::files_under;

use crate::harness::{Harness, for_each_harness};
use crate::model::{self, Move};
use crate::stage::{MIDDLE, Stage, through_longhaul};

fn a_conversation_begun_at_a_gateway_resumes(harness: Harness) {
    let (stage, gateway) = (Stage::new(), Provider::start().unwrap());
    harness.use_gateway(&stage, &format!("{}/team", gateway.url()));
    let play = |command: Vec<String>, file: &str| {
        model::play(&gateway, harness, stage.spill_folder(), vec![Move::Say(harness.shell(&format!("cat {file}")))]);
        stage.play(harness, &command, Vec::new())
    };
    play(harness.command("Never touch the zebra folder.", false), "part-0.log");
    let own_files = || {
        let mut files = files_under(stage.home());
        files.retain(|file| {
            ["settings.json", "config.toml", "opencode.json", "models.json", ".env"]
                .iter()
                .any(|name| file.ends_with(name))
        });
        files.into_iter().map(|file| (std::fs::read(&file).unwrap(), file)).collect::<std::collections::BTreeSet<_>>()
    };
    let before = own_files();

    let said = play(through_longhaul(harness.command("Go on.", true)), "big.log");
    let last = gateway.records().into_iter().rfind(|record| model::is_agent_step(&record.prompt)).unwrap();
    assert!(last.request.path.starts_with("/team/v1"), "{}", last.request.path);
    assert!(last.request.headers.iter().any(|(_, value)| value.ends_with("dummy")));
    assert!(last.prompt.contains("zebra") && last.prompt.contains("part-0 00050"), "the conversation was not resumed");
    assert!(last.prompt.contains("big 00000") && !last.prompt.contains(MIDDLE), "the proxy was bypassed: {said}");
    assert!(stage.provider.records().is_empty(), "the gateway's key went to the default upstream");
    assert!(before == own_files(), "the user's files changed");
}
for_each_harness!(a_conversation_begun_at_a_gateway_resumes);

fn the_permanent_set_up_reaches_the_proxy(harness: Harness) {
    let stage = Stage::new();
    stage.execute(&["longhaul", "restart"]).success();
    let command = harness.command("Read the logs.", false);
    let shell = ["bash", "-c", r#"eval "$(longhaul env "$1")" && "$@""#, "bash"].map(String::from);
    stage.play(harness, &[&shell[..], &command].concat(), crate::long_tasks::spill_and_read_back(harness));
    crate::long_tasks::assert_read_back(&stage);
}
for_each_harness!(the_permanent_set_up_reaches_the_proxy);
