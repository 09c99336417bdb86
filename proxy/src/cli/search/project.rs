//! Which conversations belong to a project.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use longhaul_store::{ConversationId, Tenant};

/// A git repository, or else one folder without those below it.
#[derive(Clone, Debug, PartialEq)]
pub struct ProjectRoot(pub PathBuf);

impl ProjectRoot {
    /// A repository of dotfiles does not make the whole home folder one project.
    pub fn of(folder: &Path) -> ProjectRoot {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let folder = real(folder);
        let home = std::env::home_dir()
            .map(|home| real(&home))
            .unwrap_or_default();
        let mut candidates = folder
            .ancestors()
            .take_while(|above| !home.starts_with(above));
        let repository = candidates.find(|above| above.join(".git").exists());
        ProjectRoot(repository.unwrap_or(&folder).to_owned())
    }

    /// Includes the conversations that these carry on from, which may have been in another folder.
    pub fn conversations(&self, tenant: &Tenant) -> anyhow::Result<Vec<ConversationId>> {
        let own = conversations_where(tenant, |folder| ProjectRoot::of(folder) == *self)?;
        Ok(tenant.with_origins(own)?)
    }
}

/// `name` is a path, or the last part of one as `longhaul ls` shows it.
pub fn conversations_of(tenant: &Tenant, name: &Path) -> anyhow::Result<Vec<ConversationId>> {
    let project = ProjectRoot::of(&std::path::absolute(name)?);
    let is_name = name.file_name() == Some(name.as_os_str());
    let mut found = conversations_where(tenant, |folder| {
        is_name && (folder.ends_with(name) || ProjectRoot::of(folder).0.ends_with(name))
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
    for (id, folder) in tenant.projects()? {
        by_folder.entry(folder).or_default().push(id);
    }
    Ok(by_folder
        .into_iter()
        .filter(|(folder, _)| belongs(Path::new(folder)))
        .flat_map(|(_, ids)| ids)
        .collect())
}
