//! Sorts the client's errors by what the caller should do.
//!
//! The client gives most statuses no variant, and its type that holds them is private, so they are
//! read from its message. The tests against a real server pin that down.

use object_store::Error;

use crate::StorageError;

fn status(message: &str) -> Option<u16> {
    message.split_once("status code: ")?.1.get(..3)?.parse().ok()
}

/// The text of an element in the server's XML answer.
fn element<'a>(message: &'a str, name: &str) -> Option<&'a str> {
    Some(message.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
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
    let (cause, code) = (cause(error, &message), element(&message, "Code"));
    // Both come with status 400, and pass.
    let passes = matches!(code, Some("RequestTimeout" | "ExpiredToken"));
    match (error, status(&message)) {
        // Status 404 too, but it says nothing about the file.
        _ if code == Some("NoSuchBucket") => StorageError::refused(file, cause),
        (Error::NotFound { .. }, _) => StorageError::NotFound { file },
        (_, Some(416)) => StorageError::too_short(file),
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
        StorageError::Unavailable { file, cause } => StorageError::OutcomeUnknown { file, cause },
        StorageError::NotFound { file } => StorageError::outcome_unknown(file, error),
        other => other,
    }
}

/// Whether a conditional write failed because the object is there.
///
/// The client says "already exists" for status 409 too, which only means that another write was on
/// its way. Status 412 is the one that it wraps in a second error of its own.
pub(super) fn proves_existence(error: &Error) -> bool {
    matches!(error, Error::AlreadyExists { source, .. } if source.is::<Error>())
}
