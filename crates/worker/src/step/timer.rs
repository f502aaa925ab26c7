use holdpoint_core::Timestamp;

/// A moment at which a key, or a step without keys, wants to be called. Setting the same one twice
/// sets it once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Timer {
    /// When the watermark reaches this time. All of these fire when the input ends.
    EventTime(Timestamp),
    /// When the clock reaches this time. Those still set when the job finishes never fire.
    ProcessingTime(Timestamp),
}

impl Timer {
    /// When it is due.
    #[inline]
    pub fn time(self) -> Timestamp {
        let (Self::EventTime(at) | Self::ProcessingTime(at)) = self;
        at
    }
}
