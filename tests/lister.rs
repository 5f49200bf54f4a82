//! The listing of a bucket in many ranges at once.

use std::collections::BTreeSet;

use crate::s3::start;
use crate::store_contract::keys;
use crate::support::PATIENT;
use crate::support::s3_server::S3Server;

#[tokio::test]
async fn ranges_list_each_key_once_whatever_the_alphabet() {
    let alphabets = ["01", "0123456789abcdef", "a/-.", " !~\u{7f}", "абвгд", "é\u{ffff}\u{10ffff}😀a", "+%&=?#\n"];
    for (seed, alphabet) in alphabets.iter().enumerate() {
        let (server, mut random) = (S3Server::start(), fastrand::Rng::with_seed(seed as u64));
        let letters: Vec<_> = alphabet.chars().collect();
        let mut word = |most| (0..random.usize(1..most)).map(|_| *random.choice(&letters).unwrap()).collect::<String>();
        let names: BTreeSet<_> = (0..600).map(|_| format!("{}stem{}", word(3), word(12))).collect();
        names.iter().for_each(|name| server.bucket.put(&format!("in/{name}"), ""));
        server.bucket.put("in2", "");
        let store = server.endpoint.open(PATIENT).await;
        assert!(keys(&*store, &"in".into(), &"in".into()).await.iter().eq(&names), "{alphabet:?}");
        let requests = server.take_requests();
        assert!(requests.iter().any(|request| request.contains("start-after")), "{alphabet:?} was never split");
        assert!(requests.len() < 4 * names.len() / 7, "{alphabet:?} took {} requests", requests.len());
    }
}

#[test]
fn d8_empty_pages_and_a_listing_that_is_out_of_order_lose_no_key() {
    for (empty_pages, lists_backward) in [(40, false), (0, true), (2, true)] {
        let (server, cli) = start();
        (100..130).for_each(|index| server.bucket.put(&format!("in/{index}"), "x"));
        server.bucket.0.lock().empty_pages = empty_pages;
        server.bucket.0.lock().lists_backward = lists_backward;
        assert_eq!(cli.ok("purge s3://logs/in --mode delete --json").json()["deleted"], 30);
        assert!(server.bucket.keys("").is_empty());
    }
}

#[test]
fn d8_a_repeated_token_fails_a_purge_loudly() {
    let (server, cli) = start();
    (100..130).for_each(|index| server.bucket.put(&format!("in/{index}"), "x"));
    server.bucket.0.lock().repeats_tokens = true;
    cli.run("purge s3://logs/in --mode delete").exited(1).said("cannot list s3://logs/in");
}
