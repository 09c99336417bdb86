//! Finds the deepest step that a request extends word for word.

use super::position::Position;
use super::project::Project;
use super::search::Search;
use crate::records::StepMatch;

/// The deepest step that the request extends word for word. Leaves the fingerprints under which that was found.
pub(super) fn deepest_in_project(
    search: &mut Search,
    position: &mut Position,
) -> Option<StepMatch> {
    let mut found = search.deepest(&search.fingerprints, position);
    position.note_own_step(found.as_ref());
    found.take_if(|known| {
        search.folder.is_none() && !search.may_go_on(&known.snapshot.conversation, known.end)
    });
    if found
        .as_ref()
        .is_some_and(|known| search.simply_follows(known))
    {
        return found;
    }
    // A session may have moved to another folder, and a folder may have been unknown before.
    let own = search
        .own_session(position)
        .map(|own| Project::of(own.conversation.project.as_deref()));
    let mut others = Vec::from_iter(own.into_iter().chain([Project::UNKNOWN]));
    others.dedup();
    others.retain(|other| *other != position.project);
    for fingerprints in others
        .iter()
        .map(|other| other.fingerprints(search.history))
    {
        let from = found.as_ref().map_or(0, |known| known.end + 1);
        let deeper = deepest_from(search, from, &fingerprints, position);
        if let Some(deeper) =
            deeper.filter(|known| search.may_go_on(&known.snapshot.conversation, known.end))
        {
            found = Some(deeper);
            search.fingerprints = fingerprints;
        }
    }
    found
}

fn deepest_from(
    search: &Search,
    from: usize,
    fingerprints: &[u64],
    position: &mut Position,
) -> Option<StepMatch> {
    let known = search.deepest(&fingerprints[from..], position)?;
    Some(StepMatch {
        end: from + known.end,
        ..known
    })
}
