//! The history commands, given on one machine about what another has stored.

use longhaul_sim::SimApi;
use longhaul_tests::{Finished, lines};

use crate::fleet::{Fleet, SMALL_SPILL};

#[test]
#[ignore = "needs PostgreSQL"]
fn a_purge_and_a_removal_reach_the_views_and_files_of_other_replicas() {
    const SECRET: &str = "q7zx41kvw9pj3hty86mb";
    let fleet = Fleet::start(SMALL_SPILL);
    let [owner, other, _] = &fleet.replicas;
    let conversation = fleet.with_long_output(
        SimApi::Chat,
        &format!("KEY={SECRET}\n{}", lines("env", 30_000)),
    );
    let file = owner
        .paths_in(fleet.on(0, &conversation).view().prompt.results()[0])
        .remove(0);
    fleet.settle();
    assert!(
        other
            .cli(&["search", SECRET])
            .success()
            .contains("Fix the build.")
    );
    assert!(
        other.cli(&["export", "last"]).success().contains(SECRET)
            && fleet.database.dump().contains(SECRET)
    );

    let said = Finished::run(other.command(&["forget", "--text"]), SECRET).success();
    assert!(said.contains("write-ahead log"), "{said}");
    fleet.advance_to(fleet.provider.now() + 61);
    assert!(
        std::fs::read_to_string(&file)
            .unwrap()
            .starts_with("KEY=[forgotten]\nenv 00000")
    );
    assert!(
        !other.cli(&["export", "last"]).success().contains(SECRET)
            && !fleet.database.dump().contains(SECRET)
    );
    assert!(fleet.on(0, &conversation).view().prompt.results()[0].starts_with("KEY=[forgotten]"));

    fleet.settle();
    other.cli(&["forget", "last"]).success();
    fleet.advance_to(fleet.provider.now() + 61);
    assert!(!file.exists());
    assert_eq!(fleet.database.query("SELECT count(*) FROM contents"), "0");
    fleet.assert_ledger_is_whole();
}
