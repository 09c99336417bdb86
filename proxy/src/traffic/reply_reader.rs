//! Reads a reply's usage as it passes, whatever its encoding.

use std::io::Write;

use http::{HeaderMap, header};
use longhaul_engine::catch_panic;
use longhaul_providers::{Api, Reply, Tap};

/// A [`Tap`] behind whatever decoder the reply needs. A fault in either costs the figures, never the reply.
pub struct ReplyReader(Option<Decoder>);

enum Decoder {
    Plain(Sink),
    Gzip(flate2::write::GzDecoder<Sink>),
    Zstd(zstd::stream::write::Decoder<'static, Sink>),
}

struct Sink(Tap);

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.feed(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl ReplyReader {
    pub fn new(api: Api, headers: &HeaderMap) -> ReplyReader {
        let sink = Sink(if is_framed(headers) {
            Tap::of_event_stream(api)
        } else {
            Tap::new(api, is_stream(headers))
        });
        let encoding = headers.get(header::CONTENT_ENCODING);
        let decoder = match encoding.map(|encoding| encoding.as_bytes()) {
            Some(b"gzip") => Some(Decoder::Gzip(flate2::write::GzDecoder::new(sink))),
            Some(b"zstd") => zstd::stream::write::Decoder::new(sink)
                .ok()
                .map(Decoder::Zstd),
            _ => Some(Decoder::Plain(sink)),
        };
        ReplyReader(decoder)
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        let writer: &mut dyn Write = match &mut self.0 {
            Some(Decoder::Plain(sink)) => sink,
            Some(Decoder::Gzip(decoder)) => decoder,
            Some(Decoder::Zstd(decoder)) => decoder,
            None => return,
        };
        let write = || {
            writer.write_all(bytes)?;
            writer.flush()
        };
        if !matches!(catch_panic("the usage tap", write), Some(Ok(()))) {
            self.0 = None;
        }
    }

    pub fn tap(&mut self) -> Option<&mut Tap> {
        Some(match self.0.as_mut()? {
            Decoder::Plain(sink) => &mut sink.0,
            Decoder::Gzip(decoder) => &mut decoder.get_mut().0,
            Decoder::Zstd(decoder) => &mut decoder.get_mut().0,
        })
    }

    /// All that the reply has said. Nothing more is read after this.
    pub fn finish(&mut self) -> Reply {
        let reply = self
            .tap()
            .and_then(|tap| catch_panic("the usage tap", || tap.finish()));
        self.0 = None;
        reply.unwrap_or_default()
    }
}

/// The ChatGPT backend streams without naming a content type.
pub fn is_stream(headers: &HeaderMap) -> bool {
    headers
        .get(header::CONTENT_TYPE)
        .is_none_or(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
        || is_framed(headers)
}

/// Bedrock's binary stream.
pub fn is_framed(headers: &HeaderMap) -> bool {
    headers.get(header::CONTENT_TYPE).is_some_and(|kind| {
        kind.as_bytes()
            .starts_with(b"application/vnd.amazon.eventstream")
    })
}
