//! What would become of an event. Its script runs, but nothing is stored or sent.

use super::{Case, Screen, Stop};
use crate::model::place::Place;
use crate::model::route::{Draft, TargetError};

pub struct Rehearsal {
    pub stop: Option<Stop>,
    /// Also of an event that is stopped, as far as it can be rendered.
    pub draft: Option<Draft>,
    pub unresolved: Vec<String>,
    pub place: Result<Place, TargetError>,
}

impl Screen<'_> {
    /// `home` is the home channel of the route's platform.
    pub async fn rehearse(&self, mut case: Case, home: Result<Option<String>, TargetError>) -> Rehearsal {
        let mut stop = self.filter(&case).await.err();
        if stop.is_none() {
            let json = case.payload.to_string();
            stop = self.run_script(&mut case, &json).await.err();
        }
        let draft = self.draft(&case).await;
        Rehearsal {
            stop: stop.or_else(|| draft.as_ref().err().cloned()),
            draft: draft.ok(),
            unresolved: case.work(true, |case| case.route.unresolved(case.scope())).await,
            place: home.and_then(|home| case.route.place(case.scope(), home.as_deref())),
        }
    }
}
