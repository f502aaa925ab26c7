//! The site's events as a source.

use holdpoint::{BoxError, InputId, ReadStatus, Source, SourceContext, SourceOutput, SourceReader};

use crate::event::Event;
use crate::site::{ROUND, Site};

/// Rounds are dealt out to this many lanes, like the partitions of a topic. The events of one
/// millisecond are in one round, so they keep their order, and ties come out the same on every run.
const LANES: u64 = 8;

/// The first `count` events. A position is the index of a lane's next event.
#[derive(Clone, Copy)]
pub(crate) struct Events {
    pub(crate) site: Site,
    pub(crate) count: u64,
}

pub(crate) struct Reader {
    events: Events,
    next: Vec<u64>,
    inputs: Vec<InputId>,
}

fn lane_of(index: u64) -> u64 {
    index / ROUND % LANES
}

impl Source for Events {
    type Record = Event;
    type Position = u64;
    type Reader = Reader;

    fn open(self, context: &mut SourceContext<'_>, saved: Vec<u64>) -> Result<Reader, BoxError> {
        let mut next =
            if saved.is_empty() { (0..LANES).map(|lane| lane * ROUND).collect() } else { saved };
        next.retain(|&index| context.owns(lane_of(index)));
        Ok(Reader { events: self, next, inputs: Vec::new() })
    }
}

impl SourceReader for Reader {
    type Record = Event;
    type Position = u64;

    fn read(&mut self, out: &mut SourceOutput<Event>) -> Result<ReadStatus, BoxError> {
        if self.inputs.is_empty() {
            self.inputs
                .extend(self.next.iter().map(|&index| out.add_input(&lane_of(index).to_string())));
        }
        let Events { site, count } = self.events;
        while out.wanted() > 0 {
            let unfinished =
                self.next.iter_mut().zip(&self.inputs).filter(|(next, _)| **next < count);
            let Some((next, &input)) = unfinished.min_by_key(|(next, _)| **next) else {
                return Ok(ReadStatus::End);
            };
            let round_end = (*next / ROUND + 1) * ROUND;
            let end = round_end.min(*next + out.wanted() as u64);
            out.select(input);
            (*next..end).for_each(|index| out.push(site.event(index)));
            *next = if end == round_end { end + (LANES - 1) * ROUND } else { end };
        }
        Ok(ReadStatus::More)
    }

    fn positions(&mut self) -> Vec<u64> {
        self.next.clone()
    }
}
