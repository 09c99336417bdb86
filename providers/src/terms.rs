//! Text as the terms by which it is found. The store's index and the planner both split it here, so they agree.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::hash;

/// A longer word is its start and its hash.
const LONGEST_TERM: usize = 64;
/// A longer word is encoded data, and has no parts worth finding.
const LONGEST_NAME: usize = 200;
/// Articles and prepositions that Arabic and Hebrew write onto the next word.
const PREFIXES: [&str; 13] = [
    "وال", "بال", "كال", "فال", "لل", "ال", "וה", "ה", "ו", "ב", "ל", "מ", "ש",
];
const KOREAN_PARTICLES: [&str; 17] = [
    "에서", "으로", "에게", "부터", "까지", "은", "는", "이", "가", "을", "를", "에", "의", "도",
    "로", "과", "와",
];

#[derive(Clone, Copy, PartialEq)]
enum Script {
    /// Its words stand apart.
    Spaced,
    Han,
    Hiragana,
    Katakana,
    Hangul,
    /// Thai, Lao, Burmese and Khmer.
    SoutheastAsian,
}

fn script(letter: char) -> Option<Script> {
    Some(match letter {
        _ if !letter.is_alphanumeric() => return None,
        '\0'..'\u{0e00}' => Script::Spaced,
        '\u{0e00}'..='\u{0eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' => {
            Script::SoutheastAsian
        }
        '\u{1100}'..='\u{11ff}' | '\u{3130}'..='\u{318f}' | '\u{ac00}'..='\u{d7ff}' => {
            Script::Hangul
        }
        '\u{3040}'..='\u{309f}' => Script::Hiragana,
        '\u{30a0}'..='\u{30ff}' | '\u{ff66}'..='\u{ff9f}' => Script::Katakana,
        '\u{2e80}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}' => {
            Script::Han
        }
        _ => Script::Spaced,
    })
}

/// Each run of letters and digits in one script, after its offset.
fn runs(text: &str) -> impl Iterator<Item = (usize, &str, Script)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (skipped, kind) = text[end..]
            .char_indices()
            .find_map(|(at, letter)| Some((at, script(letter)?)))?;
        let start = end + skipped;
        let goes_on = |letter: char| {
            if letter.is_ascii() {
                kind == Script::Spaced && letter.is_ascii_alphanumeric()
            } else {
                script(letter) == Some(kind) || is_combining_mark(letter)
            }
        };
        end = text[start..]
            .find(|letter| !goes_on(letter))
            .map_or(text.len(), |length| start + length);
        Some((start, &text[start..end], kind))
    })
}

/// In lower case, without accents or vowel points, and in one form however it was composed. It never holds `ß`.
fn folded(word: &str) -> Cow<'_, str> {
    if word.is_ascii() {
        let has_capitals = word.bytes().any(|byte| byte.is_ascii_uppercase());
        return if has_capitals {
            word.to_ascii_lowercase().into()
        } else {
            word.into()
        };
    }
    let mut plain = String::new();
    for letter in word.nfkd().flat_map(char::to_lowercase) {
        match letter {
            '\u{0300}'..='\u{036f}'
            | '\u{0591}'..='\u{05c7}'
            | '\u{064b}'..='\u{065f}'
            | '\u{0640}' => {}
            '\u{fe00}'..='\u{fe0f}' | '\u{20d0}'..='\u{20ff}' => {}
            'ß' => plain.push_str("ss"),
            'æ' => plain.push_str("ae"),
            'œ' => plain.push_str("oe"),
            'ø' => plain.push('o'),
            'ł' => plain.push('l'),
            'đ' => plain.push('d'),
            'ı' => plain.push('i'),
            'ς' => plain.push('σ'),
            _ if letter.is_alphanumeric() || is_combining_mark(letter) => plain.push(letter),
            _ => {}
        }
    }
    plain.nfc().collect::<String>().into()
}

fn term(word: &str) -> Cow<'_, str> {
    let word = folded(word);
    if word.len() <= LONGEST_TERM {
        return word;
    }
    format!(
        "{}{:016x}",
        &word[..word.floor_char_boundary(LONGEST_TERM - 16)],
        hash(word.as_bytes())
    )
    .into()
}

/// The words of a name such as `parseHTTPHeader`. Any other word has none.
fn parts(name: &str) -> Vec<&str> {
    let bytes = name.as_bytes();
    if bytes.len() > LONGEST_NAME || !bytes.iter().skip(1).any(u8::is_ascii_uppercase) {
        return Vec::new();
    }
    let starts_part = |&at: &usize| {
        let leads_small_letters = bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase);
        bytes[at].is_ascii_uppercase()
            && (!bytes[at - 1].is_ascii_uppercase() || leads_small_letters)
    };
    let bounds = Vec::from_iter(
        [0].into_iter()
            .chain((1..bytes.len()).filter(starts_part))
            .chain([bytes.len()]),
    );
    let count = bounds.len() - 1;
    // Encoded data changes case at almost every letter, and has digits within its parts.
    let has_inner_digit = bytes
        .windows(2)
        .any(|pair| pair[0].is_ascii_digit() && pair[1].is_ascii_lowercase());
    if count == 1
        || count > 2 && bytes.len() < 3 * count
        || has_inner_digit && bytes.len() < 5 * count
    {
        return Vec::new();
    }
    bounds
        .windows(2)
        .map(|bounds| &name[bounds[0]..bounds[1]])
        .collect()
}

