//! Language models, and the settings that choose one.

mod openai;
mod providers;
mod reasoning;
mod settings;

pub use openai::{ChatCompletions, first_listed};
pub use settings::{Endpoint, configure};
