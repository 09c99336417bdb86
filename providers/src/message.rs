//! One message, in terms that hold for every API. Spans are relative to the message's own bytes.

use std::sync::OnceLock;

use crate::gist::Gist;
use crate::json::{Node, Span};
use crate::{Voice, hash, mix};

/// What providers add around each part, as bytes of text.
const FRAMING_BYTES: usize = 12;
/// About 1,500 tokens, whatever the file's size.
const IMAGE_BYTES: usize = 5_000;
pub(crate) const MARKER_KEYS: [&str; 2] = ["cache_control", "prompt_cache_breakpoint"];

/// Text under these openings plays no part in a step's keys, so the list must never change. See [`Voice`] for the rest.
const HARNESS_OPENINGS: [&str; 9] = [
    "<system-reminder>",
    "<session_context>",
    "<environment_context>",
    "<user_instructions>",
    "<turn_aborted>",
    "<local-command-stdout>",
    "<task-notification>",
    "<subagent_notification>",
    "# AGENTS.md instructions",
];

/// What pi writes for an empty result, and for an image that the model or the API cannot take there.
const STAND_INS: [&str; 6] = [
    "(no tool output)",
    "(see attached image)",
    "Attached image(s) from tool result:",
    "(image attached after the tool results)",
    "(image omitted: model does not support images)",
    "(tool image omitted: model does not support images)",
];

/// Where in the body a message stands. The tool list and the system prompt each count as one message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Section {
    Tools,
    System,
    History,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    System,
    /// The user, the harness or a tool.
    User,
    Assistant,
}

