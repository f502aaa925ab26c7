use std::sync::Arc;

#[cfg(feature = "s3")]
use crate::cloud;
use crate::objects::Objects;
use crate::{FileStorage, Storage, StorageError};

type Variables = Option<Vec<(String, String)>>;

/// Opens a folder's path, a `file://` URL, or a bucket's: `s3://BUCKET/PREFIX`, `az://CONTAINER/PREFIX`
/// or `gs://BUCKET/PREFIX`, with the feature `s3`, `azure` or `gcs`.
///
/// It reads and writes nothing: a folder is made at the first write. A bucket's settings come from the
/// process's `AWS_*`, `AZURE_*` or `GOOGLE_*` variables.
///
/// # Errors
/// [`StorageError::Refused`] if the location is malformed, or its scheme is not built in.
pub fn open(location: &str) -> Result<Arc<dyn Storage>, StorageError> {
    open_any(location, None)
}

/// Like [`open`], with these variables in place of the process's.
///
/// # Errors
/// As for `open`, and for a name that the bucket's service does not know.
pub fn open_with(
    location: &str,
    variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
) -> Result<Arc<dyn Storage>, StorageError> {
    open_any(
        location,
        Some(variables.into_iter().map(|(name, it)| (name.into(), it.into())).collect()),
    )
}

fn open_any(location: &str, variables: Variables) -> Result<Arc<dyn Storage>, StorageError> {
    match split_url(location) {
        None => Ok(Arc::new(FileStorage::new(location)?)),
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("file") => {
            match percent_decode(rest.strip_prefix("localhost").unwrap_or(rest)) {
                Some(path) if path.starts_with('/') => Ok(Arc::new(FileStorage::new(path)?)),
                _ => {
                    let cause = "a file URL is file:///ABSOLUTE/PATH, with `%` written as %25";
                    Err(StorageError::refused(format!("{scheme}://"), cause))
                }
            }
        }
        Some(_) => Ok(open_bucket(location, variables)?.0),
    }
}

/// Whether `location` names a bucket, even of a service that is not built in.
#[doc(hidden)]
pub fn is_bucket(location: &str) -> bool {
    let is_known =
        |scheme: &str| ["s3", "az", "gs"].iter().any(|it| it.eq_ignore_ascii_case(scheme));
    split_url(location).is_some_and(|(scheme, _)| is_known(scheme))
}

type BothViews = (Arc<dyn Storage>, Arc<dyn Objects>);

/// Opens a bucket, to write it as storage or to read others' objects.
///
/// # Errors
/// As for [`open_with`].
#[doc(hidden)]
#[cfg_attr(not(feature = "s3"), expect(unused_variables))]
pub fn open_bucket(location: &str, variables: Variables) -> Result<BothViews, StorageError> {
    let scheme = split_url(location).map_or("", |(scheme, _)| scheme);
    let refuse = |cause: &str| Err(StorageError::refused(format!("{scheme}://"), cause));
    let lacks = |feature| {
        refuse(&format!("this program was built without holdpoint's feature `{feature}`"))
    };
    #[cfg(feature = "s3")]
    let both = |bucket: cloud::Bucket| (Arc::new(bucket.clone()) as _, Arc::new(bucket) as _);
    #[allow(unreachable_patterns, reason = "which are reached depends on the features")]
    match &*scheme.to_ascii_lowercase() {
        #[cfg(feature = "s3")]
        "s3" => cloud::s3::open(location, variables).map(both),
        #[cfg(feature = "azure")]
        "az" => cloud::azure::open(location, variables).map(both),
        #[cfg(feature = "gcs")]
        "gs" => cloud::gcs::open(location, variables).map(both),
        "s3" => lacks("s3"),
        "az" => lacks("azure"),
        "gs" => lacks("gcs"),
        _ => {
            refuse("a location is a path, a file:// URL, an s3:// URL, an az:// URL or a gs:// URL")
        }
    }
}

/// The scheme and the rest, if `text` is meant as a URL. Show only the scheme: the rest can hold a
/// password.
#[doc(hidden)]
pub fn split_url(text: &str) -> Option<(&str, &str)> {
    let is_scheme = |text: &str| text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'+');
    text.split_once("://").filter(|(scheme, _)| is_scheme(scheme))
}

fn percent_decode(text: &str) -> Option<String> {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (hex, rest) = piece.split_at_checked(2).filter(|(hex, _)| !hex.starts_with('+'))?;
        bytes.push(u8::from_str_radix(hex, 16).ok()?);
        bytes.extend_from_slice(rest.as_bytes());
    }
    String::from_utf8(bytes).ok()
}
