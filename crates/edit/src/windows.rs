//! Tumbling and sliding windows close by a timer, so a window that an edit opens needs one.

use std::time::Duration;

use holdpoint_calendar::{Grid, Zone};
use holdpoint_codec::{CodecError, Decoder, Dictionary, Encoder, Shapes, decode, tag};
use holdpoint_state_files::record::open_collection;
use serde::Deserialize;

/// The map in which such a step keeps its windows by their starts, and the list that describes them.
pub(crate) const WINDOWS: &str = "windows";
pub(crate) const SHAPE: &str = "shape";

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Shape {
    Fixed {
        size_ms: u64,
        slide_ms: u64,
        #[serde(default)]
        offset_ms: u64,
        #[serde(default)]
        zone: Option<String>,
        #[serde(default)]
        processing_time: bool,
    },
}

/// The windows that a step's section `shape` describes, if they are of one size.
pub(crate) fn grid(section: &[u8]) -> Result<Option<Grid>, String> {
    let Some(Shape::Fixed { size_ms, slide_ms, offset_ms, zone, processing_time }) =
        decode::<Vec<Shape>>(section).ok().and_then(|mut shapes| shapes.pop())
    else {
        return Ok(None);
    };
    let zone = zone.as_deref().map(Zone::named).transpose().map_err(|cause| cause.to_string())?;
    let spans = [size_ms, slide_ms, offset_ms].map(Duration::from_millis).into();
    Ok(Some(Grid::new(spans, zone, processing_time)))
}

/// The list of the times at which the `windows` of one key close.
pub(crate) fn closing_times(
    grid: &Grid,
    windows: &[u8],
    dictionary: &Dictionary,
) -> Result<Vec<u8>, CodecError> {
    let decoder = &mut Decoder::new(windows, dictionary);
    open_collection(decoder, tag::MAP)?;
    let times = decoder.until_end(|decoder| {
        let start: i64 = decoder.take()?;
        if grid.first_ending_after(grid.end(start).saturating_sub(1)) != start {
            return Err(CodecError::new(format_args!("no window of this step starts at {start}")));
        }
        decoder.skip().map(|_| grid.instant(grid.end(start)))
    })?;
    let mut bytes = Vec::new();
    Encoder::new(&mut bytes, &mut Shapes::default()).put(&times).map(|()| bytes)
}
