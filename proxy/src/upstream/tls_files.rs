//! The PEM files of an HTTP client: the authorities that it trusts, and its own certificate.

use std::collections::BTreeSet;
use std::fs;
use std::time::SystemTime;

use longhaul_trust::{ServerVerifier, certificates_in};
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::named_value::NamedValue;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct TlsFiles {
    authorities: Vec<PemFile>,
    /// The certificate, and the key if that is in another file.
    identity: Vec<PemFile>,
}

struct ClientIdentity {
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct PemFile {
    path: NamedValue,
    /// Makes a renewed file unequal to the old one, so that a new client is built.
    modified: Option<SystemTime>,
}

impl TlsFiles {
    /// A key without a certificate is ignored.
    pub fn new(
        authorities: &[NamedValue],
        certificate: Option<&NamedValue>,
        key: Option<&NamedValue>,
    ) -> TlsFiles {
        let mut identity = Vec::new();
        if let Some(certificate) = certificate {
            identity.push(PemFile::new(certificate));
            identity.extend(key.map(PemFile::new));
        }
        TlsFiles {
            authorities: authorities.iter().map(PemFile::new).collect(),
            identity,
        }
    }

    pub fn config(&self) -> Result<ClientConfig, rustls::Error> {
        let named = self
            .authorities
            .iter()
            .flat_map(PemFile::certificates)
            .flatten()
            .collect();
        let builder = ServerVerifier::with_system(named).into_client()?;
        let mut config = match self.identity() {
            Ok(Some(ClientIdentity { chain, key })) => builder.with_client_auth_cert(chain, key)?,
            _ => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(config)
    }

    pub fn problems(&self) -> impl Iterator<Item = String> {
        self.authorities
            .iter()
            .filter_map(|file| file.certificates().err())
            .chain(self.identity().err())
    }

    /// The paths of the authority files that hold a certificate.
    pub fn usable_authorities(&self) -> BTreeSet<&str> {
        self.authorities
            .iter()
            .filter(|file| file.certificates().is_ok())
            .map(|file| &*file.path.value)
            .collect()
    }

    fn identity(&self) -> Result<Option<ClientIdentity>, String> {
        let Some(key_file) = self.identity.last() else {
            return Ok(None);
        };
        let texts = self.identity.iter().map(PemFile::read);
        let pem = texts.collect::<Result<Vec<_>, _>>()?.join("\n");
        if let Some(chain) = certificates_in(&pem)
            && let Ok(key) = PrivateKeyDer::from_pem_slice(pem.as_bytes())
        {
            return Ok(Some(ClientIdentity { chain, key }));
        }
        let lack = if pem.contains("ENCRYPTED") {
            "an encrypted key, which longhaul cannot read; give it a copy made with `openssl pkey`"
        } else {
            "no private key in PEM form to go with a certificate"
        };
        Err(key_file.problem(&format!("has {lack}")))
    }
}

impl PemFile {
    fn new(path: &NamedValue) -> PemFile {
        let modified = fs::metadata(&path.value).and_then(|file| file.modified());
        PemFile {
            path: path.clone(),
            modified: modified.ok(),
        }
    }

    fn read(&self) -> Result<String, String> {
        let bytes = fs::read(&self.path.value)
            .map_err(|error| self.problem(&format!("cannot be read: {error}")))?;
        Ok(String::from_utf8_lossy(&bytes).replace('\u{feff}', ""))
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        certificates_in(&self.read()?).ok_or_else(|| self.problem("has no certificate in PEM form"))
    }

    fn problem(&self, what: &str) -> String {
        format!("{} names {}, which {what}", self.path.name, self.path.value)
    }
}
