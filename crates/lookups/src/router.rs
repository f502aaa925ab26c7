use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use holdpoint_codec::owner;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{Answer, Lookups, Question};

const MAX_VALUE_BYTES: usize = 16 << 20;

/// From one worker to another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    /// The worker that it is for.
    pub to: usize,
    id: u64,
    body: Body,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Body {
    Question { from: usize, question: Box<Question> },
    Answer(Answer),
}

/// One worker's part in the lookups of one run. Clones share it.
#[derive(Clone, Debug)]
pub struct Router(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    worker: usize,
    workers: u32,
    callers: Option<Arc<Lookups>>,
    /// The keyed steps, each with the questions that it has yet to take.
    steps: Vec<(String, VecDeque<(Origin, Question)>)>,
    outbox: Vec<Message>,
}

/// Where an answer goes.
#[derive(Clone, Copy, Debug)]
struct Origin {
    worker: usize,
    id: u64,
}

impl State {
    fn reply(&mut self, Origin { worker, id }: Origin, answer: Answer) {
        self.outbox.push(Message { to: worker, id, body: Body::Answer(answer) });
    }
}

impl Router {
    /// One worker of each process has its `callers`, and a way to be woken when one asks.
    pub fn new(worker: usize, workers: u32, callers: Option<(Arc<Lookups>, Waker)>) -> Self {
        let callers = callers.map(|(callers, waker)| {
            callers.start(waker);
            callers
        });
        let (steps, outbox) = Default::default();
        Self(Arc::new(Mutex::new(State { worker, workers, callers, steps, outbox })))
    }

    /// Says that `step` answers questions. It must be said before any message is sent.
    pub fn serve(&self, step: &str) -> Questions {
        let steps = &mut self.0.lock().steps;
        steps.push((step.to_owned(), VecDeque::new()));
        Questions { router: self.clone(), step: steps.len() - 1 }
    }

    /// Takes a message for this worker. Its steps should then have a turn.
    pub fn receive(&self, Message { id, body, .. }: Message) {
        let state = &mut *self.0.lock();
        let (origin, question) = match body {
            Body::Question { from, question } => (Origin { worker: from, id }, *question),
            Body::Answer(answer) => {
                return state.callers.as_ref().expect("only it asks").answer(id, answer);
            }
        };
        if let Some((_, waiting)) = state.steps.iter_mut().find(|it| it.0 == question.step) {
            return waiting.push_back((origin, question));
        }
        let names = Vec::from_iter(state.steps.iter().map(|(name, _)| name.as_str()));
        let mistake = format!("the job has no such keyed step; it has [{}]", names.join(", "));
        state.reply(origin, Err(mistake));
    }

    /// What is to be sent. Call it at the end of every turn.
    pub fn outgoing(&self) -> Vec<Message> {
        let State { worker, workers, callers, outbox, .. } = &mut *self.0.lock();
        for (id, question) in callers.iter().flat_map(|callers| callers.take_unsent()) {
            let to = owner(question.hash, *workers) as usize;
            let body = Body::Question { from: *worker, question: Box::new(question) };
            outbox.push(Message { to, id, body });
        }
        std::mem::take(outbox)
    }
}

/// The questions for one step on one worker.
#[derive(Debug)]
pub struct Questions {
    router: Router,
    step: usize,
}

impl Questions {
    /// The oldest.
    pub fn next(&self) -> Option<Asked> {
        let (origin, question) = self.router.0.lock().steps[self.step].1.pop_front()?;
        Some(Asked { question, origin, router: self.router.clone() })
    }
}

/// A question that a step has taken, and must answer unless the run ends.
#[derive(Debug)]
#[must_use = "its caller waits for an answer"]
pub struct Asked {
    /// What is asked.
    pub question: Question,
    origin: Origin,
    router: Router,
}

impl Asked {
    /// Call it in the worker's turn.
    pub fn answer(self, mut answer: Answer) {
        if matches!(&answer, Ok(Some(value)) if value.len() > MAX_VALUE_BYTES) {
            answer = Err("the value takes more than 16 MiB".to_owned());
        }
        self.router.0.lock().reply(self.origin, answer);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::callers::MAX_IN_FLIGHT;

    /// Two processes of two workers, whose step answers with the key and its own index.
    struct Run {
        workers: Vec<(Router, Questions)>,
        in_flight: Vec<Message>,
    }

    impl Run {
        fn start(processes: &[Arc<Lookups>; 2]) -> Self {
            let open = |worker: usize| {
                let callers = (Arc::clone(&processes[worker / 2]), Waker::noop().clone());
                let router = Router::new(worker, 4, worker.is_multiple_of(2).then_some(callers));
                let questions = router.serve("step");
                (router, questions)
            };
            Self { workers: (0..4).map(open).collect(), in_flight: Vec::new() }
        }

        fn turn(&mut self, worker: usize) {
            let (router, questions) = &self.workers[worker];
            self.in_flight.extract_if(.., |it| it.to == worker).for_each(|it| router.receive(it));
            while let Some(asked) = questions.next() {
                let value = [&asked.question.key[..], &[worker as u8]].concat();
                asked.answer(Ok(Some(value.into())));
            }
            self.in_flight.extend(router.outgoing());
        }
    }

    fn question(key: usize) -> Question {
        Question::new("step", "value", &key).unwrap()
    }

    #[test]
    fn every_caller_that_waits_gets_the_answer_of_its_keys_owner_through_restarts() {
        for seed in 0..200 {
            let (processes, mut random) = (Default::default(), fastrand::Rng::with_seed(seed));
            let (mut run, mut callers) = (Run::start(&processes), Vec::new());
            for key in 0..60 {
                match random.u8(..10) {
                    0 => run = Run::start(&processes),
                    1 => drop(callers.pop()),
                    2..6 => run.turn(random.usize(..4)),
                    _ => callers.push((key, processes[random.usize(..2)].ask(question(key)))),
                }
            }
            (0..12).for_each(|turn| run.turn(turn % 4));
            for (key, answer) in callers {
                let Question { key, hash, .. } = question(key);
                let expected = [&key[..], &[owner(hash, 4) as u8]].concat();
                assert_eq!(answer.now_or_never(), Some(Some(Ok(Some(expected.into())))), "{seed}");
            }
        }
    }

    #[test]
    fn callers_that_give_up_cannot_flood_a_worker_that_is_stuck() {
        let processes = Default::default();
        let run = Run::start(&processes);
        let ask = |key| (processes[0].ask(question(key)), run.workers[0].0.outgoing().len()).1;
        assert_eq!((0..2 * MAX_IN_FLIGHT).map(ask).sum::<usize>(), MAX_IN_FLIGHT);
        let last = processes[0].ask(question(0));
        processes[0].close();
        assert_eq!(last.now_or_never(), Some(None));
    }
}
