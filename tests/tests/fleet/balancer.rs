//! Central replicas behind the nginx settings in `deploy/`.

use std::process::{Child, Command};

use longhaul_sim::{ModelAnswer, SimApi, SimClient, SimRequest};
use longhaul_tests::{eventually, lasting_port, lines, send};
use serde_json::json;
use tempfile::TempDir;

use crate::fleet::{Fleet, GUARDED};

const SETTINGS: &str = include_str!("../../../deploy/nginx.conf");

/// Killed when dropped.
struct Nginx {
    child: Child,
    url: String,
    folder: TempDir,
}

impl Nginx {
    /// Only the addresses and the scratch folder differ from the shipped file.
    fn before(fleet: &Fleet) -> Nginx {
        let folder = TempDir::new().unwrap();
        let address = format!("127.0.0.1:{}", lasting_port());
        let servers = fleet
            .replicas
            .each_ref()
            .map(|replica| replica.url().replace("http://", "server ") + ";");
        let scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path temp;"));
        let mut settings = SETTINGS.to_owned();
        for (shipped, here) in [
            ("server longhaul:7811;", servers.concat()),
            (
                "listen 7811;",
                format!("listen {address}; {}", scratch.concat()),
            ),
        ] {
            assert!(settings.contains(shipped));
            settings = settings.replace(shipped, &here);
        }
        std::fs::write(folder.path().join("nginx.conf"), settings).unwrap();
        let mut command = Command::new("nginx");
        command.args([
            "-e",
            "stderr",
            "-g",
            "daemon off; master_process off; pid nginx.pid;",
            "-c",
            "nginx.conf",
            "-p",
        ]);
        let child = command.arg(folder.path()).spawn().expect("nginx starts");
        let nginx = Nginx {
            child,
            url: format!("http://{address}"),
            folder,
        };
        eventually("nginx listens", || {
            nginx.folder.path().join("nginx.pid").exists()
        });
        nginx
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
#[ignore = "needs PostgreSQL and nginx"]
fn a_conversation_through_nginx_keeps_its_view_on_every_replica_and_outlives_one() {
    let fleet = Fleet::start(GUARDED);
    let nginx = Nginx::before(&fleet);
    let step = |conversation: &mut SimClient, number: usize| {
        let earlier = fleet.provider.last();
        fleet.provider.answer_next(
            ModelAnswer::call("bash", json!({"command": "make"})).thinking("Once more."),
        );
        conversation
            .receive(&send(&nginx.url, &conversation.request()).unwrap().body())
            .unwrap();
        conversation.results([lines(&format!("step{number}"), 12_000)]);
        let sent = fleet.provider.last().unwrap();
        assert!(
            sent.prompt
                .results()
                .iter()
                .all(|result| result.contains("[longhaul"))
        );
        assert!(
            earlier.is_none_or(|earlier| sent.prompt.extends(&earlier.prompt)),
            "step {number}"
        );
    };
    let mut conversation = fleet
        .agent_of(
            0,
            SimApi::Anthropic,
            &fleet.replicas[0].token("red", "agent"),
        )
        .conversation;
    (0..3).for_each(|number| step(&mut conversation, number));
    fleet.settle();
    assert_eq!(
        fleet
            .database
            .query("SELECT string_agg(DISTINCT machine, '') FROM calls"),
        "abc"
    );
    fleet.replicas[1].kill();
    (3..7).for_each(|number| step(&mut conversation, number));
    assert_eq!(fleet.provider.refusals(), [""; 0]);

    let login = SimRequest::post(
        "/_longhaul/login",
        format!("token={}", fleet.replicas[0].token("red", "admin")),
    );
    let form = [
        ("content-type", "application/x-www-form-urlencoded"),
        ("origin", &nginx.url),
    ];
    let headers = form
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .into();
    assert!(
        send(&nginx.url, &SimRequest { headers, ..login })
            .unwrap()
            .header("set-cookie")
            .is_some()
    );
}
