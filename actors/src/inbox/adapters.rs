//! What adapters ask of the inbox besides storing a message.

use actix::{Context, Handler, Message, ResponseFuture};

use super::{ChatInbox, admission};
use crate::ledger_steps::chat_moves::follow_move;
use crate::model::message::place::Chat;
use crate::model::names::ProfileName;
use crate::model::session::access::Incoming;
use crate::ports::StoreResult;

/// The platform gave a chat another id.
#[derive(Clone, Message)]
#[rtype(result = "StoreResult<()>")]
pub struct ChatMoved {
    pub chat: Chat,
    pub to: String,
}

impl Handler<ChatMoved> for ChatInbox {
    type Result = ResponseFuture<StoreResult<()>>;

    fn handle(&mut self, ChatMoved { chat, to }: ChatMoved, _: &mut Context<Self>) -> Self::Result {
        Box::pin(self.deps.ledger.transact(move |ledger| follow_move(ledger, &chat, &to)))
    }
}

/// Stores how far a bot has read its platform's stream, so that it goes on there after a restart. The answer is the
/// position that was stored before.
#[derive(Clone, Message)]
#[rtype(result = "StoreResult<Option<String>>")]
pub struct Bookmark {
    pub profile: ProfileName,
    /// The platform and the bot's own id.
    pub stream: String,
    /// With `None`, the stored position is only read.
    pub position: Option<String>,
}

impl Handler<Bookmark> for ChatInbox {
    type Result = ResponseFuture<StoreResult<Option<String>>>;

    fn handle(
        &mut self,
        Bookmark { profile, stream, position }: Bookmark,
        _: &mut Context<Self>,
    ) -> Self::Result {
        Box::pin(
            self.deps.ledger.transact(move |ledger| ledger.bookmark(&profile, &stream, position.as_deref())),
        )
    }
}

/// Asks whether the sender may talk to the bot in that chat. An adapter asks this before it fetches a file.
#[derive(Clone, Message)]
#[rtype(result = "StoreResult<bool>")]
pub struct MayAsk(pub Incoming);

impl Handler<MayAsk> for ChatInbox {
    type Result = ResponseFuture<StoreResult<bool>>;

    fn handle(&mut self, MayAsk(message): MayAsk, _: &mut Context<Self>) -> Self::Result {
        let deps = self.deps.clone();
        Box::pin(async move {
            let chat = &message.place.chat;
            match deps.profiles.get(&chat.profile).zip(deps.profiles.bot(chat)) {
                Some((profile, bot)) => admission::may_ask(&deps, profile, bot, &message).await,
                None => Ok(false),
            }
        })
    }
}

/// Someone invited the bot to a chat. The answer is whether to accept.
#[derive(Message)]
#[rtype(result = "bool")]
pub struct Invited {
    pub chat: Chat,
    pub by: String,
    pub is_private: bool,
}

impl Handler<Invited> for ChatInbox {
    type Result = ResponseFuture<bool>;

    fn handle(&mut self, Invited { chat, by, is_private }: Invited, _: &mut Context<Self>) -> Self::Result {
        let deps = self.deps.clone();
        Box::pin(async move {
            let (Some(profile), Some(bot)) = (deps.profiles.get(&chat.profile), deps.profiles.bot(&chat))
            else {
                return false;
            };
            let access = &bot.access;
            access.users.has(&by)
                || (is_private && access.offers_pairing)
                || bot.home().as_ref() == Some(&chat.id)
                || admission::is_paired(profile, &chat.platform, &by).await
        })
    }
}
