use longhaul_store::*;

use crate::fixtures::*;

#[test]
fn replicas_that_start_together_migrate_once() {
    let (folder, url) = (tempfile::tempdir().unwrap(), fresh_database());
    let open = |access| Store::open(folder.path(), url.as_deref(), access);
    assert!(matches!(open(Access::Command), Err(StoreError::Missing(_))));
    let names = std::thread::scope(|scope| {
        let start = || {
            open(Access::Serve)
                .unwrap()
                .tenant("local")
                .unwrap()
                .content_name(b"x")
        };
        [(); 6]
            .map(|()| scope.spawn(start))
            .map(|server| server.join().unwrap())
    });
    assert!(names.iter().all(|name| *name == names[0]));
}

#[test]
fn an_error_about_the_url_never_holds_its_password() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    for (options, cause) in [
        ("", closed.to_string().as_str()),
        ("?sslmode=maybe", "sslmode must be"),
        ("?colour=red", "colour"),
        ("?sslrootcert=/no/such.pem", "/no/such.pem"),
        ("?sslrootcert=Cargo.toml", "has no certificate"),
    ] {
        let url = format!("postgres://me:hunter22@{closed}/db{options}");
        let error = Store::open("unused".as_ref(), Some(&url), Access::Serve)
            .err()
            .unwrap()
            .to_string();
        assert!(
            error.contains(cause) && !error.contains("hunter22"),
            "{error}"
        );
    }
}

#[test]
fn a_token_is_known_by_its_hash_until_it_is_revoked() {
    let Fixture {
        store,
        folder: _folder,
        ..
    } = Fixture::new();
    let hash = TokenHash::of(
        &store
            .create_token("red", TokenRole::Admin, "laptop", 5.0)
            .unwrap(),
    );
    let token = store.token(hash).unwrap().unwrap();
    assert_eq!(
        (token.tenant.as_str(), token.role, token.revoked_at),
        ("red", TokenRole::Admin, None)
    );
    assert_eq!(store.token(TokenHash::of("lh_guess")).unwrap(), None);
    store.revoke_token(hash, 6.0).unwrap();
    assert_eq!(
        store.tokens().unwrap(),
        [Token {
            revoked_at: Some(6.0),
            ..token
        }]
    );
}
