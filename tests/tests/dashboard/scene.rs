//! Simulated work, with something for every part of the dashboard.

use longhaul_sim::{Fault, ModelAnswer, RequestPurpose, SimApi, SimClient, ToolOutput, WorkScript};
use longhaul_tests::{Agent, Postgres, Proxy, Setup, lines};
use serde_json::json;

/// It would set `window.ran`, were it taken for HTML.
pub const MARKUP: &str = "<img src=x onerror=window.ran=1><script>window.ran=1</script>";

/// Two pixels by one.
const PICTURE: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAIAAAABCAAAAADRSSBWAAAAC0lEQVR4nGNg+A8AAQIBAEK+vGgAAAAASUVORK5CYII=";
const NIGHT: u64 = 20 * 3600;

pub fn week() -> Proxy {
    let proxy = Proxy::with_config("machine = 'laptop'\ncompact.limit_tokens = 80000");
    let start = |api, user_agent: &str, project: &str| {
        proxy.advance(NIGHT);
        let mut conversation = SimClient::new(api);
        conversation.system = format!(
            "You are a coding agent.\nWorking directory: /work/{project}\nThe time is 09:00."
        );
        conversation
            .headers
            .push(("user-agent".into(), user_agent.into()));
        Agent::new(&proxy, conversation)
    };
    let script = |seed| WorkScript::new(seed).starting_at(proxy.provider.now());

    start(SimApi::Responses, "codex_exec/0.177.3", "billing").play(script(2).take(40));
    start(SimApi::Gemini, "GeminiCLI-tui/0.72.0", "search").play(script(3).take(30));

    let mut with_clock = start(SimApi::Anthropic, "opencode/1.19.5", "shop");
    with_clock.conversation.model = "claude-sonnet-4-6".into();
    for (number, step) in script(4).without_pauses().take(40).enumerate() {
        let system = &mut with_clock.conversation.system;
        system.replace_range(system.len() - 3.., &format!("{:02}.", number / 8 * 5));
        with_clock.step(&step);
    }

    let mut marked_up = start(SimApi::Chat, "pi (linux)", "website");
    marked_up.user(&format!("Why does {MARKUP} show?"));
    marked_up.shell("curl localhost/page", format!("{MARKUP}\n").repeat(30));
    marked_up.view();

    let mut long = start(SimApi::Anthropic, "claude-cli/2.1.358", "shop");
    let mut steps = script(7);
    long.play(steps.by_ref().take(90));
    proxy.settle();
    proxy.cli(&["compact", "last"]).success();
    long.play(steps.take(70));
    long.shell("cat build.log", lines("build", 60_000));
    long.view();
    proxy
}

/// Short jobs on a subscription under a holdout. The last one was edited, read a log twice, and has had a quiz.
pub fn trial() -> Proxy {
    let proxy = Proxy::with_config("holdout.share = 0.5\nspill.above_bytes = 4096");
    let say = |name: &str, value: String| {
        proxy
            .provider
            .reply_with_header(&format!("anthropic-ratelimit-unified-{name}"), &value)
    };
    say("5h-reset", (proxy.provider.now() + 4 * 3600).to_string());
    say("7d-utilization", "0.125".into());
    for job in 0.. {
        say("5h-utilization", format!("0.{}", 50 + job));
        let mut conversation = SimClient::new(SimApi::Anthropic);
        let log = lines(&format!("job{job}"), 9000);
        conversation
            .headers
            .push(("authorization".into(), "Bearer sk-ant-oat01-dummy".into()));
        conversation.user(format!("Do job {job}."));
        let mut agent = Agent::new(&proxy, conversation);
        agent.shell("cat build.log", log.as_str());
        agent.shell("cat build.log", log.as_str());
        if !agent.next_turn("Thanks.").prompt.contains(&log) && job >= 5 {
            break;
        }
    }
    let reply = serde_json::json!([{"question": MARKUP, "expected": "No", "number": 1, "answer": "Yes", "correct": false}]);
    proxy
        .provider
        .set_model(move |_| ModelAnswer::text(reply.to_string()));
    proxy.settle();
    proxy
        .cli(&["quiz", "last", "--yes", "--key-variable", "HOME"])
        .success();
    proxy
}

