//! What searches have found out about which objects repeat others, so that each is read for that only once.

use std::collections::HashMap;

use logbale_task_io::ObjectId;
use sqlx::FromRow;

use crate::database::{BATCH, Number, Row};
use crate::{Catalog, Result};

/// Whether the text of `newer` begins with all the records of `older`.
#[derive(Clone, Copy, Debug, FromRow)]
pub struct Growth {
    #[sqlx(rename = "older_id", try_from = "Number")]
    pub older: ObjectId,
    #[sqlx(rename = "newer_id", try_from = "Number")]
    pub newer: ObjectId,
    #[sqlx(try_from = "Number")]
    pub grew: bool,
}

#[derive(FromRow)]
struct FingerprintRow {
    #[sqlx(try_from = "Number")]
    object_id: ObjectId,
    fingerprint: Vec<u8>,
}

impl Catalog {
    pub async fn fingerprints(&self, objects: &[ObjectId]) -> Result<HashMap<ObjectId, Vec<u8>>> {
        let mut found = HashMap::new();
        for batch in objects.chunks(BATCH) {
            let select = || {
                sql!("SELECT object_id, fingerprint FROM fingerprints WHERE object_id IN").list(batch.iter().copied())
            };
            let rows = self.read(select, Row::named::<FingerprintRow>).await?;
            found.extend(rows.into_iter().map(|row| (row.object_id, row.fingerprint)));
        }
        Ok(found)
    }

    pub async fn add_fingerprints(&self, fingerprints: &[(ObjectId, Vec<u8>)]) -> Result<()> {
        for batch in fingerprints.chunks(BATCH) {
            let rows = || batch.iter().map(|(object, fingerprint)| row![*object, fingerprint.clone()]);
            self.write(|| sql!("<insert unless present> INTO fingerprints (object_id, fingerprint)").values(rows()))
                .await?;
        }
        Ok(())
    }

    /// What is known of the objects that may begin with `older` ones.
    pub async fn growths(&self, older: &[ObjectId]) -> Result<Vec<Growth>> {
        let mut growths = Vec::new();
        for batch in older.chunks(BATCH) {
            let select =
                || sql!("SELECT older_id, newer_id, grew FROM growths WHERE older_id IN").list(batch.iter().copied());
            growths.extend(self.read(select, Row::named::<Growth>).await?);
        }
        Ok(growths)
    }

    pub async fn add_growths(&self, growths: &[Growth]) -> Result<()> {
        for batch in growths.chunks(BATCH) {
            let rows = || batch.iter().map(|growth| [growth.older.into(), growth.newer.into(), growth.grew.into()]);
            self.write(|| sql!("<insert unless present> INTO growths (older_id, newer_id, grew)").values(rows()))
                .await?;
        }
        Ok(())
    }
}
