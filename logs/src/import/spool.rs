//! A log that has been read, with its messages set aside until it is known which of them the store may have.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use anyhow::Context;
use longhaul_config::Config;
use longhaul_harnesses::logs::{Log, LogEvent, LogSource};
use longhaul_providers::Api;
use tempfile::SpooledTempFile;

/// The messages of a larger log wait in a file that has no name.
const MOST_IN_MEMORY: usize = 8 << 20;

pub struct Spooled {
    pub log: Log,
    /// That of its first call, for all of them.
    pub api: Api,
    pub messages: Messages,
}

/// One for each of the log's entries, in order.
pub struct Messages {
    file: BufReader<SpooledTempFile>,
    lengths: std::vec::IntoIter<(usize, usize)>,
}

pub struct Message {
    pub json: Vec<u8>,
    /// What a reply says, without its reasoning and its calls. Empty for anything else.
    pub said: String,
}

impl Spooled {
    pub fn read(source: &LogSource, config: &Config) -> anyhow::Result<Option<Spooled>> {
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
        let (mut api, mut lengths, mut outcome) = (None, Vec::new(), Ok(()));
        let log = source.read_into(&mut |event, log| {
            let (json, _) = event.to_json(*api.get_or_insert_with(|| api_of(log)));
            let said = if let LogEvent::Assistant { text, .. } = &event {
                text.as_str()
            } else {
                ""
            };
            lengths.push((json.len(), said.len()));
            if outcome.is_ok() {
                outcome = [&json, said]
                    .iter()
                    .try_for_each(|text| file.write_all(text.as_bytes()));
            }
        })?;
        let Some(log) = log else { return Ok(None) };
        outcome
            .and_then(|()| file.rewind())
            .with_context(|| format!("cannot write in {}", folder.display()))?;
        let messages = Messages {
            file: BufReader::new(file.into_parts().0),
            lengths: lengths.into_iter(),
        };
        Ok(Some(Spooled {
            api: api.unwrap_or_else(|| api_of(&log)),
            log,
            messages,
        }))
    }
}

impl Messages {
    pub fn next(&mut self) -> io::Result<Message> {
        let (json, said) = self.lengths.next().unwrap_or_default();
        let (mut json, mut said) = (vec![0; json], vec![0; said]);
        self.file.read_exact(&mut json)?;
        self.file.read_exact(&mut said)?;
        Ok(Message {
            json,
            said: String::from_utf8(said).map_err(io::Error::other)?,
        })
    }
}
