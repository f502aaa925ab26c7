use crate::cluster::Cluster;

#[derive(Debug)]
pub(super) struct Options {
    pub(super) cluster: Cluster,
    pub(super) topic: String,
    pub(super) marker_topic: String,
    pub(super) dead_letter_topic: Option<String>,
    pub(super) transaction_prefix: String,
    pub(super) buffer_bytes: usize,
    pub(super) allows_lost_markers: bool,
}
