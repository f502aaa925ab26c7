//! Several processes, here as threads that share nothing but loopback sockets and the checkpoints.
//! `cargo xtask crash-test` kills and pauses real ones.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::thread;
use std::time::Duration;

use holdpoint::{Ending, ErrorKind, Flow, JobBuilder, Phase, Processes, RestartPolicy};

use crate::support::*;

/// Loopback addresses that no other test uses, with ports below those that outgoing connections get.
pub(crate) fn hosts(count: usize) -> Vec<String> {
    let mut random = fastrand::Rng::new();
    let candidates = std::iter::repeat_with(|| format!("127.0.0.1:{}", random.u16(10_000..32_000)));
    let held: Vec<_> =
        candidates.filter_map(|host| TcpListener::bind(host).ok()).take(count).collect();
    held.iter().map(|listener| listener.local_addr().unwrap().to_string()).collect()
}

pub(crate) fn process(folder: &Path, hosts: &[String], index: usize) -> JobBuilder {
    let processes =
        Processes::new(hosts, index).secret("sesame").peer_timeout(Duration::from_secs(30));
    job(folder, 2).interval(Duration::from_millis(10)).processes(processes)
}

#[test]
fn a_checkpoint_of_one_process_restores_on_three_and_back() {
    let (folder, input, output) = (tempfile::tempdir().unwrap(), Log::new(7), Published::default());
    let (folder, hosts) = (folder.path(), hosts(3));
    let build = |flow: &Flow| running_counts(flow, &input, 300, &output);
    input.deal(0..5000);
    run_with(job(folder, 2).interval(Duration::from_millis(10)), build, |job| {
        output.await_count(5000);
        job.stop();
    })
    .unwrap();

    input.deal(5000..25_000);
    thread::scope(|scope| {
        // The last starts first, and it is the one that is asked to stop.
        let last = run_with(process(folder, &hosts, 2), build, |last| {
            await_status(last, |status| status.phase == Phase::WaitingForPeers(vec![0, 1]));
            let others = [1, 0].map(|index| {
                let job = process(folder, &hosts, index).build().unwrap();
                scope.spawn(move || job.run(build))
            });
            output.await_count(25_000);
            last.stop();
            for other in others {
                assert_eq!(other.join().unwrap().unwrap().ending, Ending::Stopped);
            }
        });
        assert!(last.is_ok_and(|last| last.ending == Ending::Stopped && last.checkpoints > 0));
    });

    input.deal(25_000..30_000);
    input.end();
    assert_eq!(job(folder, 1).build().unwrap().run(build).unwrap().records_read, 5000);
    assert_eq!(output.sorted(), expected_counts(30_000, 300));
    let late = process(folder, &hosts, 1).build().unwrap().run(build).unwrap();
    assert_eq!(
        late.ending,
        Ending::AlreadyFinished,
        "it does not wait for peers that have finished"
    );
}

#[test]
fn peers_wait_for_a_process_that_failed_whichever_it_is() {
    let (folder, input, output) = (tempfile::tempdir().unwrap(), Log::new(6), Published::default());
    let (hosts, doomed) = (hosts(3), Watched::<Option<usize>>::default());
    let (trouble, failed) = (Log::new(6), Watched::<usize>::default());
    thread::scope(|scope| {
        let running = [0, 1, 2].map(|index| {
            let (input, output, trouble, doomed, failed) =
                (&input, &output, &trouble, &doomed, &failed);
            let policy = RestartPolicy::fixed_delay(Duration::from_millis(20), 1);
            let job = process(folder.path(), &hosts, index).restart(policy).build().unwrap();
            scope.spawn(move || {
                job.run(|flow| {
                    running_counts(flow, input, 50, output);
                    let (doomed, failed) = (doomed.clone(), failed.clone());
                    drop(flow.source("trouble", trouble.clone()).try_map(move |()| {
                        let fails = doomed
                            .with(|doomed| doomed.take_if(|doomed| *doomed == index).is_some());
                        failed.with(|failed| *failed += usize::from(fails));
                        if fails { Err("out of luck") } else { Ok(()) }
                    }));
                })
            })
        });
        for (round, index) in (0..).zip([1, 0, 2]) {
            input.deal(round * 5000..(round + 1) * 5000);
            output.await_count(round as usize * 5000 + 1);
            doomed.with(|doomed| *doomed = Some(index));
            trouble.deal([(); 6]);
            failed.wait(|failed| *failed > round as usize);
        }
        input.end();
        trouble.end();
        for process in running {
            assert!(process.join().unwrap().unwrap().restarts >= 3);
        }
    });
    assert_eq!(output.sorted(), expected_counts(15_000, 50));
}

/// Passes connections on to `target`. While `cut` is set no byte gets through, and nothing closes.
fn proxy(address: &str, target: &str, cut: &Watched<bool>) {
    let (listener, target, cut) =
        (TcpListener::bind(address).unwrap(), target.to_owned(), cut.clone());
    thread::spawn(move || {
        for caller in listener.incoming().flatten() {
            let Ok(called) = TcpStream::connect(&target) else { continue };
            let back = (called.try_clone().unwrap(), caller.try_clone().unwrap());
            for (mut from, mut to) in [(caller, called), back] {
                let (cut, mut bytes) = (cut.clone(), [0; 4096]);
                thread::spawn(move || {
                    loop {
                        let read = from.read(&mut bytes).unwrap_or(0);
                        cut.wait(|cut| !cut);
                        if read == 0 || to.write_all(&bytes[..read]).is_err() {
                            return to.shutdown(Shutdown::Write);
                        }
                    }
                });
            }
        }
    });
}

