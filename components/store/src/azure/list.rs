//! One page of a container's listing.

use http::Method;
use logbale_task_io::{Key, ObjectMeta};
use roxmltree::{Document, Node};

use super::{Azure, meta_of};
use crate::lister::{Page, Pager};
use crate::{Error, Result};

fn child<'a>(node: Node<'a, 'a>, name: &str) -> Option<Node<'a, 'a>> {
    node.children().find(|child| child.tag_name().name() == name)
}

/// `None` for a directory of an account with a hierarchical namespace.
fn object_of(blob: Node<'_, '_>) -> Option<Result<ObjectMeta>> {
    let property = |name| child(child(blob, "Properties")?, name)?.text();
    let name = child(blob, "Name");
    let text = name.and_then(|name| name.text()).unwrap_or_default();
    // A name that XML cannot hold comes percent-encoded.
    let is_encoded = name.is_some_and(|name| name.attribute("Encoded") == Some("true"));
    let key = Key(if is_encoded { percent_encoding::percent_decode_str(text).collect() } else { text.into() });
    (property("ResourceType") != Some("directory"))
        .then(|| meta_of(key, property("Etag"), property("Content-Length"), property("Last-Modified")))
}

impl Pager for Azure {
    async fn page(&self, prefix: &str, after: Option<&str>, token: Option<&str>) -> Result<Page> {
        // It is inclusive, and an emulator may ignore it.
        let start = after.filter(|_| token.is_none()).unwrap_or_default();
        let parameters = [("prefix", prefix), ("marker", token.unwrap_or_default()), ("startFrom", start)].into_iter();
        let call = (parameters.filter(|(_, value)| !value.is_empty()))
            .fold(self.on_container(Method::GET, "list"), |call, (name, value)| call.query(name, value));
        let reply = self.call(&call).await?;
        let malformed = || Error::other("the server's listing is not the XML that it should be");
        let document =
            str::from_utf8(reply.body()).ok().and_then(|text| Document::parse(text).ok()).ok_or_else(malformed)?;
        let blobs = child(document.root_element(), "Blobs").ok_or_else(malformed)?.children();
        Ok(Page {
            objects: blobs.filter(|blob| blob.has_tag_name("Blob")).filter_map(object_of).collect::<Result<_>>()?,
            next_token: child(document.root_element(), "NextMarker")
                .and_then(|marker| marker.text())
                .map(str::to_owned),
            ordered: false,
        })
    }
}
