//! Reads request bodies within the limits on one body and on all of them together.

mod buffers;

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, header};
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use longhaul_config::LimitSettings;
use longhaul_engine::Outgoing;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use self::buffers::BufferPool;
use crate::host::blocking;
use crate::traffic::forwarder::{BodyOrigin, Forwarder, UpstreamCall};
use crate::upstream::failure::Failure;

/// The unit in which memory is handed out.
const PERMIT_BYTES: usize = 16 << 10;
/// How much more is reserved at a time for a body of unknown size.
const GROWTH_BYTES: usize = 256 << 10;
/// A client that stops sending must not hold its share for ever.
const UPLOAD_SILENCE: Duration = Duration::from_secs(120);
/// In a burst, bodies are read a few at a time and wait in the kernel, since they can only be planned one by one.
const READ_AT_ONCE: usize = 16;
/// A client that sends slowly gives its turn up after this long.
const TURN: Duration = Duration::from_millis(5);
/// Planning copies parts of a body up to four times over, so only this share of the budget is planned at once.
const PLANNED_SHARE: usize = 4;
/// A smaller body is planned in a moment, and does not queue behind larger ones.
const LEAST_QUEUED_BYTES: usize = 1 << 20;
const DISCARD_TIME: Duration = Duration::from_secs(30);

pub struct BodyBudget {
    permits: Arc<Semaphore>,
    most_bytes: usize,
    buffers: BufferPool,
    turns: Semaphore,
    planning: Semaphore,
    planning_permits: usize,
}

pub struct Upload {
    /// As it came, perhaps compressed.
    pub raw: Bytes,
    /// `None` if its encoding is unknown or broken.
    pub plain: Option<Bytes>,
    /// Its share of the budget, until the reply has ended.
    _share: OwnedSemaphorePermit,
}

impl Upload {
    pub fn size(&self) -> usize {
        self.readable().len()
    }

    /// Decompressed, if it could be.
    pub fn readable(&self) -> &[u8] {
        self.plain.as_ref().unwrap_or(&self.raw)
    }

    pub fn untouched(&self) -> Outgoing {
        Outgoing {
            body: self.raw.clone(),
            betas: Vec::new(),
        }
    }

    /// The client's own body goes as it came, compressed or not.
    pub fn dispatch<'a>(
        &self,
        forwarder: &Forwarder,
        Outgoing { body, betas }: &'a Outgoing,
    ) -> UpstreamCall<'a> {
        let is_as_received = self
            .plain
            .iter()
            .chain([&self.raw])
            .any(|original| std::ptr::eq(&**original, &**body));
        let (body, origin) = if is_as_received {
            (self.raw.clone(), BodyOrigin::AsReceived)
        } else {
            (body.clone(), BodyOrigin::Edited)
        };
        UpstreamCall {
            url: forwarder.route.to.url.clone(),
            body,
            origin,
            betas,
        }
    }
}

impl BodyBudget {
    pub fn new(limits: &LimitSettings) -> BodyBudget {
        let permits = Arc::new(Semaphore::new(limits.buffered_bytes.div_ceil(PERMIT_BYTES)));
        let planning_permits = permits.available_permits().div_ceil(PLANNED_SHARE);
        BodyBudget {
            permits,
            planning: Semaphore::new(planning_permits),
            planning_permits,
            most_bytes: limits.body_bytes.min(limits.buffered_bytes),
            buffers: BufferPool::default(),
            turns: Semaphore::new(READ_AT_ONCE),
        }
    }

    pub async fn read(&self, headers: &HeaderMap, mut body: Incoming) -> Result<Upload, Failure> {
        let turn = self.turns.acquire().await;
        let end_turn = async {
            tokio::time::sleep(TURN).await;
            drop(turn);
            std::future::pending().await
        };
        let received = tokio::select! {
            biased;
            received = self.receive(&mut body) => received,
            never = end_turn => never,
        };
        match received {
            Ok((raw, mut share)) => {
                let plain = self.decode(headers, &raw, &mut share)?;
                Ok(Upload {
                    raw,
                    plain,
                    _share: share,
                })
            }
            Err(failure) => {
                // Closing on a client that is still sending would reset the connection, and lose our answer.
                let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
                tokio::spawn(tokio::time::timeout(DISCARD_TIME, discard));
                Err(failure)
            }
        }
    }

