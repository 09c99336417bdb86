use std::fs;
use std::path::Path;

use longhaul_config::{Config, ConfigError, Flags, KEYS, Policy, Preset, Source, SummaryMethod};

fn load(
    folder: &Path,
    text: &str,
    variables: &[(&str, &str)],
    flags: Flags,
) -> Result<Config, ConfigError> {
    let path = folder.join("config.toml");
    fs::write(&path, text).unwrap();
    let variables = variables
        .iter()
        .map(|(name, value)| (name.to_string(), value.to_string()));
    Config::load(
        &Flags {
            config: Some(path),
            ..flags
        },
        variables,
    )
}

fn refusal(text: &str) -> String {
    Config::from_toml(text).unwrap_err().to_string()
}

#[test]
fn defaults_need_no_file() {
    let config = Config::default();
    assert_eq!(config.listen.to_string(), "127.0.0.1:7811");
    assert!(config.data_dir.is_absolute());
    assert_eq!(config.spill_folder(), config.data_dir.join("spill"));
    assert_eq!(config.limits.body_bytes, 256 << 20);
    assert_eq!(config.policy("anthropic", "any"), Policy::default());
    assert_eq!(Policy::default().preset, Preset::default());
    assert_eq!(Policy::default().compact.method, SummaryMethod::Auto);
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let text = "listen = '127.0.0.1:1'\npreset = 'careful'\nspill_dir = 'out'\n";
    let variables = [
        ("LONGHAUL_LISTEN", "127.0.0.1:2"),
        ("LONGHAUL_PRESET", "thrifty"),
        ("LONGHAUL_PRUNE_EXCLUDE_TOOLS", "a, b"),
    ];
    let flags = Flags {
        listen: "127.0.0.1:3".parse().ok(),
        keep_warm: true,
        ..Flags::default()
    };
    let config = load(folder.path(), text, &variables, flags).unwrap();

    let policy = config.policy("openai", "gpt");
    assert_eq!(
        (config.listen.port(), policy.preset, policy.cache.keep_warm),
        (3, Preset::Thrifty, true)
    );
    assert_eq!(policy.prune.exclude_tools, ["a", "b"]);
    assert_eq!(config.spill_folder(), folder.path().join("out"));

    let source = |name: &str| {
        config
            .settings()
            .iter()
            .find(|setting| setting.name() == name)
            .unwrap()
            .source
            .clone()
    };
    assert_eq!(source("listen"), Source::Flag("--listen".into()));
    assert_eq!(source("preset"), Source::Variable("LONGHAUL_PRESET".into()));
    assert_eq!(
        source("spill_dir"),
        Source::File {
            path: folder.path().join("config.toml"),
            line: 3
        }
    );
    assert_eq!(source("observe"), Source::Default);
}

#[test]
fn the_most_specific_section_wins_key_by_key() {
    let config = Config::from_toml(
        r#"
        prune.floor_tokens = 1
        upstreams.local = { url = "http://localhost:8080/", preset = "careful", prune.floor_tokens = 2 }
        models."a*" = { window = 5000, prune.floor_tokens = 3, prices = { input = 1, output = 2.5 } }
        models."ab*" = { window = 6000 }
        models."ab" = { window = 7000, prices.input = 9 }
        "#,
    )
    .unwrap();
    let floor = |upstream, model| config.policy(upstream, model).prune.floor_tokens.unwrap();
    assert_eq!(
        [
            floor("openai", "z"),
            floor("local", "z"),
            floor("local", "abc")
        ],
        [1, 2, 3]
    );
    assert_eq!(config.policy("local", "abc").preset, Preset::Careful);
    assert_eq!(
        ["z", "ax", "abc", "ab"].map(|name| config.model(name).window),
        [None, Some(5000), Some(6000), Some(7000)]
    );
    assert_eq!(
        config
            .model("ab")
            .prices
            .map(|prices| (prices.input, prices.output)),
        Some((9.0, 2.5))
    );
    assert_eq!(
        config.upstreams["local"].url.as_deref(),
        Some("http://localhost:8080")
    );
}

