//! The file from which a new session carries on, for a harness that cannot be made to compact.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use longhaul_config::Config;
use longhaul_engine::{Carried, CarryOver, Project, Stretch, TenantFiles};
use longhaul_harnesses::Harness;
use longhaul_store::{Conversation, ConversationId, NamedFile, Tenant};
use longhaul_strategies::{Orders, PlanContext, SpillFile, ViewLimits, moved, whole_past};

use super::Target;
use super::hand_over_text::{first_recent_step, hand_over_text};
use crate::cli::output::print;
use crate::host::private_file::write_private;
use longhaul_engine::Models;
use longhaul_reports::context::{CallView, rebuild};
use longhaul_reports::memory::Memory;

/// Under the 128 KiB that one argument of a command may have.
const MOST_BYTES: usize = 120_000;
/// Token limits for the past, tried in order until the file is short enough.
const LIMITS: [u64; 4] = [80_000, 40_000, 20_000, 5000];

impl Target {
    pub(super) fn hand_over(&self, harness: &Harness) -> anyhow::Result<()> {
        let folder = self.config.data_dir.join(super::HAND_OVER_FOLDER);
        let start_file = write_hand_over(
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
            start_file.display(),
            start_command(harness, &start_file),
        ))?)
    }
}

/// Returns the file to start from. With `stands_alone`, it names copies of the spill files that are written beside it.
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
    let [start_file, history_file] =
        ["md", "history.txt"].map(|ending| folder.join(format!("{id}.{ending}")));
    let recent = first_recent_step(&call_view, &memory);
    let old_files = rebuilt.view.files().into_iter();
    let old_folders = BTreeSet::from_iter(old_files.filter_map(|path| path.parent()));
    let new_path = root.join(new_folder);
    let (text, carried) = first_that_fits(|limits| {
        let carry_over = CarryOver {
            conversation: *id,
            stretches,
            shown_from: Some(recent),
            limits: Some(limits),
        };
        let carried = carry_over
            .carry(tenant, &context)?
            .context("a part of this conversation is not stored")?;
        let mut text = hand_over_text(&call_view, &memory, &carried, recent, &history_file);
        for old in &old_folders {
            text = moved(&text, old, &new_path);
        }
        Ok((text, carried))
    })?;
    if !stands_alone {
        register_files(tenant, *id, &carried.files)?;
    }
    let history = whole_past(&carried.view, &carried.files);
    for file in &carried.files {
        write_file(&file.path, &file.content)?;
    }
    write_file(&history_file, history.replace('\0', "").as_bytes())?;
    write_file(&start_file, text.replace('\0', "").as_bytes())?;
    Ok(start_file)
}

/// The first text that is short enough, or else that of the lowest limit.
fn first_that_fits(
    compose: impl Fn(ViewLimits) -> anyhow::Result<(String, Carried)>,
) -> anyhow::Result<(String, Carried)> {
    let mut last = None;
    for limit in LIMITS {
        let limits = ViewLimits {
            limit,
            near: limit,
            full: limit,
            slack: 0,
        };
        let (text, carried) = compose(limits)?;
        if text.len() <= MOST_BYTES {
            return Ok((text, carried));
        }
        last = Some((text, carried));
    }
    last.context("no hand-over was made")
}

/// Records the files in the store, so that they are removed when the conversation is forgotten.
fn register_files(tenant: &Tenant, id: ConversationId, files: &[SpillFile]) -> anyhow::Result<()> {
    let named = |file: &SpillFile| NamedFile {
        path: file.path.clone(),
        content: file.content.clone().into(),
    };
    tenant.hold_files(id, &Vec::from_iter(files.iter().map(named)))?;
    Ok(())
}

fn write_file(path: &Path, content: &[u8]) -> anyhow::Result<()> {
    write_private(path, content).with_context(|| format!("cannot write {}", path.display()))
}

/// Starts a new session with the file as its first message.
pub(super) fn start_command(harness: &Harness, start_file: &Path) -> String {
    let start = harness.start;
    format!(
        "{start} \"$(cat '{}')\"",
        start_file.to_string_lossy().replace('\'', r"'\''")
    )
}
