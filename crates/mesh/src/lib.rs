//! Connects the processes of one job. Each pair shares one [`Link`]: a TCP connection, encrypted and
//! authenticated with a shared secret, that carries messages, a stream of bytes and heartbeats.
//!
//! This crate is internal: its API may change in any release. Use `holdpoint::Processes`.
//!
//! Invariant: this crate does not know what its messages and bytes mean, or what a lost peer
//! should lead to.
//!
//! ```
//! use std::task::Waker;
//!
//! use holdpoint_mesh::{Mesh, Settings};
//!
//! # let free = || std::net::TcpListener::bind("127.0.0.1:0").unwrap();
//! # let hosts = [free(), free()].map(|held| held.local_addr().unwrap().to_string()).to_vec();
//! // A real owner sleeps until it is woken.
//! let open = |index| Mesh::open(Settings::new(hosts.clone(), index), [].into(), Waker::noop().clone());
//! let (first, second) = (open(0)?, open(1)?);
//! second.dial(&[0]);
//! let [to_second, to_first] = [&first, &second].map(|mesh| loop {
//!     if let Some(link) = mesh.take_link().unwrap() {
//!         break link;
//!     }
//! });
//! to_second.send(b"hello");
//! while to_first.receive() != Ok(Some(b"hello".to_vec())) {}
//! # Ok::<(), holdpoint_mesh::MeshError>(())
//! ```

mod error;
mod frame;
mod handshake;
mod link;
mod mesh;
mod settings;

pub use error::MeshError;
pub use link::{DataSender, Link};
pub use mesh::Mesh;
pub use settings::Settings;
