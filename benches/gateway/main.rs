//! Drives the built `hermes` from outside, on loopback, and prints Markdown tables. Linux only.
//!
//! `cargo bench -- [cost | reading | intake | sharing | cluster | alerts | peer PROGRAM | growth [WORD…] | soak [postgres] [MINUTES]]`
//!
//! `HERMES_BIN` names another build to measure. `BENCH_SCALE` multiplies sizes and times, and is 1 by default.

mod alerts;
mod audit;
mod cluster;
mod cost;
mod delay;
mod gateway;
mod growth;
mod home;
mod intake;
mod payload;
mod peer;
mod postgres;
mod process;
mod reading;
mod sender;
mod sharing;
mod sink;
mod soak;
mod table;
mod wire;

use std::env;
use std::process::ExitCode;
use std::sync::OnceLock;

use anyhow::{Context, Result, bail};

static SCALE: OnceLock<f64> = OnceLock::new();

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    if let Ok(scale) = env::var("BENCH_SCALE") {
        let scale = scale.parse().ok().filter(|it| *it > 0.0).context("BENCH_SCALE must be above 0")?;
        SCALE.get_or_init(|| scale);
    }
    // Cargo adds `--bench`.
    let arguments: Vec<_> = env::args().skip(1).filter(|it| it != "--bench").collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    // The sender and the sink share one thread, and leave the rest of the machine to the gateway.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, async {
        match arguments[..] {
            [] | ["cost"] => cost::run().await,
            ["reading"] => reading::run(),
            ["intake"] => intake::run().await,
            ["sharing"] => sharing::run().await,
            ["cluster"] => cluster::run().await,
            ["alerts"] => alerts::run().await,
            ["peer", program] => peer::run(program.as_ref()).await,
            ["growth", ref words @ ..] => growth::run(words).await,
            ["soak", "postgres", ref rest @ ..] => soak::run(Some(postgres::Database::create().await?), rest).await,
            ["soak", ref rest @ ..] => soak::run(None, rest).await,
            _ => bail!(
                "usage: cargo bench -- [cost | reading | intake | sharing | cluster | alerts | peer PROGRAM | growth [WORD…] | soak [postgres] [MINUTES]]"
            ),
        }
    })
}

fn scaled(full: usize) -> usize {
    (full as f64 * SCALE.get().unwrap_or(&1.0)).ceil() as usize
}
