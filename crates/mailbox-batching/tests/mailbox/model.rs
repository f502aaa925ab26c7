use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use holdpoint_mailbox_batching::{BatchRunner, MailError, MailboxBuilder};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::limit;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Deed {
    Nothing,
    Submit,
    Yield,
    Fail,
    Panic,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Submit(Deed),
    Post,
    RunOneMail,
}

/// The model is two plain queues of ids. Whatever runs must be at the front of its own.
#[derive(Default)]
struct Model {
    callbacks: VecDeque<usize>,
    mails: VecDeque<usize>,
    out_of_order: bool,
    next_id: usize,
    callbacks_run: u64,
}

impl Model {
    fn id(&mut self) -> usize {
        self.next_id += 1;
        self.next_id
    }

    fn submit(&mut self, runner: &BatchRunner<Self>, deed: Deed) {
        let id = self.id();
        self.callbacks.push_back(id);
        let submitted = runner.submit_with(move |model, mailbox| {
            model.out_of_order |= model.callbacks.pop_front() != Some(id);
            model.callbacks_run += 1;
            match deed {
                Deed::Nothing => {}
                Deed::Submit => model.submit(&mailbox.runner(), Deed::Nothing),
                Deed::Yield => {
                    let waiting = model.callbacks.len() + model.mails.len() > 0;
                    model.out_of_order |= mailbox.has_mail() != waiting;
                    model.out_of_order |= mailbox.runner().has_mail() != waiting;
                    let ran = mailbox.try_yield(model)?;
                    model.out_of_order |= ran != waiting;
                }
                Deed::Fail => return Err(MailError::failed("on purpose")),
                Deed::Panic => resume_unwind(Box::new(())),
            }
            Ok(())
        });
        submitted.unwrap();
    }
}

fn any_step() -> impl Strategy<Value = Step> {
    use Deed::{Fail, Nothing, Panic, Submit, Yield};
    let deed = prop::sample::select(&[Nothing, Nothing, Submit, Yield, Fail, Panic]);
    prop_oneof![4 => deed.prop_map(Step::Submit), 1 => Just(Step::Post), 2 => Just(Step::RunOneMail)]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

    #[test]
    fn nothing_is_stranded_repeated_or_reordered_whatever_callbacks_do(
        steps in prop::collection::vec(any_step(), 0..80),
        batch_size in 1..6usize,
    ) {
        let mailbox = MailboxBuilder::default().batch_size(limit(batch_size)).build::<Model>();
        let (runner, mut model) = (mailbox.runner(), Model::default());
        for step in steps.into_iter().chain([Step::RunOneMail; 160]) {
            match step {
                Step::Submit(deed) => model.submit(&runner, deed),
                Step::Post => {
                    let id = model.id();
                    model.mails.push_back(id);
                    let mail = move |m: &mut Model| m.out_of_order |= m.mails.pop_front() != Some(id);
                    mailbox.sender().post(mail).unwrap();
                }
                Step::RunOneMail => drop(catch_unwind(AssertUnwindSafe(|| mailbox.try_yield(&mut model)))),
            }
            let stats = mailbox.stats();
            prop_assert!(!model.out_of_order);
            prop_assert_eq!(runner.has_mail(), model.callbacks.len() + model.mails.len() > 0);
            prop_assert_eq!(stats.callbacks, model.callbacks_run);
            prop_assert!(stats.callbacks <= stats.batches * batch_size as u64);
        }
        prop_assert!(!mailbox.has_mail());
    }
}

#[test]
fn other_mail_gets_its_turn_after_three_thousand_callbacks() {
    let mailbox = MailboxBuilder::default().build::<(u32, u32)>();
    (0..7000).for_each(|_| mailbox.runner().submit(|(callbacks, _)| *callbacks += 1).unwrap());
    mailbox.sender().post(|(callbacks, turn)| *turn = *callbacks).unwrap();
    let mut counts = (0, 0);
    while mailbox.try_yield(&mut counts).unwrap() {}
    assert_eq!(counts, (7000, 3000));
    assert_eq!((mailbox.stats().mails, mailbox.stats().batches), (4, 3));
}
