//! TLS towards the agents, and towards the database.

use std::process::Command;

use longhaul_sim::SimApi;
use longhaul_tests::{Certificate, Finished, Postgres, Setup};

#[test]
#[ignore = "needs openssl and curl"]
fn a_call_goes_through_over_https() {
    let certificate = Certificate::new();
    let config = format!(
        "[tls]\ncertificate = {:?}\nkey = {:?}",
        certificate.chain(),
        certificate.key()
    );
    let proxy = Setup::config(&config).start();
    let request = proxy.agent(SimApi::Chat).conversation.request();
    let mut curl = Command::new("curl");
    curl.args([
        "-qsSf",
        "--noproxy",
        "*",
        "--json",
        "@-",
        "-H",
        "authorization: Bearer key",
        "--cacert",
    ]);
    curl.arg(certificate.chain())
        .arg(proxy.url().replace("http:", "https:") + &request.path);
    assert!(
        Finished::run(curl, std::str::from_utf8(&request.body).unwrap())
            .success()
            .contains("choices")
    );
    assert_eq!(proxy.api("cost")["calls"], 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_databases_certificate_is_checked() {
    let database = Postgres::start();
    let stranger = Certificate::new();
    let trusting = |certificate: &Certificate| {
        let url = format!(
            "{}?sslmode=verify-full&sslrootcert={}",
            database.url(),
            certificate.chain().display()
        );
        Setup::default().env("LONGHAUL_STORE", &url).start()
    };
    let refused = trusting(&stranger).cli(&["token", "list"]);
    assert!(
        refused.stderr.contains("certificate") && !refused.stderr.contains(Postgres::PASSWORD),
        "{refused:?}"
    );
    let proxy = trusting(&database.certificate);
    assert_eq!(proxy.api("cost")["calls"], 0);
    let encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'longhaul'";
    assert_eq!(database.query(encrypted), "t");
}