#[derive(Debug)]
pub struct Message {
    pub role: Role,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// A tool's definition, with its name.
    Tool(String),
    System,
    /// Text that was sent as the user's. Its [`Voice`] tells whose it is.
    User,
    /// Text that the harness put into a user message.
    Context,
    Assistant,
    Thinking,
    Call(CallInfo),
    Output(OutputInfo),
    /// `nested` in the output before it.
    Image {
        nested: bool,
    },
    /// Changes the tool set or the settings from here on, so it must stay in the prompt.
    State,
    /// The provider's own summary of everything before it.
    Compaction,
    /// Asks the provider to compact.
    CompactionTrigger,
    /// Stands for an item that the provider holds.
    Reference,
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CallInfo {
    pub id: Option<u64>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OutputInfo {
    /// The hash of its call's id.
    pub call: Option<u64>,
    pub is_error: bool,
    /// Its text is a whole JSON object, and must stay one.
    pub(crate) is_object: bool,
}

/// A cache marker that the client set.
#[derive(Clone, Debug, PartialEq)]
pub struct Marker {
    pub long: bool,
    pub(crate) span: Span,
}

impl Marker {
    pub(crate) fn all_on(block: Node) -> impl Iterator<Item = Marker> {
        MARKER_KEYS
            .into_iter()
            .filter_map(move |key| block.get(key))
            .map(Marker::read)
    }

    pub(crate) fn read(value: Node) -> Marker {
        Marker {
            long: value.word("ttl") == "1h",
            span: value.span(),
        }
    }
}

/// A value that holds text, and the array element around it.
#[derive(Clone, Debug)]
pub(crate) struct TextSpan {
    pub element: Span,
    pub value: Span,
}

impl TextSpan {
    pub fn new(element: Node, value: Node) -> TextSpan {
        TextSpan {
            element: element.span(),
            value: value.span(),
        }
    }
}

/// Where a cache marker can go.
#[derive(Clone, Debug)]
pub(crate) enum MarkerSite {
    None,
    /// Into the object that starts here.
    Object(usize),
    /// This string must first become a one-part array.
    Bare(Span),
}

#[derive(Debug)]
pub struct Part {
    pub kind: Kind,
    /// Of the content alone: markers, ids, key order and string-or-array spelling play no part.
    pub hash: u64,
    /// The same without what a harness spells differently from model to model: reminders and white space around a
    /// text, stand-ins for what an API cannot carry, and an image's wrapping. Zero if nothing is left.
    pub core_hash: u64,
    /// Its size as bytes of text, which token estimates scale.
    pub weight: usize,
    pub markers: Vec<Marker>,
    pub(crate) span: Span,
    pub(crate) texts: Vec<TextSpan>,
    pub(crate) marker_site: MarkerSite,
    pub(crate) gist: OnceLock<Box<Gist>>,
    pub(crate) voice: Option<Voice>,
}

impl Part {
    /// The weight of a part that holds `text`.
    pub fn weight_of(text: &str) -> usize {
        text.len() + FRAMING_BYTES
    }

    /// About how much memory it holds, once it has its gist: a hash for each line, and a call's subject.
    pub(crate) fn bytes(&self) -> usize {
        let subject = if matches!(self.kind, Kind::Call(_)) {
            2 * self.weight.min(400)
        } else {
            0
        };
        size_of::<Part>()
            + size_of::<Gist>()
            + size_of_val(&*self.texts)
            + subject
            + self.weight / 12
    }

    pub fn can_take_marker(&self) -> bool {
        !matches!(self.marker_site, MarkerSite::None)
    }

    /// Whether there is text that an edit could replace.
    pub fn has_text(&self) -> bool {
        !self.texts.is_empty()
    }

    fn new(kind: Kind, block: Node, hash: u64, bytes: usize, texts: Vec<TextSpan>) -> Part {
        let markers = Marker::all_on(block).collect();

        Part {
            kind,
            hash,
            core_hash: hash,
            weight: bytes + FRAMING_BYTES,
            markers,
            span: block.span(),
            texts,
            marker_site: MarkerSite::None,
            gist: OnceLock::new(),
            voice: None,
        }
    }

    /// A part whose content is the text of `values`, each with the element around it.
    pub(crate) fn of_texts(kind: Kind, block: Node, values: &[(Node, Node)]) -> Part {
        let text = join(values.iter().map(|(_, value)| *value));
        let is_context = kind == Kind::User && is_harness_text(text.trim());
        let texts = values
            .iter()
            .map(|&(element, value)| TextSpan::new(element, value))
            .collect();
        let voice = match kind {
            Kind::User => Some(Voice::of(&text)),
            Kind::System => Some(Voice::of_system(&text)),
            _ => None,
        };
        let kind = if is_context { Kind::Context } else { kind };
        let part = Part::new(kind, block, hash(text.as_bytes()), text.len(), texts);
        let core_hash = match core(&text) {
            "" => 0,
            core if core.len() == text.len() => part.hash,
            core => hash(core),
        };
        Part {
            voice,
            core_hash,
            ..part
        }
    }

    /// The provider's cache neither holds nor depends on a part whose hash has been set to zero.
    pub fn is_cached(&self) -> bool {
        self.hash != 0
    }

    pub(crate) fn of_text(kind: Kind, block: Node, value: Option<Node>) -> Part {
        Part::of_texts(kind, block, value.map(|value| (block, value)).as_slice())
    }

    /// A part that we read no further.
    pub(crate) fn whole(kind: Kind, block: Node) -> Part {
        let ignored = [MARKER_KEYS[0], MARKER_KEYS[1], "thoughtSignature"];
        Part::new(
            kind,
            block,
            block.canonical_hash(&ignored),
            block.raw().len(),
            vec![TextSpan::new(block, block)],
        )
    }

    /// Reasoning is billed by its whole length, of which a client may hold only the encrypted form.
    pub(crate) fn thinking(block: Node, text: Option<Node>, sealed: Option<Node>) -> Part {
        let mut part = Part::of_text(Kind::Thinking, block, text);
        part.weight = part
            .weight
            .max(sealed.map_or(0, |sealed| sealed.raw().len() / 2));
        part
    }

    /// `arguments` is an object, a string that spells one, or free text.
    pub(crate) fn call(block: Node, id: Option<Node>, name: &str, arguments: Option<Node>) -> Part {
        let text = arguments.map(Node::text_or_raw).unwrap_or_default();
        let spelled = Node::root(text.as_bytes());
        let fingerprint = if spelled.is_object() {
            spelled.canonical_hash(&[])
        } else {
            hash(text.as_bytes())
        };
        let call = CallInfo {
            id: id.map(|id| id.canonical_hash(&[])),
            name: name.to_owned(),
        };
        let texts = arguments
            .map(|value| TextSpan::new(block, value))
            .into_iter()
            .collect();
        Part::new(
            Kind::Call(call),
            block,
            mix(hash(name), fingerprint),
            name.len() + text.len(),
            texts,
        )
    }

    pub(crate) fn output(
        block: Node,
        call: Option<Node>,
        is_error: bool,
        values: &[(Node, Node)],
    ) -> Part {
        let is_object = values.iter().any(|(_, value)| value.is_object());
        let call = call.map(|id| id.canonical_hash(&[]));
        Part::of_texts(
            Kind::Output(OutputInfo {
                call,
                is_error,
                is_object,
            }),
            block,
            values,
        )
    }

    /// `data` is base64 or a data URL. An image given by address has none, and is never edited.
    pub(crate) fn image(block: Node, data: Option<Node>, nested: bool) -> Part {
        let data = data.filter(|data| !data.raw().starts_with(b"\"http"));
        let fingerprint = data.unwrap_or(block).canonical_hash(&MARKER_KEYS);
        let texts = data
            .map(|value| TextSpan::new(block, value))
            .into_iter()
            .collect();
        let url = data
            .filter(|data| data.raw().starts_with(b"\"data:"))
            .and_then(Node::text);
        let core_hash = url
            .and_then(|url| url.split_once(',').map(|(_, encoded)| hash(encoded)))
            .unwrap_or(fingerprint);
        Part {
            core_hash,
            ..Part::new(
                Kind::Image { nested },
                block,
                fingerprint,
                IMAGE_BYTES,
                texts,
            )
        }
    }

    /// A document or a recording, whose encoded size says little about its tokens.
    pub(crate) fn attachment(block: Node) -> Part {
        let mut part = Part::whole(Kind::Unknown, block);
        part.weight = part.weight.min(IMAGE_BYTES + part.weight / 50);
        part.texts.clear();
        part
    }

    /// Lets a marker go into `block`, or around it if it is a bare string. Empty text takes none, nor does a
    /// block that spells its marker as null, since the key would then occur twice.
    pub(crate) fn markable(mut self, block: Node) -> Part {
        let is_text =
            matches!(self.kind, Kind::System | Kind::User | Kind::Assistant) || block.is_string();
        let says_null = |(key, value): (&[u8], Node)| {
            value.raw() == b"null" && MARKER_KEYS.iter().any(|marker| marker.as_bytes() == key)
        };
        if (self.weight > FRAMING_BYTES || !is_text) && !block.members().any(says_null) {
            self.marker_site = if block.is_string() {
                MarkerSite::Bare(block.span())
            } else {
                MarkerSite::Object(block.span().start)
            };
        }
        self
    }
}

/// See [`Part::core_hash`]. Claude Code appends to a result the reminders that other models get as system messages.
fn core(text: &str) -> &str {
    let mut text = text.trim();
    loop {
        let before_reminder = || {
            Some(
                text.strip_suffix("</system-reminder>")?
                    .rsplit_once("<system-reminder>")?
                    .0,
            )
        };
        match STAND_INS
            .iter()
            .find_map(|words| text.strip_suffix(words))
            .or_else(before_reminder)
        {
            Some(rest) => text = rest.trim_end(),
            None => return text,
        }
    }
}

/// A system message that is meant for one turn.
pub(crate) fn expires(message: Node) -> bool {
    message.get("clear_at").is_some() && message.word("clear_at") != "never"
}

/// Text that goes on after the closing tag may be the user's.
fn is_harness_text(text: &str) -> bool {
    HARNESS_OPENINGS
        .iter()
        .any(|opening| text.starts_with(opening))
        && text.ends_with('>')
}

/// The texts of several values as one, with a line break between any two that lack it.
pub(crate) fn join<'a>(values: impl Iterator<Item = Node<'a>>) -> std::borrow::Cow<'a, str> {
    let texts = values.map(Node::text_or_raw);
    let joined = texts.reduce(|mut whole, next| {
        if !whole.is_empty() && !whole.ends_with('\n') {
            whole.to_mut().push('\n');
        }
        whole.to_mut().push_str(&next);
        whole
    });
    joined.unwrap_or_default()
}

impl Role {
    pub(crate) fn named(name: &str) -> Role {
        match name {
            "system" | "developer" => Role::System,
            "assistant" | "model" => Role::Assistant,
            _ => Role::User,
        }
    }

    pub(crate) fn text_kind(self) -> Kind {
        match self {
            Role::System => Kind::System,
            Role::User => Kind::User,
            Role::Assistant => Kind::Assistant,
        }
    }
}
