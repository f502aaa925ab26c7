//! The encoding, the hash and the search for unread fields, through the crate's API.

mod encoding;
mod unread;
