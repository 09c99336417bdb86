//! A data folder on a file system that is full or read-only.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use longhaul_tests::Proxy;

use super::*;
use crate::common::*;

/// A small file system in place of a proxy's data folder.
struct Disk(PathBuf);

impl Disk {
    fn under(proxy: &Proxy) -> Disk {
        proxy.kill();
        let disk = Disk(proxy.data_dir());
        disk.mount(&["-t", "tmpfs", "-o", "size=16m", "tmpfs"]);
        proxy.restart();
        disk
    }

    fn mount(&self, args: &[&str]) {
        assert!(
            Command::new("mount")
                .args(args)
                .arg(&self.0)
                .status()
                .unwrap()
                .success(),
            "mount {args:?}"
        );
    }

    fn fill(&self) {
        let mut ballast = File::create(self.0.join("ballast")).unwrap();
        let error = std::io::copy(&mut std::io::repeat(1), &mut ballast).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    }

    fn free(&self) {
        fs::remove_file(self.0.join("ballast")).unwrap();
    }

    /// Files that are open for writing rule out a plain remount, so a read-only view goes on top.
    fn cover_read_only(&self) {
        self.mount(&["-o", "bind,ro", &self.0.to_string_lossy()]);
    }

    fn unmount(&self) -> bool {
        Command::new("umount")
            .args(["--lazy", "--quiet"])
            .arg(&self.0)
            .status()
            .is_ok_and(|status| status.success())
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        while self.unmount() {}
    }
}

#[test]
#[ignore = "mounts a file system"]
fn a_full_disk_keeps_the_edits_in_force_and_loses_no_row() {
    let proxy = Proxy::with_config(SPILLING);
    let disk = Disk::under(&proxy);
    let (mut agent, before) = agent_with_a_spill(&proxy);
    disk.fill();

    let full = step_with(&mut agent, "second");
    assert!(full.prompt.extends(&before.prompt) && full.prompt.contains(&large("second")));
    assert_reported(&proxy, "No space left on device");
    assert_reported(&proxy, "ledger rows cannot be written");

    disk.free();
    let after = step_with(&mut agent, "third");
    assert!(after.prompt.extends(&full.prompt) && !after.prompt.contains(&large("third")));
    assert_healthy(&proxy);
    assert_billed_truly(&proxy);
}

#[test]
#[ignore = "mounts a file system"]
fn a_start_on_a_full_disk_replays_the_stored_edits() {
    let proxy = Proxy::with_config(SPILLING);
    let disk = Disk::under(&proxy);
    let (mut agent, before) = agent_with_a_spill(&proxy);
    disk.fill();
    proxy.restart();
    assert!(
        step_with(&mut agent, "second")
            .prompt
            .extends(&before.prompt)
    );
    assert_reported(&proxy, "No space left on device");
}

#[test]
#[ignore = "mounts a file system"]
fn a_folder_that_turns_read_only_keeps_the_edits_in_force() {
    let proxy = Proxy::with_config(SPILLING);
    let disk = Disk::under(&proxy);
    let (mut agent, before) = agent_with_a_spill(&proxy);
    disk.cover_read_only();

    let frozen = step_with(&mut agent, "second");
    assert!(frozen.prompt.extends(&before.prompt) && frozen.prompt.contains(&large("second")));
    assert_reported(&proxy, "Read-only file system");

    assert!(disk.unmount());
    let after = step_with(&mut agent, "third");
    assert!(after.prompt.extends(&frozen.prompt) && !after.prompt.contains(&large("third")));
    assert_healthy(&proxy);
}

#[test]
#[ignore = "mounts a file system"]
fn a_start_on_a_read_only_folder_forwards_requests_as_they_are() {
    let proxy = Proxy::with_config(SPILLING);
    let disk = Disk::under(&proxy);
    disk.cover_read_only();
    proxy.restart();
    let mut agent = proxy.agent(SimApi::Anthropic);
    assert_eq!(
        step_with(&mut agent, "first").request.body,
        agent.conversation.request().body
    );
    assert_reported(&proxy, "Read-only file system");
}