/// All that goes wrong, under more conversations than a page lists.
pub fn bad_day(database: &Postgres) -> Proxy {
    let settings = "budget.daily_usd = 100\nbudget.conversation_usd = 0.5\n\
                    compact.enabled = false\ncompact.limit_tokens = 30000\nprune.keep_recent_tokens = 4000";
    let proxy = Setup::config(settings)
        .env("LONGHAUL_STORE", &database.url())
        .env("TZ", "IST-5:30")
        .start();
    let start = |api, words: &str, headers: &[(&str, &str)]| {
        let mut conversation = SimClient::new(api);
        let folder = "a-folder-with-a-long-name/".repeat(8);
        conversation.system += &format!("\nWorking directory: /work/{folder}checkout");
        conversation.user(words);
        conversation.headers.extend(
            headers
                .iter()
                .map(|(name, value)| (name.to_string(), value.to_string())),
        );
        Agent::new(&proxy, conversation)
    };
    let work = |agent: &mut Agent, label: &str, bytes| {
        agent.ask(ModelAnswer::call(
            "bash",
            json!({"command": format!("make {label}")}),
        ));
        agent.conversation.results([lines(label, bytes)]);
    };
    let break_cache = |agent: &mut Agent, pause| {
        ["one", "two"]
            .into_iter()
            .for_each(|label| work(agent, label, 15_000));
        proxy.advance(pause);
        agent.conversation.system += "\nHurry.";
        work(agent, "three", 100);
    };

    let session = ("x-claude-code-session-id", "s1");
    let mut main = start(
        SimApi::Anthropic,
        "Mend the checkout.",
        &[session, ("authorization", "Bearer sk-ant-oat01-dummy")],
    );
    main.conversation.model = "claude-sonnet-4-6".into();
    main.next_turn("Refunds go back to the card.");
    main.conversation.headers.pop();
    break_cache(&mut main, 4000);
    proxy.provider.fail_next(
        RequestPurpose::Step,
        Fault::error(SimApi::Anthropic, 529, "Overloaded"),
    );
    assert_eq!(main.send().status, 529);
    work(
        &mut start(
            SimApi::Anthropic,
            "Read the logs.",
            &[session, ("x-claude-code-agent-id", "a1")],
        ),
        "logs",
        100,
    );

    let mut looking = start(SimApi::Anthropic, "Look at the page.", &[]);
    looking.read(
        "page.png",
        ToolOutput {
            images: vec![PICTURE.into()],
            ..ToolOutput::from("An image.")
        },
    );
    (0..10).for_each(|number| work(&mut looking, &format!("page{number}"), 12_000));

    let mut unpriced = start(SimApi::Chat, "Try the small model.", &[]);
    unpriced.conversation.model = "home-made".into();
    work(&mut unpriced, "small", 100);

    break_cache(&mut start(SimApi::Anthropic, "Keep this quiet.", &[]), 0);
    proxy.settle();
    proxy.cli(&["forget", "last"]).success();
    (0..100).for_each(|number| {
        work(
            &mut start(SimApi::Chat, &format!("Errand {number}."), &[]),
            "errand",
            100,
        )
    });
    proxy
}

/// A conversation that the harness has compacted and that has got passages back, beside an imported one. The day
/// after, no call has come yet.
pub fn long_memory() -> Proxy {
    let proxy = Proxy::with_config(
        "compact.limit_tokens = 60000\ncompact.user_words_share = 0.01\nspill.above_bytes = 4096",
    );
    proxy
        .provider
        .reply_with_header("anthropic-ratelimit-unified-7d-utilization", "0.4");
    let mut conversation = SimClient::new(SimApi::Anthropic);
    conversation
        .headers
        .push(("authorization".into(), "Bearer sk-ant-oat01-dummy".into()));
    conversation
        .headers
        .push(("x-claude-code-session-id".into(), "s1".into()));
    conversation.user("Import the animals.");
    let mut agent = Agent::new(&proxy, conversation);
    let remark = "The zebra importer failed because its locale was unset.";
    agent.ask(ModelAnswer {
        text: remark.into(),
        ..ModelAnswer::call("bash", json!({"command": "make"}))
    });
    agent.conversation.results(["ok"]);
    agent.next_turn("Carry on.");
    for number in 0..40 {
        agent
            .conversation
            .assistant(ModelAnswer::text(lines(&format!("part{number}"), 6000)));
        agent.user(&format!(
            "Take part {number} through its stages, as with each of the parts that came before it."
        ));
    }
    agent.next_turn("Your task is to create a detailed summary of the conversation so far. Respond with text only.");
    agent.ask(ModelAnswer::text("Forty parts went through."));
    agent.conversation.messages.clear();
    agent.user(
        "This session is being continued from a previous conversation. Forty parts went through.",
    );
    agent.shell(
        &format!(
            "cat /work/{}importers/zebra.log",
            "a-folder-with-a-long-name/".repeat(4)
        ),
        lines("log", 90_000),
    );
    agent.ask(ModelAnswer::text("All parts are through."));
    proxy.settle();
    agent.user("Why did the zebra importer fail?");
    agent.view();

    let at = proxy.provider.now() - 3600;
    let log = [
        json!({"model": "claude-sonnet-4-6", "session": "logged"}),
        json!({"role": "user", "at": at, "text": "Feed the okapi."}),
        json!({"role": "assistant", "at": at, "text": "Done.", "usage": {"input": 100_000}}),
    ];
    std::fs::write(
        proxy.home().join("log.jsonl"),
        log.map(|line| format!("{line}\n")).concat(),
    )
    .unwrap();
    proxy
        .cli(&["import", "--paid-by", "api", "log.jsonl"])
        .success();
    proxy.advance(30 * 3600);
    proxy
}
