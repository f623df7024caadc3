//! Times the two shortcuts that every payload goes through, each beside the plain way that it replaces.

use std::hint::black_box;
use std::time::{Duration, Instant};

use aho_corasick::{AhoCorasick, MatchKind};
use anyhow::{Result, ensure};
use hermes_actors::model::event::{excerpt, payload as body};
use hermes_actors::model::secret::{Scrubber, Secret};

use crate::table::{Figure, percentile, print_head, print_row};
use crate::{payload, scaled};

const RUNS: usize = 2000;
/// The scrubber takes a sample of 8 bytes at this distance, if its secrets are as long as these.
const STRIDE: usize = 16;
const PATHS: [&str; 3] = ["workflow_run.name", "workflow_run.conclusion", "repository.full_name"];

pub fn run() -> Result<()> {
    let json = payload::large() + &payload::ending(1, "mark");
    print_head(&["A payload of 20 kB", "Plain", "With the shortcut"]);

    let scrubber = Scrubber::new(&secrets(3));
    ensure!(excerpt::read(&json, &PATHS, &scrubber).is_some(), "the partial reader gave up");
    let whole =
        median(|| body::parse(&json, "application/json", false).map(|mut it| scrubber.value(&mut it.value)));
    let partial = median(|| excerpt::read(&json, &PATHS, &scrubber));
    print_row("Reading three fields", [whole, partial]);

    for count in [3, 30, 1000] {
        let secrets = secrets(count);
        let automaton = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(secrets.iter().map(Secret::expose))?;
        let scrubber = Scrubber::new(&secrets);
        let times = [median(|| automaton.is_match(&json)), median(|| scrubber.finds_any(&json))];
        print_row(&format!("Looking for {count} secrets"), times);
        let pieces = sorted_pieces(&secrets);
        let has_piece = || pieces_of(&json).step_by(STRIDE).any(|it| pieces.binary_search(&it).is_ok());
        print_row(
            "The same, by sampling with no Bloom filter",
            [median(has_piece), median(|| scrubber.finds_any(&json))],
        );
    }
    Ok(())
}

/// They are as long as the secrets that `hermes webhook subscribe` makes.
fn secrets(count: usize) -> Vec<Secret> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..count).map(|_| Secret::new(&(0..43).map(|_| random.alphanumeric()).collect::<String>())).collect()
}

fn sorted_pieces(secrets: &[Secret]) -> Vec<u64> {
    let mut pieces: Vec<_> = secrets.iter().flat_map(|it| pieces_of(it.expose()).take(STRIDE)).collect();
    pieces.sort_unstable();
    pieces
}

fn pieces_of(text: &str) -> impl Iterator<Item = u64> {
    text.as_bytes().array_windows().map(|piece| u64::from_ne_bytes(*piece))
}

fn median<T>(work: impl Fn() -> T) -> Figure {
    let time_once = |_| {
        let began = Instant::now();
        black_box(work());
        began.elapsed()
    };
    let times: Vec<Duration> = (0..scaled(RUNS)).map(time_once).collect();
    Figure::Time(percentile(&times, 50))
}
