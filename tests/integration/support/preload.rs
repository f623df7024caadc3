//! Builds the libraries in `programs` for `LD_PRELOAD`, since a package cannot have a library for its tests alone.

use std::process::Command;

use super::Rig;

impl Rig {
    /// Loads `programs/NAME.rs` into every later command and gateway.
    pub fn preload(&mut self, name: &str) {
        let source = format!("{}/tests/integration/support/programs/{name}.rs", env!("CARGO_MANIFEST_DIR"));
        let library = self.path(&format!("../{name}.so"));
        let mut rustc = Command::new("rustc");
        rustc.args(["--edition=2024", "--crate-type=cdylib", &source, "-o"]).arg(&library);
        assert!(rustc.status().unwrap().success());
        self.set_variable("LD_PRELOAD", library);
    }
}
