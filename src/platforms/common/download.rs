//! Downloads a file that someone sent in a chat. No error holds the file's address, since that may hold a token.

use std::time::Duration;

use hermes_actors::ports::DownloadError;
use reqwest::header::LOCATION;
use reqwest::{RequestBuilder, Response, Url};

use super::rest::{Failure, Rest};
use crate::net;

const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(30);

/// Sends the request, and returns the response whatever its status. It follows no redirect.
pub async fn start(rest: &Rest, request: RequestBuilder) -> Result<Response, DownloadError> {
    Ok(request.timeout(DOWNLOAD_TIMEOUT).send().await.map_err(|error| rest.failure_of(error))?)
}

/// Reads the file in a response. It stops at `limit` bytes, whatever size the message or the server has claimed.
pub async fn finish(rest: &Rest, response: Response, limit: usize) -> Result<Vec<u8>, DownloadError> {
    let status = response.status();
    match status.as_u16() {
        200 => {}
        408 | 429 | 500.. => return Err(DownloadError::Transient(format!("HTTP {status}"))),
        _ => return Err(DownloadError::Refused(format!("HTTP {status}"))),
    }
    net::read_up_to(response, limit)
        .await
        .map_err(|error| rest.failure_of(error))?
        .ok_or(DownloadError::TooLarge)
}

/// Returns where a response redirects to, if it does.
pub fn redirect_of(response: &Response) -> Option<Url> {
    let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection())?;
    response.url().join(location.to_str().ok()?).ok()
}

/// Whether the address is on one of a service's `file_hosts`, or on the server that the settings name.
pub fn is_on_service(address: &Url, file_hosts: &[&str], base_url: &str) -> bool {
    let is_file_host = address.host_str().is_some_and(|host| file_hosts.contains(&host));
    (address.scheme() == "https" && is_file_host)
        || Url::parse(base_url).is_ok_and(|base| base.origin() == address.origin())
}

/// Parses an address from a message, and refuses one that is not the service's own.
pub fn address_on_service(rest: &Rest, address: &str, file_hosts: &[&str]) -> Result<Url, DownloadError> {
    let address = Url::parse(address).ok().filter(|it| is_on_service(it, file_hosts, &rest.base_url));
    address.ok_or_else(|| DownloadError::Refused(format!("it is not on {}'s servers", rest.service)))
}

/// Fetches a signed address in the service's storage, with no credentials. The address must be under one of
/// `domains`, where it is fetched over TLS whatever it says, or on the host that the settings name.
pub async fn from_storage(
    rest: &Rest,
    address: &str,
    domains: &[&str],
    limit: usize,
) -> Result<Vec<u8>, DownloadError> {
    let address = storage_address(address, domains, &rest.base_url);
    let address =
        address.ok_or_else(|| DownloadError::Refused(format!("it is not on {}'s servers", rest.service)))?;
    finish(rest, start(rest, rest.client.get(address)).await?, limit).await
}

fn storage_address(address: &str, domains: &[&str], base_url: &str) -> Option<Url> {
    let mut address = Url::parse(address).ok()?;
    let host = address.host_str()?;
    if domains.iter().any(|domain| host.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'))) {
        address.set_scheme("https").ok()?;
    } else if Url::parse(base_url).ok()?.host_str() != Some(host) {
        return None;
    }
    Some(address)
}

impl From<Failure> for DownloadError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused { reason, .. } => Self::Refused(reason),
            Failure::Unreached { reason, .. } | Failure::Unconfirmed(reason) => Self::Transient(reason),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn storage_is_reached_over_tls_and_only_under_its_domain() {
        let addresses =
            ["http://a.oss.example/x", "https://aoss.example/x", "https://oss.example.other.example/x"];
        let fetched = |it| storage_address(it, &["oss.example"], "https://api.example").map(String::from);
        assert_eq!(addresses.map(fetched), [Some("https://a.oss.example/x".into()), None, None]);
    }

    #[test]
    fn only_a_services_own_addresses_are_fetched() {
        let addresses = [
            "https://cdn.example/attachments/1/2/message.txt?ex=1",
            "https://proxy.example/attachments/1",
            "http://cdn.example/attachments/1",
            "https://cdn.example.other.example/attachments/1",
            "https://cdn.example@other.example/attachments/1",
        ];
        let is_own =
            |it| is_on_service(&Url::parse(it).unwrap(), &["cdn.example"], "https://proxy.example/api");
        assert_eq!(addresses.map(is_own), [true, true, false, false, false]);
    }
}
