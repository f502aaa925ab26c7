use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

/// Parses `50ms`, `1.5s`, `1h30m`, `1d` and the like. A day is 24 hours.
pub(crate) fn parse(text: &str) -> Result<Duration, String> {
    let span = if text == "0" { Ok(Span::new()) } else { text.parse::<Span>() };
    let duration = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    duration.ok().and_then(|duration| duration.try_into().ok()).ok_or_else(|| {
        "expected a length of time such as 50ms, 1s, 10m, 1h30m, 1d or 1w".to_owned()
    })
}

pub(crate) fn parse_positive(text: &str) -> Result<Duration, String> {
    Some(parse(text)?).filter(|it| !it.is_zero()).ok_or_else(|| "it must be above 0".to_owned())
}

/// One spelling for each length, so that `60m` and `1h` are the same setting.
pub(crate) fn display(duration: Duration) -> String {
    let millis = duration.as_millis();
    let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
    let fits = units.into_iter().find(|(size, _)| millis >= *size && millis.is_multiple_of(*size));
    let (size, unit) = fits.unwrap_or((1, "ms"));
    format!("{}{unit}", millis / size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_length_display_alike() {
        for (text, shown) in
            [("60m", "1h"), ("1h30m", "90m"), ("1.5s", "1500ms"), ("1w", "7d"), ("0", "0ms")]
        {
            assert_eq!(display(parse(text).unwrap()), shown);
        }
        for text in ["", "5", "-1s", "1mo", "1y", "soon"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