#[test]
fn a_mistake_gives_its_line_and_a_way_out() {
    for (text, advice) in [
        ("\nlisen = 'x'", "did you mean `listen`?"),
        (
            "[cache]\nkeepwarm = true",
            "did you mean `cache.keep_warm`?",
        ),
        ("\n[cahce]\nkeep_warm = true", "did you mean `cache`?"),
        ("\nkeep_warm = true", "belongs under [cache]"),
        (
            "[cache]\npreset = 'careful'",
            "belongs at the top of the file",
        ),
        ("\npreset = 'thrify'", "did you mean `thrifty`?"),
        ("\nobserve = 'true'", "write true"),
        ("[spill]\nabove_bytes = 100", "from 2048"),
        ("[budget]\nwarn_at = nan", "from 0 to 1"),
        ("\nspill = false", "such as `spill.enabled`"),
        ("\n[models.gpt-5.5]\nwindow = 9000", r#"[models."gpt-5.5"]"#),
        ("\n[models.'a*b']", "may only come last"),
        ("\n[models.x]\nprices.input = 1", "missing field `output`"),
        ("\n[upstreams.v1beta]\nurl = 'http://x'", "already a route"),
        (
            "\n[upstreams._longhaul]\nurl = 'http://x'",
            "cannot name an upstream",
        ),
        ("\n[upstreams.mine]", "needs a `url`"),
        ("[upstreams]\nmine = 'http://x'", "expected a section"),
        ("\npreset = careful", "not valid TOML"),
    ] {
        let message = refusal(text);
        assert!(
            message.starts_with("config.toml, line 2: ") && message.contains(advice),
            "{text}: {message}"
        );
    }
}

#[test]
fn a_built_in_upstream_needs_no_url() {
    let config = Config::from_toml("[upstreams.anthropic]\nsubscription = true").unwrap();
    assert_eq!(config.upstreams["anthropic"].subscription, Some(true));
}

#[test]
fn a_wrong_variable_is_named_and_a_foreign_one_ignored() {
    let folder = tempfile::tempdir().unwrap();
    let with = |name, value| load(folder.path(), "", &[(name, value)], Flags::default());
    assert!(
        with("LONGHAUL_OBSERVE", "maybe")
            .unwrap_err()
            .to_string()
            .starts_with("LONGHAUL_OBSERVE: ")
    );
    assert!(
        with("LONGHAUL_LISEN", "x")
            .unwrap_err()
            .to_string()
            .contains("`LONGHAUL_LISTEN`")
    );
    assert!(with("LONGHAUL_TEST_DATABASE", "x").is_ok());
    assert!(with("LONGHAUL_LISTEN", "").is_ok());
}

#[test]
fn a_named_file_must_exist() {
    let variables = [(
        "LONGHAUL_CONFIG".to_owned(),
        "/no/such/file.toml".to_owned(),
    )];
    let message = Config::load(&Flags::default(), variables.into_iter())
        .unwrap_err()
        .to_string();
    assert!(
        message.starts_with("/no/such/file.toml: cannot be read"),
        "{message}"
    );
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    assert_eq!(
        Config::from_toml("\u{feff}observe = true\r\n\r\n[history]\r\nretention_days = 7\r\n")
            .unwrap()
            .history
            .retention_days,
        7
    );
    assert!(refusal("\u{feff}observe = true\r\n\r\nlisen = 1\r\n").contains("line 3"));
}

#[test]
fn credentials_are_never_shown() {
    for text in [
        "store = 'postgres://me:hunter2@db/x'",
        "store = 'postgres://me:12/hunter2@db/x'",
        "store = 'postgres://db/x?password=hunter2'",
        "store = 'mysql://me:hunter2@db/x'",
        "store = 'postgres://me:hunter2@db/x",
        "upstream = 'https://me:hunter2@gateway'",
        "budget.webhook = 'https://chat.example/hooks/hunter2'",
    ] {
        let shown = format!("{:?}", Config::from_toml(text));
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn the_manual_lists_every_key_with_its_default() {
    let manual = include_str!("../../docs/settings.md");
    let rows = manual
        .lines()
        .filter(|line| line.starts_with("| `"))
        .map(|line| {
            let cells: Vec<_> = line.split('|').map(str::trim).collect();
            (
                cells[1].trim_matches('`'),
                cells[2]
                    .strip_prefix('`')
                    .and_then(|cell| cell.strip_suffix('`')),
            )
        });
    let keys = KEYS
        .iter()
        .map(|key| (key.name, key.default.filter(|text| !text.is_empty())));
    assert_eq!(rows.collect::<Vec<_>>(), keys.collect::<Vec<_>>());

    let example = manual
        .split("```")
        .nth(1)
        .unwrap()
        .trim_start_matches("toml");
    assert_eq!(
        Config::from_toml(example)
            .unwrap()
            .policy("local", "claude-opus-5")
            .preset,
        Preset::Thrifty
    );
}
