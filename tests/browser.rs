//! The web page in headless Chromium, driven over WebDriver. With `SCREENSHOTS` set, it leaves one of each view there.

use base64::prelude::{BASE64_STANDARD, Engine};
use logbale_examples::{Kind, log};
use serde_json::{Value, json};

use crate::api::LOG;
use crate::s3::start;
use crate::support::s3_server::Fault;
use crate::support::servers::{Server, http_client};
use crate::support::service::{Service, TOKEN, answer};
use crate::support::until;

const MARKUP: &str = "<img src=x onerror=alert(1)>";

struct Browser {
    driver: Server,
    session: String,
}

impl Browser {
    async fn start() -> Self {
        let mut driver = Server::new("chromedriver --port=PORT", &[]);
        driver.start().await;
        let flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync
            no-proxy-server window-size=1280,860";
        let mut flags: Vec<_> = flags.split_whitespace().collect();
        flags.extend(rustix::process::geteuid().is_root().then_some("no-sandbox"));
        let wishes = json!({ "capabilities": { "alwaysMatch": { "goog:chromeOptions": { "args": flags }, "timeouts": { "implicit": 60_000 } } } });
        let made = answer(http_client().post(format!("{}/session", driver.url())).json(&wishes), 200).await;
        Self { session: format!("{}/session/{}", driver.url(), made["value"]["sessionId"].as_str().unwrap()), driver }
    }

    async fn send(&self, path: &str, body: Value) -> Value {
        answer(http_client().post(format!("{}/{path}", self.session)).json(&body), 200).await["value"].take()
    }

    /// Waits for the element at `xpath`, and does `action` to it. One that a refresh replaces meanwhile is found again.
    async fn act(&self, xpath: &str, action: &str, body: Value) {
        let is_done = async || {
            let found = self.send("element", json!({ "using": "xpath", "value": xpath })).await;
            let element = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
            http_client()
                .post(format!("{}/element/{element}/{action}", self.session))
                .json(&body)
                .send()
                .await
                .unwrap()
                .status()
                == 200
        };
        until(xpath, is_done).await;
    }

    async fn click(&self, label: &str) {
        self.act(&format!("//*[self::button or self::a or self::option][.='{label}']"), "click", json!({})).await;
    }

    /// Clicks a button that asks a question.
    async fn answer(&self, label: &str, text: &str) {
        self.click(label).await;
        self.send("alert/text", json!({ "text": text })).await;
        self.send("alert/accept", json!({})).await;
    }

    /// Types `text` and then Enter.
    async fn enter(&self, label: &str, text: &str) {
        let input = format!("//label[starts-with(., '{label}')]/input");
        self.act(&input, "clear", json!({})).await;
        self.act(&input, "value", json!({ "text": format!("{text}\u{e007}") })).await;
    }

    async fn eval(&self, script: &str) -> Value {
        self.send("execute/sync", json!({ "script": format!("return {script}"), "args": [] })).await
    }

    async fn until_shows(&self, text: &str) {
        until(&format!("the page shows {text}"), async || {
            self.eval("document.body.innerText").await.as_str().unwrap().contains(text)
        })
        .await;
        assert_eq!(self.eval("document.querySelectorAll('main img').length").await, 0);
    }

    async fn screenshot(&self, name: &str) {
        if let Some(directory) = std::env::var_os("SCREENSHOTS") {
            let shot = answer(http_client().get(format!("{}/screenshot", self.session)), 200).await;
            let png = BASE64_STANDARD.decode(shot["value"].as_str().unwrap()).unwrap();
            std::fs::write(std::path::Path::new(&directory).join(format!("{name}.png")), png).unwrap();
        }
    }
}

impl Drop for Browser {
    /// Killing the driver alone would leave the browser running.
    fn drop(&mut self) {
        let _ = self.driver.try_run(&format!("curl --silent --noproxy * -X DELETE {}", self.session));
    }
}

#[tokio::test]
#[ignore = "needs Chromium: run `task test-servers`"]
async fn the_page_runs_jobs_shows_what_is_stored_and_searches() {
    let (server, cli) = start();
    for (dataset, kind, files) in [("app", Kind::Json, 4), ("web", Kind::Access, 3), ("billing", Kind::Java, 2)] {
        (0..files)
            .for_each(|index| server.bucket.put(&format!("{dataset}/host-{index}.log"), log(kind, index, 1_500_000)));
        cli.ok(&format!("sources add s3://logs/{dataset} --dataset {dataset} --batch-age 0s"));
    }
    server.bucket.put(&format!("odd/{MARKUP}"), LOG);
    server.bucket.put("odd/fine", "fine\n");
    let (service, browser) = (Service::start(&cli, "--allow s3://logs").await, Browser::start().await);
    browser.send("url", json!({ "url": service.url })).await;
    browser.enter("Token", "a-token-that-is-wrong").await;
    browser.until_shows("That token is not right").await;
    browser.enter("Token", TOKEN).await;
    browser.until_shows("succeeded").await;

    server.inject("GET", "odd/fine", Fault::Hang, 1);
    browser.enter("Archive a location", "s3://logs/odd").await;
    until("there is a bar of progress", async || browser.eval("document.querySelectorAll('progress').length == 1 && document.querySelectorAll('td .succeeded').length == 3").await == true).await;
    browser.click("Cancel").await;
    browser.until_shows("killed\t").await;
    server.inject("GET", "odd/%3Cimg", Fault::Refuse(403, "InvalidObjectState"), 1);
    browser.click("Retry").await;
    browser.click("Reasons").await;
    browser.until_shows(&format!("s3://logs/odd/{MARKUP}: it is in cold storage")).await;
    browser.screenshot("jobs").await;
    browser.click("Retry").await;
    service.until_archived("default", 2).await;

    browser.click("Datasets").await;
    browser.until_shows("MB saved").await;
    browser.answer("Set retention", "90").await;
    browser.until_shows("90 d").await;
    browser.answer("Hold", MARKUP).await;
    browser.until_shows(MARKUP).await;
    assert_eq!(service.get("datasets/app").await["retain_seconds"], 90 * 86_400);
    browser.screenshot("datasets").await;
    browser.click("Sources").await;
    browser.enter("Keep archiving", "elsewhere").await;
    browser.until_shows("the service may not use elsewhere").await;
    browser.until_shows("s3://logs/billing").await;
    browser.screenshot("sources").await;

    browser.click("Search").await;
    browser.click("app").await;
    browser.click("KQL").await;
    browser.enter("Query", "level: ERROR").await;
    browser.until_shows(&format!("{} matches", cli.ok("search level:ERROR --dataset app --count").stdout.trim())).await;
    browser.screenshot("search").await;
    browser.click("default").await;
    browser.enter("Query", "level: ERROR").await;
    browser.until_shows(&format!("\"msg\":\"{MARKUP}\"")).await;
    browser.until_shows("2 matches").await;
    browser.act("//*[@class='histogram']/button[1]", "click", json!({})).await;
    browser.until_shows("1 match\n").await;
}
