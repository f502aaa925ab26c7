//! The guard against DNS rebinding.
//!
//! A web site can point its own name at this machine, and a browser then lets it read the page.
//! Such a request carries the site's name, so it is refused by its `Host` header.

use std::net::{Ipv4Addr, Ipv6Addr};

#[derive(Debug)]
pub(crate) struct Hosts(Vec<String>);

impl Hosts {
    pub(crate) fn new<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        Self(names.chain(["localhost"]).map(|name| bare(name).to_owned()).collect())
    }

    pub(crate) fn allow(&self, header: &str) -> bool {
        let host = bare(header);
        let bracketed = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        host.parse::<Ipv4Addr>().is_ok()
            || bracketed.is_some_and(|address| address.parse::<Ipv6Addr>().is_ok())
            || self.0.iter().any(|name| name.eq_ignore_ascii_case(host))
    }
}

/// The port is of no account, as a tunnel or a proxy may change it.
fn bare(host: &str) -> &str {
    let has_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    has_port.map_or(host, |(name, _)| name).trim_end_matches('.')
}
