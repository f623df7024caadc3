//! Lets a browser that has signed in on one node of a cluster use every other.

use std::sync::Arc;

use actix_web::{Error, web};
use hermes_actors::model::secret::Secret;
use hermes_actors::ports::StoreResult;
use jiff::Timestamp;

use super::unavailable;
use crate::app::cluster::ClusterNode;
use crate::storage::postgres::{Credential, Issuer, Postgres, SignIns};

#[derive(Clone)]
pub(super) struct SharedSignIns {
    postgres: Arc<Postgres>,
    issuer: Issuer,
}

impl SharedSignIns {
    /// Also ends the passes that this node issued before its token was changed.
    pub fn start(node: &ClusterNode, token: &Secret) -> Self {
        let shared = Self {
            postgres: node.postgres.clone(),
            issuer: Issuer { node: node.name.clone(), token: token.clone() },
        };
        let cleaner = shared.clone();
        actix::spawn(async move {
            while cleaner.with(|sign_ins, issuer| sign_ins.forget_earlier_tokens(issuer)).await.is_err() {
                tokio::time::sleep(cleaner.postgres.lease()).await;
            }
        });
        shared
    }

    pub async fn add(&self, kind: Credential, text: &Secret, expires_at_second: i64) -> Result<(), Error> {
        let text = text.clone();
        let expires = Timestamp::from_second(expires_at_second).map_err(unavailable)?;
        self.with(move |sign_ins, issuer| sign_ins.add(kind, &text, expires, issuer)).await
    }

    pub async fn redeem_code(&self, given: &str) -> Result<bool, Error> {
        let given = given.to_owned();
        self.with(move |sign_ins, _| sign_ins.redeem_code(&given)).await
    }

    pub async fn has_pass(&self, given: &str) -> Result<bool, Error> {
        let given = given.to_owned();
        self.with(move |sign_ins, _| sign_ins.has_pass(&given)).await
    }

    /// The error gives no detail, since the caller may be a stranger.
    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(SignIns, &Issuer) -> StoreResult<T> + Send + 'static,
    ) -> Result<T, Error> {
        let failed = || unavailable("The sign-in cannot be checked, since the database is away");
        let Self { postgres, issuer } = self.clone();
        if postgres.why_unreachable().is_some() {
            return Err(failed());
        }
        web::block(move || work(postgres.sign_ins(), &issuer)).await?.map_err(|_| failed())
    }
}
