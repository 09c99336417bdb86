//! The English words that tell nothing of a topic, and those that tell what a message is after.

use std::sync::LazyLock;

use longhaul_providers::terms;
use rustc_hash::FxHashSet;

/// Grammar, courtesy, and the words with which one asks about a conversation.
const FILLERS: &str = "a about after again ago agree agreed agreeing all alright also am an and answer answered any are \
    as ask asked asking at attempt be because been before being both but by called can could d decide decided did didn \
    do does doesn don each earlier exact exactly first for four from gave get give got had happen happened has have he \
    her here him his how i if in initial initially into is isn it its just kind let lets like ll m many me mention \
    mentioned more most much my name named need no not now of off ok okay on one only or originally other our out over \
    please proposal propose proposed re reason reasons recall remember remind replied reply report reported right s \
    said same say second settle settled she should so some still such suggest suggested t tell telling than thanks \
    that the their them then there these they thing things this those three to told too two up us ve very want was way \
    we well were what when where whether which while who why will with would yeah yes you your";

const ENDINGS: [&str; 9] = [
    "ations", "ation", "ings", "ing", "ies", "ied", "ed", "es", "s",
];

pub(crate) fn is_filler(term: &str) -> bool {
    static SET: LazyLock<FxHashSet<&str>> = LazyLock::new(|| FILLERS.split(' ').collect());
    SET.contains(term)
}

/// A rough stem. The store has stemmed properly to find a message, and this only weighs its paragraphs.
pub(crate) fn stem(term: &str) -> &str {
    let mut stems = ENDINGS
        .iter()
        .filter_map(|ending| term.strip_suffix(ending));
    let stem = stems.find(|stem| stem.len() >= 3).unwrap_or(term);
    match stem.as_bytes() {
        [_, _, .., one, last] if one == last && last.is_ascii_alphabetic() => {
            &stem[..stem.len() - 1]
        }
        [_, _, _, .., b'e' | b'y'] => &stem[..stem.len() - 1],
        _ => stem,
    }
}

/// Its words, each between spaces, so that a phrase is found whatever its case and punctuation.
pub(crate) fn spaced(text: &str) -> String {
    format!(" {} ", terms::required(text).join(" "))
}
