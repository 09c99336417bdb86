//! Reads logs into transcripts. A damaged line is skipped and counted.

mod corpus;

use std::io::Read;
use std::path::Path;

use anyhow::Context;

use super::Transcript;

pub fn read(path: &Path) -> anyhow::Result<Transcript> {
    let mut bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    if path.extension().is_some_and(|extension| extension == "gz") {
        let packed = std::mem::take(&mut bytes);
        flate2::read::MultiGzDecoder::new(&*packed)
            .read_to_end(&mut bytes)
            .with_context(|| format!("cannot unpack {}", path.display()))?;
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Ok(Transcript { name, ..corpus::read(&String::from_utf8_lossy(&bytes)) })
}
