//! The `hermes` binary. Dependencies point one way: `cli` and `admin`, `app` and `inspect`, the adapters, `config`, and
//! last the `hermes-actors` crate.

mod admin;
mod app;
mod cli;
mod config;
mod console;
mod finding;
mod host;
mod http;
mod inspect;
mod models;
mod net;
mod platforms;
mod sqlite;

fn main() -> std::process::ExitCode {
    host::keeper::run_if_asked().unwrap_or_else(cli::main)
}
