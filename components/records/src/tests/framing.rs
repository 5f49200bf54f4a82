use super::{each, usual};

fn records(text: &str) -> Vec<String> {
    each(text, &usual(), |record| {
        format!("{}{}", if record.is_json { "" } else { "text:" }, String::from_utf8_lossy(record.text))
    })
}

#[test]
fn records_are_found_in_every_arrangement() {
    let (one, two) = (r#"{"a":"}\\"}"#, r#"{"b":[{"c":"\"{"}]}"#);
    for text in [
        "1\n2\n",
        "\u{feff}1\r\n2",
        "12",
        " 1 2 \n",
        "[1,2]\n",
        "[\n1,\n2\n]\n",
        "{\"Records\": [1\n,2] }\n",
        "{\"records\":[1,2]}",
        "\0\0\x001\n\0\x002",
        "[1][2]",
        "[1,null,\"]\",[7],2]",
    ] {
        assert_eq!(records(&text.replace('1', one).replace('2', two)), [one, two], "{text:?}");
    }
    assert_eq!(records("{\n  \"a\": 1\n}\n[INFO] {x}\n"), ["{\n  \"a\": 1\n}", "text:[INFO] {x}"]);
    assert_eq!(
        records("{\"a\":1,\n{\"a\":2}\n{\"a\":\"cut\n{}"),
        ["text:{\"a\":1,", "{\"a\":2}", "text:{\"a\":\"cut", "{}"]
    );
    assert_eq!(records("{\"a\":1,\n".repeat(300_000).as_str()).len(), 300_000);
}

#[test]
fn a_record_that_was_cut_is_text_and_the_one_glued_to_it_is_whole() {
    for cut in [r#"{"id":1,"note":"half a wo"#, r#"{"id":1,"inner":"#, r#"{"id":1,"inner":{"a":2"#, r#"{"i"#] {
        for end in ["", "\n"] {
            assert_eq!(
                records(&format!(r#"{cut}{{"id":2,"b":{{"c":3}}}}{end}"#)),
                [&format!("text:{cut}"), r#"{"id":2,"b":{"c":3}}"#]
            );
        }
    }
    assert_eq!(records(r#"{"id":1,"inner":{"a":2}"#), [r#"text:{"id":1,"inner":{"a":2}"#]);
    assert_eq!(records(&"{\"a\":[\0\0".repeat(300_000)).len(), 300_000);
    assert_eq!(records("half a li\0\0\0{}"), ["text:half a li", "{}"]);
}

#[test]
fn an_envelope_gives_each_event_with_what_they_share() {
    let cloud_watch = r#"{"messageType":"DATA","logGroup":"/g","logEvents":[{"id":"1"}, {"id":"2"}],"logStream":"s"}"#;
    let event = |id| format!(r#"{{"id":"{id}","messageType":"DATA","logGroup":"/g","logStream":"s"}}"#);
    assert_eq!(records(&cloud_watch.repeat(2)), [1, 2, 1, 2].map(event));
    let telemetry = r#"{"resourceLogs":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"shop"}}]},
        "scopeLogs":[{"logRecords":[{},{"body":{"stringValue":"hi"},"attributes":[{"key":"n","value":{"intValue":"7"}},
        {"key":"l","value":{"arrayValue":{"values":[{"boolValue":true},{"kvlistValue":{"values":[]}}]}}}]}]}]}]}"#;
    let resource = r#""resource":{"attributes":{"service.name":"shop"}}"#;
    assert_eq!(
        records(telemetry),
        [format!("{{{resource}}}"), format!(r#"{{"body":"hi","attributes":{{"n":"7","l":[true,{{}}]}},{resource}}}"#)]
    );
    assert_eq!(records(r#"{"records":[{"id":1}],"level":"ERROR"}"#), [r#"{"records":[{"id":1}],"level":"ERROR"}"#]);
    assert_eq!(records(r#"{"owner":"me","logEvents":7}"#), [r#"{"owner":"me","logEvents":7}"#]);
}

#[test]
fn a_header_is_no_record_unless_it_may_be_a_row() {
    assert_eq!(
        records("n,note\r\n1,\"two\r\nlines\"\r\nn,note\r\n2,5\" disk\r\n3,x"),
        ["text:1,\"two\r\nlines\"", "text:2,5\" disk", "text:3,x"]
    );
    assert_eq!(records("#Version: 1.0\n#Fields: a b\n1 2\n#close\n"), ["text:1 2"]);
    assert_eq!(records("Starting up,please wait\n2026-01-02 03:04:05,123 INFO up\n").len(), 2);
    assert_eq!(records("# a comment\nalice,login\n").len(), 2);
    assert_eq!(records("alice,login\nbob,logout\n").len(), 2);
}
