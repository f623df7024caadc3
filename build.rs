//! Has the linker put the code that every gateway runs in one place.
//!
//! Linux maps code 64 kB at a time. If that code were spread among the rest, nearly all of the binary would be in
//! memory, whatever features are configured. The functions that are called most often are also quicker on fewer pages.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

const SCRIPT: &str = "packaging/usual-code.ld";

fn main() {
    println!("cargo::rerun-if-changed={SCRIPT}");
    let argument = format!("-T{}/{SCRIPT}", variable("CARGO_MANIFEST_DIR"));
    if variable("PROFILE") == "release" && linker_takes(&argument) {
        println!("cargo::rustc-link-arg-bin=hermes={argument}");
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Links an empty program, since some linkers, such as mold, cannot read the script.
fn linker_takes(argument: &str) -> bool {
    let folder = variable("OUT_DIR");
    let source = Path::new(&folder).join("empty.rs");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(&source).args(["--out-dir", &folder, "--target", &variable("TARGET")]);
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg(format!("-Clink-arg={argument}"));
    fs::write(&source, "fn main() {}").is_ok() && rustc.output().is_ok_and(|output| output.status.success())
}
