//! Searching and paging the list of conversations, and the links between them.

use longhaul_sim::{SimApi, SimClient};
use longhaul_tests::{Agent, Proxy};
use serde_json::{Value, json};

use super::{assert_has, cli, list, work, work_steps};

fn start<'a>(proxy: &'a Proxy, words: &str, headers: &[(&str, &str)]) -> Agent<'a> {
    let mut conversation = SimClient::new(SimApi::Anthropic);
    conversation.system += "\nWorking directory: /work/Überweisung";
    conversation.user(words);
    conversation.headers.extend(
        headers
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string())),
    );
    let mut agent = Agent::new(proxy, conversation);
    work(&mut agent, "start", 100);
    agent
}

fn titles(proxy: &Proxy, query: &str) -> Vec<String> {
    let rows = proxy.api(&format!("conversations?{query}"));
    list(&rows)
        .iter()
        .map(|row| row["title"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn the_list_is_searched_and_paged_by_the_server() {
    let proxy = Proxy::start();
    let session = ("x-claude-code-session-id", "s1");
    let mut oldest = start(&proxy, "Fix the build.", &[session]);
    oldest.next_turn("Refunds go back to the card.");
    work(&mut oldest, "refund", 100);
    start(
        &proxy,
        "Read the logs.",
        &[session, ("x-claude-code-agent-id", "a1")],
    );
    ["First of 100% more.", "Second."]
        .into_iter()
        .for_each(|words| drop(start(&proxy, words, &[])));

    assert_eq!(
        titles(&proxy, "limit=2&offset=1"),
        ["First of 100% more.", "Read the logs."]
    );
    assert_eq!(
        titles(&proxy, "q=refund+card"),
        ["Read the logs.", "Fix the build."]
    );
    let found = proxy.api("conversations?q=refund+card&limit=1&offset=1");
    assert_eq!(
        [&found[0]["title"], &found[0]["said"]["speaker"]],
        ["Fix the build.", "user"]
    );
    assert_has(
        found[0]["said"]["excerpt"].as_str().unwrap(),
        &["Refunds go back"],
    );
    let id = found[0]["id"].as_str().unwrap();
    assert_eq!(
        titles(&proxy, &format!("q={}", &id[..8])),
        ["Read the logs.", "Fix the build."]
    );
    assert_eq!(titles(&proxy, "q=%C3%BCberw+CLAUDE+seco"), ["Second."]);
    assert_eq!(titles(&proxy, "q=%25"), ["First of 100% more."]);
    assert_eq!(titles(&proxy, "q=%22+OR+1%3D1+%00--"), [""; 0]);

    let children = &proxy.api(&format!("conversations/{id}"))["children"];
    assert_eq!(
        [&children[0]["title"], &children[1]],
        [&json!("Read the logs."), &Value::Null]
    );
    let child = format!("conversations/{}", children[0]["id"].as_str().unwrap());
    assert_eq!(proxy.api(&child)["ancestor"]["id"], id);
}

#[test]
fn what_names_a_forgotten_conversation_says_so() {
    let proxy = Proxy::start();
    let mut agent = start(&proxy, "Fix the build.", &[]);
    work_steps(&mut agent, 2, 9000);
    agent.conversation.system += " Hurry.";
    work(&mut agent, "changed", 100);
    let found = proxy.api("breaks")[0].clone();
    let pulse = proxy.api("pulse");
    assert_eq!(found["forgotten"], false);

    let id = found["conversation"].as_str().unwrap();
    cli(&proxy, &["forget", id]);
    assert_eq!(
        [
            &proxy.api("breaks")[0]["forgotten"],
            &proxy.api("cost?by=conversation")["rows"][0]["forgotten"]
        ],
        [true; 2]
    );
    assert_ne!(proxy.api("pulse")["removals"], pulse["removals"]);
    let reply = proxy.get(&format!("/_longhaul/api/conversations/{id}"));
    assert_eq!(reply.status, 404);
    assert_has(&reply.text(), &["was forgotten"]);
}

#[test]
fn families_stay_whole_on_their_page_and_stand_where_their_newest_member_does() {
    let proxy = Proxy::start();
    let session = ("x-claude-code-session-id", "s1");
    let mut parent = start(&proxy, "Parent.", &[session]);
    work(&mut parent, "more", 100);
    let mut children = Vec::new();
    for number in 0..3 {
        children.push(start(
            &proxy,
            &format!("Child {number}."),
            &[session, ("x-claude-code-agent-id", &number.to_string())],
        ));
        start(&proxy, &format!("Errand {number}."), &[]);
    }
    let family = ["Parent.", "Child 2.", "Child 1.", "Child 0."];
    assert_eq!(titles(&proxy, "order=family&limit=1&offset=1"), family);
    assert_eq!(
        titles(&proxy, "order=family&offset=2"),
        ["Errand 1.", "Errand 0."]
    );

    work(&mut children[0], "again", 100);
    assert_eq!(
        titles(&proxy, "order=family&limit=1"),
        ["Parent.", "Child 0.", "Child 2.", "Child 1."]
    );
    let rows = proxy.api("conversations?order=family&limit=2");
    assert_eq!(
        Vec::from_iter(list(&rows).iter().map(|row| &row["depth"])),
        [0, 1, 1, 1, 0]
    );
}

#[test]
fn a_project_and_a_word_that_was_said_find_a_conversation_and_the_best_match_comes_first() {
    let proxy = Proxy::start();
    let said = [
        ("shop", "Refund, refund, refund."),
        ("blog", "Refund it."),
        (
            "shop",
            &format!(
                "One refund, {}",
                "and much else that has nothing to do with it, ".repeat(9)
            ),
        ),
        ("shop", "Nothing of the kind."),
    ];
    for (number, (project, words)) in said.into_iter().enumerate() {
        let mut conversation = SimClient::new(SimApi::Anthropic);
        conversation.system += &format!("\nWorking directory: /work/{project}");
        conversation.user(format!("Task {number}."));
        let mut agent = Agent::new(&proxy, conversation);
        agent.next_turn(words);
        work(&mut agent, "start", 100);
    }
    assert_eq!(titles(&proxy, "q=shop+refunds"), ["Task 2.", "Task 0."]);
    assert_eq!(
        titles(&proxy, "q=refunds+SHOP&order=best"),
        ["Task 0.", "Task 2."]
    );
    assert_eq!(
        proxy.api("conversations?q=blog+refunds")[0]["said"]["excerpt"],
        "Refund it."
    );
}
