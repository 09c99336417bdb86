//! A switch of model and back. Harnesses spell their whole past anew for each model.

use std::fs;

use longhaul_sim::ModelAnswer;
use serde_json::json;

use crate::harness::Harness;
use crate::model::{Move, has_call, prose};
use crate::stage::{Stage, through_longhaul};

/// A GIF of one pixel.
const PIXEL: &[u8] =
    b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff!\xf9\x04\x01\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x01D\0;";

fn chapter(letter: char) -> String {
    format!("This is chapter {letter}.")
}

/// Works under the first model until there is a chapter, and then takes a step under each of the others.
fn keeps_its_chapters(harness: fn(&'static str) -> Harness, models: &[&'static str]) {
    let stage = Stage::new();
    stage.write("project/empty.txt", "");
    fs::write(stage.home().join("project/pixel.gif"), PIXEL).unwrap();
    let local = json!({"baseUrl": format!("{}/v1", stage.provider.url()), "api": "openai-completions", "apiKey": "dummy",
        "models": [{"id": "sighted", "input": ["text", "image"]}, {"id": "blind"}]});
    stage.write(
        ".pi/agent/models.json",
        json!({"providers": {"local": local}}),
    );
    let mut letters = 'a'..;
    stage.provider.set_summariser(move |prompt| {
        let progress = format!("## Progress\n{}", chapter(letters.next().unwrap()));
        ModelAnswer::text(
            ModelAnswer::summary(prompt)
                .text
                .replace("## Progress", &progress),
        )
    });
    let play = |model, resume, moves| {
        let mut command = harness(model).command("Read the logs.", resume);
        if harness(model) == Harness::Claude {
            command.splice(1..1, ["--model".to_owned(), model.to_owned()]);
        }
        stage.play(harness(model), &through_longhaul(command), moves);
    };

    let first = harness(models[0]);
    let step = |number| {
        Move::Say(ModelAnswer {
            text: prose(number, 4500),
            ..first.shell(&format!("cat part-{number}.log | head -n 5"))
        })
    };
    let oddities = [first.read("empty.txt"), first.read("pixel.gif")].map(Move::Say);
    play(
        models[0],
        false,
        oddities.into_iter().chain((0..45).map(step)).collect(),
    );
    let mut chapters = ('a'..='z').map(chapter);
    let newest = chapters
        .rfind(|chapter| stage.last_step().prompt.contains(chapter))
        .expect("no chapter was written");
    for model in &models[1..] {
        let earlier = stage.steps().len();
        play(
            model,
            true,
            vec![Move::Say(harness(model).shell("cat empty.txt"))],
        );
        for step in &stage.steps()[earlier..] {
            assert!(
                step.prompt.contains(&newest) && !has_call(&step.prompt, 0),
                "lost on {model}"
            );
        }
    }
    stage.assert_nothing_refused();
    assert_eq!(stage.api("conversations").as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "needs the harnesses"]
fn claude_keeps_its_chapters_from_opus_to_haiku_and_back() {
    keeps_its_chapters(
        |_| Harness::Claude,
        &["opus", "claude-haiku-4-5", "opus", "haiku", "opus"],
    );
}

#[test]
#[ignore = "needs the harnesses"]
fn claude_keeps_its_chapters_from_sonnet_to_opus_and_back() {
    keeps_its_chapters(
        |_| Harness::Claude,
        &["claude-sonnet-4-6", "opus", "claude-sonnet-4-6"],
    );
}

#[test]
#[ignore = "needs the harnesses"]
fn pi_keeps_its_chapters_from_haiku_to_each_api_and_back() {
    const HAIKU: &str = "anthropic/claude-haiku-4-5";
    let models = [
        HAIKU,
        "openai/gpt-5.5",
        HAIKU,
        "local/sighted",
        "local/blind",
        "google/gemini-3.8-flash",
        HAIKU,
    ];
    keeps_its_chapters(Harness::Pi, &models);
}
