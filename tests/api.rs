//! The HTTP API of the real binary.

use std::collections::BTreeSet;

use logbale_records::Container;
use reqwest::Method;
use serde_json::{Value, json};

use crate::inputs::compress;
use crate::s3::start;
use crate::support::cli::Cli;
use crate::support::s3_server::Fault;
use crate::support::servers::Server;
use crate::support::service::{READ_ONLY_TOKEN, Service, TOKEN, answer, assert_says};

pub const LOG: &str = "{\"ts\":\"2026-01-02T10:00:00Z\",\"level\":\"INFO\",\"msg\":\"up\"}\n\
    {\"ts\":\"2026-01-02T10:30:00Z\",\"level\":\"ERROR\",\"msg\":\"<img src=x onerror=alert(1)>\"}\n\
    {\"ts\":\"2026-01-02T11:30:00Z\",\"level\":\"ERROR\",\"msg\":\"down\"}\n";

/// A service that has archived three files, and may use the directory that they are in.
async fn with_logs() -> (Cli, Service) {
    let cli = Cli::new();
    cli.write("logs/a.json", LOG);
    cli.write("logs/b \"é\".gz", compress(Container::Gzip, b"packed\n"));
    cli.write("logs/c", "");
    let service = Service::start(&cli, "--allow logs").await;
    let job = service.post("jobs", json!({ "sources": ["logs"] }), 201).await;
    assert_eq!(service.ended(&job).await["objects_archived"], 3);
    (cli, service)
}

