//! The settings of group robots. Each is a secret URL that posts to one group, and needs no app.
//!
//! The robot in `webhook_url` is the chat `robot`, and one under `robots.NAME` is the chat `robot/NAME`.

use std::collections::BTreeMap;

use hermes_actors::model::secret::Secret;
use reqwest::Url;

use super::errcode::refusal;
use super::keys::PlatformKeys;
use super::rest::{Failure, Rest};
use crate::config::node::Node;
use crate::finding::{Finding, Level};
use crate::net::{Clients, NoClient, ProxySettings};

const DEFAULT_CHAT: &str = "robot";

/// How a service's robots are set up.
pub struct RobotKind {
    pub service: &'static str,
    pub token_place: TokenPlace,
    pub can_sign: bool,
}

/// Where a robot's URL holds its credential.
#[derive(Clone, Copy)]
pub enum TokenPlace {
    QueryKey(&'static str),
    PathAfter(&'static str),
}

impl TokenPlace {
    fn find(self, url: &Url) -> Option<String> {
        let token = match self {
            Self::QueryKey(wanted) => url.query_pairs().find(|(key, _)| key == wanted)?.1.into_owned(),
            Self::PathAfter(start) => url.path().rsplit_once(start)?.1.into(),
        };
        Some(token).filter(|token| !token.is_empty())
    }

    /// Returns the text that comes just before the credential.
    fn mark(self) -> String {
        match self {
            Self::QueryKey(key) => format!("{key}="),
            Self::PathAfter(start) => start.into(),
        }
    }
}

struct Settings {
    url: String,
    signing_key: Option<Secret>,
    secrets: Vec<Secret>,
    proxy: ProxySettings,
}

pub struct RobotSettings {
    service: &'static str,
    by_chat: BTreeMap<String, Settings>,
}

pub struct GroupRobot {
    /// Its `base_url` is the robot's URL.
    pub rest: Rest,
    pub signing_key: Option<Secret>,
}

pub struct GroupRobots(BTreeMap<String, GroupRobot>);

pub fn is_robot(chat: &str) -> bool {
    chat.split('/').next() == Some(DEFAULT_CHAT)
}

impl RobotSettings {
    pub fn read(keys: &PlatformKeys, kind: &RobotKind) -> Self {
        let default = read_one(keys, kind, &keys.either("webhook_url"), &keys.either("webhook_secret"));
        let mut by_chat = BTreeMap::from_iter(default.map(|robot| (DEFAULT_CHAT.to_owned(), robot)));
        for (name, robot) in keys.block.get("robots").entries() {
            let url = robot.get("webhook_url");
            if !robot.is_map() || !url.is_set() {
                robot.error::<()>("a robot needs the key webhook_url");
            } else if name.contains([':', ' ']) {
                robot.error::<()>("a robot's name cannot hold a colon or a space");
            } else if let Some(settings) = read_one(keys, kind, &url, &robot.get("webhook_secret")) {
                robot.expect_keys(&["webhook_url", "webhook_secret"]);
                by_chat.insert(format!("{DEFAULT_CHAT}/{name}"), settings);
            }
        }
        Self { service: kind.service, by_chat }
    }

    pub fn is_empty(&self) -> bool {
        self.by_chat.is_empty()
    }

    pub fn chats(&self) -> Vec<String> {
        self.by_chat.keys().cloned().collect()
    }

    /// Returns the chat that is the home channel unless the settings name another.
    pub fn home(&self) -> Option<String> {
        self.by_chat.contains_key(DEFAULT_CHAT).then(|| DEFAULT_CHAT.into())
    }

    pub fn secrets(&self) -> Vec<Secret> {
        self.by_chat.values().flat_map(|robot| robot.secrets.clone()).collect()
    }

    pub fn open(self, clients: &Clients) -> Result<GroupRobots, NoClient> {
        let open = |(chat, Settings { url, signing_key, secrets, proxy })| {
            let rest = Rest::new(clients.get(&proxy)?, url, self.service, secrets);
            Ok((chat, GroupRobot { rest, signing_key }))
        };
        self.by_chat.into_iter().map(open).collect::<Result<_, _>>().map(GroupRobots)
    }
}

fn read_one(keys: &PlatformKeys, kind: &RobotKind, url_node: &Node, key_node: &Node) -> Option<Settings> {
    let url = url_node.url()?;
    let token = kind.token_place.find(&Url::parse(&url).ok()?);
    if token.is_none() {
        url_node
            .warn(format!("this address has no {}. Copy the robot's whole address", kind.token_place.mark()));
    }
    if !kind.can_sign && key_node.is_used() {
        key_node.note(format!("not read, since {}'s robots take no signature", kind.service));
    }
    let signing_key = key_node.secret().filter(|_| kind.can_sign);
    let credential = Secret::new(token.as_ref().unwrap_or(&url));
    let secrets = [credential].into_iter().chain(signing_key.clone()).collect();
    Some(Settings { proxy: keys.proxy(&url), url, signing_key, secrets })
}

impl GroupRobots {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn chats(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    pub fn get(&self, chat: &str) -> Result<&GroupRobot, Failure> {
        self.0.get(chat).ok_or_else(|| refusal(format!("no group robot is set up as {chat}")))
    }

    /// Describes each robot among `chats` for `hermes doctor`. A robot has no call but the one that posts.
    pub fn examine(&self, platform: &str, chats: &[String]) -> Vec<Finding> {
        let examine = |chat: &String| match self.get(chat) {
            Ok(_) => Finding::new(
                Level::Note,
                format!("{chat} is a group robot, which only a message can check"),
                format!("Run: hermes send --to {platform}:{chat} test"),
            ),
            Err(failure) => Finding::new(
                Level::Error,
                failure.reason(),
                format!("Set its webhook_url under platforms.{platform}"),
            ),
        };
        chats.iter().filter(|chat| is_robot(chat)).map(examine).collect()
    }
}
