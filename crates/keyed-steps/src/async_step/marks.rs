use std::collections::VecDeque;
use std::rc::Rc;

use holdpoint_worker::Mark;

/// Counts a group of tasks. Each holds a clone until it and its follow-ups have ended.
#[derive(Clone, Default)]
pub(super) struct Group(Rc<()>);

impl Group {
    pub(super) fn has_ended(&self) -> bool {
        Rc::strong_count(&self.0) == 1
    }
}

/// Marks that wait for the records before them, while later records go ahead.
///
/// A mark may always be late. If it held later records back, only one batch would overlap.
#[derive(Default)]
pub(super) struct WaitingMarks {
    marks: VecDeque<(Group, Mark)>,
    /// The records since the last mark.
    open: Group,
}

impl WaitingMarks {
    pub(super) fn group_for_record(&self) -> Group {
        self.open.clone()
    }

    /// Marks with no task left between them merge, so the limit on tasks bounds the marks too.
    pub(super) fn push(&mut self, mark: Mark) {
        self.marks.push_back((std::mem::take(&mut self.open), mark));
        if self.marks.len() == self.marks.capacity() {
            self.merge_ended();
            self.marks.reserve(self.marks.len());
        }
    }

    /// The newest mark that has no record left before it.
    pub(super) fn pop(&mut self) -> Option<Mark> {
        let ended = self.marks.iter().take_while(|(group, _)| group.has_ended()).count();
        self.marks.drain(..ended).next_back().map(|(_, mark)| mark)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.marks.is_empty()
    }

    fn merge_ended(&mut self) {
        for (group, mark) in std::mem::take(&mut self.marks) {
            match self.marks.back_mut() {
                Some((_, last)) if group.has_ended() => *last = mark,
                _ => self.marks.push_back((group, mark)),
            }
        }
    }
}
