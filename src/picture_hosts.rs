//! Implements the `PictureHosts` port: one GET for a route's `image`, through the profile's proxy.

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use hermes_actors::model::picture::{MAX_PICTURE_BYTES, too_large};
use hermes_actors::model::route::image::ImageUrl;
use hermes_actors::ports::{Fetched, PictureHosts};
use reqwest::header::{ACCEPT, LOCATION};

use crate::config::Config;
use crate::net::{self, Clients, ProxySettings};
use crate::problems::Problems;

pub struct HttpPictureHosts {
    pub config: Arc<Config>,
    pub clients: Arc<Clients>,
}

impl PictureHosts for HttpPictureHosts {
    fn get<'a>(&'a self, url: &'a ImageUrl) -> LocalBoxFuture<'a, Result<Fetched, String>> {
        Box::pin(async move {
            // A mistake in the proxy's settings is reported where the platforms read them.
            let proxy = ProxySettings::unless_loopback(url.expose(), &self.config, &Problems::default());
            let client = self.clients.get(&proxy).map_err(|error| error.to_string())?;
            let request =
                client.get(url.expose()).header(ACCEPT, "image/png,image/jpeg,image/gif,image/webp");
            let response = request.send().await.map_err(net::describe)?;
            let status = response.status();
            let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
            if let Some(location) = location.filter(|_| status.is_redirection()) {
                return Ok(Fetched::Redirect(location.into()));
            }
            if !status.is_success() {
                return Err(format!("HTTP {status}"));
            }
            let body = net::read_up_to(response, MAX_PICTURE_BYTES).await.map_err(net::describe)?;
            body.map(Fetched::Body).ok_or_else(too_large)
        })
    }
}
