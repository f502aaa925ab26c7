//! Warnings of input that is read in its likelier way, though it has another.

use std::sync::atomic::{AtomicU16, Ordering};

/// A kind of warning. A process gives each only once, since every worker meets the same cause, and
/// often in every row and every file.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Warning {
    Windows1252,
    Nul,
    Spaces,
    Quote,
    Comment,
    SecondHeader,
    RowNames,
    Totals,
    UnlikelyTime,
}

impl Warning {
    /// `file` is empty for a message.
    pub(crate) fn give(self, file: &str, cause: impl FnOnce() -> String) {
        static GIVEN: AtomicU16 = AtomicU16::new(0);
        let bit = 1 << self as u8;
        if GIVEN.load(Ordering::Relaxed) & bit != 0
            || GIVEN.fetch_or(bit, Ordering::Relaxed) & bit != 0
        {
            return;
        }
        let advice = match self {
            Self::Windows1252 => "if that is wrong, name the encoding with --encoding",
            Self::Nul => "if a crash left them, the rows that were there are lost",
            Self::Spaces => "as a key, it differs from the same text without them",
            Self::Quote => "if quotes are plain text here, pass --quote none",
            Self::Comment => "if such lines are comments, pass --comment '#'",
            Self::SecondHeader => "if it is a second header, pass --skip-rows and --columns",
            Self::RowNames => {
                "if the first is the row's name, as from R, pass --skip-rows 1 and name all \
                 columns with --columns"
            }
            Self::Totals => "--totals-row keep or --totals-row drop settles it",
            Self::UnlikelyTime => "--time-format says what it is, such as s for seconds",
        };
        let colon = if file.is_empty() { "" } else { ": " };
        tracing::warn!("{file}{colon}{} ({advice}; this is said only once)", cause());
    }
}
