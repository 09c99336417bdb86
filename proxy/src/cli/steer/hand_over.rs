//! The file from which a new session carries on, for a harness that cannot be made to compact.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use longhaul_config::Config;
use longhaul_engine::{Carried, CarryOver, Project, Stretch, TenantFiles};
use longhaul_harnesses::Harness;
use longhaul_store::{Conversation, NamedFile, Tenant};
use longhaul_strategies::{Orders, PlanContext, SpillFile, ViewLimits, moved, whole_past};

use super::Subject;
use super::briefing::{briefing, first_recent_step};
use crate::cli::output::print;
use crate::host::private_file::write_private;
use longhaul_engine::Models;
use longhaul_reports::context::{CallView, rebuild};
use longhaul_reports::memory::Memory;

/// Under the 128 KiB that one argument of a command may have.
const MOST_BYTES: usize = 120_000;
/// The past is chosen as for a model with the first of these limits with which the file is short enough.
const LIMITS: [u64; 4] = [80_000, 40_000, 20_000, 5000];

impl Subject {
    pub(super) fn hand_over(&self, harness: &Harness) -> anyhow::Result<()> {
        let folder = self.config.data_dir.join(super::HAND_OVER_FOLDER);
        let note = write_hand_over(
            &self.config,
            &self.tenant,
            &self.conversation,
            &folder,
            false,
        )?;
        Ok(print(format!(
            "Wrote {}\nThat finishes the release. To go on without longhaul, start a new session in the project's folder, with that file as its \
             first message:\n\n  {}\n\nThe old session still needs longhaul. Before you delete the data folder, run \
             `longhaul uninstall`.",
            note.display(),
            start_command(harness, &note),
        ))?)
    }
}

/// Gives the file to start from. One that `stands_alone` has copies of the spill files beside it, and names those.
pub(super) fn write_hand_over(
    config: &Config,
    tenant: &Tenant,
    Conversation { id, project, .. }: &Conversation,
    folder: &Path,
    stands_alone: bool,
) -> anyhow::Result<PathBuf> {
    let stretches = &Stretch::all_of(tenant, *id)?;
    let call = &stretches
        .last()
        .context("no request of this conversation is stored yet")?
        .last;
    let rebuilt = rebuild(tenant, call)?;
    let call_view = CallView::new(call, &rebuilt);
    let memory = Memory::of(tenant, call, &call_view)?;
    let root = if stands_alone {
        folder.join("files")
    } else {
        config.spill_folder()
    };
    let new_folder = &match rebuilt.view.folder.as_str() {
        "" => Project::of(project.as_deref()).spill_folder(&id.to_string()),
        own => own.to_owned(),
    };
    let context = PlanContext {
        now: call.at,
        route: &rebuilt.route,
        model: &Models::new(Arc::new(config.clone()))?.find(&call.model, call.api, call.at),
        policy: &config.policy(&call.upstream, &call.model),
        harness: &Harness::named(&call.harness).habits,
        first_party: true,
        may_call: false,
        seller: Default::default(),
        hit_rate: 1.0,
        orders: &Orders::default(),
        summary: None,
        files: &TenantFiles::new(&root, tenant.clone()),
        new_folder,
    };
    let [note, record] = ["md", "history.txt"].map(|ending| folder.join(format!("{id}.{ending}")));
    let recent = first_recent_step(&call_view, &memory);
    let old_folders = BTreeSet::from_iter(
        rebuilt
            .view
            .files()
            .into_iter()
            .filter_map(|path| path.parent()),
    );
    let mut written = None;
    for limit in LIMITS {
        let limits = Some(ViewLimits {
            limit,
            near: limit,
            full: limit,
            slack: 0,
        });
        let bequest = CarryOver {
            conversation: *id,
            stretches,
            shown_from: Some(recent),
            limits,
        };
        let carried = bequest
            .carry(tenant, &context)?
            .context("a part of this conversation is not stored")?;
        let text = briefing(&call_view, &memory, &carried, recent, &record);
        let text = old_folders
            .iter()
            .fold(text, |text, old| moved(&text, old, &root.join(new_folder)));
        let fits = text.len() <= MOST_BYTES;
        written = Some((text, carried));
        if fits {
            break;
        }
    }
    let (
        text,
        Carried {
            view, mut files, ..
        },
    ) = written.context("no hand-over was made")?;
    if !stands_alone {
        // They go when the conversation is forgotten.
        let named = |file: &SpillFile| NamedFile {
            path: file.path.clone(),
            content: file.content.clone().into(),
        };
        tenant.hold_files(*id, &Vec::from_iter(files.iter().map(named)))?;
    }
    let texts = [(record, whole_past(&view, &files)), (note.clone(), text)];
    files.extend(texts.map(|(path, text)| SpillFile {
        path,
        content: text.replace('\0', "").into_bytes(),
    }));
    for SpillFile { path, content } in files {
        write_private(&path, &content)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(note)
}

/// Starts a new session with the file as its first message.
pub(super) fn start_command(harness: &Harness, note: &Path) -> String {
    let start = harness.start;
    format!(
        "{start} \"$(cat '{}')\"",
        note.to_string_lossy().replace('\'', r"'\''")
    )
}
