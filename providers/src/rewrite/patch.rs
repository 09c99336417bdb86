//! Changes to spans of a body.

use std::borrow::Cow;

use crate::json::{Node, Span, skip_space};

/// Bytes to put in place of a span of the body.
pub(super) type Patch = (Span, Cow<'static, str>);

pub(super) fn with_member(object: Node, name: &str, value: &str) -> Patch {
    let changed = object.with(&[(name, Some(value.as_bytes()))]);
    (
        object.span(),
        String::from_utf8_lossy(&changed).into_owned().into(),
    )
}

/// Removes the flagged elements of one array, each with one comma.
pub(super) fn remove_elements(source: &[u8], elements: &[(Span, bool)], patches: &mut Vec<Patch>) {
    let Some(last_kept) = elements.iter().rposition(|(_, is_removed)| !is_removed) else {
        return;
    };
    let earlier = elements[..last_kept]
        .iter()
        .filter(|(_, is_removed)| *is_removed);
    patches.extend(earlier.map(|(span, _)| (with_next_comma(source, span), "".into())));
    if let [(kept, _), .., (last, _)] = &elements[last_kept..] {
        patches.push((kept.end..last.end, "".into()));
    }
}

pub(super) fn with_next_comma(source: &[u8], element: &Span) -> Span {
    element.start..skip_space(source, element.end) + 1
}

pub(super) fn shift(span: &Span, by: usize) -> Span {
    span.start + by..span.end + by
}

/// A patch inside a span that another one replaced has nothing left to change, and is dropped.
pub(super) fn splice(body: &[u8], mut patches: Vec<Patch>) -> Vec<u8> {
    patches.sort_by_key(|(span, _)| (span.start, span.end));
    let added: usize = patches.iter().map(|(_, text)| text.len()).sum();
    let removed: usize = patches.iter().map(|(span, _)| span.len()).sum();
    let mut spliced = Vec::with_capacity((body.len() + added).saturating_sub(removed));
    let mut copied = 0;
    for (span, text) in patches {
        if let Some(unchanged) = body.get(copied..span.start) {
            spliced.extend_from_slice(unchanged);
            spliced.extend_from_slice(text.as_bytes());
            copied = span.end;
        }
    }
    spliced.extend_from_slice(body.get(copied..).unwrap_or_default());
    spliced
}
