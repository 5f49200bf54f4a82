//! Takes S3 events from an SQS queue for the sources that name it. A message is acknowledged only once its
//! objects are in the catalog, and one that is not understood never is.

use std::time::{Duration, Instant};

use aws_sdk_sqs::Client;
use aws_sdk_sqs::config::Region;
use aws_sdk_sqs::config::timeout::TimeoutConfig;
use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_sqs::types::{DeleteMessageBatchRequestEntry, Message};
use futures::future::join_all;
use logbale_catalog::Source;
use logbale_runtime::Backoff;
use logbale_store::{ErrorKind, Listed, quote, root_cause};
use logbale_task_io::{Filter, ObjectMeta, StoreRef};

use crate::events::{Created, created_objects};
use crate::{Error, Ingest, Result};

const LONG_POLL: Duration = Duration::from_secs(20);
/// A message whose objects take this long to look at is left for later, so that it holds up no other.
const LOOK_LIMIT: Duration = Duration::from_secs(25);
/// SQS gives at most ten messages at a time, so several receivers share a queue.
const RECEIVERS: usize = 4;
/// A message that was left in the queue is shown for this long after it was last seen.
const LEFT_SHOWN: Duration = Duration::from_secs(900);
const RETRY: Backoff = Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(30) };

/// The scheme and host of a queue's URL.
pub fn origin_of(url: &str) -> Result<&str> {
    let path =
        ["https://", "http://"].iter().find_map(|scheme| Some(scheme.len() + url.strip_prefix(scheme)?.find('/')?));
    let origin = path
        .filter(|_| !url.contains(['@', '?', '#']) && url.bytes().all(|byte| byte.is_ascii_graphic()))
        .map(|at| &url[..at]);
    origin.ok_or_else(|| {
        Error::Invalid("a queue is a URL such as https://sqs.REGION.amazonaws.com/ACCOUNT/NAME".to_owned())
    })
}

fn explain<E: ProvideErrorMetadata + std::error::Error + 'static>(error: SdkError<E>) -> String {
    format!("its queue fails: {}", error.code().map_or_else(|| root_cause(&error), quote))
}

/// What the sources of a queue show as its error.
#[derive(Default)]
struct Trouble {
    shown: Option<Option<String>>,
    /// The last message that was left in the queue, and when.
    left: Option<(String, Instant)>,
}

impl Ingest {
    pub(crate) async fn receive_from(&self, url: &str) -> Result<()> {
        let defaults = self.stores.aws_defaults().await.map_err(|error| Error::Invalid(error.message))?;
        let origin = origin_of(url)?;
        let region = origin.split_once("://sqs.").and_then(|(_, host)| host.split_once(".amazonaws."));
        let region = region.map(|(region, _)| Region::new(region.to_owned())).or(defaults.region().cloned());
        let config = aws_sdk_sqs::config::Builder::from(defaults).endpoint_url(origin);
        let config = config.timeout_config(TimeoutConfig::builder().operation_attempt_timeout(2 * LONG_POLL).build());
        let client = Client::from_conf(config.region(region.unwrap_or(Region::from_static("us-east-1"))).build());
        let trouble = tokio::sync::Mutex::default();
        futures::future::try_join_all((0..RECEIVERS).map(|_| self.keep_receiving(&client, url, &trouble)))
            .await
            .map(drop)
    }

    async fn keep_receiving(&self, client: &Client, url: &str, trouble: &tokio::sync::Mutex<Trouble>) -> Result<()> {
        let mut next_wait = RETRY.waits();
        loop {
            let receive = client.receive_message().queue_url(url).max_number_of_messages(10);
            let received = receive.wait_time_seconds(LONG_POLL.as_secs() as i32).send().await;
            // Read after the messages came, so that a source whose first scan has passed an object gets its event.
            let mut sources = self.catalog.sources().await?;
            sources.retain(|source| source.config.queue.as_deref() == Some(url));
            let (left, failure) = match received {
                Ok(reply) if !sources.is_empty() => {
                    let (stored, left) = self.store_messages(&sources, reply.messages()).await?;
                    (left, acknowledge(client, url, stored).await.err())
                }
                Ok(_) => (None, None),
                Err(error) => (None, Some(explain(error))),
            };
            self.show_trouble(&sources, left, failure.clone(), &mut *trouble.lock().await).await?;
            match failure {
                Some(_) => tokio::time::sleep(next_wait()).await,
                None => next_wait = RETRY.waits(),
            }
        }
    }

