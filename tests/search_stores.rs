//! What a search fetches from a store, and what it does when the store or an archive is at fault.

use fastrand::Rng;
use logbale_archive::Manifest;
use logbale_examples::{Kind, log};
use logbale_query::Scope;
use logbale_query::search::{GrepOptions, Search, Window};
use reqwest::Method;
use serde_json::Value;

use crate::reading::{utf16, zip};
use crate::s3::start;
use crate::support::cli::{Cli, Ran};
use crate::support::rig::{Rig, kql, lines_with};
use crate::support::s3_server::{Fault, S3Server};
use crate::support::service::{Service, answer, assert_says};

/// Records with an id each, of several kinds, and the ids.
fn with_ids(rng: &mut Rng, count: usize) -> (String, Vec<String>) {
    let id = |index: usize| match index % 5 {
        0 => format!("{:032x}", rng.u128(..)),
        1 => uuid::Uuid::from_u128(rng.u128(..)).to_string(),
        2 => std::net::Ipv4Addr::from_bits(rng.u32(..)).to_string(),
        3 => rng.u64(1 << 40..).to_string(),
        _ => std::iter::repeat_with(|| rng.alphanumeric()).take(18).collect(),
    };
    let ids: Vec<String> = (0..count).map(id).collect();
    (ids.iter().zip(0..).map(|(id, index)| format!("{{\"id\":\"{id}\",\"n\":{index}}}\n")).collect(), ids)
}

