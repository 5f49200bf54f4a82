//! `search` against a naive evaluation of each parsed record.

use fastrand::Rng;
use logbale_query::search::{Counting, Kql, Search, Window};
use serde_json::{Map, Value, json};

use crate::support::rig::{Rig, kql};

const KEYS: [&str; 5] = ["a", "b", "level", "é k", "v4"];
const STRINGS: [&str; 10] =
    ["ERROR", "3fa85f6457174562", "up\tid7 0x1f", "disk full", "a/b", "say \"hi\"", "né😀", "", "5", "x*y\\"];

const COUNT: u64 = 1800;

fn value(rng: &mut Rng, depth: u32) -> Value {
    match rng.u8(..if depth < 3 { 10 } else { 7 }) {
        0..=2 => STRINGS[rng.usize(..STRINGS.len())].into(),
        3 | 4 => rng.i64(-2..8).into(),
        5 => (f64::from(rng.i8(-4..16)) / 2.0).into(),
        6 => [json!(true), json!(null)][rng.usize(..2)].clone(),
        7 => (0..rng.usize(..3)).map(|_| value(rng, depth + 1)).collect(),
        _ => object(rng, depth + 1).into(),
    }
}

fn object(rng: &mut Rng, depth: u32) -> Map<String, Value> {
    (0..rng.usize(..4)).map(|_| (KEYS[rng.usize(..KEYS.len())].to_owned(), value(rng, depth))).collect()
}