    /// Waits until there is room for the copies that planning makes. A body that is larger than all of it goes alone.
    pub async fn room_to_plan(&self, upload: &Upload) -> Option<SemaphorePermit<'_>> {
        let bytes = upload.plain.as_ref()?.len();
        if bytes < LEAST_QUEUED_BYTES {
            return None;
        }
        let permits =
            u32::try_from(bytes.div_ceil(PERMIT_BYTES).min(self.planning_permits)).ok()?;
        self.planning.acquire_many(permits).await.ok()
    }

    /// A body of known size waits for its share. One that grows cannot wait, as two could wait for each other.
    async fn receive(&self, body: &mut Incoming) -> Result<(Bytes, OwnedSemaphorePermit), Failure> {
        let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let mut share = self
            .permits
            .clone()
            .acquire_many_owned(self.permits_for(declared)?)
            .await
            .map_err(|_| Failure::Busy)?;
        let mut raw = self.buffers.empty(declared);
        let silent = |_| Failure::Upload("the client stopped sending".to_owned());
        while let Some(frame) = tokio::time::timeout(UPLOAD_SILENCE, body.frame())
            .await
            .map_err(silent)?
        {
            let data = frame
                .map_err(|error| Failure::Upload(error.to_string()))?
                .into_data()
                .unwrap_or_default();
            self.grow(&mut share, 0, raw.as_ref().len() + data.len())?;
            raw.extend(&data).map_err(|_| Failure::Busy)?;
        }
        Ok((raw.freeze(), share))
    }

    fn decode(
        &self,
        headers: &HeaderMap,
        raw: &Bytes,
        share: &mut OwnedSemaphorePermit,
    ) -> Result<Option<Bytes>, Failure> {
        match headers
            .get(header::CONTENT_ENCODING)
            .map(|encoding| encoding.as_bytes())
        {
            None | Some(b"identity") => Ok(Some(raw.clone())),
            Some(b"gzip" | b"x-gzip") => {
                self.inflate(flate2::read::MultiGzDecoder::new(&**raw), raw.len(), share)
            }
            Some(b"zstd") => zstd::Decoder::new(&**raw)
                .map_or(Ok(None), |decoder| self.inflate(decoder, raw.len(), share)),
            Some(_) => Ok(None),
        }
    }

    fn inflate(
        &self,
        mut decoder: impl Read,
        held: usize,
        share: &mut OwnedSemaphorePermit,
    ) -> Result<Option<Bytes>, Failure> {
        let mut plain = Vec::new();
        blocking(|| {
            loop {
                match decoder
                    .by_ref()
                    .take(GROWTH_BYTES as u64)
                    .read_to_end(&mut plain)
                {
                    Ok(0) => return Ok(Some(plain.into())),
                    Ok(_) => self.grow(share, held, plain.len())?,
                    Err(_) => return Ok(None),
                }
            }
        })
    }

    fn permits_for(&self, bytes: usize) -> Result<u32, Failure> {
        match u32::try_from(bytes.div_ceil(PERMIT_BYTES)) {
            Ok(permits) if bytes <= self.most_bytes => Ok(permits),
            _ => Err(Failure::TooLarge(self.most_bytes)),
        }
    }

    /// Makes `share` cover a body of `bytes`, beside `held` bytes that it covers already.
    fn grow(
        &self,
        share: &mut OwnedSemaphorePermit,
        held: usize,
        bytes: usize,
    ) -> Result<(), Failure> {
        let lacking = (self.permits_for(bytes)? + self.permits_for(held)?)
            .saturating_sub(share.num_permits() as u32);
        if lacking > 0 {
            let more = self.permits.clone().try_acquire_many_owned(lacking);
            share.merge(more.map_err(|_| Failure::Busy)?);
        }
        Ok(())
    }
}
