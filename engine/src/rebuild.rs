//! Rebuilds a past call from the store: the request as the client sent it, and as it was forwarded.

use bytes::Bytes;
use longhaul_providers::{Endpoint, Extras, NoMemo, Prompt};
use longhaul_store::{Call, StoreError, Tenant, ViewId};
use longhaul_strategies::{History, Layout, State, View};

pub struct Rebuilt {
    pub original: Prompt,
    pub view: View,
    pub extras: Extras,
    /// The upstream and model, as [`Layout::new`] takes them.
    pub route: String,
}

impl Rebuilt {
    /// `None` for a call whose request is not stored: our own calls, and forgotten conversations.
    pub fn of(tenant: &Tenant, call: &Call) -> Result<Option<Rebuilt>, StoreError> {
        let Some(original) = Rebuilt::request(tenant, call)? else {
            return Ok(None);
        };
        let view = call
            .view
            .map(|id| load_view(tenant, id))
            .transpose()?
            .unwrap_or_default();
        let extras = call
            .extras
            .as_deref()
            .map(serde_json::from_str)
            .transpose()?
            .unwrap_or_default();
        Ok(Some(Rebuilt {
            original,
            view,
            extras,
            route: State::route(&call.upstream, call.api, &call.model),
        }))
    }

    /// The request alone.
    pub fn request(tenant: &Tenant, call: &Call) -> Result<Option<Prompt>, StoreError> {
        let endpoint = Endpoint::generate(call.api, &call.model);
        Ok(tenant
            .request(call.id)?
            .and_then(|body| Prompt::read(&endpoint, body.into(), &NoMemo).ok()))
    }

    pub fn forwarded(&self) -> Option<Prompt> {
        forwarded(&self.original, &self.view, &self.extras, &self.route)
    }
}

/// A view is the sum of its revisions.
pub(crate) fn load_view(tenant: &Tenant, id: ViewId) -> Result<View, StoreError> {
    let mut view = View::default();
    for revision in tenant.revisions(id)? {
        view.extend(serde_json::from_str(&revision.edits)?);
    }
    Ok(view)
}

/// The bytes that go to the provider.
pub fn splice(history: &History, view: &View, extras: &Extras, route: &str) -> Bytes {
    Layout::new(history, view, route)
        .rewrite(extras)
        .apply(history.prompt)
}

/// The same, read as a prompt again.
pub(crate) fn forwarded(
    original: &Prompt,
    view: &View,
    extras: &Extras,
    route: &str,
) -> Option<Prompt> {
    let body = splice(&History::new(original), view, extras, route);
    Prompt::read(
        &Endpoint::generate(original.api, &original.model),
        body,
        &NoMemo,
    )
    .ok()
}
