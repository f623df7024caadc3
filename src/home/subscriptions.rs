//! Reads and edits `webhook_subscriptions.json`, which holds the routes that `hermes webhook` manages. Python
//! Hermes reads the same file.

use std::time::Duration;

use serde_json::{Map, Value};

use super::json::{parse_json, parse_map};
use super::{Home, documents, files};
use crate::problems::{BadSettings, Problems};

/// In a burst, a gateway may serve a route as it was for this long after a change is saved.
pub const APPLIES_WITHIN: Duration = Duration::from_millis(2);

/// Returns the routes by name, or null if the file is absent, blank or broken.
pub fn read(home: &Home, problems: &Problems) -> Value {
    let path = home.subscriptions();
    parse_map(documents::read(home, &path), &home.shown(Home::subscriptions), parse_json, problems)
}

/// Applies `change` to the routes and saves them, unless `change` fails. A lock keeps two commands from editing at
/// once.
pub fn edit<T, E>(home: &Home, change: impl FnOnce(&mut Map<String, Value>) -> Result<T, E>) -> Result<T, E>
where
    E: From<std::io::Error> + From<BadSettings>,
{
    let path = home.subscriptions();
    let output = documents::edit(
        home,
        || files::lock_folder(&home.folder()),
        |editor| {
            let problems = Problems::default();
            let file = parse_map(editor.read(&path), &home.shown(Home::subscriptions), parse_json, &problems);
            let mut routes = file.as_object().cloned().unwrap_or_default();
            // Saving over a broken file would lose the routes in it.
            problems.into_result()?;
            let output = change(&mut routes)?;
            editor.replace(&path, format!("{:#}\n", Value::from(routes)))?;
            Ok(output)
        },
    );
    // A script may post as soon as the command has returned.
    std::thread::sleep(APPLIES_WITHIN);
    output
}
