//! Fetches what Amazon SNS's messages need: the certificate that signs them, and the confirmation of a subscription.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use hermes_actors::model::route::auth::{SnsAddress, SnsMessage, SnsRefusal, Verified};
use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::time::timeout;
use x509_cert::Certificate;
use x509_cert::der::Decode;

use crate::config::gateway::SnsAccess;
use crate::net::{self, Clients};

/// SNS waits 15 seconds for an answer.
const SNS_TIMEOUT: Duration = Duration::from_secs(10);
const KEYS_KEPT: usize = 64;

pub(super) struct SnsVerifier {
    access: SnsAccess,
    clients: Clients,
    /// The public keys by their certificates' addresses, the oldest first.
    keys: Mutex<VecDeque<(String, Arc<[u8]>)>>,
    /// Certificates are fetched one at a time, since a request that names one has proved nothing yet. A request whose
    /// certificate is known never waits for this.
    fetching: tokio::sync::Mutex<()>,
}

pub(super) enum SnsFailure {
    Refused(SnsRefusal),
    /// The message may be good, so SNS is told to send it again.
    Unreachable(String),
}

impl From<SnsRefusal> for SnsFailure {
    fn from(refusal: SnsRefusal) -> Self {
        Self::Refused(refusal)
    }
}

impl SnsVerifier {
    pub fn new(access: SnsAccess) -> Self {
        Self { access, clients: Clients::default(), keys: Mutex::default(), fetching: Default::default() }
    }

    pub async fn verify(&self, body: &[u8], topics: &[String]) -> Result<Verified, SnsFailure> {
        let message = SnsMessage::read(body, topics)?;
        let failed = |what: &str, why: String| SnsFailure::Unreachable(format!("cannot {what}: {why}"));
        let key = timeout(SNS_TIMEOUT, self.public_key(&message.certificate_address()?)).await;
        let key = key.unwrap_or_else(|_| Err("timed out".into()));
        let signed = message.verify(&key.map_err(|why| failed("fetch SNS's certificate", why))?)?;
        if let Some(address) = signed.confirmation_address()? {
            self.fetch(&address).await.map_err(|why| failed("confirm the SNS subscription", why))?;
        }
        Ok(signed.into_verified())
    }

    async fn public_key(&self, address: &SnsAddress) -> Result<Arc<[u8]>, String> {
        let url = format!("{}{}", address.origin, address.path_and_query);
        let known = || self.keys.lock().iter().find(|(known, _)| *known == url).map(|(_, key)| key.clone());
        if let Some(key) = known() {
            return Ok(key);
        }
        let _turn = self.fetching.lock().await;
        if let Some(key) = known() {
            return Ok(key);
        }
        let key = public_key_in(&self.fetch(address).await?).ok_or("the answer is not a certificate")?;
        let mut keys = self.keys.lock();
        if keys.len() == KEYS_KEPT {
            keys.pop_front();
        }
        keys.push_back((url.clone(), key.clone()));
        Ok(key)
    }

    async fn fetch(&self, address: &SnsAddress) -> Result<Vec<u8>, String> {
        let origin = self.access.endpoint.as_deref().unwrap_or(&address.origin).trim_end_matches('/');
        let client = self.clients.get(&self.access.proxy).map_err(|error| error.to_string())?;
        let request = client.get(format!("{origin}{}", address.path_and_query)).timeout(SNS_TIMEOUT);
        let response = request.send().await.map_err(net::describe)?;
        if !response.status().is_success() {
            return Err(format!("HTTP {}", response.status()));
        }
        net::read_body(response).await
    }
}

/// The certificate's chain is not checked. It came from Amazon's own host over TLS, which is what its SDKs rely on.
fn public_key_in(pem: &[u8]) -> Option<Arc<[u8]>> {
    let certificate = Certificate::from_der(&CertificateDer::from_pem_slice(pem).ok()?).ok()?;
    Some(certificate.tbs_certificate.subject_public_key_info.subject_public_key.raw_bytes().into())
}
