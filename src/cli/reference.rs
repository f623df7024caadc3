//! `hermes completion` and `hermes manual`, both made from the definitions of the commands.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, Command, CommandFactory, ValueEnum};
use clap_complete::aot::{Bash, Fish, Zsh, generate};
use clap_mangen::Man;

use super::{Cli, output};

#[derive(Args)]
pub struct Completion {
    #[arg(default_value = "bash")]
    shell: Shell,
}

/// Not clap's own list, which would link two more generators.
#[derive(Clone, Copy, ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

#[derive(Args)]
pub struct Manual {
    /// Such as ~/.local/share/man/man1
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn completion(Completion { shell }: &Completion) -> Result<()> {
    // The generators panic if they cannot write, so they get no pipe.
    let (mut cli, mut script) = (Cli::command(), Vec::new());
    match shell {
        Shell::Bash => generate(Bash, &mut cli, "hermes", &mut script),
        Shell::Zsh => generate(Zsh, &mut cli, "hermes", &mut script),
        Shell::Fish => generate(Fish, &mut cli, "hermes", &mut script),
    }
    output::write_result(&String::from_utf8(script)?);
    Ok(())
}

pub fn manual(Manual { folder }: &Manual) -> Result<()> {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let pages = with_descendants(&cli);
    let write = |command: &&Command| {
        let page = Man::new((*command).clone()).source(concat!("hermes ", env!("CARGO_PKG_VERSION")));
        // An empty date would shift the fields after it.
        page.date("\\&").manual("Hermes Manual").generate_to(folder).map(drop)
    };
    fs::create_dir_all(folder)
        .and_then(|()| pages.iter().try_for_each(write))
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    say!("Wrote {} pages to {}.", pages.len(), folder.display());
    Ok(())
}

fn with_descendants(command: &Command) -> Vec<&Command> {
    let shown = command.get_subcommands().filter(|it| !it.is_hide_set());
    std::iter::once(command).chain(shown.flat_map(with_descendants)).collect()
}
