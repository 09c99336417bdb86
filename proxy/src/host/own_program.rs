//! Where this program is, and a path to it that can be written down.
//!
//! `npx` and `uvx` run it from a cache that may be moved or cleaned at any time, and a version manager moves installed
//! packages too. So a program that came in a package keeps a copy of itself in the data folder.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use rustix::fs::{Access, access};

const NAME: &str = "longhaul";

#[derive(Clone, Copy)]
pub enum Package {
    Npm,
    Wheel,
}

impl Package {
    pub fn around(program: &Path) -> Option<Package> {
        // macOS gives the path by which the program was called, which may be a link into the package.
        let program = program.canonicalize().ok()?;
        if program.iter().any(|part| part == "node_modules") {
            return Some(Package::Npm);
        }
        let environment = program.parent()?.parent()?;
        environment
            .join("pyvenv.cfg")
            .exists()
            .then_some(Package::Wheel)
    }

    pub fn removal(self) -> &'static str {
        match self {
            Package::Npm => "npm uninstall -g longhaul",
            Package::Wheel => "uv tool uninstall longhaul-proxy, or the like with pip or pipx",
        }
    }
}

pub fn path() -> anyhow::Result<PathBuf> {
    // After an upgrade has replaced the program, the system no longer gives its path.
    static PATH: OnceLock<Option<PathBuf>> = OnceLock::new();
    let path = PATH.get_or_init(|| std::env::current_exe().ok());
    path.clone().context("cannot find longhaul's own program")
}

/// The path to give a service, a hook or a shell's start-up lines.
pub fn lasting(data_dir: &Path) -> anyhow::Result<PathBuf> {
    // A process copies itself once, so a long run does not undo a later upgrade.
    static IS_COPIED: AtomicBool = AtomicBool::new(false);
    let folder = data_dir.join("bin");
    let copy = folder.join(NAME);
    if IS_COPIED.load(Ordering::Relaxed) && copy.exists() {
        return Ok(copy);
    }
    let program = path()?;
    if Package::around(&program).is_none() {
        return Ok(program);
    }
    // The disk may be full, or forbid programs. Neither must keep the agent from starting.
    if let Err(error) = copy_into(&folder, &program) {
        let warning = format!(
            "cannot keep a copy of itself at {}: {error}",
            copy.display()
        );
        let _ = writeln!(
            io::stderr(),
            "longhaul: {warning}. What it sets up now needs {}",
            program.display()
        );
        return Ok(program);
    }
    IS_COPIED.store(true, Ordering::Relaxed);
    Ok(copy)
}

/// A copy that is running goes on undisturbed, since the new one takes its name and not its file.
fn copy_into(folder: &Path, program: &Path) -> io::Result<()> {
    let content = fs::read(program)?;
    let copy = folder.join(NAME);
    let is_current = access(&copy, Access::EXEC_OK).is_ok() && fs::read(&copy)? == content;
    if !is_current {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&content)?;
        draft
            .as_file()
            .set_permissions(Permissions::from_mode(0o700))?;
        draft.as_file().sync_all()?;
        // This closes the file first: one that is open for writing cannot be run.
        draft.into_temp_path().persist(&copy)?;
    }
    Ok(access(&copy, Access::EXEC_OK)?)
}
