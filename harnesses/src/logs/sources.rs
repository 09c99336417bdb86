//! Where the logs are: files, folders, and the places in which the harnesses keep them.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, ensure};
use longhaul_providers::Seconds;
use serde::Serialize;

use super::builder::seconds_of;
use super::read::read;
use super::{EventSink, ListedSession, Log, LogTranscript, SessionStorage, titles};
use crate::Environment;
use crate::known::log_formats;

/// The files that are read in a folder, besides databases.
const ENDINGS: [&str; 6] = [
    ".jsonl",
    ".jsonl.gz",
    ".jsonl.zst",
    ".json",
    ".json.gz",
    ".json.zst",
];

/// A log's first time is looked for in this much of it.
const OPENING_BYTES: u64 = 16 << 10;

/// One conversation's log.
pub struct LogSource {
    path: PathBuf,
    form: Form,
    /// The user named this very file, so its being no log is worth a word.
    is_named: bool,
}

enum Form {
    File,
    Folder(&'static SessionStorage),
    /// One session within a database.
    Session(&'static SessionStorage, ListedSession),
}

#[derive(Serialize)]
pub struct Skipped {
    pub name: String,
    pub why: String,
}

#[derive(Default)]
pub struct LogSources {
    pub found: Vec<LogSource>,
    pub skipped: Vec<Skipped>,
}

fn usual_places(environment: &Environment) -> Vec<PathBuf> {
    log_formats()
        .flat_map(|(_, logs)| (logs.places)(environment))
        .collect()
}

/// Each with its harness's title.
fn storages() -> impl Iterator<Item = (&'static str, &'static SessionStorage)> {
    log_formats().filter_map(|(harness, logs)| Some((harness.title, logs.storage.as_ref()?)))
}

impl LogSources {
    /// At `paths`, or where the harnesses keep their logs if there are none. Also returns where it has looked.
    pub fn find(paths: Vec<PathBuf>) -> anyhow::Result<(LogSources, String)> {
        let is_usual = paths.is_empty();
        let places = if is_usual {
            usual_places(&Environment::current()?)
        } else {
            paths
        };
        let present: Vec<PathBuf> = places
            .iter()
            .filter(|place| !is_usual || place.exists())
            .cloned()
            .collect();
        let names: Vec<_> = places.iter().map(|place| place.to_string_lossy()).collect();
        Ok((LogSources::at(&present)?, names.join(", ")))
    }

    /// Fails only for a path that is not there.
    pub fn at(paths: &[PathBuf]) -> anyhow::Result<LogSources> {
        let mut sources = LogSources::default();
        for path in paths {
            let metadata =
                fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
            if metadata.is_dir() {
                sources.add_folder(path)
            } else {
                sources.add_file(path.clone(), true)
            }
        }
        Ok(sources)
    }

    /// Does not follow links to folders, which may form a loop.
    fn add_folder(&mut self, folder: &Path) {
        if let Some((_, storage)) =
            storages().find(|(_, storage)| (storage.is_session_folder)(folder))
        {
            return self.found.push(LogSource {
                path: folder.to_owned(),
                form: Form::Folder(storage),
                is_named: false,
            });
        }
        let mut entries =
            match fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
                Ok(entries) => entries,
                Err(error) => return self.skip(folder, error),
            };
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.add_folder(&path);
            } else if path.is_file() {
                self.add_file(path, false);
            }
        }
    }

    fn add_file(&mut self, path: PathBuf, is_named: bool) {
        if let Some((title, storage)) =
            storages().find(|(_, storage)| (storage.is_database)(&path, is_named))
        {
            let source = |session| LogSource {
                path: path.clone(),
                form: Form::Session(storage, session),
                is_named: false,
            };
            return match (storage.sessions)(&path) {
                Ok(sessions) => self.found.extend(sessions.into_iter().map(source)),
                Err(error) => self.skip(
                    &path,
                    format!("cannot read it as {title}'s database: {error}"),
                ),
            };
        }
        let has_ending = ENDINGS
            .iter()
            .any(|ending| path.to_string_lossy().ends_with(ending));
        if is_named || has_ending && !log_formats().any(|(_, logs)| (logs.is_copy)(&path)) {
            self.found.push(LogSource {
                path,
                form: Form::File,
                is_named,
            });
        }
    }

    fn skip(&mut self, path: &Path, why: impl ToString) {
        self.skipped.push(Skipped {
            name: path.display().to_string(),
            why: why.to_string(),
        });
    }
}

