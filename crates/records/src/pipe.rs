use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use holdpoint_coordinator::Barrier;

use super::{Batch, Mark};

/// How many batches may wait between two nodes before the first one stops.
const ROOM_BATCHES: usize = 2;

/// What travels along a stream, in order.
pub enum Element<T> {
    /// Never empty.
    Records(Batch<T>),
    /// Event time has moved.
    Mark(Mark),
    /// All before it belongs to this checkpoint, and nothing after it.
    Barrier(Barrier),
}

/// Joins two nodes of one worker. Marks and barriers always fit; records need room.
pub struct Pipe<T>(Rc<RefCell<Queue<T>>>);

struct Queue<T> {
    elements: VecDeque<Element<T>>,
    batches: usize,
}

impl<T> Pipe<T> {
    /// The writer's end and the reader's.
    pub fn new() -> (Self, Self) {
        let queue = Rc::new(RefCell::new(Queue { elements: VecDeque::new(), batches: 0 }));
        (Self(Rc::clone(&queue)), Self(queue))
    }

    /// Whether the writer may add records.
    pub fn has_room(&self) -> bool {
        self.0.borrow().batches < ROOM_BATCHES
    }

    /// Adds an element, whether or not there is room.
    pub fn push(&self, element: Element<T>) {
        // A stream that the job never used has no reader.
        if Rc::strong_count(&self.0) == 1 {
            return;
        }
        let queue = &mut *self.0.borrow_mut();
        match (&element, queue.elements.back()) {
            (Element::Records(batch), _) if batch.is_empty() => return,
            (Element::Records(_), _) => queue.batches += 1,
            (Element::Mark(_), Some(Element::Mark(_))) => drop(queue.elements.pop_back()),
            _ => {}
        }
        queue.elements.push_back(element);
    }

    /// Takes the next element, unless it is records and the reader has no `room` for them.
    pub fn pop(&self, room: bool) -> Option<Element<T>> {
        let queue = &mut *self.0.borrow_mut();
        if matches!(queue.elements.front()?, Element::Records(_)) {
            if !room {
                return None;
            }
            queue.batches -= 1;
        }
        queue.elements.pop_front()
    }

    /// Takes the next element if it is a mark.
    pub fn pop_mark(&self) -> Option<Mark> {
        let elements = &mut self.0.borrow_mut().elements;
        let &Element::Mark(mark) = elements.front()? else { return None };
        elements.pop_front();
        Some(mark)
    }
}
