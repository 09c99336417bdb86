//! Searching and paging the list of conversations, and the links between them.

use longhaul_sim::{Api, Conversation};
use longhaul_tests::{Agent, Proxy};
use serde_json::{Value, json};

use super::{assert_has, cli, list, work, work_steps};

fn start<'a>(proxy: &'a Proxy, words: &str, headers: &[(&str, &str)]) -> Agent<'a> {
    let mut conversation = Conversation::new(Api::Anthropic);
    conversation.system += "\nWorking directory: /work/Überweisung";
    conversation.user(words);
    conversation.headers.extend(headers.iter().map(|(name, value)| (name.to_string(), value.to_string())));
    let mut agent = Agent::new(proxy, conversation);
    work(&mut agent, "start", 100);
    agent
}

fn titles(proxy: &Proxy, query: &str) -> Vec<String> {
    let rows = proxy.api(&format!("conversations?{query}"));
    list(&rows).iter().map(|row| row["title"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_list_is_searched_and_paged_by_the_server() {
    let proxy = Proxy::start();
    let session = ("x-claude-code-session-id", "s1");
    let mut oldest = start(&proxy, "Fix the build.", &[session]);
    oldest.next_turn("Refunds go back to the card.");
    work(&mut oldest, "refund", 100);
    start(&proxy, "Read the logs.", &[session, ("x-claude-code-agent-id", "a1")]);
    ["First of 100% more.", "Second."].into_iter().for_each(|words| drop(start(&proxy, words, &[])));

    assert_eq!(titles(&proxy, "limit=2&offset=1"), ["First of 100% more.", "Read the logs."]);
    assert_eq!(titles(&proxy, "q=refund+card"), ["Read the logs.", "Fix the build."]);
    let found = proxy.api("conversations?q=refund+card&limit=1&offset=1");
    assert_eq!([&found[0]["title"], &found[0]["said"]["speaker"]], ["Fix the build.", "user"]);
    assert_has(found[0]["said"]["excerpt"].as_str().unwrap(), &["Refunds go back"]);
    let id = found[0]["id"].as_str().unwrap();
    assert_eq!(titles(&proxy, &format!("q={}", &id[..8])), ["Read the logs.", "Fix the build."]);
    assert_eq!(titles(&proxy, "q=%C3%BCberw+CLAUDE+seco"), ["Second."]);
    assert_eq!(titles(&proxy, "q=%25"), ["First of 100% more."]);
    assert_eq!(titles(&proxy, "q=%22+OR+1%3D1+%00--"), [""; 0]);

    let children = &proxy.api(&format!("conversations/{id}"))["children"];
    assert_eq!([&children[0]["title"], &children[1]], [&json!("Read the logs."), &Value::Null]);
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
    let (found, pulse) = (proxy.api("breaks")[0].clone(), proxy.api("pulse"));
    assert_eq!(found["forgotten"], false);

    let id = found["conversation"].as_str().unwrap();
    cli(&proxy, &["forget", id]);
    assert_eq!(
        [&proxy.api("breaks")[0]["forgotten"], &proxy.api("cost?by=conversation")["rows"][0]["forgotten"]],
        [true; 2]
    );
    assert_ne!(proxy.api("pulse")["removals"], pulse["removals"]);
    let reply = proxy.get(&format!("/_longhaul/api/conversations/{id}"));
    assert_eq!(reply.status, 404);
    assert_has(&reply.text(), &["was forgotten"]);
}
