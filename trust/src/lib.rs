//! Which servers' certificates are accepted: those that an authority signed, and those that the user named themselves.
//!
//! The usual check refuses most self-signed certificates even when they are named, since `openssl req -x509` marks them
//! as authorities, gives the host only as the common name, or writes version 1. Harnesses and `psql` accept
//! all of these.

use std::collections::HashSet;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WantsClientCert, WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, RootCertStore,
    SignatureScheme,
};
use rustls_platform_verifier::Verifier;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, SubjectAltName};
use x509_cert::{Certificate, TbsCertificate};

/// ring needs no CMake, builds in seconds on small boards, and links statically.
#[expect(deprecated)]
pub fn crypto() -> CryptoProvider {
    crypto::ring::default_provider()
}

/// The certificates in the text of a PEM file. `None` if it has none, or a damaged one.
pub fn certificates_in(pem: &str) -> Option<Vec<CertificateDer<'static>>> {
    let pem = pem.replace('\u{feff}', "");
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<_, _>>()
        .ok()?;
    (!found.is_empty()).then_some(found)
}

#[derive(Debug)]
pub struct ServerVerifier {
    named: HashSet<CertificateDer<'static>>,
    /// An error where there is no authority at all, which does not matter to a server whose certificate is named.
    authorities: Result<Arc<dyn ServerCertVerifier>, Error>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerVerifier {
    /// Trusts the system's authorities, and the named certificates.
    pub fn with_system(named: Vec<CertificateDer<'static>>) -> ServerVerifier {
        let authorities = Verifier::new_with_extra_roots(signers(&named), Arc::new(crypto()));
        ServerVerifier::new(named, authorities.map(|verifier| Arc::new(verifier) as _))
    }

    /// Trusts the named certificates alone.
    pub fn only(named: Vec<CertificateDer<'static>>) -> ServerVerifier {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(signers(&named));
        let authorities =
            WebPkiServerVerifier::builder_with_provider(roots.into(), Arc::new(crypto()))
                .build()
                .map_err(|_| CertificateError::UnknownIssuer.into());
        ServerVerifier::new(named, authorities.map(|verifier| verifier as _))
    }

    fn new(
        named: Vec<CertificateDer<'static>>,
        authorities: Result<Arc<dyn ServerCertVerifier>, Error>,
    ) -> ServerVerifier {
        ServerVerifier {
            named: named.into_iter().collect(),
            authorities,
            algorithms: crypto().signature_verification_algorithms,
        }
    }

    /// The configuration of a client that checks servers this way. It still needs its own certificate, or none.
    pub fn into_client(self) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, Error> {
        let builder = ClientConfig::builder_with_provider(Arc::new(crypto()))
            .with_safe_default_protocol_versions()?;
        Ok(builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self)))
    }

    fn is_named(&self, certificate: &CertificateDer) -> bool {
        self.named.contains(&certificate.clone().into_owned())
    }
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        host: &ServerName,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if !self.is_named(certificate) {
            let authorities = self.authorities.as_ref().map_err(Error::clone)?;
            return authorities.verify_server_cert(
                certificate,
                intermediates,
                host,
                ocsp_response,
                now,
            );
        }
        let fields = fields(certificate)?;
        if now.as_secs() < fields.validity.not_before.to_unix_duration().as_secs() {
            return Err(CertificateError::NotValidYet.into());
        }
        if now.as_secs() > fields.validity.not_after.to_unix_duration().as_secs() {
            return Err(CertificateError::Expired.into());
        }
        match fields.get::<SubjectAltName>().map_err(unreadable)? {
            Some((_, names)) if lists_hosts_like(&names, host) => {
                verify_server_name(&ParsedCertificate::try_from(certificate)?, host)?
            }
            _ if has_common_name(&fields, host) => {}
            _ => return Err(CertificateError::NotValidForName.into()),
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if !self.is_named(certificate) {
            return crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms);
        }
        // rustls has no call for this with a bare key, and cannot take the key from a certificate of version 1.
        let key = public_key(certificate)?;
        let key = webpki::RawPublicKeyEntity::try_from(&key).map_err(unreadable)?;
        let schemes = self
            .algorithms
            .mapping
            .iter()
            .filter(|(scheme, _)| *scheme == signed.scheme);
        let mut candidates = schemes.flat_map(|(_, algorithms)| *algorithms);
        let is_valid = candidates.any(|algorithm| {
            key.verify_signature(*algorithm, message, signed.signature())
                .is_ok()
        });
        if !is_valid {
            return Err(unproven_key());
        }
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if !self.is_named(certificate) {
            return crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms);
        }
        crypto::verify_tls13_signature_with_raw_key(
            message,
            &public_key(certificate)?,
            signed,
            &self.algorithms,
        )
        .map_err(|_| unproven_key())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn fields(certificate: &CertificateDer) -> Result<TbsCertificate, Error> {
    let certificate = Certificate::from_der(certificate).map_err(unreadable)?;
    Ok(certificate.tbs_certificate)
}

fn public_key(certificate: &CertificateDer) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    let key = fields(certificate)?.subject_public_key_info;
    Ok(key.to_der().map_err(unreadable)?.into())
}

fn unreadable<E>(_: E) -> Error {
    CertificateError::BadEncoding.into()
}

fn unproven_key() -> Error {
    CertificateError::ApplicationVerificationFailure.into()
}

/// A named certificate is also an authority, unless it says that it is none.
fn signers(named: &[CertificateDer<'static>]) -> impl Iterator<Item = CertificateDer<'static>> {
    named
        .iter()
        .filter(|certificate| !is_only_for_a_server(certificate))
        .cloned()
}

fn is_only_for_a_server(certificate: &CertificateDer) -> bool {
    fields(certificate).is_ok_and(|fields| {
        matches!(
            fields.get(),
            Ok(Some((_, BasicConstraints { ca: false, .. })))
        )
    })
}

/// Whether the alternative names decide for this kind of host, so that the common name does not count.
fn lists_hosts_like(names: &SubjectAltName, host: &ServerName) -> bool {
    matches!(host, ServerName::IpAddress(_))
        || names
            .0
            .iter()
            .any(|name| matches!(name, GeneralName::DnsName(_)))
}

fn has_common_name(fields: &TbsCertificate, host: &ServerName) -> bool {
    let mut wanted = vec![host.to_str().into_owned()];
    if let ServerName::DnsName(name) = host
        && let Some((_, domain)) = name.as_ref().split_once('.')
    {
        wanted.push(format!("*.{domain}"));
    }
    let attributes = fields.subject.0.iter().flat_map(|part| part.0.iter());
    let mut names = attributes
        .filter(|attribute| attribute.oid == COMMON_NAME)
        .map(|name| name.value.value());
    names.any(|name| {
        wanted
            .iter()
            .any(|wanted| name.eq_ignore_ascii_case(wanted.as_bytes()))
    })
}
