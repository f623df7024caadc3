//! The `hermes` binary.
//!
//! Its modules form layers, and each layer uses only those after it: `cli` and `admin`; `app` and `inspect`;
//! the adapters; `config`; `home` and `problems`; and last the `hermes-actors` crate.

mod admin;
mod app;
mod backup;
mod cli;
mod clock;
mod config;
mod console;
mod cron;
mod finding;
mod home;
mod host;
mod http;
mod inspect;
mod llm;
mod log_writer;
mod mcp;
mod net;
mod picture_hosts;
mod platforms;
mod problems;
mod process;
mod reports;
mod service;
mod storage;

fn main() -> std::process::ExitCode {
    process::keeper::run_if_asked().unwrap_or_else(cli::main)
}