impl LogSource {
    fn session(&self) -> Option<&ListedSession> {
        match &self.form {
            Form::Session(_, session) => Some(session),
            Form::File | Form::Folder(_) => None,
        }
    }

    pub fn name(&self) -> String {
        let path = self.path.display();
        self.session()
            .map_or(path.to_string(), |session| format!("{path}#{}", session.id))
    }

    /// A pipe can be read only once.
    pub fn can_be_read_again(&self) -> bool {
        self.path.is_file() || self.path.is_dir()
    }

    /// Its size in bytes, or about that.
    pub fn size(&self) -> u64 {
        match self.session() {
            Some(_) => 1 << 20,
            None => fs::metadata(&self.path).map_or(0, |metadata| metadata.len()),
        }
    }

    pub fn modified_at(&self) -> Option<Seconds> {
        Some(unix_time(fs::metadata(&self.path).ok()?.modified().ok()?))
    }

    /// A name that is the same from any folder, and a text that changes when the log does. `None` for a pipe.
    pub fn version(&self) -> Option<(String, String)> {
        if !self.can_be_read_again() {
            return None;
        }
        let path = self.path.canonicalize().ok()?;
        Some(match self.session() {
            Some(session) => (
                format!("{}#{}", path.display(), session.id),
                session.version.clone(),
            ),
            None => (
                path.display().to_string(),
                format!("{}/{}", self.size(), self.modified_at()?),
            ),
        })
    }

    /// Orders a log before its forks, without reading much of it. Those that keep the times of their copies are
    /// younger as files.
    pub fn age(&self) -> (Seconds, Seconds) {
        if let Some(session) = self.session() {
            return (session.started_at, 0.0);
        }
        let born = fs::metadata(&self.path)
            .and_then(|metadata| metadata.created().or(metadata.modified()));
        let born = born.map_or(0.0, unix_time);
        (self.first_time().unwrap_or(born), born)
    }

    fn first_time(&self) -> Option<Seconds> {
        if !self.path.is_file() {
            return None;
        }
        let mut opening = Vec::new();
        unpacked(&self.path)
            .ok()?
            .take(OPENING_BYTES)
            .read_to_end(&mut opening)
            .ok()?;
        seconds_of(
            String::from_utf8_lossy(&opening)
                .split_once("\"timestamp\"")?
                .1
                .split('"')
                .nth(1)?,
        )
    }

    /// `None` for a file in a folder that is no log, or holds no call.
    pub fn read(&self) -> anyhow::Result<Option<LogTranscript>> {
        Ok(self.read_whole()?.map(|(_, transcript)| transcript))
    }

    pub fn read_whole(&self) -> anyhow::Result<Option<(Log, LogTranscript)>> {
        let mut events = Vec::new();
        let Some(mut log) = self.read_into(&mut |event, _| events.push(event))? else {
            return Ok(None);
        };
        let transcript = LogTranscript {
            name: self.name(),
            ..log.transcript(events)
        };
        Ok(Some((log, transcript)))
    }

    pub fn read_into(&self, sink: EventSink) -> anyhow::Result<Option<Log>> {
        let log = match &self.form {
            Form::File => read(unpacked(&self.path)?, sink)?,
            Form::Folder(storage) => Some((storage.read_folder)(&self.path, sink)?),
            Form::Session(storage, session) => {
                Some((storage.read_session)(&self.path, &session.id, sink)?)
            }
        };
        let Some(mut log) = log else {
            ensure!(
                !self.is_named,
                "it is not a log of {}, nor in the neutral format",
                titles()
            );
            return Ok(None);
        };
        if log.calls.is_empty() {
            let flaws = &log.flaws.named;
            ensure!(
                flaws.is_empty(),
                "no reply from a model could be read: {}",
                flaws.join("; ")
            );
            ensure!(!self.is_named, "it holds no reply from a model");
            return Ok(None);
        }
        log.project = log
            .project
            .or_else(|| log_formats().find_map(|(_, logs)| (logs.project_of)(&self.path)));
        Ok(Some(log))
    }
}

fn unix_time(time: SystemTime) -> Seconds {
    time.duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs_f64()
}

fn unpacked(path: &Path) -> io::Result<Box<dyn Read>> {
    let file = File::open(path)?;
    Ok(
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("gz") => Box::new(flate2::read::MultiGzDecoder::new(file)),
            Some("zst") => Box::new(zstd::Decoder::new(file)?),
            _ => Box::new(file),
        },
    )
}
