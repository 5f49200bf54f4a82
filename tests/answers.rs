//! Sorted, paged, projected and counted answers against a plain scan, on each archive format and on both together.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use futures::TryStreamExt;
use jiff::Timestamp;
use logbale_examples::{Kind, log};
use logbale_query::Scope;
use logbale_query::search::{Counting, FieldPath, Fields, GrepOptions, Listing, Matcher, Order, Row, Search, Window};
use serde_json::{Value, json};

use crate::frozen::{root, thaw};
use crate::support::rig::{Rig, in_memory, kql, lines_with};

const KEYS: [&str; 6] = ["level", "http.path", "http.status", "user", "took_ms", "extra"];

/// One of the JSON records that the logs have.
struct Record {
    key: String,
    line: u64,
    text: String,
    value: Value,
    time: Timestamp,
}

impl Record {
    fn at(&self, key: &str) -> &Value {
        key.split('.').fold(&self.value, |value, key| &value[key])
    }

    fn spelled(&self, key: &str) -> Option<Vec<u8>> {
        let value = Some(self.at(key)).filter(|value| !value.is_null())?;
        Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned).into_bytes())
    }
}

async fn records_of(rig: &Rig) -> Vec<Record> {
    let (query, mut records) = (rig.query(), Vec::new());
    let scope = Scope { dataset: rig.dataset.parse().unwrap(), ..Scope::default() };
    for found in query.objects(&scope).try_collect::<Vec<_>>().await.unwrap() {
        let content = query.content(&found).try_collect::<Vec<_>>().await.unwrap().concat();
        for (text, line) in String::from_utf8_lossy(&content).lines().zip(1..).filter(|(text, _)| text.starts_with('{'))
        {
            let value: Value = serde_json::from_str(text).unwrap();
            let (key, time) =
                (found.object.meta.key.to_string(), value["timestamp"].as_str().unwrap().parse().unwrap());
            records.push(Record { key, line, text: text.to_owned(), value, time });
        }
    }
    records
}

