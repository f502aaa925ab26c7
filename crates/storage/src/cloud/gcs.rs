//! Google Cloud Storage.

use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as Key};

use super::bucket::{Bucket, Service};
use super::client::{self, Clients};
use super::transport::{self, Connector, SILENCE};
use crate::StorageError;

const SERVICE: Service = Service {
    scheme: "gs",
    form: "a Google Cloud location is gs://BUCKET/PREFIX; credentials go in the GOOGLE_* variables",
    // The client sends a request for each key, ten at a time.
    delete_limit: 10,
    needs_probe: true,
};

fn key(name: &str) -> Option<Key> {
    name.to_ascii_lowercase().parse().ok()
}

/// Without `variables`, those of the process are used.
pub(crate) fn open(
    location: &str,
    variables: Option<Vec<(String, String)>>,
) -> Result<Bucket, StorageError> {
    let variables =
        variables.unwrap_or_else(|| client::variables("GOOGLE_", |name| key(name).is_some()));
    Bucket::open(&SERVICE, location, |bucket| {
        let is_plain = |(name, value): &(String, String)| {
            key(name) == Some(Key::BaseUrl) && value.starts_with("http://")
        };
        let options = transport::options().with_allow_http(variables.iter().any(is_plain));
        let mut builder = GoogleCloudStorageBuilder::new().with_client_options(options);
        for (name, value) in variables.into_iter().filter(|(_, value)| !value.is_empty()) {
            builder = builder.with_config(
                key(&name).ok_or(format!("{name} is not a setting of Google's"))?,
                value,
            );
        }
        let builder = builder
            .with_bucket_name(bucket)
            .with_http_connector(Connector { read_timeout: SILENCE });
        Clients::connect(|retry| builder.clone().with_retry(retry).build())
    })
}
