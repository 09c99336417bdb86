//! Logs in which each line names its parent, so that a rewind starts a new branch.

use std::collections::HashMap;

use longhaul_providers::hash;

#[derive(Default)]
pub struct Tree {
    /// The index of each node, by the hash of its id.
    places: HashMap<u64, usize>,
    parents: Vec<Option<usize>>,
}

impl Tree {
    pub fn has(&self, id: &str) -> bool {
        self.places.contains_key(&hash(id))
    }

    /// Where a parent was lost with a damaged line, the node before stands in.
    pub fn add(&mut self, id: Option<&str>, parent: Option<&str>) {
        let parent =
            parent.and_then(|parent| self.places.get(&hash(parent)).copied().or(self.newest()));
        self.places
            .extend(id.map(|id| (hash(id), self.parents.len())));
        self.parents.push(parent);
    }

    pub fn newest(&self) -> Option<usize> {
        self.parents.len().checked_sub(1)
    }

    /// For each node, whether it leads to `leaf`. A log that names no parent at all has no branches.
    pub fn branch(&self, leaf: Option<usize>) -> Vec<bool> {
        let mut is_on_branch = vec![self.parents.iter().all(Option::is_none); self.parents.len()];
        for place in std::iter::successors(leaf, |place| self.parents[*place]) {
            is_on_branch[place] = true;
        }
        is_on_branch
    }
}
