//! Rankings.

mod by_key;
mod keys;
mod limit;

pub use by_key::Ranked;
pub(crate) use by_key::TopByKey;
pub use keys::WindowedStreamExt;
pub use limit::Top;
