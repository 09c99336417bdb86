//! Gateways with self-signed certificates.

use std::fs;
use std::sync::Arc;

use longhaul_sim::{SimApi, SimReply, SimServer};
use longhaul_tests::{Company, Setup};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, date_time_ymd};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ServerConfig, SupportedProtocolVersion};

const HOST: &str = "gateway.corp.test";

/// Made by `openssl`, since rcgen cannot. It is for [`HOST`] until 2120, and its key serves nothing else.
const VERSION_1: &str = "\
-----BEGIN CERTIFICATE-----
MIIBIjCByAIBATAKBggqhkjOPQQDAjAcMRowGAYDVQQDDBFnYXRld2F5LmNvcnAu
dGVzdDAgFw0yMDAxMDEwMDAwMDBaGA8yMTIwMDEwMTAwMDAwMFowHDEaMBgGA1UE
AwwRZ2F0ZXdheS5jb3JwLnRlc3QwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAATY
csXzFLpY59ifX235UOVqrOId06dwqE1J82+IjuJVfq+JFMRsAPHloc1j5eKgvcp4
mKymlQo3n64iTaQGdel2MAoGCCqGSM49BAMCA0kAMEYCIQC6ImY+C0yzbCATF29Z
nntwBfFY/0/2Zu0Hd8GuyowBWQIhAKT/RMEHUDAM2xqWd49eevfD3j6wSS5u2qa/
ICG7uURe
-----END CERTIFICATE-----
-----BEGIN PRIVATE KEY-----
MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQgqGxmMtx20+xzTfCC
2CTwai/dBn0TIGBRTr04FaUPGy+hRANCAATYcsXzFLpY59ifX235UOVqrOId06dw
qE1J82+IjuJVfq+JFMRsAPHloc1j5eKgvcp4mKymlQo3n64iTaQGdel2
-----END PRIVATE KEY-----
";

/// As `openssl req -x509` makes it: an authority.
fn ordinary(common_name: &str, hosts: &[&str]) -> CertificateParams {
    let mut fields =
        CertificateParams::new(Vec::from_iter(hosts.iter().map(|host| host.to_string()))).unwrap();
    fields
        .distinguished_name
        .push(DnType::CommonName, common_name);
    fields.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    fields
}

/// The certificate and its key, in one text.
fn self_signed(fields: &CertificateParams) -> String {
    let key = KeyPair::generate().unwrap();
    fields.self_signed(&key).unwrap().pem() + &key.serialize_pem()
}

/// Calls a gateway that shows the first certificate and key in `shown`, with `named` in `NODE_EXTRA_CA_CERTS`.
fn call_over(version: &'static SupportedProtocolVersion, shown: &str, named: &str) -> SimReply {
    #[expect(deprecated)]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let key = crypto
        .key_provider
        .load_private_key(PrivateKeyDer::from_pem_slice(shown.as_bytes()).unwrap())
        .unwrap();
    let shown = CertifiedKey::new(
        vec![CertificateDer::from_pem_slice(shown.as_bytes()).unwrap()],
        key,
    );
    let server = ServerConfig::builder_with_provider(crypto)
        .with_protocol_versions(&[version])
        .unwrap();
    let server = server
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(shown)));

    let provider = SimServer::start().unwrap();
    let company = Company::with_tls(&provider, server);
    fs::write(company.file("named.pem"), named).unwrap();
    let settings = format!(
        "[upstreams.corp]\nurl = '{}'\nproxy = 'http://{}'",
        company.url_by_name(),
        company.proxy
    );
    let proxy = Setup::config(&settings)
        .env(
            "NODE_EXTRA_CA_CERTS",
            company.file("named.pem").to_str().unwrap(),
        )
        .start();
    let mut agent = proxy.agent(SimApi::Chat);
    agent.conversation.path_prefix = "/corp".into();
    let reply = agent.send();
    assert_eq!(provider.take_records().is_empty(), reply.status != 200);
    reply
}

fn call(shown: &str, named: &str) -> SimReply {
    call_over(&TLS13, shown, named)
}

#[track_caller]
fn assert_refused(reply: SimReply, advice: &str) {
    assert!(
        reply.status == 502 && reply.text().contains(advice),
        "{}",
        reply.text()
    );
}

#[test]
fn the_named_certificate_is_accepted_however_it_gives_its_host() {
    let another = self_signed(&ordinary("another", &["another.test"]));
    for shown in [
        self_signed(&ordinary("A gateway", &[HOST])),
        self_signed(&ordinary(HOST, &[])),
        self_signed(&ordinary("*.CORP.test", &["127.0.0.1"])),
        VERSION_1.to_owned(),
    ] {
        for version in [&TLS12, &TLS13] {
            let reply = call_over(version, &shown, &format!("{another}{shown}"));
            assert_eq!(reply.status, 200, "{}", reply.text());
        }
    }
}

#[test]
fn the_named_certificate_is_refused_for_another_host_and_outside_its_dates() {
    for fields in [
        ordinary(HOST, &["another.test"]),
        ordinary("another.test", &[]),
        ordinary("*.test", &[]),
    ] {
        let shown = self_signed(&fields);
        assert_refused(call(&shown, &shown), "Its certificate is for another host");
    }
    for (from, to) in [(2001, 2002), (3001, 3002)] {
        let mut fields = ordinary(HOST, &[HOST]);
        fields.not_before = date_time_ymd(from, 1, 1);
        fields.not_after = date_time_ymd(to, 1, 1);
        let shown = self_signed(&fields);
        assert_refused(call(&shown, &shown), "Have its certificate renewed");
    }
}

#[test]
fn no_other_certificate_passes_for_the_named_one() {
    let mut fields = ordinary(HOST, &[HOST]);
    let named = self_signed(&fields);
    assert_refused(
        call(&self_signed(&fields), &named),
        "named.pem vouches for it. To trust it, add its own",
    );

    let with_another_key = KeyPair::generate().unwrap().serialize_pem() + &named;
    for version in [&TLS12, &TLS13] {
        assert_refused(
            call_over(version, &with_another_key, &named),
            "did not prove that it has the key",
        );
    }

    fields.is_ca = IsCa::ExplicitNoCa;
    let [key, signed_key] = [(); 2].map(|()| KeyPair::generate().unwrap());
    let named = fields.self_signed(&key).unwrap().pem();
    let signed = CertificateParams::new([HOST.to_owned()])
        .unwrap()
        .signed_by(&signed_key, &Issuer::new(fields, key));
    assert_refused(
        call(
            &(signed.unwrap().pem() + &signed_key.serialize_pem()),
            &named,
        ),
        "vouches for it",
    );
}