/// One of the many ways to write `record`.
fn spell(rng: &mut Rng, record: &Value, may_indent: bool) -> String {
    let text = if may_indent && rng.u8(..4) == 0 { format!("{record:#}") } else { record.to_string() };
    match rng.u8(..12) {
        0 => text.replace('R', r"\u0052").replace('/', r"\/").replace("\"a\"", r#""\u0061""#),
        1 => text.replace('é', r"\u00E9").replace('😀', r"\ud83d\ude00").replace('k', r"\u006B"),
        2 => text.replace("\":", "\" :\t"),
        _ => text,
    }
}

enum Query {
    Not(Box<Query>),
    Both(Box<Query>, Box<Query>),
    Either(Box<Query>, Box<Query>),
    Field(Vec<&'static str>, Test),
}

enum Test {
    Exists,
    Is(Vec<&'static str>),
    Has(&'static str),
    Below(f64),
    AtLeast(f64),
}

impl Query {
    fn random(rng: &mut Rng, depth: u32) -> Self {
        let part = |rng: &mut Rng| Box::new(Self::random(rng, depth + 1));
        let word = |rng: &mut Rng| {
            *rng.choice(&[&STRINGS[..], &["1700", "true", "null", "3", "2.5", "3.0", "absent"]].concat()).unwrap()
        };
        match rng.u8(..if depth < 2 { 10 } else { 5 }) {
            5 => Self::Not(part(rng)),
            6 | 7 => Self::Both(part(rng), part(rng)),
            8 | 9 => Self::Either(part(rng), part(rng)),
            _ => Self::Field(
                (0..rng.usize(1..3)).map(|_| *rng.choice(&[&KEYS[..], &["*", "id"]].concat()).unwrap()).collect(),
                match rng.u8(..8) {
                    0 => Test::Exists,
                    1 => Test::Has(rng.choice(["RR", "k f", "/", "é", "\"", "*y"]).unwrap()),
                    2 => Test::Below(f64::from(rng.i8(-2..9)) / 2.0),
                    3 => Test::AtLeast(f64::from(rng.i8(-2..9))),
                    _ => Test::Is((0..rng.usize(1..3)).map(|_| word(rng)).collect()),
                },
            ),
        }
    }

    fn text(&self) -> String {
        let escaped = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('*', r"\*");
        match self {
            Self::Not(inner) => format!("NOT {}", inner.text()),
            Self::Both(left, right) => format!("({} and {})", left.text(), right.text()),
            Self::Either(left, right) => format!("({} OR {})", left.text(), right.text()),
            Self::Field(path, test) => {
                let test = match test {
                    Test::Exists => ": *".to_owned(),
                    Test::Is(words) => format!(
                        ": ({})",
                        words.iter().map(|word| format!("\"{}\"", escaped(word))).collect::<Vec<_>>().join(" or ")
                    ),
                    Test::Has(part) => format!(":\"*{}*\"", escaped(part)),
                    Test::Below(bound) => format!(" < {bound}"),
                    Test::AtLeast(bound) => format!(">={bound}"),
                };
                format!("{}{test}", path.join(".").replace(' ', r"\ "))
            }
        }
    }

    fn holds(&self, record: &Value) -> bool {
        match self {
            Self::Not(inner) => !inner.holds(record),
            Self::Both(left, right) => left.holds(record) && right.holds(record),
            Self::Either(left, right) => left.holds(record) || right.holds(record),
            Self::Field(path, test) => values_at(record, path).into_iter().any(|value| match test {
                Test::Exists => true,
                Test::Has(part) => value.as_str().is_some_and(|text| text.contains(part)),
                Test::Below(bound) => number_in(value).is_some_and(|number| number < *bound),
                Test::AtLeast(bound) => number_in(value).is_some_and(|number| number >= *bound),
                Test::Is(words) => words.iter().any(|word| match value {
                    Value::String(text) => text == word,
                    Value::Number(number) => word.parse().ok() == number.as_f64(),
                    other => serde_json::from_str::<Value>(word).is_ok_and(|word| word == *other),
                }),
            }),
        }
    }
}

fn number_in(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

fn values_at<'a>(value: &'a Value, path: &[&str]) -> Vec<&'a Value> {
    let mut found = match (path, value) {
        ([], _) => vec![value],
        (["*", rest @ ..], Value::Object(members)) => {
            members.values().flat_map(|member| values_at(member, path)).chain(values_at(value, rest)).collect()
        }
        (["*", rest @ ..], _) => values_at(value, rest),
        ([key, rest @ ..], _) => value.get(key).map(|member| values_at(member, rest)).unwrap_or_default(),
    };
    found.extend(value.as_array().into_iter().flatten().flat_map(|element| values_at(element, path)));
    found
}

/// The `id` of each matching record.
async fn search(rig: &Rig, query: &str) -> Vec<u64> {
    let search = || Search::new(kql(query), Window::ALWAYS);
    let (rows, _) = rig.search(search()).await;
    assert!(rows.iter().all(|row| !row.text.contains(&b'\n')));
    let (_, counted) = rig.search(Search { listing: None, counting: Some(Counting::default()), ..search() }).await;
    assert_eq!(counted.matches, rows.len() as u64, "{query}");
    let mut found: Vec<_> =
        rows.iter().map(|row| serde_json::from_slice::<Value>(&row.text).unwrap()["id"].as_u64().unwrap()).collect();
    found.sort();
    found
}

#[tokio::test]
async fn generated_queries_match_what_a_naive_evaluation_does() {
    let (mut rig, mut rng) = (Rig::new().await, Rng::with_seed(1));
    rig.output.target_archive_size = 1024;
    // Records come again with other numbers, so that they share templates and their blocks take the column codec.
    let kinds: Vec<_> = (0..60).map(|_| object(&mut rng, 0)).collect();
    let record = |id: u64| {
        let fresh = rng.bool().then(|| (KEYS[rng.usize(..2)].to_owned(), value(&mut rng, 2)));
        kinds[rng.usize(..kinds.len())]
            .clone()
            .into_iter()
            .chain(fresh)
            .chain([("id".to_owned(), json!(id)), ("pad".to_owned(), json!("-".repeat(220)))])
            .collect()
    };
    let records: Vec<Value> = (0..COUNT).map(record).collect();
    for (index, group) in records.chunks(300).enumerate() {
        let spelled: Vec<_> = group.iter().map(|record| spell(&mut rng, record, index >= 4)).collect();
        let text = match index % 4 {
            0 => spelled.join("\r\n") + "\n\n",
            1 => spelled.concat(),
            2 => format!("[\n{}\n]\n", spelled.join(",\n")),
            _ => format!("{{\"Records\":[{}]}}", spelled.join(",")),
        };
        rig.put(&format!("logs/{index}"), text);
    }
    rig.compress(&["logs"]).await;
    let mut selective = 0;
    for _ in 0..250 {
        let query = Query::random(&mut rng, 0);
        let wanted: Vec<_> = (0..COUNT).filter(|&id| query.holds(&records[id as usize])).collect();
        assert_eq!(search(&rig, &query.text()).await, wanted, "{}", query.text());
        selective += u32::from((1..COUNT).contains(&(wanted.len() as u64)));
    }
    assert!(selective > 120, "only {selective} queries told records apart");
}

#[tokio::test(flavor = "multi_thread")]
async fn records_are_whole_across_the_edges_of_blocks() {
    let mut rig = Rig::new().await;
    (rig.output.target_archive_size, rig.output.compression_level) = (1 << 30, 1);
    let records = |first: u64| {
        (first..first + 5000)
            .map(|id| json!({ "pad": "p".repeat(2000), "id": id, "odd": id % 2 == 1 }))
            .collect::<Value>()
    };
    rig.put("logs/0", json!({ "Records": records(0) }).to_string());
    rig.put("logs/1", format!("{:#}", records(5000)));
    rig.compress(&["logs"]).await;
    assert!(search(&rig, "odd: true AND pad: p*").await.into_iter().eq((1..10_000).step_by(2)));
    assert_eq!(search(&rig, "id: 4 AND id: 5").await, [0u64; 0]);
}

#[test]
fn a_syntax_error_points_at_its_place() {
    let (deep, long) = ("(".repeat(100_000 / 2), "a".repeat(100_000));
    for (query, column, cause) in [
        ("", 0, "expected a key or a value"),
        ("level:", 6, "expected a key or a value"),
        ("é: 1 b: 2", 5, "expected AND or OR"),
        ("a: 1 AND OR b", 9, "expected a key or a value"),
        ("(a: 1", 5, "expected `)`"),
        ("a: 1)", 4, "closes nothing"),
        ("a: \"open", 3, "never closed"),
        ("level=ERROR", 0, "write `key: value`"),
        ("a != 1", 2, "NOT key"),
        ("a: 1 && b: 2", 5, "write AND"),
        ("a: (1 2)", 4, "write OR"),
        ("a: b|c", 3, "one OR other"),
        ("a: 10.0.0.0/33", 3, "range of addresses"),
        ("a: 1 -b", 5, "AND NOT"),
        ("a: [1 TO 5]", 3, "write a range"),
        ("-a: 1", 0, "write NOT"),
        ("a: 'b'", 3, "double quotes"),
        ("a > many", 4, "expected a number"),
        (r"path: C\:\Users", 9, "no escape"),
        (&deep, 65, "may nest 64 deep"),
        (&long, 65_536, "may have 65536 bytes"),
    ] {
        let error = Kql::new(query, false).err().unwrap();
        assert!(error.column == column && error.cause.contains(cause), "{error}");
    }
}
