//! Deletes blobs in a batch, which is a multipart body of requests and is answered part by part.

use std::collections::HashMap;
use std::fmt::Write;

use bytes::Bytes;
use futures::future::join_all;
use futures::stream::{self, StreamExt};
use http::{Method, Response};

use super::client::{Azure, Call, header};
use crate::deletion::{answered, is_odd, refused, require_distinct};
use crate::{Deletion, Doomed, ErrorKind, Result, Store, text_of};

const MAX_HEADERS: usize = 32;
const SINGLES: usize = 16;

impl Azure {
    pub(super) async fn delete_batch(&self, batch: &[Doomed]) -> Vec<Deletion> {
        let calls = join_all(batch.iter().map(|doomed| self.deleting(doomed))).await;
        let sent: Vec<_> = calls.iter().flatten().collect();
        let mut answers = match answered(&self.outages, || self.send_batch(&sent)).await {
            Ok(answers) => answers,
            // Not every kind of account or SAS is allowed batches.
            Err(error) if error.kind != ErrorKind::Throttled => self.send_singly(&sent).await,
            Err(error) => refused(error, sent.len()),
        }
        .into_iter();
        let outcome = |call: Result<Call>| match call {
            Ok(_) => answers.next().unwrap_or_else(Deletion::left_out),
            Err(error) => Err(error).into(),
        };
        // The condition of a blob that is gone, as after a lost reply, may be said to have failed.
        let look_again = |(doomed, outcome)| self.absent_or(doomed, outcome);
        join_all(batch.iter().zip(calls.into_iter().map(outcome)).map(look_again)).await
    }

    async fn absent_or(&self, doomed: &Doomed, outcome: Deletion) -> Deletion {
        if outcome == Deletion::Changed && matches!(self.find(&doomed.key).await, Ok(None)) {
            Deletion::Absent
        } else {
            outcome
        }
    }

    /// No two blobs have the same ETag, so a version also keeps a delete from an odd key's neighbour.
    async fn deleting(&self, doomed: &Doomed) -> Result<Call> {
        if doomed.version.is_none() && is_odd(text_of(&doomed.key)?) {
            require_distinct(self, &doomed.key).await?;
        }
        Ok(self.on_blob(Method::DELETE, &doomed.key)?.header("if-match", doomed.condition()))
    }

    async fn send_singly(&self, calls: &[&Call]) -> Vec<Deletion> {
        let deletes: Vec<_> = calls.iter().map(|call| answered(&self.outages, || self.send(call))).collect();
        stream::iter(deletes).buffered(SINGLES).map(|reply| reply.map(drop).into()).collect().await
    }

    async fn send_batch(&self, calls: &[&Call]) -> Result<Vec<Deletion>> {
        if calls.is_empty() {
            return Ok(Vec::new());
        }
        let (credential, boundary) = (self.credential().await?, format!("batch_{}", uuid::Uuid::new_v4()));
        let mut body = String::new();
        for (id, call) in calls.iter().enumerate() {
            let _ =
                write!(body, "--{boundary}\r\nContent-Type: application/http\r\nContent-Transfer-Encoding: binary\r\n");
            let _ = write!(body, "Content-ID: {id}\r\n\r\n{}\r\n\r\n", self.in_batch(call, &credential)?);
        }
        let call = self.on_container(Method::POST, "batch").body(format!("{body}--{boundary}--\r\n"));
        let reply = self.send(&call.header("content-type", format!("multipart/mixed; boundary={boundary}"))).await?;
        let mut said = HashMap::new();
        for (id, status, code) in parts(&reply) {
            let outcome = if status == 202 { Ok(()) } else { Err(self.refusal(status, code)) };
            match (id, outcome) {
                // The batch itself was refused, in a reply that says 202.
                (None, Err(error)) => return Err(error),
                (id, outcome) => said.insert(id, Deletion::from(outcome)),
            };
        }
        Ok((0..calls.len()).map(|id| said.remove(&Some(id)).unwrap_or_else(Deletion::left_out)).collect())
    }
}

/// The id, status and error code of each part that can be read.
fn parts(reply: &Response<Bytes>) -> impl Iterator<Item = (Option<usize>, u16, Option<&str>)> {
    let boundary = header(reply.headers(), "content-type").and_then(|kind| kind.split_once("boundary="));
    let parts = boundary
        .zip(str::from_utf8(reply.body()).ok())
        .map(|((_, boundary), body)| body.split(boundary.trim_matches('"')));
    parts.into_iter().flatten().filter_map(|part| {
        let (mut outer, mut inner) = ([httparse::EMPTY_HEADER; MAX_HEADERS], [httparse::EMPTY_HEADER; MAX_HEADERS]);
        let part = part.trim_start().as_bytes();
        let httparse::Status::Complete((len, outer)) = httparse::parse_headers(part, &mut outer).ok()? else {
            return None;
        };
        // A part with no body may end at its last header, which the parser calls partial.
        let mut answer = httparse::Response::new(&mut inner);
        let status = answer.parse(&part[len..]).map(|_| answer.code);
        Some((
            value(outer, "content-id").and_then(|id| id.parse().ok()),
            status.ok()??,
            value(answer.headers, "x-ms-error-code"),
        ))
    })
}

fn value<'a>(headers: &[httparse::Header<'a>], name: &str) -> Option<&'a str> {
    str::from_utf8(headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?.value).ok()
}
