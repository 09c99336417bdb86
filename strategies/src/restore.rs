//! Brings back what the user has pinned or asked for, if the view then still fits.

use crate::draft::Draft;
use crate::{Command, Cut, EditKind, Reason, Warning, compaction};

impl Draft<'_> {
    pub fn restore(&mut self) {
        let (history, orders) = (self.history, self.context.orders);
        let restores_all = orders.command == Some(Command::RestoreAll);
        let has_left = |&output: &usize| {
            let is_shortened = self.view.edit(history, output).is_some_and(|edit| edit.kind != EditKind::Answer);
            is_shortened || self.view.hides(history.outputs[output].step)
        };
        let wanted: Vec<usize> = match restores_all {
            true => (0..history.outputs.len()).filter(has_left).collect(),
            false => orders.pins.range(..history.outputs.len()).copied().filter(has_left).collect(),
        };
        let drops_checkpoint = restores_all && self.view.checkpoint.is_some();
        if wanted.is_empty() && !drops_checkpoint {
            return;
        }
        let before = self.view.clone();
        let written = self.files.len();
        let mut first_change = wanted.iter().map(|&output| history.outputs[output].item).min().unwrap_or(history.head);
        let steps = wanted.iter().map(|&output| history.outputs[output].step);
        let hidden: Vec<usize> = steps.filter(|&step| before.hides(step)).collect();
        for &output in &wanted {
            self.view.to_mut().edits.remove(&history.edit_key(output));
        }
        if drops_checkpoint {
            self.view.to_mut().checkpoint = None;
            first_change = history.head;
        } else if !hidden.is_empty() {
            compaction::bring_back(self, hidden);
            first_change = history.head;
        }
        if self.limits.is_some_and(|limits| self.tokens() > limits.full as f64) {
            self.view = before;
            self.files.truncate(written);
            self.warnings.push(Warning::OriginalsDoNotFit);
        } else {
            self.note_cut(Cut::Restored, first_change);
            self.reasons.push(Reason::Restored { outputs: wanted.len() as u64 });
        }
    }
}
