//! Azure Blob Storage.

use object_store::azure::{AzureConfigKey as Key, MicrosoftAzureBuilder};

use super::bucket::{Bucket, Service};
use super::client::{self, Clients};
use super::transport::{self, Connector, SILENCE};
use crate::StorageError;

const SERVICE: Service = Service {
    scheme: "az",
    form: "an Azure location is az://CONTAINER/PREFIX; the account and its key go in the AZURE_* variables",
    delete_limit: 256,
    needs_probe: true,
};

const CONNECTION_STRING: &str = "AZURE_STORAGE_CONNECTION_STRING";
/// Where App Service and Container Apps hand out tokens.
const IDENTITY_ENDPOINT: &str = "IDENTITY_ENDPOINT";

fn key(name: &str) -> Option<Key> {
    match name {
        // As Azure's own command has them.
        "AZURE_STORAGE_ACCOUNT" => Some(Key::AccountName),
        "AZURE_STORAGE_KEY" => Some(Key::AccessKey),
        _ => name.to_ascii_lowercase().parse().ok(),
    }
}

/// Without `variables`, those of the process are used.
pub(crate) fn open(
    location: &str,
    variables: Option<Vec<(String, String)>>,
) -> Result<Bucket, StorageError> {
    let variables = variables.unwrap_or_else(|| {
        let own =
            client::variables("AZURE_", |name| name == CONNECTION_STRING || key(name).is_some());
        [own, client::variables(IDENTITY_ENDPOINT, |name| name == IDENTITY_ENDPOINT)].concat()
    });
    Bucket::open(&SERVICE, location, |container| {
        let mut builder = MicrosoftAzureBuilder::new().with_client_options(transport::options());
        let mut settings = Vec::new();
        for (name, value) in variables.into_iter().filter(|(_, value)| !value.is_empty()) {
            match name == CONNECTION_STRING {
                true => _ = settings.splice(..0, connection_settings(&value)?),
                false => settings.push((
                    key(&name).ok_or(format!("{name} is not a setting of Azure's"))?,
                    value,
                )),
            }
        }
        for (key, value) in settings {
            if key == Key::Endpoint && value.starts_with("http://") {
                builder = builder.with_allow_http(true);
            }
            builder = builder.with_config(key, value);
        }
        let builder = builder
            .with_container_name(container)
            .with_http_connector(Connector { read_timeout: SILENCE });
        Clients::connect(|retry| builder.clone().with_retry(retry).build())
    })
}

/// The client does not know connection strings, and would use the machine's identity instead.
fn connection_settings(text: &str) -> Result<Vec<(Key, String)>, String> {
    let mut settings = Vec::new();
    for (name, value) in text.split(';').filter_map(|pair| pair.trim().split_once('=')) {
        let key = match name {
            "AccountName" => Key::AccountName,
            "AccountKey" => Key::AccessKey,
            "SharedAccessSignature" => Key::SasKey,
            "BlobEndpoint" => Key::Endpoint,
            "UseDevelopmentStorage" => Key::UseEmulator,
            "EndpointSuffix" if value != "core.windows.net" && !text.contains("BlobEndpoint=") => {
                return Err(format!("{CONNECTION_STRING} needs a BlobEndpoint for this cloud"));
            }
            _ => continue,
        };
        // A string with a signature names no account. The client wants one, but signs nothing with it.
        if key == Key::SasKey && text.contains("BlobEndpoint=") {
            settings.insert(0, (Key::AccountName, "unnamed".to_owned()));
        }
        settings.push((key, value.to_owned()));
    }
    match settings
        .iter()
        .any(|(key, _)| matches!(key, Key::AccessKey | Key::SasKey | Key::UseEmulator))
    {
        true => Ok(settings),
        false => Err(format!("{CONNECTION_STRING} has no AccountKey or SharedAccessSignature")),
    }
}
