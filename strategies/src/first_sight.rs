//! Edits to outputs that the provider has not seen yet. They cost no cache and no thinking.

use longhaul_providers::{Action, Kind};

use crate::draft::Draft;
use crate::{placeholder, read_back};

impl Draft<'_> {
    /// `seen` is the number of outputs that an earlier request carried.
    pub fn edit_new_outputs(&mut self, seen: usize) {
        let history = self.history;
        let newest = history.newest().outputs.clone();
        for output in newest.start.max(seen)..newest.end {
            let item = history.output(output);
            if matches!(item.part.kind, Kind::Image { .. }) || !item.part.has_text() {
                continue;
            }
            if read_back::is_read_back(self.context, history, &self.view, output) {
                self.answer_failed_read(output);
                self.answer_shortened_read(output);
            } else if item.part.weight > self.spill_bytes(output) && self.may_spill(output) {
                self.spill(output, self.spill_bytes(output) / 2);
            } else {
                self.answer_unchanged_read(output);
            }
        }
    }

    fn may_spill(&self, output: usize) -> bool {
        self.context.policy.spill.enabled && self.mode.shortens() && !self.is_exempt(output)
    }

    /// A small window lowers the preset's size, so that one output cannot fill it.
    fn spill_bytes(&self, output: usize) -> usize {
        let is_wanted_whole =
            self.history.call_of(output).is_some_and(|call| matches!(call.gist().action, Action::Read | Action::Ask));
        let usual = if is_wanted_whole { self.numbers.spill_read_bytes } else { self.numbers.spill_bytes } as usize;
        let share_of_limit = self.limits.map(|limits| (limits.limit as f64 / self.scale / 4.0) as usize);
        usual.min(share_of_limit.unwrap_or(usize::MAX).max(1024))
    }

    pub fn spill(&mut self, output: usize, budget: usize) {
        let item = self.history.output(output);
        if let Some(file) = placeholder::file_for(self.context, self.history, &self.view, output) {
            let edit = placeholder::spilled(item, &file, budget);
            if edit.text.len() < file.content.len() {
                self.put(output, edit, Some(file));
                self.spilled += 1;
            }
        }
    }
}
