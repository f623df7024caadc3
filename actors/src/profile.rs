//! Everything that belongs to one profile. A profile borrows nothing from another.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use jiff::tz::TimeZone;

use crate::model::access::Access;
use crate::model::names::ProfileName;
use crate::model::secret::Secret;
use crate::ports::{Model, Platform, ProfileFiles};

pub struct Profile {
    pub name: ProfileName,
    /// By platform name.
    pub channels: BTreeMap<String, Channel>,
    /// Or why there is none.
    pub model: Result<Arc<dyn Model>, String>,
    /// How long a person waits for an answer before being told that the model failed.
    pub model_deadline: Duration,
    /// Runs in flight, for webhooks and again for chats.
    pub run_slots: usize,
    pub zone: TimeZone,
    pub sharing: Sharing,
    pub mirror_retention: Option<Duration>,
    /// Masked in outside text before it is stored.
    pub secrets: Vec<Secret>,
    pub files: Arc<dyn ProfileFiles>,
}

/// Where each member has a session of their own.
#[derive(Clone, Copy, Debug)]
pub struct Sharing {
    pub per_user_in_groups: bool,
    pub per_user_in_threads: bool,
}

/// A profile's presence on one platform.
pub struct Channel {
    pub platform: Arc<dyn Platform>,
    pub access: Access,
    home: RwLock<Option<String>>,
}

impl Channel {
    pub fn new(platform: Arc<dyn Platform>, access: Access, home: Option<String>) -> Self {
        Self { platform, access, home: RwLock::new(home) }
    }

    /// Where deliveries go that name no chat.
    pub fn home(&self) -> Option<String> {
        self.home.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn set_home(&self, chat: &str) {
        *self.home.write().unwrap_or_else(PoisonError::into_inner) = Some(chat.into());
    }
}