/// Logs whose times overlap, in several archives. Some records have one key more.
async fn add_format_2(rig: &mut Rig) {
    for index in 1..5 {
        let text = String::from_utf8(log(Kind::Json, 1000 * index, 40_000)).unwrap();
        rig.put(&format!("new/{index}"), text.replace(r#"7,"took"#, &format!(r#"7,"extra":"{index}x","took"#)));
    }
    rig.output.target_archive_size = 90_000;
    rig.compress(&["new"]).await;
}

/// A query, and a window, for records like `model`.
struct Case<'a> {
    query: String,
    is_kql: bool,
    window: Window,
    matches: Vec<&'a Record>,
}

impl<'a> Case<'a> {
    fn draw(rng: &mut Rng, records: &'a [Record]) -> Self {
        let (model, key) = (&records[rng.usize(..records.len())], KEYS[rng.usize(..5)]);
        let (took, user) = (model.at("took_ms").as_i64(), format!(r#""user":{}"#, model.at("user")));
        let (kind, shop) = (rng.u8(..6), |condition: String| format!("service: shop AND {condition}"));
        let query = match kind {
            0 => user.clone(),
            1 => "service: shop".to_owned(),
            2 => shop(format!("took_ms >= {}", took.unwrap())),
            3 => shop(format!("NOT {key}: {}", model.at(key))),
            _ => shop(format!("{key}: {}", model.at(key))),
        };
        let holds = |record: &Record| match kind {
            0 => record.text.contains(&user),
            1 => true,
            2 => record.at("took_ms").as_i64() >= took,
            _ => (record.at(key) == model.at(key)) != (kind == 3),
        };
        let mut bound = || (rng.u8(..4) == 0).then(|| records[rng.usize(..records.len())].time);
        let (since, until) = (bound(), bound());
        let is_in_window = |time| since.is_none_or(|since| time >= since) && until.is_none_or(|until| time < until);
        let matches = records.iter().filter(|record| holds(record) && is_in_window(record.time)).collect();
        Self { query, is_kql: kind > 0, window: Window { since, until, ..Window::ALWAYS }, matches }
    }

    fn matcher(&self) -> Matcher {
        if self.is_kql { kql(&self.query) } else { lines_with(&self.query, GrepOptions::default()) }
    }

    async fn list(&self, rig: &Rig, listing: Listing) -> Vec<Row> {
        rig.search(Search { listing: Some(listing), ..Search::new(self.matcher(), self.window.clone()) }).await.0
    }

    async fn check_rows(&self, rig: &Rig, rng: &mut Rng) {
        let (order, names) =
            (rng.choice([None, Some(Order::Oldest), Some(Order::Newest)]).unwrap(), ["http.path", "extra"]);
        let fields = self.is_kql.then(|| Fields::Named(FieldPath::list(&names.join(",")).unwrap()));
        let listing = Listing { order, fields, ..Listing::default() };
        let rows = self.list(rig, listing.clone()).await;
        let place = |row: &Row| (row.origin.location.key.to_string(), row.line);
        let wanted: BTreeMap<_, _> =
            self.matches.iter().map(|record| ((record.key.clone(), record.line), record)).collect();
        let mut places: Vec<_> = rows.iter().map(place).collect();
        places.sort();
        assert!(places.iter().eq(wanted.keys()), "{}", self.query);
        for (row, record) in rows.iter().map(|row| (row, wanted[&place(row)])) {
            assert_eq!(row.text, record.text.as_bytes());
            assert!(order.is_none() || row.time() == Some(record.time));
            let fields = self.is_kql.then(|| json!({ names[0]: record.at(names[0]), names[1]: record.at(names[1]) }));
            assert_eq!(serde_json::from_slice::<Value>(&row.fields).ok(), fields);
        }
        match order {
            Some(Order::Oldest) => assert!(rows.iter().map(Row::time).is_sorted()),
            Some(Order::Newest) => assert!(rows.iter().rev().map(Row::time).is_sorted()),
            None => {}
        }
        let (limit, mut paged) = (rng.usize(rows.len() / 4 + 1..rows.len() + 3), Vec::<Row>::new());
        loop {
            let after = paged.last().map(|last| last.cursor);
            let page = self.list(rig, Listing { limit: Some(limit as u64), after, ..listing.clone() }).await;
            assert_eq!(page.len(), limit.min(rows.len() - paged.len()), "{} in {order:?}", self.query);
            if page.is_empty() {
                break;
            }
            paged.extend(page);
        }
        assert!(paged.iter().map(place).eq(rows.iter().map(place)), "{} in {order:?}", self.query);
    }

    async fn check_counts(&self, rig: &Rig, rng: &mut Rng) {
        let count = if self.is_kql { rng.usize(..3) } else { 0 };
        let (keys, span) = (rng.choose_multiple(KEYS, count), (rng.u8(..3) == 0).then_some(7_000_000));
        let (distinct, stats) = (rng.choice(KEYS).filter(|_| self.is_kql), self.is_kql.then_some("took_ms"));
        let path = |key: &str| key.parse::<FieldPath>().unwrap();
        let (paths, distinct_path, stats) =
            (keys.iter().copied().map(path).collect(), distinct.map(path), stats.map(path));
        let counting = Some(Counting { keys: paths, span, distinct: distinct_path, stats, ..Counting::default() });
        let search = Search { listing: None, counting, ..Search::new(self.matcher(), self.window.clone()) };
        let (searched, mut groups) = (rig.search(search).await.1, BTreeMap::<_, Vec<&Record>>::new());
        assert_eq!(searched.matches, self.matches.len() as u64, "{}", self.query);
        for record in self.matches.iter().filter(|_| self.is_kql || span.is_some()) {
            let start =
                span.map(|span| Timestamp::from_microsecond(record.time.as_microsecond() / span * span).unwrap());
            let values: Vec<_> = keys.iter().map(|key| record.spelled(key)).collect();
            if keys.is_empty() || values.iter().any(Option::is_some) {
                groups.entry((start, values)).or_default().push(record);
            }
        }
        let found: Vec<_> = searched.groups.into_iter().filter(|group| group.count > 0).collect();
        assert_eq!(found.len(), groups.len(), "{} by {keys:?}", self.query);
        for group in found {
            let records = &groups[&(group.start, group.values)];
            let values = |key| records.iter().filter_map(|record| record.spelled(key)).collect::<BTreeSet<_>>();
            assert_eq!(
                (group.count, group.distinct),
                (records.len() as u64, distinct.map(|key| values(key).len() as u64))
            );
            let mut took: Vec<_> = records.iter().map(|record| record.at("took_ms").as_u64().unwrap()).collect();
            took.sort_unstable();
            let share = |hundredths: usize| took[(took.len() * hundredths).div_ceil(100) - 1];
            let wanted = [took.iter().sum(), took[0], share(50), share(99), share(100)];
            let found = group.stats.map(|stats| [stats.sum, stats.min, stats.p50, stats.p99, stats.max]);
            assert_eq!(found, self.is_kql.then(|| wanted.map(|number| Some(number.into()))));
        }
    }
}

async fn check(rig: &Rig, seed: u64) {
    let (records, mut rng) = (records_of(rig).await, Rng::with_seed(seed));
    assert!(records.len() > 500);
    for _ in 0..20 {
        let case = Case::draw(&mut rng, &records);
        case.check_rows(rig, &mut rng).await;
        case.check_counts(rig, &mut rng).await;
    }
}

#[tokio::test]
async fn answers_equal_a_plain_scan_in_each_format_and_in_both() {
    let mut rig = thaw(&root().join("0.1.0"), false).await;
    rig.query().rebuild(&in_memory("archives"), false, |_, adopted| assert!(adopted.is_ok())).await.unwrap();
    add_format_2(&mut rig).await;
    check(&rig, 1).await;
    rig.dataset = "level_9".to_owned();
    check(&rig, 2).await;
    add_format_2(&mut rig).await;
    check(&rig, 3).await;
}
