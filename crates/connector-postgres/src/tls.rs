use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::der::{Decode, Encode};

use crate::error::PostgresError;

/// Whose word counts for a server's certificate.
pub(crate) enum Trust {
    Anyone,
    System,
    File(PathBuf),
}

pub(crate) fn connector(trust: &Trust) -> Result<MakeRustlsConnect, PostgresError> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is quick to build")]
    let provider = crypto::ring::default_provider();
    let unchecked = Arc::new(Unchecked(provider.signature_verification_algorithms));
    let builder = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .expect("ring has the default versions");
    let builder = match trust {
        Trust::Anyone => builder.dangerous().with_custom_certificate_verifier(unchecked),
        Trust::System => {
            let found = rustls_native_certs::load_native_certs().certs;
            builder.with_root_certificates(roots("the system's store", Ok(found))?)
        }
        Trust::File(file) => {
            let found = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
            builder.with_root_certificates(roots(&file.display().to_string(), found)?)
        }
    };
    Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
}

fn roots(
    place: &str,
    found: Result<Vec<CertificateDer<'_>>, rustls::pki_types::pem::Error>,
) -> Result<RootCertStore, PostgresError> {
    let wrong = |cause| PostgresError::Setting(format!("root certificates in {place}: {cause}"));
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.map_err(|error| wrong(error.to_string()))?);
    if roots.is_empty() { Err(wrong("there are none".to_owned())) } else { Ok(roots) }
}

/// Takes any certificate whose key the server holds, as libpq does unless it is asked to verify.
#[derive(Debug)]
struct Unchecked(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for Unchecked {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        // rustls reads only certificates of version 3, and `openssl x509 -req` long made version 1.
        let key = x509_cert::Certificate::from_der(certificate)
            .and_then(|read| read.tbs_certificate.subject_public_key_info.to_der());
        match key {
            Ok(key) => crypto::verify_tls13_signature_with_raw_key(
                message,
                &key.into(),
                signature,
                &self.0,
            ),
            Err(_) => crypto::verify_tls13_signature(message, certificate, signature, &self.0),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
