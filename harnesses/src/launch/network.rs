//! The variables by which harnesses choose how their calls leave the machine. The proxy honours all of them.

pub const HTTPS_PROXY: [&str; 4] = ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"];
pub const HTTP_PROXY: [&str; 4] = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];
pub const NO_PROXY: [&str; 2] = ["no_proxy", "NO_PROXY"];
pub const AUTHORITIES: [&str; 6] = [
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "CODEX_CA_CERTIFICATE",
    "HERMES_CA_BUNDLE",
];
/// It also stands for the system's own authorities, which a store's TLS needs, so no process is started without it.
pub const SYSTEM_AUTHORITIES: &str = "SSL_CERT_FILE";
pub const CLIENT_CERTIFICATE: &str = "CLAUDE_CODE_CLIENT_CERT";
pub const CLIENT_KEY: &str = "CLAUDE_CODE_CLIENT_KEY";

pub const AWS_KEY_ID: &str = "AWS_ACCESS_KEY_ID";
pub const AWS_SECRET: &str = "AWS_SECRET_ACCESS_KEY";
pub const AWS_SESSION_TOKEN: &str = "AWS_SESSION_TOKEN";
pub const AWS_PROFILE: &str = "AWS_PROFILE";
pub const AWS_ACCOUNT: [&str; 4] = [AWS_KEY_ID, AWS_SECRET, AWS_SESSION_TOKEN, AWS_PROFILE];

/// The variables that belong to one run, and so must not reach a shared proxy's environment.
pub fn variables() -> impl Iterator<Item = &'static str> {
    [
        &HTTPS_PROXY[..],
        &HTTP_PROXY,
        &NO_PROXY,
        &AUTHORITIES,
        &[CLIENT_CERTIFICATE, CLIENT_KEY],
    ]
    .concat()
    .into_iter()
}

pub fn is_variable(name: &str) -> bool {
    name == SYSTEM_AUTHORITIES || variables().any(|known| known == name)
}
