//! The imaginary code base that a script works on, and what its tools print.

use fastrand::Rng;

const AREAS: [&str; 5] = ["billing", "catalog", "checkout", "shipping", "accounts"];
const NOUNS: [&str; 12] = [
    "order", "invoice", "basket", "refund", "coupon", "parcel", "address", "ledger", "stock",
    "price", "tax", "customer",
];
const VERBS: [&str; 10] = [
    "load", "apply", "merge", "check", "round", "split", "reserve", "settle", "format", "sync",
];

pub fn pick<'a>(rng: &mut Rng, words: &[&'a str]) -> &'a str {
    words[rng.usize(..words.len())]
}

#[derive(Clone)]
pub struct ScriptProject {
    files: Vec<ProjectFile>,
}

#[derive(Clone)]
struct ProjectFile {
    path: String,
    functions: Vec<String>,
    lines: Vec<String>,
}

impl ScriptProject {
    pub fn new(rng: &mut Rng) -> Self {
        let paths = AREAS
            .iter()
            .flat_map(|area| NOUNS.map(|noun| format!("src/{area}/{noun}.rs")));
        ScriptProject {
            files: paths.map(|path| ProjectFile::new(path, rng)).collect(),
        }
    }

    pub fn any_file(&self, rng: &mut Rng) -> usize {
        rng.usize(..self.files.len())
    }

    pub fn any_function(&self, file: usize, rng: &mut Rng) -> String {
        let functions = &self.files[file].functions;
        functions[rng.usize(..functions.len())].clone()
    }

    pub fn path(&self, file: usize) -> String {
        self.files[file].path.clone()
    }

    pub fn content(&self, file: usize) -> String {
        self.files[file].lines.join("\n")
    }

    pub fn grep(&self, name: &str) -> String {
        let lines = self.files.iter().flat_map(|file| {
            file.lines
                .iter()
                .zip(1..)
                .map(move |line| (&file.path, line))
        });
        let hits = lines.filter(|(_, (line, _))| line.contains(name)).take(30);
        hits.map(|(path, (line, number))| format!("{path}:{number}:{line}\n"))
            .collect()
    }

    /// Adds a statement to a function, and gives the old and the new text around it.
    pub fn change(&mut self, file: usize, rng: &mut Rng) -> (String, String) {
        let lines = &mut self.files[file].lines;
        let starts: Vec<usize> = (0..lines.len())
            .filter(|&index| lines[index].starts_with("pub fn"))
            .collect();
        let start = starts[rng.usize(..starts.len())];
        let old = lines[start..start + 3].join("\n");
        lines.insert(start + 1, statement(rng));
        (old, lines[start..start + 4].join("\n"))
    }

    pub fn new_test(&self, function: &str, rng: &mut Rng) -> (String, String) {
        let case = |case| {
            let id = rng.u32(..9999);
            let expected = rng.u32(..99_999);
            format!(
                "#[test]\nfn case_{case}() {{\n    assert_eq!({function}(&fixture(), {id}), Ok({expected}));\n}}\n\n"
            )
        };
        (format!("tests/{function}.rs"), (0..8).map(case).collect())
    }

    pub fn test_log(&self, failing: Option<usize>, rng: &mut Rng) -> String {
        let count = rng.usize(40..140);
        let mut log = format!("   Compiling shop v0.4.0 (/work/shop)\n\nrunning {count} tests\n");
        for _ in 0..count {
            log += &format!(
                "test {}::{}_{} ... ok\n",
                pick(rng, &AREAS),
                name(rng),
                rng.u8(..20)
            );
        }
        let Some(file) = failing else {
            return log + &format!("\ntest result: ok. {count} passed; 0 failed\n");
        };
        let test = self.any_function(file, rng);
        let path = self.path(file);
        log + &format!(
            "test {test} ... FAILED\n\nthread '{test}' panicked at {path}:{}:9:\nassertion failed\n  left: {}\n right: {}\n\n\
             test result: FAILED. {count} passed; 1 failed\nerror: test failed\n",
            rng.u8(5..60),
            rng.u32(..9999),
            rng.u32(..9999),
        )
    }
}

impl ProjectFile {
    fn new(path: String, rng: &mut Rng) -> Self {
        let count = if rng.u8(..6) == 0 {
            rng.usize(25..50)
        } else {
            rng.usize(3..16)
        };
        let functions: Vec<String> = (0..count).map(|_| name(rng)).collect();
        let mut lines = vec!["use crate::{Error, Store};".to_owned()];
        for function in &functions {
            lines.push(format!(
                "\n/// Runs once for each {} of a {}.",
                pick(rng, &NOUNS),
                pick(rng, &NOUNS)
            ));
            lines.push(format!(
                "pub fn {function}(store: &Store, id: u64) -> Result<i64, Error> {{"
            ));
            lines.extend((0..rng.usize(3..9)).map(|_| statement(rng)));
            lines.extend([format!("    Ok({}.total())", pick(rng, &NOUNS)), "}".into()]);
        }
        ProjectFile {
            path,
            functions,
            lines,
        }
    }
}

fn name(rng: &mut Rng) -> String {
    format!("{}_{}", pick(rng, &VERBS), pick(rng, &NOUNS))
}

fn statement(rng: &mut Rng) -> String {
    let noun = pick(rng, &NOUNS);
    let other = pick(rng, &NOUNS);
    let number = rng.u32(2..5000);
    match rng.u8(..4) {
        0 => format!("    let {noun} = {}(store, id + {number})?;", name(rng)),
        1 => format!("    let {noun} = store.find(\"{other}\", id).unwrap_or({number});"),
        2 => format!("    if {noun}.len() > {number} {{ return Ok({other}.cents()); }}"),
        _ => format!("    let {noun} = {other}.iter().map(|row| row.cents * {number}).sum();"),
    }
}

/// About 35 KB, with an error somewhere in the middle.
pub fn service_log(rng: &mut Rng) -> String {
    let broken = rng.usize(100..400);
    let line = |line: usize| {
        let (level, outcome) = if line == broken {
            ("ERROR", "connection refused")
        } else {
            ("INFO", "done")
        };
        let request = rng.u32(..);
        let millis = rng.u16(1..900);
        format!(
            "10:{:02}:{:02} {level} request={request:08x} {} {outcome} in {millis} ms → 200\n",
            line / 60,
            line % 60,
            name(rng)
        )
    };
    (0..500).map(line).collect()
}
