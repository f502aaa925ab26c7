//! Nodes that keep no state: they change batches, and pass marks and barriers on.

use crate::node::{Next, Node, NodeResult, Unopened};
use crate::records::{Batch, Element, Mark, Marks, Pipe};
use crate::scope::Scope;

/// A node that turns each batch into another.
pub fn map<T: 'static, U: 'static>(
    input: Pipe<T>,
    output: Pipe<U>,
    change: impl FnMut(Batch<T>) -> NodeResult<Batch<U>> + 'static,
) -> Unopened {
    let change = Box::new(change);
    Unopened::new(|_, _| Ok(Map { input, output, change, passes_marks: true }))
}

/// A node that turns each batch into two. An output that nobody reads costs nothing.
pub fn fork<T: 'static, A: 'static, B: 'static>(
    input: Pipe<T>,
    outputs: (Pipe<A>, Pipe<B>),
    change: impl FnMut(Batch<T>) -> NodeResult<(Batch<A>, Batch<B>)> + 'static,
) -> Unopened {
    Unopened::new(|_, _| Ok(Fork { input, outputs, change }))
}

/// A node that joins two streams. The one whose barrier comes first waits for the other's.
pub fn merge<T: 'static>(inputs: [Pipe<T>; 2], output: Pipe<T>) -> Unopened {
    Unopened::new(|_, _| {
        Ok(Merge { inputs, output, marks: Marks::new(2), waiting: None, first: 0 })
    })
}

/// A node whose output counts as idle until it ends, so that no stream that it meets waits for it.
pub fn without_watermarks<T: 'static>(input: Pipe<T>, output: Pipe<T>) -> Unopened {
    Unopened::new(|_, _| {
        output.push(Element::Mark(Mark { idle: true, ..Mark::START }));
        Ok(Map { input, output, change: Box::new(Ok), passes_marks: false })
    })
}

type Change<T, U> = Box<dyn FnMut(Batch<T>) -> NodeResult<Batch<U>>>;

struct Map<T, U> {
    input: Pipe<T>,
    output: Pipe<U>,
    change: Change<T, U>,
    passes_marks: bool,
}

impl<T, U> Node for Map<T, U> {
    fn run(&mut self, scope: &mut Scope) -> NodeResult<Next> {
        let mut next = Next::Idle;
        while let Some(element) = self.input.pop(self.output.has_room()) {
            self.output.push(match element {
                Element::Records(batch) => {
                    Element::Records(scope.timed(batch.len(), || (self.change)(batch))?)
                }
                Element::Mark(mark) if self.passes_marks || mark == Mark::END => {
                    Element::Mark(mark)
                }
                Element::Mark(_) => continue,
                Element::Barrier(barrier) => Element::Barrier(barrier),
            });
            next = Next::Again;
        }
        Ok(next)
    }
}

struct Fork<T, A, B, F> {
    input: Pipe<T>,
    outputs: (Pipe<A>, Pipe<B>),
    change: F,
}

impl<T, A, B, F> Node for Fork<T, A, B, F>
where
    F: FnMut(Batch<T>) -> NodeResult<(Batch<A>, Batch<B>)>,
{
    fn run(&mut self, _: &mut Scope) -> NodeResult<Next> {
        let (first, second) = &self.outputs;
        let mut next = Next::Idle;
        while let Some(element) = self.input.pop(first.has_room() && second.has_room()) {
            let (a, b) = match element {
                Element::Records(batch) => {
                    let (a, b) = (self.change)(batch)?;
                    (Element::Records(a), Element::Records(b))
                }
                Element::Mark(mark) => (Element::Mark(mark), Element::Mark(mark)),
                Element::Barrier(barrier) => (Element::Barrier(barrier), Element::Barrier(barrier)),
            };
            first.push(a);
            second.push(b);
            next = Next::Again;
        }
        Ok(next)
    }
}

struct Merge<T> {
    inputs: [Pipe<T>; 2],
    output: Pipe<T>,
    marks: Marks,
    waiting: Option<usize>,
    first: usize,
}

impl<T> Merge<T> {
    fn pop(&mut self) -> Option<(usize, Element<T>)> {
        let mut open =
            [self.first, 1 - self.first].into_iter().filter(|&i| Some(i) != self.waiting);
        let found = open.find_map(|i| Some((i, self.inputs[i].pop(self.output.has_room())?)))?;
        // Taking turns with records keeps a busy input from starving the other.
        if matches!(found.1, Element::Records(_)) {
            self.first = 1 - found.0;
        }
        Some(found)
    }

    fn mark(&mut self, input: usize, mark: Mark) {
        if let Some(mark) = self.marks.update(input, mark) {
            self.output.push(Element::Mark(mark));
        }
    }
}

impl<T> Node for Merge<T> {
    fn run(&mut self, _: &mut Scope) -> NodeResult<Next> {
        let mut next = Next::Idle;
        while let Some((input, element)) = self.pop() {
            match element {
                Element::Records(_) => self.output.push(element),
                Element::Mark(mark) => self.mark(input, mark),
                Element::Barrier(_) if self.waiting.take().is_some() => self.output.push(element),
                Element::Barrier(_) => self.waiting = Some(input),
            }
            next = Next::Again;
        }
        Ok(next)
    }
}
