//! Chat platforms. Each is one module, and one line in `PLATFORMS`.

pub mod local;
mod log;
mod telegram;

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use hermes_actors::inbox::ChatInbox;
use hermes_actors::model::access::Access;
use hermes_actors::model::secret::Secret;
use hermes_actors::ports::Platform;
use hermes_actors::runtime::Address;

use crate::config::Config;
use crate::config::problems::Problems;
use crate::config::routes::CheckChatId;
use crate::finding::Finding;
use crate::net::{Clients, NoClient};

/// Gives `None` if the profile does not use the platform.
type Configure = fn(&Config, &Problems) -> Option<Setup>;
type Open = Box<dyn FnOnce(&Clients) -> Result<Arc<dyn Adapter>, NoClient>>;

pub const PLATFORMS: &[(&str, Configure)] = &[
    (telegram::NAME, telegram::configure),
    (local::NAME, local::configure),
    (crate::config::routes::LOG, log::configure),
];

pub fn names() -> Vec<&'static str> {
    PLATFORMS.iter().map(|(name, _)| *name).collect()
}

/// A profile's settings for one platform. Nothing has touched the network yet.
pub struct Setup {
    pub access: Access,
    pub home: Option<String>,
    pub check_chat_id: CheckChatId,
    /// The platform's own keys, for `config show`.
    pub shown: serde_json::Value,
    /// Two profiles cannot share one.
    pub token: Option<Secret>,
    pub open: Open,
}

pub trait Adapter: Platform {
    /// For `hermes doctor`. `chats` are those that deliveries go to. It sends nothing to any of them.
    fn examine<'a>(&'a self, _chats: &'a [String]) -> LocalBoxFuture<'a, Vec<Finding>> {
        Box::pin(async { Vec::new() })
    }

    /// Hands what people write to `inbox`, until the future is dropped.
    fn listen(self: Arc<Self>, _inbox: Address<ChatInbox>) -> LocalBoxFuture<'static, ()> {
        Box::pin(async {})
    }
}