async fn search(service: &Service, query: &str) -> Vec<Value> {
    service
        .text(&format!("datasets/default/search?{query}"))
        .await
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[tokio::test]
async fn no_route_but_health_answers_without_a_token_and_a_read_only_one_changes_nothing() {
    let (_cli, service) = with_logs().await;
    let document = service.get("openapi.json").await;
    let paths = document["paths"].as_object().unwrap().iter().filter(|(path, _)| !path.starts_with("/health"));
    let routes = paths
        .flat_map(|(path, item)| item.as_object().unwrap().keys().map(move |method| (method.as_str(), path.as_str())));
    let routes: Vec<_> = routes.chain([("get", "/api/v1/openapi.json")]).collect();
    assert!(routes.len() > 20);
    for (method, path) in routes {
        let (method, path): (Method, _) =
            (method.to_uppercase().parse().unwrap(), path.replace("{id}", "1").replace("{name}", "default"));
        let bare = || service.bare(method.clone(), &path);
        for request in [bare(), bare().bearer_auth(&TOKEN[1..]), bare().basic_auth("x", Some(TOKEN))] {
            assert_says(&answer(request, 401).await, "Authorization");
        }
        let status = bare().bearer_auth(READ_ONLY_TOKEN).send().await.unwrap().status();
        assert_eq!((status == 403, status == 401), (method != Method::GET, false), "{method} {path}");
    }
    assert_eq!(service.bare(Method::GET, "/health").send().await.unwrap().text().await.unwrap(), "ok\n");
}

#[tokio::test]
async fn a_caller_can_name_only_what_is_allowed() {
    let (cli, service) = with_logs().await;
    ["logs2/x", "private/x"].iter().for_each(|name| cli.write(name, "secret"));
    std::os::unix::fs::symlink(cli.path("private"), cli.path("logs/link")).unwrap();
    std::os::unix::fs::symlink(cli.path("logs"), cli.path("logs/loop")).unwrap();
    cli.ok("compress private --dataset other");
    let private = cli.ok("compress private --dataset another --json").json();
    cli.backdoor().await.run("UPDATE jobs SET status = 'killed' WHERE id = 3").await;
    assert_says(&service.post("jobs/3/retry", json!(null), 403).await, "`allow`");
    let id = cli.ok("ls --dataset other --json").json()["version"].clone();
    for body in [
        json!({ "sources": ["logs2"] }),
        json!({ "sources": ["logs", "logs/../private"] }),
        json!({ "sources": ["logs/link"] }),
        json!({ "sources": ["s3://logs/x"] }),
        json!({ "sources": ["logs"], "keys": ["../private/x"] }),
        json!({ "sources": ["logs"], "keys": ["link/x"] }),
        json!({ "sources": ["logs"], "keys": ["loop/c"] }),
        json!({ "sources": ["logs"], "options": { "to": "private" } }),
        json!({ "object_ids": [id] }),
    ] {
        assert_says(&service.post("jobs", body, 403).await, "`allow`");
    }
    service.post("sources", json!({ "location": "private" }), 403).await;
    service.post("sources", json!({ "location": "logs", "queue": "http://127.0.0.1:1/1/q" }), 403).await;
    assert_eq!(service.get("jobs").await["items"][0]["job_id"], private["job_id"]);
}

#[tokio::test]
async fn a_plain_prefix_must_lie_inside_what_is_allowed_and_hold_something() {
    let (server, cli) = start();
    ["team1/x", "team2/x"].iter().for_each(|key| server.bucket.put(key, "x"));
    let service = Service::start(&cli, "--allow s3://logs/team2").await;
    for (prefix, status) in [("team", 403), ("team2", 403), ("team2/y", 400), ("team2/", 201)] {
        let config = json!({ "input": { "type": "s3", "bucket": "logs", "key_prefix": prefix } });
        service.post("job-configs", config, status).await;
    }
}

#[tokio::test]
async fn a_job_names_its_objects_by_keys_or_ids_and_is_idempotent_on_its_key() {
    let (_cli, service) = with_logs().await;
    let submit = |body: &Value| service.request(Method::POST, "jobs").header("Idempotency-Key", "once").json(body);
    let by_keys = json!({ "sources": ["logs"], "keys": ["a.json", "nowhere"], "dataset": "keys" });
    let job = service.ended(&answer(submit(&by_keys), 201).await).await;
    assert_eq!([&job["objects_archived"], &job["objects_failed"]], [1, 1]);
    assert_eq!(service.get("jobs/2/notes").await["items"][0]["message"], "it does not exist");
    assert_eq!(answer(submit(&by_keys), 200).await, job);
    assert_says(&answer(submit(&json!({ "sources": ["logs"] })), 409).await, "job 2");

    let by_ids = |ids: Value| json!({ "object_ids": ids, "dataset": "ids" });
    assert_eq!(service.ended(&service.post("jobs", by_ids(json!([1, 3])), 201).await).await["objects_archived"], 2);
    assert_says(&service.post("jobs", by_ids(json!([1, 98, 99])), 400).await, "no objects with these ids: 98, 99");
    assert_says(&service.post("jobs", by_ids(json!([2, 2])), 400).await, "repeated: 2");
}

#[tokio::test]
async fn a_bad_request_is_named_and_makes_no_job() {
    let (_cli, service) = with_logs().await;
    for (body, cause) in [
        (json!({}), "give 1 to"),
        (json!({ "sources": ["logs/nowhere"] }), "there is nothing at"),
        (json!({ "sources": ["logs"], "dataset": "a b" }), "cannot name a dataset"),
        (json!({ "sources": ["logs"], "options": { "level": 20 } }), "from 1 to 19"),
        (json!({ "sources": ["logs"], "options": { "include": ["("] } }), "regular expression"),
        (json!({ "sources": ["logs"], "options": { "levle": 3 } }), "unknown field `levle`"),
    ] {
        assert_says(&service.post("jobs", body, 400).await, cause);
    }
    service.post("jobs", json!({ "sources": ["x".repeat(4 << 20)] }), 413).await;
    for (path, status) in
        [("jobs/9", 404), ("jobs/x", 400), ("jobs?limit=0", 400), ("datasets/none/objects", 404), ("nowhere", 404)]
    {
        answer(service.request(Method::GET, path), status).await;
    }
    assert_eq!(service.get("jobs").await["items"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_job_is_cancelled_retried_and_listed_in_pages() {
    let (server, cli) = start();
    server.bucket.put("in/x", "x");
    let service = Service::start(&cli, "--allow s3://logs/in").await;
    server.inject("GET", "in/x", Fault::Hang, usize::MAX);
    let job = service.post("jobs", json!({ "sources": ["s3://logs/in"] }), 201).await;
    assert!(service.get("jobs/1/wait?timeout_seconds=0").await["finished_at"].is_null());
    service.post("jobs/1/retry", json!(null), 409).await;
    assert_eq!(service.post("jobs/1/cancel", json!(null), 200).await["status"], "killed");
    assert_eq!(service.ended(&job).await["objects_archived"], 0);
    server.heal();
    let retry = service.ended(&service.post("jobs/1/retry", json!(null), 201).await).await;
    assert_eq!([&retry["objects_archived"], &retry["retry_of"]], [1, 1]);
    service.post("jobs/2/cancel", json!(null), 409).await;
    let first = service.get("jobs?limit=1").await;
    assert_eq!([&first["items"][0]["job_id"], &first["next"]], [2, 2]);
    assert_eq!(service.get("jobs?cursor=2").await, service.get("jobs?status=killed").await);
}

#[tokio::test]
async fn objects_are_listed_in_pages_and_come_back_as_they_were() {
    let (cli, service) = with_logs().await;
    let (mut names, mut page) = (BTreeSet::new(), service.get("datasets/default/objects?limit=2").await);
    names.extend(page["items"].as_array().unwrap().iter().map(|object| object["object"].to_string()));
    page = service.get(&format!("datasets/default/objects?limit=2&cursor={}", page["next"])).await;
    assert!(names.insert(page["items"][0]["object"].to_string()) && names.len() == 3 && page["next"].is_null());

    assert_eq!(service.text("datasets/default/content?object=logs/a.json").await, LOG);
    assert_eq!(service.text("datasets/default/content?object=logs/c").await, "");
    assert_eq!(service.text("datasets/default/content?version=2&decoded=true").await, "packed\n");
    let packed = service.request(Method::GET, "datasets/default/content?version=2").send().await.unwrap();
    assert_eq!(packed.headers()["content-disposition"], "attachment; filename*=UTF-8''b%20%22%C3%A9%22.gz");
    assert_eq!(Container::detect(&packed.bytes().await.unwrap()), Some(Container::Gzip));
    answer(service.request(Method::GET, "datasets/default/content?object=logs"), 404).await;
    let sums = cli.ok("verify --sha256 --prefix logs").stdout;
    assert_eq!((service.text("datasets/default/sha256?prefix=logs").await, sums.lines().count()), (sums.clone(), 3));
    answer(service.request(Method::GET, "datasets/default/sha256?prefix=lost"), 404).await;

    let archive = cli.path("home/archives/default").join(&cli.archive_files()[0]);
    std::fs::write(archive, "damaged").unwrap();
    assert_says(&answer(service.request(Method::GET, "datasets/default/sha256"), 500).await, "is damaged");
    assert_says(
        &answer(service.request(Method::GET, "datasets/default/content?object=logs/a.json"), 500).await,
        "is damaged",
    );
}

#[tokio::test]
async fn a_search_streams_its_matches_and_ends_with_their_count() {
    let (_cli, service) = with_logs().await;
    let all = search(&service, "q=level:ERROR").await;
    assert_eq!((all.len(), &all[1]["text"], &all[2]["matches"]), (3, &LOG.lines().last().into(), &2.into()));
    let limited = search(&service, "q=error&syntax=text&ignore_case=true&limit=1").await;
    assert_eq!((&limited[0]["line"], &limited[1]["stopped"]), (&2.into(), &true.into()));
    for query in ["q=level:*", "q=le.el&syntax=regex"] {
        let counted = search(&service, &format!("{query}&limit=1&histogram=true&since=2026-01-02T10:10Z")).await;
        assert_eq!((&counted[0]["time"], &counted[1]["matches"]), (&"2026-01-02T10:30:00Z".into(), &2.into()));
        let spans =
            json!([{ "start": "2026-01-02T10:30:00Z", "count": 1 }, { "start": "2026-01-02T11:30:00Z", "count": 1 }]);
        assert_eq!(counted[1]["histogram"], json!({ "span_seconds": 60, "spans": spans }));
    }
    for query in ["q=(", "q=(&syntax=regex", "q=x&since=soon"] {
        answer(service.request(Method::GET, &format!("datasets/default/search?{query}")), 400).await;
    }
}

#[tokio::test]
async fn searches_past_the_limit_are_refused_until_a_caller_leaves() {
    let cli = Cli::new();
    cli.write("logs/long", "a line that fills the socket\n".repeat(300_000));
    cli.write("home/logbale.toml", "[serve]\nmax_searches = 1");
    cli.ok("compress logs");
    let service = Service::start(&cli, "").await;
    let start =
        async || service.request(Method::GET, "datasets/default/search?q=line&syntax=text").send().await.unwrap();
    let unread = start().await;
    assert_eq!((unread.status().as_u16(), start().await.status().as_u16()), (200, 429));
    let leave = async {
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        drop(unread);
    };
    assert_eq!(tokio::join!(start(), leave).0.status(), 200, "a search that finds no place queues for one");
}

#[tokio::test]
async fn retention_holds_and_deletion_need_the_same_care_as_on_the_command_line() {
    let (cli, service) = with_logs().await;
    let set = |body: Value| service.request(Method::PATCH, "datasets/default").json(&body);
    assert_eq!(answer(set(json!({ "retain_seconds": 9000, "grace_seconds": 0 })), 200).await["retain_seconds"], 9000);
    assert_says(&answer(set(json!({ "retain_seconds": 8000 })), 409).await, "confirm");
    assert_eq!(answer(set(json!({ "zone": "+02:00" })), 200).await["retain_seconds"], 9000);
    assert!(answer(set(json!({ "retain_seconds": null })), 200).await["retain_seconds"].is_null());
    let delete = || service.request(Method::DELETE, "datasets/default?confirm=default");
    answer(service.request(Method::PUT, "datasets/default/hold").json(&json!({ "reason": "audit" })), 204).await;
    assert_says(&answer(delete(), 409).await, "legal hold");
    answer(service.request(Method::DELETE, "datasets/default/hold"), 204).await;
    answer(delete(), 204).await;
    cli.ok("clean");
    assert!(cli.archive_files().is_empty());
}

#[tokio::test]
#[ignore = "needs schemathesis: run `task test-servers`"]
async fn schemathesis_finds_no_server_error_and_no_reply_outside_the_document() {
    let (cli, service) = with_logs().await;
    service.post("sources", json!({ "location": "logs", "dataset": "watched" }), 201).await;
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,response_schema_conformance,ignored_auth";
    std::fs::write(cli.path("openapi.json"), service.text("openapi.json").await).unwrap();
    let shell = Server::new("schemathesis", &[]);
    std::fs::write(shell.path("schemathesis.toml"), format!("headers = {{ Authorization = 'Bearer {TOKEN}' }}"))
        .unwrap();
    let (document, url) = (cli.path("openapi.json"), &service.url);
    let run = format!(
        "schemathesis run {} --url {url} --checks {checks} --max-examples 25 --seed 1 --no-color",
        document.display()
    );
    let report = shell.try_run(&run).unwrap_or_else(|report| panic!("{report}"));
    assert!(report.contains("passed"), "{report}");
}

#[tokio::test]
async fn a_match_leads_to_the_version_that_has_it() {
    let (cli, service) = with_logs().await;
    cli.write("logs/a.json", "replaced");
    cli.ok("compress logs");
    let found = search(&service, "q=level:INFO").await.remove(0);
    let content =
        format!("datasets/default/content?object=logs/a.json&revision={}", found["revision"].as_str().unwrap());
    assert_eq!(service.text(&content).await, LOG);
    cli.ok("search level:INFO -H").printed("logs/a.json:{");
}

#[tokio::test]
async fn a_job_tells_which_sources_it_deleted_and_kept() {
    let (cli, service) = with_logs().await;
    let options = json!({ "delete_sources": true, "quiet_seconds": 0 });
    service.post("jobs", json!({ "sources": ["logs"], "options": options }), 201).await;
    crate::support::until("two are deleted", async || service.get("jobs/2").await["sources_deleted"] == 2).await;
    assert_eq!((&service.get("jobs/2").await["sources_compressed"], cli.names("logs").len()), (&1.into(), 1));
    let first = service.get("deletions?limit=1").await;
    let rest = service.get(&format!("deletions?cursor={}", first["next"])).await;
    assert_eq!(cli.ok("deletions --json").json_lines(), [first["items"][0].clone(), rest["items"][0].clone()]);
}
