//! Which conversations belong to a project.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use longhaul_store::{ConversationId, Tenant};

/// A git repository, or else one folder without those below it.
#[derive(Clone, Debug, PartialEq)]
pub struct Project(pub PathBuf);

impl Project {
    /// A repository of dotfiles does not make the whole home folder one project.
    pub fn of(folder: &Path) -> Project {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let (folder, home) = (
            real(folder),
            std::env::home_dir()
                .map(|home| real(&home))
                .unwrap_or_default(),
        );
        let mut candidates = folder
            .ancestors()
            .take_while(|above| !home.starts_with(above));
        Project(
            candidates
                .find(|above| above.join(".git").exists())
                .unwrap_or(&folder)
                .to_owned(),
        )
    }

    /// With those that they carry on, which may have been in another folder.
    pub fn conversations(&self, tenant: &Tenant) -> anyhow::Result<Vec<ConversationId>> {
        Ok(tenant.with_origins(conversations_where(tenant, |folder| {
            Project::of(folder) == *self
        })?)?)
    }
}

/// `name` is a path, or the last part of one as `longhaul ls` shows it.
pub fn conversations_of(tenant: &Tenant, name: &Path) -> anyhow::Result<Vec<ConversationId>> {
    let (project, is_name) = (
        Project::of(&std::path::absolute(name)?),
        name.file_name() == Some(name.as_os_str()),
    );
    let mut found = conversations_where(tenant, |folder| {
        is_name && (folder.ends_with(name) || Project::of(folder).0.ends_with(name))
    })?;
    if found.is_empty() {
        found = project.conversations(tenant)?;
    }
    ensure!(
        !found.is_empty(),
        "no conversation is in project {}; `longhaul ls` shows the projects",
        name.display()
    );
    Ok(found)
}

fn conversations_where(
    tenant: &Tenant,
    belongs: impl Fn(&Path) -> bool,
) -> anyhow::Result<Vec<ConversationId>> {
    let mut by_folder = HashMap::<String, Vec<ConversationId>>::new();
    tenant
        .projects()?
        .into_iter()
        .for_each(|(id, folder)| by_folder.entry(folder).or_default().push(id));
    Ok(by_folder
        .into_iter()
        .filter(|(folder, _)| belongs(Path::new(folder)))
        .flat_map(|(_, ids)| ids)
        .collect())
}
