use std::ops::ControlFlow;

use super::{each, usual};
use crate::{Field, SEVERITIES};

/// Checks that the last record of `text` has each `key=value` of `expected`, which have `;` between them.
#[track_caller]
fn has(text: &str, expected: &str) {
    let fields = last_fields(text);
    expected
        .split(';')
        .for_each(|pair| assert!(fields.iter().any(|field| field == pair), "{pair} is not among {fields:?}"));
}

fn last_fields(text: &str) -> Vec<String> {
    let mut records = each(text, &usual(), |record| {
        let mut fields = Vec::new();
        let _ = record.fields(&mut |key, field| {
            let value = match field {
                Field::Text(value) | Field::Json(value) => value,
                Field::Severity(level) => SEVERITIES[usize::from(level)][0].as_bytes(),
            };
            fields.push(String::from_utf8_lossy(&[key, b"=", value].concat()).into_owned());
            ControlFlow::Continue(())
        });
        fields
    });
    records.pop().unwrap()
}

#[test]
fn access_logs_have_the_names_that_nginx_gives() {
    let common = r#"2001:db8::1 - ann [02/Jan/2026:03:04:05 +0000] "GET /a?b=\"c\" HTTP/1.1" 503 -"#;
    let expected = r#"remote_addr=2001:db8::1;remote_user=ann;request_method=GET;request_uri=/a?b=\"c\";status=503;body_bytes_sent=-"#;
    for line in
        [common.to_owned(), format!("shop.example:443 {common}"), format!("Jan  2 03:04:05 web nginx: {common}")]
    {
        has(&line, expected);
    }
    has(&format!(r#"{common} "-" "curl/8 (x)" rt=0.25"#), "http_referer=-;http_user_agent=curl/8 (x);rt=0.25");
}

#[test]
fn the_logs_of_aws_have_its_names() {
    let rest =
        r#"192.0.2.1:2817 10.0.0.1:80 0.001 2.5 0.000 502 - 34 366 "GET https://a.example:443/ HTTP/2.0" "curl" - -"#;
    has(
        &format!("h2 2026-01-02T03:04:05Z app/a/1 {rest}"),
        "client_ip=192.0.2.1;target_port=80;target_processing_time=2.5;elb_status_code=502",
    );
    has(&format!("2026-01-02T03:04:05Z classic {rest}"), "backend_ip=10.0.0.1;backend_status_code=-;user_agent=curl");
    has("tls 2.0 2026-01-02T03:04:05 net/a/1 g3d 192.0.2.1:51341 10.0.0.1:443 5 2 98 246 -", "type=tls;sent_bytes=246");
    has(
        r#"79a5 pail [02/Jan/2026:03:04:05 +0000] 192.0.2.3 - 3E57 REST.GET.OBJECT a.log "GET /a.log HTTP/1.1" 403 AccessDenied 243 - 7 -"#,
        "bucket=pail;operation=REST.GET.OBJECT;http_status=403;error_code=AccessDenied",
    );
    has(
        "2 111122223333 eni-1 10.0.0.1 10.0.0.2 4976 22 6 20 4249 1767323045 1767323105 REJECT OK",
        "dstport=22;action=REJECT",
    );
    has("srcaddr dstaddr tcp-flags\n10.0.0.1 10.0.0.2 2\n", "dstaddr=10.0.0.2;tcp-flags=2");
}

#[test]
fn a_table_has_the_names_of_its_header() {
    has("#Version: 1.0\n#Fields: date c-ip cs(Referer)\n2026-01-02\t::1\ta b\n", "c-ip=::1;cs(Referer)=a b");
    has("#Fields: a b\r\n1 2\r\n#Software: IIS\r\n#Fields: c d \r\n3 4\r\n", "c=3;d=4");
    has(
        "#separator \\x09\n#fields\tts\tid.orig_h\n#types\ttime\taddr\n1.5\t10.0.0.1\n#close\tx\n",
        "id.orig_h=10.0.0.1",
    );
    has("\u{feff}\"Id\",\"Full name\"\r\n\"7\",\"a \"\"b\"\", c\"\r\n", "Id=7;Full name=a \"b\", c");
    has("id;note\n7;a,b\n", "note=a,b");
    has("who\twhat\nann\tlogin\n", "who=ann");
}

#[test]
fn pairs_are_found_wherever_they_stand() {
    has(r#"level=warn msg="a \"b\" c=d" empty= took=1.5s"#, r#"level=warn;msg=a "b" c=d;empty=;took=1.5s"#);
    has(
        "[7]: user=ann,db=shop,client=::1 LOG: closed (age=5s), f=g(x), h=1,2",
        "user=ann;db=shop;client=::1;age=5s;f=g(x);h=1,2",
    );
    has("type=USER msg='op=login acct=\"root\" res=failed'", "acct=root;res=failed");
    assert_eq!(last_fields("GET /a?b=1&c=2 --flag=3 x == y"), [""; 0]);
}

#[test]
fn a_carrier_adds_its_header_to_what_it_carries() {
    has(
        "<11>Jan  2 03:04:05 web1 postfix/smtp[41]: to=ann",
        "severity=err;hostname=web1;appname=postfix/smtp;procid=41;to=ann",
    );
    has("2026-01-02T03:04:05.6+01:00 web1 kernel: DPT=22", "hostname=web1;appname=kernel;DPT=22");
    has(
        r#"<165>1 2026-01-02T03:04:05Z web1 app - ID7 [a@1 x="]"][b y="2"] {"z":3}"#,
        "severity=notice;msgid=ID7;x=];y=2;z=3",
    );
    has(r#"2026-01-02T03:04:05Z stderr F {"a":{"b":1}}"#, r#"stream=stderr;a={"b":1}"#);
    has("2026-01-02T03:04:05Z\ttag {x} {\"a\":1}\r\n", "a=1");
    has("\x1e{\"a\":1}", "a=1");
    assert_eq!(last_fields("2026-01-02T03:04:05Z ERROR main: stopped"), [""; 0]);
}
