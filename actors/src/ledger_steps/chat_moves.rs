//! A platform may give a chat a new id, as Telegram does when a group becomes a supergroup.

use crate::ledger::{Transaction, Wakeup};
use crate::model::message::place::{Chat, Place};
use crate::model::session::{Change, Entry};
use crate::ports::StoreResult;

/// Takes a chat's waiting messages, sessions and access to its new id.
pub(crate) fn follow_move(ledger: &mut Transaction, chat: &Chat, to: &str) -> StoreResult<()> {
    let is_news = ledger.move_chat(chat, to)?;
    if is_news {
        let line = format!("{chat} was upgraded and is now {to}. Settings that name the old id keep working");
        ledger.log_after_commit(move || tracing::warn!("{line}"));
        let place = Place::new(&chat.profile, &chat.platform, &chat.id, None);
        let entry = Entry::for_everyone(place, Change::Moved { to: to.into() }, ledger.now());
        ledger.write_to_session(&entry, None)?;
        ledger.wake(Wakeup::Lane(Chat { id: to.into(), ..chat.clone() }));
    }
    Ok(())
}
