//! Imports the savepoint of 1 GB that `cargo xtask savepoints make` writes.
//!
//! ```sh
//! cargo run --release -p holdpoint-flink-import --example accounts FLINK_SAVEPOINT DESTINATION
//! ```

use holdpoint_flink_import::{Feed, Import};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Account {
    cents: i64,
    #[serde(alias = "lastSeen")]
    last_seen: i64,
    orders: u32,
    email: String,
    address: String,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, from, to] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: accounts FLINK_SAVEPOINT DESTINATION".into());
    };
    let mut import = Import::open(from)?;
    let account = Feed::<Account>::new("account").named("value");
    import.keyed::<String>("accounts", "accounts")?.value(account)?;
    // The rest is the position of the source that made up the accounts.
    let savepoint = holdpoint_flink::Savepoint::open(from)?;
    for source in savepoint.operators().iter().filter(|operator| operator.key_type.is_none()) {
        import.leave_rest(source.label())?;
    }
    println!("{:?}", import.save(to)?);
    Ok(())
}
