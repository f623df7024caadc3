//! The files in `assets`, by name.

macro_rules! files {
    ($($name:literal),+ $(,)?) => { &[$(($name, include_str!(concat!("assets/", $name)))),+] };
}

pub(super) const FILES: &[(&str, &str)] = files!["index.html"];
