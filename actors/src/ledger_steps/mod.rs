//! Steps that several actors take inside a ledger transaction. None of them is an actor, or calls one.

pub(crate) mod chat_moves;
pub(crate) mod copies;
pub(crate) mod investigations;
pub(crate) mod pictures;
pub(crate) mod submissions;
