//! The `hermes` binary. Dependencies point one way: `cli` and `admin`, `app`, the adapters, `config`, and
//! last the `hermes-actors` crate.

mod admin;
mod app;
mod cli;
mod config;
mod http;
mod models;
mod net;
mod platforms;
mod sqlite;

fn main() -> std::process::ExitCode {
    cli::main()
}