#[test]
fn processes_that_are_cut_off_from_each_other_notice_and_heal_without_help() {
    let (folder, input, output) = (tempfile::tempdir().unwrap(), Log::new(4), Published::default());
    let (addresses, cut) = (hosts(3), Watched::default());
    let (hosts, behind_proxy) = (&addresses[..2], &addresses[2]);
    proxy(&hosts[0], behind_proxy, &cut);
    let build = |flow: &Flow| running_counts(flow, &input, 50, &output);
    let process = |index, address| {
        let processes = Processes::new(hosts, index).listen_on(address);
        let processes = processes.peer_timeout(Duration::from_millis(500));
        process(folder.path(), hosts, index).processes(processes)
    };
    let leader = run_with(process(0, behind_proxy), build, |leader| {
        let follower = run_with(process(1, &hosts[1]), build, |follower| {
            for round in 0..2 {
                input.deal(round * 4000..round * 4000 + 2000);
                output.await_count(round as usize * 4000 + 2000);
                cut.with(|cut| *cut = true);
                input.deal(round * 4000 + 2000..(round + 1) * 4000);
                for process in [leader, follower] {
                    await_status(process, |now| matches!(now.phase, Phase::WaitingForPeers(_)));
                }
                cut.with(|cut| *cut = false);
            }
            input.end();
        });
        let incidents = leader.status().incidents;
        assert!(incidents.iter().any(|it| it.cause.contains("silent for")), "{incidents:?}");
        assert!(follower.unwrap().restarts >= 2);
    });
    assert_eq!(leader.unwrap().ending, Ending::Finished);
    assert_eq!(output.sorted(), expected_counts(8000, 50));
}

#[test]
fn strangers_and_different_peers_do_not_disturb_a_job() {
    let (folder, input, output) = (tempfile::tempdir().unwrap(), Log::new(4), Published::default());
    let (folder, hosts) = (folder.path(), hosts(2));
    let build = |flow: &Flow| running_counts(flow, &input, 10, &output);
    let leader = run_with(process(folder, &hosts, 0), build, |leader| {
        await_status(leader, |status| matches!(status.phase, Phase::WaitingForPeers(_)));
        let silent: Vec<_> = (0..100).map(|_| TcpStream::connect(&hosts[0]).unwrap()).collect();
        let guessing = job(folder, 2).processes(Processes::new(&hosts, 1).secret("guess"));
        let error = guessing.build().unwrap().run(build).unwrap_err();
        assert!(error.to_string().ends_with("it has another secret"), "{error}");

        // The first run of process 1 fails, and the job waits for it to come back.
        let failing = process(folder, &hosts, 1).build().unwrap().run(|flow| {
            let input = flow.source("numbers", Log::of(4, 0..4u64)).key_by(|number| *number);
            input
                .operator("count", |_| Err::<Never, _>("out of luck".into()))
                .sink("counts", output.clone());
        });
        assert_eq!(failing.unwrap_err().kind(), ErrorKind::Step);
        let error = process(folder, &hosts, 1).workers(3).build().unwrap().run(build).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Incompatible);
        assert!(
            error.to_string().ends_with("the number of workers is `2` in process 0 and `3` here"),
            "{error}"
        );

        let follower = run_with(process(folder, &hosts, 1), build, |_| {
            input.deal(0..1000);
            output.await_count(1000);
            for host in &hosts {
                let mut junk = TcpStream::connect(host).unwrap();
                junk.write_all(&[0xFF; 200]).unwrap();
                let _ = junk.read_to_end(&mut Vec::new());
            }
            input.deal(1000..2000);
            input.end();
        });
        assert_eq!(follower.unwrap().restarts, 0);
        drop(silent);
    });
    assert_eq!(leader.unwrap().restarts, 1);
    assert_eq!(output.sorted(), expected_counts(2000, 10));
}

struct Never;

impl holdpoint::KeyedOperator<u64, u64> for Never {
    type Output = (u64, u64);

    fn process(
        &mut self,
        _: u64,
        _: &mut holdpoint::KeyScope<'_, u64>,
        _: &mut holdpoint::Output<(u64, u64)>,
    ) -> Result<(), holdpoint::BoxError> {
        unreachable!("it never opens")
    }
}

#[test]
fn listening_beyond_loopback_needs_a_secret() {
    let (folder, input, output) = (tempfile::tempdir().unwrap(), Log::new(1), Published::default());
    let job = job(folder.path(), 1).processes(Processes::new(["0.0.0.0:1", "127.0.0.1:2"], 0));
    let error =
        job.build().unwrap().run(|flow| running_counts(flow, &input, 1, &output)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Usage);
    assert!(error.to_string().contains("needs a secret"), "{error}");
}

#[test]
fn processes_that_do_not_share_their_checkpoints_are_refused() {
    let (input, output, hosts) = (Log::of(2, 0..100), Published::default(), hosts(2));
    let run = |index| {
        let own = tempfile::tempdir().unwrap();
        let job = process(own.path(), &hosts, index).build().unwrap();
        job.run(|flow| running_counts(flow, &input, 10, &output))
    };
    thread::scope(|scope| {
        for process in [0, 1].map(|index| scope.spawn(move || run(index))) {
            let error = process.join().unwrap().unwrap_err().to_string();
            assert!(error.ends_with("all processes must share one location"), "{error}");
        }
    });
    assert_eq!(output.sorted(), []);
}
