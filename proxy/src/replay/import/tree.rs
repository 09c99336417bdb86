//! Logs in which each entry names its parent, so that a rewind starts a new branch.

use std::collections::HashMap;

pub struct Link<'a> {
    pub id: &'a str,
    pub parent: Option<&'a str>,
}

/// For each entry, whether it leads to `leaf`. Where a parent was lost with a damaged line, the entry before stands in.
/// A log that names no parent at all has no branches.
pub fn branch<'a>(links: impl Iterator<Item = Link<'a>>, leaf: usize) -> Vec<bool> {
    let (mut places, mut parents) = (HashMap::new(), Vec::new());
    for (place, link) in links.enumerate() {
        parents.push(link.parent.and_then(|parent| places.get(parent).copied().or(place.checked_sub(1))));
        places.insert(link.id, place);
    }
    let mut is_on_branch = vec![parents.iter().all(Option::is_none); parents.len()];
    let leaf = Some(leaf).filter(|leaf| *leaf < parents.len());
    for place in std::iter::successors(leaf, |place| parents[*place]) {
        is_on_branch[place] = true;
    }
    is_on_branch
}
