use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::Finished;

/// A self-signed certificate for 127.0.0.1, made by `openssl`, which marks it as an authority.
pub struct Certificate(TempDir);

impl Certificate {
    #[expect(clippy::new_without_default, reason = "no two are the same")]
    pub fn new() -> Self {
        let certificate = Certificate(TempDir::new().unwrap());
        let mut openssl = Command::new("openssl");
        openssl.args(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
                .split(' '),
        );
        openssl.args(["-addext", "subjectAltName=IP:127.0.0.1"]);
        openssl
            .arg("-keyout")
            .arg(certificate.key())
            .arg("-out")
            .arg(certificate.chain());
        Finished::run(openssl, "").success();
        certificate
    }

    pub fn chain(&self) -> PathBuf {
        self.0.path().join("chain.pem")
    }

    pub fn key(&self) -> PathBuf {
        self.0.path().join("key.pem")
    }
}