#[tokio::test]
async fn the_index_hides_no_id_or_part_of_one_however_it_is_stored() {
    let (mut rig, mut rng, mut all) = (Rig::new().await, Rng::with_seed(1), Vec::new());
    rig.output.target_archive_size = 1024;
    for way in 0..8 {
        let (text, ids) = with_ids(&mut rng, 100);
        let escaped = || text.replace('a', r"\u0061").replace(r#""id":""#, r#""id":"\n"#).into_bytes();
        let ways = [text.clone().into_bytes(), escaped(), zip("a.log", text.as_bytes()), utf16(&text)];
        rig.put(&format!("logs/{way}"), ways[way % 4].clone());
        all.extend(ids.into_iter().zip(0..).map(|(id, index)| (way, index, id)));
    }
    rig.compress(&["logs"]).await;
    for (way, index, id) in rng.choose_multiple(&all, 80) {
        let (is_escaped, part) = (way % 4 == 1, &id[rng.usize(..3)..id.len() - rng.usize(..3)]);
        let whole = format!(r#"id: "{}{id}""#, if is_escaped { r"\n" } else { "" });
        let mut matchers = vec![kql(&whole), kql(&format!(r#""*{part}*""#))];
        let options = GrepOptions { fixed_strings: true, ignore_case: rng.bool(), ..GrepOptions::default() };
        matchers.extend((!is_escaped).then(|| lines_with(part, options)));
        for matcher in matchers {
            let (rows, _) = rig.search(Search::new(matcher, Window::ALWAYS)).await;
            let key = format!("logs/{way}");
            assert!(rows.iter().any(|row| row.origin.location.key.to_string() == key && row.line == index + 1), "{id}");
        }
    }
}

#[tokio::test]
async fn damage_to_any_byte_is_an_error_or_changes_no_answer() {
    let (mut rig, (text, ids)) = (Rig::new().await, with_ids(&mut Rng::with_seed(2), 6000));
    rig.output.target_archive_size = 1 << 30;
    rig.put("logs/a", text);
    rig.compress(&["logs"]).await;
    let (key, whole) = rig.stored("archives/").into_iter().find(|(key, _)| key.ends_with(".bale")).unwrap();
    let block = Manifest::from_tail(&whole, whole.len() as u64).unwrap().blocks.remove(0);
    let index = block.stored_len as usize..block.stored_len as usize + block.index.unwrap().stored_len() as usize;
    let (mut noticed, mut in_index) = (0, 0);
    for at in (0..index.start).step_by(index.start / 25).chain((index.start..whole.len()).step_by(index.len() / 25)) {
        let mut damaged = whole.to_vec();
        damaged[at] ^= 4;
        rig.put(&key, damaged);
        for matcher in [kql("n: 77"), lines_with(&ids[55], GrepOptions::default())] {
            let mut results =
                rig.query().search(&Scope::default(), Search::new(matcher, Window::ALWAYS)).await.unwrap();
            while results.next().await.unwrap().is_some() {}
            let searched = results.finish();
            assert!(searched.matches == 1 || !searched.failures.is_empty(), "damage at {at} hid a match");
            noticed += searched.failures.len();
            in_index += searched.failures.len() * usize::from(index.contains(&at));
        }
    }
    assert!(noticed > 25 && in_index > 0, "{noticed} and {in_index}");
}

/// With a day of logs in each of four archives in the bucket.
fn archived() -> (S3Server, Cli) {
    let (server, cli) = start();
    (0..4).for_each(|day| cli.write(format!("logs/{day}.json"), log(Kind::Json, day, 20_000)));
    cli.ok("compress logs --to s3://logs/out --target-archive-size 25kB");
    (server, cli)
}

#[test]
fn an_absent_id_and_the_newest_records_fetch_little() {
    let (server, cli) = archived();
    server.take_requests();
    let ran = cli.ok("search * --sort newest --limit 100 --explain").said("0 read in part, 1 read whole");
    assert!(ran.stdout.lines().all(|line| line.contains("2026-01-04")) && ran.stdout.lines().count() == 100);
    ran.said(&format!("requests: {}\n", server.take_requests().len()));

    cli.write("ids/a", with_ids(&mut Rng::with_seed(3), 40_000).0);
    let stored = cli.ok("compress ids --to s3://logs/out --dataset ids --json").json()["compressed_bytes"].as_u64();
    server.bucket.0.lock().bytes_sent = 0;
    let ran = cli.run("grep 0f1e2d3c4b5a69788796a5b4c3d2e1f0 --dataset ids --explain").exited(1);
    let sent = server.bucket.0.lock().bytes_sent;
    ran.said("1 skipped by the index").said(&format!("bytes: {sent} fetched"));
    assert!(sent as u64 * 100 < stored.unwrap());
}

#[test]
fn a_bucket_is_searched_with_no_catalog_and_only_read() {
    let (server, cli) = archived();
    cli.ok("datasets set --zone Asia/Tokyo");
    cli.write("logs/0.json", log(Kind::Json, 0, 30_000));
    cli.write("logs/1.json", "{\"level\":\"ERROR\",\"timestamp\":\"2026-01-02 08:59:00\"}\n");
    cli.ok("compress logs --to s3://logs/out");
    let stranger = cli.in_home("nowhere");
    server.take_requests();
    for line in
        ["grep ERROR", "search level:ERROR --sort oldest --json", "search * --count-by level --until 2026-01-03"]
    {
        let [with, without]: [Ran; 2] = [cli.ok(line), stranger.ok(&format!("{line} --from s3://logs/out"))];
        assert_eq!((with.stdout, with.stderr), (without.stdout, without.stderr));
    }
    assert!(server.take_requests().iter().all(|request| request.starts_with("GET") || request.starts_with("HEAD")));
    assert!(!cli.path("nowhere").exists());
    stranger.run("grep ERROR --from s3://logs/typo").exited(2).said("has no archives");
}

#[tokio::test]
async fn a_store_that_is_slow_fails_or_cuts_its_replies_gives_an_error() {
    let (server, cli) = archived();
    cli.write("home/logbale.toml", "store_timeout = '200ms'\ngive_up_after = '1500ms'\n[serve]\nallow = ['s3://logs']");
    let (service, archive) = (Service::start(&cli, "").await, server.bucket.keys("out/default/")[2].clone());
    let whole = cli.ok("grep ERROR").stdout;
    server.inject("GET", &archive, Fault::EndShort, 1);
    assert_eq!(cli.ok("grep ERROR").stdout, whole);
    for fault in
        [Fault::Refuse(403, "AccessDenied"), Fault::Refuse(500, "InternalError"), Fault::EndShort, Fault::Stall]
    {
        server.heal();
        server.inject("GET", &archive, fault, usize::MAX);
        let lines = ["grep ERROR", "search * --count-by level", "search * --sort oldest --from s3://logs/out"];
        let running = lines.map(|line| cli.start(line));
        let csv = async {
            service
                .request(Method::GET, "datasets/default/search?q=*&format=csv")
                .send()
                .await?
                .error_for_status()?
                .text()
                .await
        };
        let (reply, csv) = tokio::join!(service.text("datasets/default/search?q=*&count=true"), csv);
        let end: Value = serde_json::from_str(reply.lines().last().unwrap()).unwrap();
        let is_final = matches!(fault, Fault::Refuse(403, _));
        let cause = if is_final { &archive } else { "gave up" };
        assert!(end["errors"][0].as_str().unwrap().contains(cause) && csv.is_err(), "{fault:?}: {end}");
        running.into_iter().for_each(|running| drop(running.wait().exited(2).said(cause)));
    }
}

#[tokio::test]
async fn the_api_pages_with_a_cursor_and_counts() {
    let (_server, cli) = archived();
    let (service, mut texts, mut cursor) = (Service::start(&cli, "").await, String::new(), Some(String::new()));
    while let Some(after) = cursor {
        let reply = service.text(&format!("datasets/default/search?q=took_ms>99&sort=newest&limit=17{after}")).await;
        let mut lines: Vec<Value> = reply.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let end = lines.pop().unwrap();
        assert_eq!(end["matches"], lines.len());
        texts.extend(lines.iter().map(|line| format!("{}\n", line["text"].as_str().unwrap())));
        cursor = end["next"].as_str().map(|next| format!("&cursor={next}"));
    }
    assert!(texts.lines().count() > 34 && texts == cli.ok("search took_ms>99 --sort newest").stdout);
    for (flags, parameters) in [
        ("--count-by level,http.status --count-by-time 1d", "count_by=level,http.status&count_by_time=1d"),
        ("--stats took_ms", "stats=took_ms"),
        ("--count-distinct user", "count_distinct=user"),
        ("--fields user,http.path --limit 5", "fields=user,http.path&limit=5"),
    ] {
        let reply = service.text(&format!("datasets/default/search?q=*&format=csv&{parameters}")).await;
        assert!(reply.lines().count() > 1 && reply == cli.ok(&format!("search * --format csv {flags}")).stdout);
    }
}

#[tokio::test]
async fn a_cursor_loses_nothing_as_time_passes_and_logs_grow_and_suits_no_other_search() {
    let (cli, start) = (Cli::new(), jiff::Timestamp::now() - jiff::SignedDuration::from_hours(1));
    let record = |n: i64| format!("{{\"ts\":\"{}\",\"n\":{n}}}\n", start + jiff::SignedDuration::from_millis(10 * n));
    let records = |numbers: std::ops::Range<i64>| numbers.map(record).collect::<String>();
    cli.write("logs/a", records(0..9000));
    cli.write("logs/b", records(9000..18_000));
    cli.ok("compress logs");
    let service = Service::start(&cli, "").await;
    let search = "datasets/default/search?q=ts>now-1h&since=1h";
    let page = async |more: &str| {
        let reply = service.text(&format!("{search}&fields=n&{more}")).await;
        let mut lines: Vec<Value> = reply.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let next = lines.pop().unwrap()["next"].as_str().map(|next| format!("cursor={next}"));
        (lines.iter().map(|line| line["fields"]["n"].as_i64().unwrap()).collect::<Vec<_>>(), next)
    };
    let (first, cursor) = page("limit=5").await;
    let (cursor, grown) = (cursor.unwrap(), first[0] / 9000);
    cli.write(["logs/a", "logs/b"][grown as usize], records(9000 * grown..9000 * (grown + 1)) + &record(18_000));
    cli.ok("compress logs");
    let rest: std::collections::BTreeSet<_> = page(&cursor).await.0.into_iter().collect();
    assert!((first[4] + 1..=18_000).all(|n| rest.contains(&n)));
    assert_says(&answer(service.request(Method::GET, &format!("{search}&sort=oldest&{cursor}")), 400).await, "cursor");
}

#[test]
fn no_csv_cell_is_a_formula_and_no_name_of_a_count_comes_twice() {
    let cli = Cli::new();
    cli.write("logs/a", r#"{"a":"=1+1","b":-5,"c":" @x","d":"x;=y","e":"say \"hi\"\n"}"#);
    cli.ok("compress logs");
    let printed = cli.ok("search * --fields a,b,c,d,e,f --format csv").stdout;
    assert_eq!(printed, "a,b,c,d,e,f\n'=1+1,-5,' @x,\"x;=y\",\"say \"\"hi\"\"\n\",\n");
    assert_eq!(cli.ok("search * --count-by b,count --json").stdout, "{\"count\":1,\"b\":\"-5\",\"count_2\":null}\n");
}
