//! Matches a search against an event as it is shown.

use crate::storage::shown_text::{lower_case, words};

/// The words of a search, and its parts in double quotes, in lower case.
pub(super) struct SearchTerms(Vec<String>);

impl SearchTerms {
    pub fn of(search: &str) -> Self {
        let mut terms = Vec::new();
        for (index, part) in lower_case(search).split('"').enumerate() {
            let is_quoted = index % 2 == 1;
            if is_quoted {
                terms.push(part.to_owned());
            } else {
                terms.extend(part.split_whitespace().map(String::from));
            }
        }
        terms.retain(|term| !term.is_empty());
        // A search of nothing but quotes looks for those quotes.
        Self(if terms.is_empty() { vec![search.into()] } else { terms })
    }

    pub fn are_all_in(&self, shown_text: &str) -> bool {
        self.0.iter().all(|term| shown_text.contains(term))
    }

    /// In a text that matches, each of these is a word or a part of one.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|term| words(term))
    }
}
