//! Writes and reads the text of messages, in the forms that several platforms share.

pub mod html;
pub mod last_line;
pub mod markdown;
pub mod short_text;
pub mod simple_markdown;
pub mod words;
