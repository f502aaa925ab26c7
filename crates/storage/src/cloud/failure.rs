//! Sorts the client's errors by what the caller should do.
//!
//! The client gives most statuses no variant, and its type that holds them is private, so they are
//! read from its message. The tests against a real server pin that down.

use object_store::Error;

use crate::StorageError;

/// Codes that come with status 400, though the same request may well work a moment later.
const PASSING: &[&str] = &[
    "BadDigest",
    "BandwidthLimitExceeded",
    "IDPCommunicationError",
    "IncompleteBody",
    "InvalidIdentityToken",
    "PriorRequestNotComplete",
    "RequestLimitExceeded",
    "RequestThrottled",
    "RequestThrottledException",
    "RequestTimeout",
    "SlowDown",
    "ThrottledException",
    "Throttling",
    "ThrottlingException",
    "TooManyRequestsException",
];

/// Codes that pass once the request is signed anew, which the client's own repeats are not.
const STALE: &[&str] = &["ExpiredToken", "ExpiredTokenException", "RequestTimeTooSkewed"];

/// Codes of refusals whose status does not show that they last.
const LASTING: &[&str] = &["AccessDenied", "BlobArchived", "ContainerNotFound", "NoSuchBucket"];

/// Whether the server's `answer` names a fault for which the same request is worth repeating.
pub(super) fn passes_at_once(answer: &str) -> bool {
    element(answer, "Code").is_some_and(|code| PASSING.contains(&code))
}

fn status(message: &str) -> Option<u16> {
    message.split_once("status code: ")?.1.get(..3)?.parse().ok()
}

/// The text of an element in the server's XML answer.
fn element<'a>(message: &'a str, name: &str) -> Option<&'a str> {
    Some(message.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
}

/// The server's name for the error: of the whole request, or of one key in a request to delete.
fn code(message: &str) -> Option<&str> {
    element(message, "Code").or_else(|| message.rsplit_once("(code: ")?.1.strip_suffix(')'))
}

/// Whether it was the search for credentials that failed, at its last resort.
fn lacks_credentials(message: &str) -> bool {
    ["/latest/api/token", "/latest/meta-data/iam/"].iter().any(|path| message.contains(path))
}

/// The server's own words if it gave any, or else the client's with their root cause.
fn cause(error: &Error, message: &str) -> String {
    if let Some((code, text)) = element(message, "Code").zip(element(message, "Message")) {
        return format!("{text} ({code})");
    }
    let chain = std::iter::successors(Some(error as &dyn std::error::Error), |e| e.source());
    match chain.last().map(ToString::to_string) {
        Some(root) if !message.contains(&root) => format!("{message}: {root}"),
        _ => message.to_owned(),
    }
}

pub(super) fn of_read(file: String, error: &Error) -> StorageError {
    let message = error.to_string();
    let (mut cause, code) = (cause(error, &message), code(&message));
    if lacks_credentials(&message) {
        cause = format!(
            "there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, as ~/.aws \
             is not read. The instance's metadata service gave none: {cause}"
        );
    }
    let passes = code.is_some_and(|code| PASSING.contains(&code) || STALE.contains(&code));
    match (error, status(&message)) {
        _ if matches!(code, Some("NoSuchKey" | "BlobNotFound")) => StorageError::NotFound { file },
        _ if code.is_some_and(|code| LASTING.contains(&code)) => StorageError::refused(file, cause),
        // A proxy whose server is away says 404 too. Taken for "no such file", that would tell a
        // replaced leader that it still leads.
        (_, Some(404)) => StorageError::unavailable(file, cause),
        (_, Some(416)) => StorageError::too_short(file),
        // Azurite serves a range that starts at the very end, and the client objects.
        _ if message.contains("Wanted range starting at") => StorageError::too_short(file),
        (_, Some(400..=407 | 411..=415 | 501)) if !passes => StorageError::refused(file, cause),
        (
            Error::NotSupported { .. } | Error::NotImplemented { .. } | Error::InvalidPath { .. },
            _,
        ) => StorageError::refused(file, cause),
        // What a request to the wrong region gets.
        _ if message.contains("redirect without LOCATION") => StorageError::refused(file, cause),
        _ => StorageError::unavailable(file, cause),
    }
}

/// A write that got no clear refusal may have been carried out.
pub(super) fn of_write(file: String, error: &Error) -> StorageError {
    match of_read(file, error) {
        StorageError::Unavailable { file, cause, .. } => {
            StorageError::OutcomeUnknown { file, cause }
        }
        StorageError::NotFound { file } => StorageError::outcome_unknown(file, error),
        other => other,
    }
}

/// Amazon's service deletes a missing key without a word, but not every other does.
pub(super) fn of_delete(file: String, error: &Error) -> Result<(), StorageError> {
    let message = error.to_string();
    // The answer to each part of Azure's batch has a reason, and no code.
    let is_gone =
        code(&message) == Some("NoSuchKey") || message.contains("specified blob does not exist");
    if is_gone { Ok(()) } else { Err(of_write(file, error)) }
}

/// Whether a conditional write failed because the object is there.
///
/// The client says "already exists" for status 409 too, which only means that another write was on
/// its way. For S3, status 412 is the one that it wraps in a second error of its own.
pub(super) fn proves_existence(error: &Error) -> bool {
    let Error::AlreadyExists { source, .. } = error else { return false };
    let message = source.to_string();
    source.is::<Error>()
        || status(&message) == Some(412)
        || code(&message) == Some("BlobAlreadyExists")
}
