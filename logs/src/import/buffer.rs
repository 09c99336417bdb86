//! A log that has been read, with its messages set aside until it is known which of them the store may have.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use anyhow::Context;
use longhaul_config::Config;
use longhaul_harnesses::logs::{Log, LogEvent, LogSource};
use longhaul_providers::Api;
use tempfile::SpooledTempFile;

/// The messages of a larger log wait in a file that has no name.
const MOST_IN_MEMORY: usize = 8 << 20;

pub struct BufferedLog {
    pub log: Log,
    /// The API of its first call, in which all its messages are written.
    pub api: Api,
    pub messages: MessageReader,
}

/// Gives one message for each of the log's entries, in order.
pub struct MessageReader {
    file: BufReader<SpooledTempFile>,
    /// The lengths of the two parts of each message.
    lengths: std::vec::IntoIter<(usize, usize)>,
}

pub struct Message {
    pub json: Vec<u8>,
    /// What a reply says, without its reasoning and its calls. Empty for anything else.
    pub said: String,
}

impl BufferedLog {
    pub fn read(source: &LogSource, config: &Config) -> anyhow::Result<Option<BufferedLog>> {
        let api_of = |log: &Log| {
            let model = log.calls.first().map_or("", |call| call.model.as_str());
            log.api(config.model(model).alias.as_deref().unwrap_or(model))
        };
        let folder = if config.data_dir.is_dir() {
            config.data_dir.clone()
        } else {
            std::env::temp_dir()
        };
        let mut file = BufWriter::new(SpooledTempFile::new_in(MOST_IN_MEMORY, &folder));
        let mut api = None;
        let mut lengths = Vec::new();
        let mut outcome = Ok(());
        let log = source.read_into(&mut |event, log| {
            let api = *api.get_or_insert_with(|| api_of(log));
            let (json, _) = event.to_json(api);
            let said = if let LogEvent::Assistant { text, .. } = &event {
                text.as_str()
            } else {
                ""
            };
            lengths.push((json.len(), said.len()));
            for text in [&json, said] {
                if outcome.is_ok() {
                    outcome = file.write_all(text.as_bytes());
                }
            }
        })?;
        let Some(log) = log else { return Ok(None) };
        outcome
            .and_then(|()| file.rewind())
            .with_context(|| format!("cannot write in {}", folder.display()))?;
        let messages = MessageReader {
            file: BufReader::new(file.into_parts().0),
            lengths: lengths.into_iter(),
        };
        Ok(Some(BufferedLog {
            api: api.unwrap_or_else(|| api_of(&log)),
            log,
            messages,
        }))
    }
}

impl MessageReader {
    pub fn next(&mut self) -> io::Result<Message> {
        let (json_bytes, said_bytes) = self.lengths.next().unwrap_or_default();
        let mut json = vec![0; json_bytes];
        let mut said = vec![0; said_bytes];
        self.file.read_exact(&mut json)?;
        self.file.read_exact(&mut said)?;
        Ok(Message {
            json,
            said: String::from_utf8(said).map_err(io::Error::other)?,
        })
    }
}
