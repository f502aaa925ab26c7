//! The parsers against simple models. The file source's tests read whole files through them.

mod dialects;
mod parsing;
