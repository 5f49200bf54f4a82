//! Formats whose fields stand in a fixed order, with spaces between them. A new one is a row of [`LAYOUTS`].

use std::ops::ControlFlow;
use std::sync::LazyLock;

use super::{Field, Visit, is_iso_time, quoted_len, split_word};

/// Each word is a column, under the name that the format's maker gives it.
///
/// `[name]` and `"name"` stand in those signs. `name#` is a whole number or a dash, and `name@` is a time.
/// `name:port` is two fields, `name=text` is that very text, and `-` has no name. A line may end anywhere after `|`.
const LAYOUTS: [&str; 8] = [
    // The common and combined access logs, and Apache's with a virtual host.
    r#"remote_addr - remote_user [time_local] "request" status# body_bytes_sent# | "http_referer" "http_user_agent"
    "http_x_forwarded_for""#,
    r#"host:server_port remote_addr - remote_user [time_local] "request" status# body_bytes_sent# | "http_referer"
    "http_user_agent""#,
    // AWS's application, classic and network load balancers.
    r#"type time@ elb client_ip:client_port target_ip:target_port request_processing_time target_processing_time
    response_processing_time elb_status_code# target_status_code# received_bytes# sent_bytes# "request" | "user_agent" ssl_cipher
    ssl_protocol target_group_arn "trace_id" "domain_name" "chosen_cert_arn" matched_rule_priority request_creation_time
    "actions_executed" "redirect_url" "error_reason" "target_port_list" "target_status_code_list" "classification"
    "classification_reason" conn_trace_id"#,
    r#"time@ elb client_ip:client_port backend_ip:backend_port request_processing_time backend_processing_time
    response_processing_time elb_status_code# backend_status_code# received_bytes# sent_bytes# "request" | "user_agent" ssl_cipher
    ssl_protocol"#,
    "type=tls version time@ elb listener client_ip:client_port destination_ip:destination_port connection_time# tls_handshake_time#
    received_bytes# sent_bytes# | incoming_tls_alert chosen_cert_arn chosen_cert_serial tls_cipher tls_protocol_version
    tls_named_group domain_name alpn_fe_protocol alpn_be_protocol alpn_client_preference_list tls_connection_creation_time",
    // S3's access logs.
    r#"bucket_owner bucket [time] remote_ip requester request_id operation key "request_uri" http_status# error_code bytes_sent#
    object_size# total_time# | turn_around_time# "referer" "user_agent" version_id host_id signature_version cipher_suite
    authentication_type host_header tls_version access_point_arn acl_required"#,
    // VPC flow logs that have lost their header row.
    "version=2 account-id interface-id srcaddr dstaddr srcport# dstport# protocol# packets# bytes# start# end# action log-status",
    // Envoy's default.
    r#"[start_time] "request" response_code# response_flags bytes_received# bytes_sent# duration# upstream_service_time#
    "x_forwarded_for" "user_agent" "request_id" "authority" "upstream_host""#,
];
const MAX_COLUMNS: usize = 32;
const REQUEST_PARTS: [&[u8]; 3] = [b"request_method", b"request_uri", b"server_protocol"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Word,
    Bracketed,
    Quoted,
    Number,
    Time,
    Literal(&'static str),
    /// With the name of its port.
    Address(&'static str),
}

struct Layout {
    columns: Vec<(Kind, &'static str)>,
    /// How many of them a line must have.
    required: usize,
}

static PARSED: LazyLock<[Layout; LAYOUTS.len()]> = LazyLock::new(|| {
    LAYOUTS.map(|layout| {
        let column = |word: &'static str| match word.as_bytes() {
            [b'[', ..] => (Kind::Bracketed, &word[1..word.len() - 1]),
            [b'"', ..] => (Kind::Quoted, &word[1..word.len() - 1]),
            [.., b'#'] => (Kind::Number, &word[..word.len() - 1]),
            [.., b'@'] => (Kind::Time, &word[..word.len() - 1]),
            _ if let Some((name, text)) = word.split_once('=') => (Kind::Literal(text), name),
            _ if let Some((name, port)) = word.split_once(':') => (Kind::Address(port), name),
            _ => (Kind::Word, word),
        };
        let words = layout.split_whitespace();
        let required = words.clone().take_while(|&word| word != "|").count();
        Layout { columns: words.filter(|&word| word != "|").map(column).collect(), required }
    })
});

/// The value that `text` opens with, if it is of that `kind`, and what follows.
fn take(text: &[u8], kind: Kind) -> Option<(&[u8], &[u8])> {
    let len = match (kind, *text.first()?) {
        (Kind::Bracketed, b'[') => memchr::memchr(b']', text)? + 1,
        (Kind::Quoted, b'"') => quoted_len(text)?,
        (Kind::Bracketed, _) => return None,
        _ => {
            let (word, rest) = split_word(text);
            let fits = match kind {
                Kind::Number => word == b"-" || word.iter().all(u8::is_ascii_digit),
                Kind::Time => is_iso_time(word),
                Kind::Literal(text) => word == text.as_bytes(),
                Kind::Quoted => word == b"-",
                _ => true,
            };
            return fits.then_some((word, rest));
        }
    };
    Some((&text[1..len - 1], text[len..].trim_ascii_start()))
}

/// Visits the fields of the first layout that `line` has, and gives the rest of it.
pub fn fields<'a>(line: &'a [u8], visit: Visit<'_>) -> ControlFlow<(), &'a [u8]> {
    let mut values: [&[u8]; MAX_COLUMNS] = [&[]; _];
    for Layout { columns, required } in &*PARSED {
        let (mut count, mut rest) = (0, line);
        while let Some(taken) = columns.get(count).and_then(|&(kind, _)| take(rest, kind)) {
            (values[count], rest) = taken;
            count += 1;
        }
        if count >= *required {
            columns.iter().zip(&values[..count]).try_for_each(|(&column, value)| visit_column(column, value, visit))?;
            return ControlFlow::Continue(rest);
        }
    }
    ControlFlow::Continue(line)
}

fn visit_column((kind, name): (Kind, &str), value: &[u8], visit: Visit<'_>) -> ControlFlow<()> {
    match (kind, name) {
        (_, "-") => ControlFlow::Continue(()),
        (Kind::Address(port), _) if let Some(colon) = memchr::memrchr(b':', value) => {
            let address = &value[..colon];
            visit(name.as_bytes(), Field::Text(address.strip_circumfix(b"[", b"]").unwrap_or(address)))?;
            visit(port.as_bytes(), Field::Text(&value[colon + 1..]))
        }
        (_, "request") if let (method, rest @ [_, ..]) = split_word(value) => {
            visit(name.as_bytes(), Field::Text(value))?;
            let space =
                memchr::memrchr(b' ', rest).filter(|&at| rest[at..].starts_with(b" HTTP/")).unwrap_or(rest.len());
            let parts = REQUEST_PARTS.iter().zip([method, &rest[..space], rest[space..].trim_ascii_start()]);
            parts.filter(|(_, part)| !part.is_empty()).try_for_each(|(key, part)| visit(key, Field::Text(part)))
        }
        _ => visit(name.as_bytes(), Field::Text(value)),
    }
}
