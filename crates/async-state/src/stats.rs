/// What a controller has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ControllerStats {
    /// Records submitted.
    pub records: u64,
    /// Requests sent to the back end.
    pub requests: u64,
    /// Trips to the back end.
    pub batches: u64,
    /// Times that it parked its thread.
    pub parks: u64,
    /// Mails that its mailbox has run.
    pub mails: u64,
    /// Callbacks in those mails.
    pub callbacks: u64,
}