    async fn show_trouble(
        &self,
        sources: &[Source],
        left: Option<String>,
        failure: Option<String>,
        trouble: &mut Trouble,
    ) -> Result<()> {
        trouble.left =
            left.map(|why| (why, Instant::now())).or(trouble.left.take()).filter(|(_, at)| at.elapsed() < LEFT_SHOWN);
        let error = failure.or_else(|| trouble.left.as_ref().map(|(why, _)| why.clone()));
        let is_shown = |source: &Source| error.as_ref().is_none_or(|error| source.errors.contains(error));
        if trouble.shown.replace(error.clone()).as_ref() != Some(&error) || !sources.iter().all(is_shown) {
            for source in sources {
                error.as_ref().inspect(|error| tracing::warn!(source = source.id.0, "{error}"));
                self.catalog.set_queue_error(source.id, error.as_deref()).await?;
            }
        }
        Ok(())
    }

    /// Gives the messages whose objects are now in the catalog, and why one of the others is not.
    async fn store_messages<'a>(
        &self,
        sources: &[Source],
        messages: &'a [Message],
    ) -> Result<(Vec<&'a Message>, Option<String>)> {
        let look = |message| async move {
            let found = tokio::time::timeout(LOOK_LIMIT, self.look_up_message(sources, message)).await;
            found.unwrap_or_else(|_| Err("its store does not answer".to_owned()))
        };
        let looks = join_all(messages.iter().map(look)).await;
        let (mut found, mut stored, mut left) = (vec![Vec::new(); sources.len()], Vec::new(), None);
        for (message, look) in messages.iter().zip(looks) {
            match look {
                Ok(objects) => {
                    objects.into_iter().for_each(|(source, object)| found[source].push(object));
                    stored.push(message);
                }
                Err(why) => {
                    left = Some(format!(
                        "the message {} stays in its queue: {why}",
                        quote(message.message_id().unwrap_or_default())
                    ))
                }
            }
        }
        for (source, objects) in sources.iter().zip(found) {
            self.catalog.gather(source, &source.config.location.store, &objects).await?;
        }
        Ok((stored, left))
    }

    /// The objects of a message as they are now, each with the index of a source that wants it.
    async fn look_up_message(
        &self,
        sources: &[Source],
        message: &Message,
    ) -> std::result::Result<Vec<(usize, ObjectMeta)>, String> {
        let events = created_objects(message.body().unwrap_or_default()).ok_or("it is not an S3 event")?;
        let mut found = Vec::new();
        for (index, Source { config, .. }) in sources.iter().enumerate() {
            let (filter, location) =
                (Filter::new(&config.selection()).map_err(|error| error.to_string())?, &config.location);
            for Created { bucket, key } in &events {
                if matches!(&location.store, StoreRef::Bucket { bucket: own, .. } if own == bucket)
                    && filter.selects(&location.store, key)
                {
                    match async { self.stores.open(&location.store).await?.head(key).await }.await {
                        Ok(meta) => found.extend(
                            self.admit(Listed::Object(meta), location, &filter).map(|object| (index, object.meta)),
                        ),
                        Err(error) if error.kind == ErrorKind::NotFound => {}
                        Err(error) => return Err(format!("cannot look at {key}: {error}")),
                    }
                }
            }
        }
        Ok(found)
    }
}

/// One that this misses comes again, and adds nothing.
async fn acknowledge(client: &Client, url: &str, messages: Vec<&Message>) -> std::result::Result<(), String> {
    let entry = |(index, message): (usize, &Message)| {
        let entry = DeleteMessageBatchRequestEntry::builder().id(index.to_string());
        entry.set_receipt_handle(message.receipt_handle.clone()).build().ok()
    };
    let entries: Vec<_> = messages.into_iter().enumerate().filter_map(entry).collect();
    if !entries.is_empty() {
        client.delete_message_batch().queue_url(url).set_entries(Some(entries)).send().await.map_err(explain)?;
    }
    Ok(())
}
