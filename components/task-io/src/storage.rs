//! How a bucket is asked to store what logbale writes to it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{ConfigError, Message, Service, StoreRef};

const AZURE_TIERS: [&str; 4] = ["Hot", "Cool", "Cold", "Archive"];
/// Objects in these must be restored before they are read. GCS's `ARCHIVE` need not be.
const COLD_CLASSES: [&str; 3] = ["GLACIER", "DEEP_ARCHIVE", "Archive"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Storage {
    /// For archives, as their service spells it.
    pub class: Option<String>,
    /// For every file.
    pub kms_key_id: Option<String>,
    /// For archives.
    pub tags: BTreeMap<String, String>,
}

impl Message for Storage {
    const VERSION: u32 = 1;
}

impl Storage {
    pub fn is_plain(&self) -> bool {
        *self == Self::default()
    }

    pub fn is_cold(&self) -> bool {
        self.class.as_deref().is_some_and(|class| COLD_CLASSES.contains(&class))
    }

    /// With its class spelt as the service of `store` does.
    pub fn spelt_for(mut self, store: &StoreRef) -> Self {
        let is_azure = matches!(store, StoreRef::Bucket { service: Service::Azure, .. });
        self.class = self.class.map(|class| {
            let tier = AZURE_TIERS.iter().find(|tier| is_azure && tier.eq_ignore_ascii_case(&class));
            tier.map_or_else(|| class.to_ascii_uppercase().replace('-', "_"), |&tier| tier.to_owned())
        });
        self
    }

    /// Fails unless `store` can do as it asks. Servers that speak S3 have classes of their own, so any name passes there.
    pub fn check(&self, store: &StoreRef) -> Result<(), ConfigError> {
        let service = if let StoreRef::Bucket { service, .. } = store { Some(*service) } else { None };
        let is_word =
            |text: &String| (1..=2048).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic());
        let is_tag =
            |(key, value): (&String, &String)| (1..=128).contains(&key.chars().count()) && value.chars().count() <= 256;
        let suits_azure =
            |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" +-./:=_".contains(&byte));
        let problem = match service {
            None if !self.is_plain() => {
                "a storage class, a KMS key and tags need a bucket; give --to one, or leave them out"
            }
            Some(Service::Azure | Service::Gcs) if self.kms_key_id.is_some() => {
                "a KMS key is only for S3; elsewhere, give the bucket or container a default key"
            }
            Some(Service::Gcs) if !self.tags.is_empty() => "objects in GCS have no tags",
            Some(Service::Azure) if self.class.as_deref().is_some_and(|class| !AZURE_TIERS.contains(&class)) => {
                "Azure's storage classes are its tiers: Hot, Cool, Cold and Archive"
            }
            Some(Service::Azure) if !self.tags.iter().all(|(key, value)| suits_azure(key) && suits_azure(value)) => {
                "Azure's tags are made of ASCII letters, digits, spaces and +-./:=_"
            }
            _ if !self.class.iter().chain(&self.kms_key_id).all(is_word) => {
                "a storage class or a KMS key is one word of ASCII, such as STANDARD_IA or alias/logs"
            }
            _ if self.tags.len() > 10 || !self.tags.iter().all(is_tag) => {
                "an archive can have 10 tags, each with a key of 1 to 128 characters and a value of up to 256"
            }
            _ => return Ok(()),
        };
        Err(ConfigError::Storage(problem))
    }
}