fn without_prefix(word: &str) -> Option<&str> {
    if word.is_ascii() {
        return None;
    }
    PREFIXES
        .iter()
        .filter_map(|prefix| word.strip_prefix(prefix))
        .find(|rest| rest.chars().count() >= 3)
}

/// Visits each term by which `text` can be found, with its offset. Where words do not stand apart, or take particles,
/// the terms are single letters and pairs of them.
pub fn each_in(text: &str, mut visit: impl FnMut(usize, &str)) {
    for (start, run, script) in runs(text) {
        if script == Script::Spaced {
            let whole = term(run);
            let forms = [&*whole].into_iter().chain(without_prefix(&whole));
            for form in forms.filter(|form| !form.is_empty()) {
                visit(start, form);
            }
            for part in parts(run) {
                visit(start, &term(part));
            }
            continue;
        }
        let letters = folded(run);
        let bounds = Vec::from_iter(
            letters
                .char_indices()
                .map(|(at, _)| at)
                .chain([letters.len()]),
        );
        for term in bounds.windows(2).chain(bounds.windows(3)) {
            visit(
                start + run.floor_char_boundary(term[0]),
                &letters[term[0]..term[term.len() - 1]],
            );
        }
    }
}

/// The terms that a text must have to hold the words of `query`, in order.
pub fn required(query: &str) -> Vec<String> {
    of_query(query, false)
}

/// Those, and the parts of names and all pairs of letters, for a search that weighs what it finds.
pub fn hinted(query: &str) -> Vec<String> {
    of_query(query, true)
}

fn of_query(query: &str, is_loose: bool) -> Vec<String> {
    // Beside other scripts, hiragana spells endings and particles.
    let is_all_hiragana = runs(query).all(|(.., script)| script == Script::Hiragana);
    let mut terms = Vec::new();
    for (_, run, script) in
        runs(query).filter(|(.., script)| *script != Script::Hiragana || is_all_hiragana)
    {
        if script == Script::Spaced {
            terms.push(term(run).into_owned());
            if is_loose {
                terms.extend(parts(run).into_iter().map(|part| term(part).into_owned()));
            }
            continue;
        }
        let run = folded(run);
        let mut stems = KOREAN_PARTICLES
            .iter()
            .filter_map(|particle| run.strip_suffix(particle));
        let letters = Vec::from_iter(
            stems
                .find(|stem| stem.chars().count() >= 2)
                .unwrap_or(&run)
                .chars(),
        );
        if is_loose && letters.len() > 1 {
            terms.extend(letters.windows(2).map(String::from_iter));
        } else {
            // An odd last letter alone would match almost anywhere.
            let starts = (0..letters.len())
                .step_by(2)
                .map(|start| start.min(letters.len().saturating_sub(2)));
            terms.extend(starts.map(|start| String::from_iter(letters[start..].iter().take(2))));
        }
    }
    terms.retain(|term| !term.is_empty());
    terms
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(text: &str, query: &str) -> bool {
        let mut terms = Vec::new();
        each_in(text, |at, term| {
            terms.push((text.is_char_boundary(at), term.to_owned()))
        });
        !required(query).is_empty()
            && required(query)
                .into_iter()
                .all(|term| terms.contains(&(true, term)))
    }

    #[test]
    fn a_word_is_found_in_any_form_and_script_and_its_neighbour_is_not() {
        let long = "shouldReturnRefundToOriginalCardWhenTheOrderWasCancelledAfterShipping";
        for (text, found, missed) in [
            ("The office in Zürich", "ZURICH", "zuric"),
            ("re\u{301}sume\u{301}.pdf", "résumé", "sume"),
            ("Große Straße in Łódź", "strasse lodz", "strase"),
            ("ΟΔΟΣ ﬁle ＡＢＣ", "οδός file abc", "οδο"),
            ("환불은 원래 카드로", "환불을 카드", "불환"),
            (
                "\u{1112}\u{116a}\u{11ab}\u{1107}\u{116e}\u{11af}",
                "환불",
                "화불",
            ),
            ("返金はｶｰﾄﾞに戻します", "カードの返金", "金返"),
            ("退款的方法是用API处理", "退款方法 api", "法方"),
            ("คืนเงินเข้าบัตร", "เงิน", "นเค"),
            ("पैसे वापस कर दिए, धन्यवाद", "धन्यवाद", "यवाद"),
            ("قرأت بالكِتاب", "كتاب", "تاب"),
            ("בדקתי את ההחזר", "החזר", "זר"),
            ("parseHTTPHeader()", "http header", "parsehttp"),
            (long, long, &long.replace("Shipping", "Packing")),
        ] {
            assert!(holds(text, found) && !holds(text, missed), "{text}");
        }
    }
}
