//! What only the SQLite file can suffer.

use std::fs;
use std::path::Path;

use longhaul_store::*;

use crate::fixtures::*;

fn open(folder: &Path, access: Access) -> Result<Store> {
    Store::open(folder, None, access)
}

fn outsider(folder: &Path) -> rusqlite::Connection {
    rusqlite::Connection::open(folder.join("longhaul.db")).unwrap()
}

#[test]
fn a_command_creates_nothing() {
    let folder = tempfile::tempdir().unwrap();
    assert!(matches!(
        open(folder.path(), Access::Command),
        Err(StoreError::Missing(_))
    ));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_newer_store_is_refused_untouched() {
    let Fixture { folder, .. } = { Fixture::at(None) };
    outsider(folder.path())
        .execute_batch("PRAGMA user_version = 99")
        .unwrap();
    let before = fs::read(folder.path().join("longhaul.db")).unwrap();
    assert!(matches!(
        open(folder.path(), Access::Serve),
        Err(StoreError::Newer { found: 99, .. })
    ));
    assert!(before == fs::read(folder.path().join("longhaul.db")).unwrap());
}

#[test]
fn a_corrupt_file_is_set_aside_by_the_server_alone() {
    let folder = tempfile::tempdir().unwrap();
    let garbage = noise(1, 9000);
    fs::write(folder.path().join("longhaul.db"), &garbage).unwrap();
    assert!(matches!(
        open(folder.path(), Access::Command),
        Err(StoreError::Corrupt(_))
    ));
    let store = open(folder.path(), Access::Serve).unwrap();
    assert_eq!(
        fs::read_to_string(store.set_aside().unwrap()).unwrap(),
        garbage
    );
    assert_eq!(
        store
            .tenant("local")
            .unwrap()
            .commit(&commit(1, 1, None, 1))
            .unwrap(),
        None
    );
    assert_eq!(
        open(folder.path(), Access::Serve).unwrap().set_aside(),
        None
    );
}

#[test]
fn damage_that_a_query_meets_is_set_aside_at_the_next_start() {
    let Fixture { folder, .. } = { Fixture::at(None) };
    let select = "SELECT rootpage FROM sqlite_schema WHERE name = 'sqlite_autoindex_steps_1'";
    let page: u32 = outsider(folder.path())
        .query_row(select, [], |row| row.get(0))
        .unwrap();
    let mut bytes = fs::read(folder.path().join("longhaul.db")).unwrap();
    bytes[(page as usize - 1) * 4096..][..4096].fill(0xff);
    fs::write(folder.path().join("longhaul.db"), bytes).unwrap();
    let found = open(folder.path(), Access::Serve)
        .unwrap()
        .tenant("local")
        .unwrap()
        .steps(&[1]);
    assert!(matches!(found, Err(StoreError::Corrupt(_))));
    assert!(
        open(folder.path(), Access::Serve)
            .unwrap()
            .set_aside()
            .is_some()
    );
}

#[test]
fn a_locked_store_refuses_a_commit_and_still_answers_reads() {
    let fixture = Fixture::at(None);
    fixture.tenant.commit(&commit(1, 1, None, 1)).unwrap();
    let lock = outsider(fixture.folder.path());
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert!(matches!(
        fixture.tenant.commit(&commit(1, 2, Some(1), 2)),
        Err(StoreError::Busy)
    ));
    assert_eq!(fixture.tenant.steps(&[1, 2]).unwrap().len(), 1);
    drop(lock);
    assert_eq!(
        fixture.tenant.commit(&commit(1, 2, Some(1), 2)).unwrap(),
        None
    );
}

#[test]
fn a_deleted_folder_fails_the_check() {
    let fixture = Fixture::at(None);
    fixture.store.check().unwrap();
    fs::remove_dir_all(fixture.folder.path()).unwrap();
    assert!(fixture.store.check().is_err());
}

#[cfg(unix)]
#[test]
fn servers_that_start_together_share_one_private_store() {
    use std::os::unix::fs::PermissionsExt;
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("data");
    let tenants: Vec<Tenant> = std::thread::scope(|scope| {
        let start = || {
            open(&folder, Access::Serve)
                .unwrap()
                .tenant("local")
                .unwrap()
        };
        [(); 4]
            .map(|()| scope.spawn(start))
            .map(|server| server.join().unwrap())
            .into()
    });
    assert!(
        tenants
            .iter()
            .all(|tenant| tenant.content_name(b"x") == tenants[0].content_name(b"x"))
    );
    for path in fs::read_dir(&folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([folder.clone()])
    {
        assert_eq!(
            fs::metadata(&path).unwrap().permissions().mode() & 0o077,
            0,
            "{path:?}"
        );
    }
}
