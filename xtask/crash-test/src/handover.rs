//! Jobs that the real binary of release 1 begins and today's finishes, and what release 1 makes of today's files.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use xtask_services::{Fault, Kafka, KafkaClient, KafkaProxy, Request, unique_name};

use crate::Setup;
use crate::job::Job;
use crate::process::{PATIENCE, Process};
use crate::published::{names, visible_names};
use crate::round::{ROUNDS, Round, UPDATES};
use crate::single::rows_read;

pub(crate) fn run(setup: &Setup, old: &Path) -> Result<()> {
    let mut failures = 0;
    let mut play = |name: &str, round: &Round, scene: &dyn Fn(&mut Job<'_>) -> Result<()>| {
        let mut job = Job::new(setup, round)?;
        match scene(&mut job).and_then(|()| job.check_end()) {
            Ok(()) => println!("{name}: exact"),
            Err(error) => {
                println!("{name}: {error:#}; its files are kept in {}", job.keep().display());
                failures += 1;
            }
        }
        anyhow::Ok(())
    };
    let rounds = ROUNDS.iter().filter(|round| round.processes == 1);
    let windows = rounds.clone().filter(|round| round.window_hours.is_some());
    for round in rounds.copied().chain(windows.map(|&round| Round { disk: true, ..round })) {
        let name = format!("{}{}", round.name, if round.disk { ", on disk" } else { "" });
        play(&name, &round, &|job| killed_half_way(job, old))?;
    }
    play("following", &UPDATES, &|job| following(job, old))?;
    play("Kafka, in mid-transaction", &UPDATES, &|job| kafka(job, old, Fault::LoseRequest))?;
    play("Kafka, with a commit in doubt", &UPDATES, &|job| kafka(job, old, Fault::LoseReply))?;
    play("going back", &UPDATES, &|job| going_back(job, old))?;
    play("requests", &UPDATES, &|job| requests(job, old))?;
    ensure!(failures == 0, "{failures} jobs did not come through");
    Ok(())
}

fn start(job: &Job<'_>, command: &mut Command) -> Result<Process> {
    Process::start(command, job.path("log"))
}

/// Waits for something that must happen before the process ends.
fn wait(process: &mut Process, mut has_happened: impl FnMut() -> Result<bool>) -> Result<()> {
    while !has_happened()? {
        ensure!(!process.has_ended()?, "it ended too soon: {}", process.said()?);
        ensure!(process.started.elapsed() < PATIENCE, "holdpoint hangs: {}", process.said()?);
        sleep(Duration::from_millis(1));
    }
    Ok(())
}

fn wait_for_lines(job: &mut Job<'_>, process: &mut Process, lines: usize) -> Result<()> {
    wait(process, || {
        job.published.look()?;
        Ok(job.published.lines >= lines as u64)
    })
}

/// Waits for its end, and checks that it read some of the rows and not all.
fn reads_the_rest(job: &Job<'_>, mut process: Process) -> Result<()> {
    while !process.has_ended()? {
        ensure!(process.started.elapsed() < PATIENCE, "holdpoint hangs: {}", process.said()?);
        sleep(Duration::from_millis(1));
    }
    let (read, all) = (rows_read(&process.said()?)?, job.setup.flights.rows.len() as u64);
    ensure!((1..all).contains(&read), "it read {read} of {all} rows: {}", process.said()?);
    Ok(())
}

fn finish(job: &Job<'_>) -> Result<()> {
    reads_the_rest(job, start(job, &mut job.command(if job.round.rescale { 3 } else { 2 }))?)
}

/// The exit status of a command, and all that it printed.
fn ask(command: &mut Command) -> Result<(Option<i32>, String)> {
    let output = command.output()?;
    let said = String::from_utf8([output.stdout, output.stderr].concat())?;
    Ok((output.status.code(), said.trim_end().to_owned()))
}

fn tool(job: &Job<'_>, program: &Path, words: &str) -> Result<(Option<i32>, String)> {
    ask(Command::new(program).args(words.split(' ')).arg(job.path("checkpoints")))
}

fn killed_half_way(job: &mut Job<'_>, old: &Path) -> Result<()> {
    let mut process = start(job, &mut job.command_of(old, 2))?;
    let (half_way, mut manifests) = (process.started + job.setup.job_time / 2, BTreeSet::new());
    wait(&mut process, || {
        manifests.extend(visible_names(&job.path("checkpoints/manifests")));
        Ok(manifests.len() > 4 && !half_way.elapsed().is_zero())
    })?;
    drop(process);
    job.published.look()?;
    finish(job)
}

/// The file ends in half a row when release 1 is killed. It is then completed and rotated.
fn following(job: &mut Job<'_>, old: &Path) -> Result<()> {
    let (header, rows) = (&job.setup.flights.header, &job.setup.flights.rows);
    let table = |rows: &[String]| format!("{header}\n{}\n", rows.join("\n"));
    let (third, log) = (rows.len() / 3, job.path("in/flights.csv"));
    let first_file = table(&rows[..2 * third]);
    fs::create_dir(job.path("in"))?;
    fs::write(&log, &first_file[..table(&rows[..third]).len() + 10])?;
    job.inputs = vec![job.path("in")];

    let mut process = start(job, job.command_of(old, 2).arg("--follow"))?;
    wait_for_lines(job, &mut process, third)?;
    drop(process);
    fs::write(&log, first_file)?;
    fs::rename(&log, job.path("in/flights-1.csv"))?;
    fs::write(&log, table(&rows[2 * third..]))?;

    let mut process = start(job, job.command(3).arg("--follow"))?;
    wait_for_lines(job, &mut process, rows.len())?;
    process.signal(Signal::SIGTERM)?;
    reads_the_rest(job, process)
}

/// From a topic to a topic. Release 1 is killed once `fault` has met the end of a transaction.
fn kafka(job: &mut Job<'_>, old: &Path, fault: Fault) -> Result<()> {
    const GOOD_TRANSACTIONS: u32 = 3;
    let (flights, round) = (&job.setup.flights, job.round);
    let (java, broker) = (KafkaClient::shared(), KafkaProxy::to(&Kafka::shared()?)?);
    let [input, output] = ["flights", "delays"].map(unique_name);
    java.create_topic(&input, 3, &[])?;
    java.create_topic(&output, 3, &[])?;
    let (key, sum) = (flights.column(round.key)?, flights.column(round.sum)?);
    let messages = flights.rows.iter().enumerate().map(|(place, row)| {
        let cells: Vec<_> = row.split(',').collect();
        format!("{place}\t{}\n", json!({round.key: cells[key], round.sum: cells[sum]}))
    });
    fs::write(job.path("messages"), messages.collect::<String>())?;
    java.stage(&input, &job.path("messages"))?;
    java.commit()?;
    java.read(&input, |_, _| {})?;
    job.inputs = vec![format!("kafka://{}/{input}", broker.address()).into()];
    job.output = format!("kafka://{}/{output}", broker.address()).into();

    let ends = Arc::new(AtomicU32::new(0));
    let counted = Arc::clone(&ends);
    broker.inject(move |request| match request {
        Request::EndTxn if counted.fetch_add(1, Ordering::SeqCst) >= GOOD_TRANSACTIONS => fault,
        _ => Fault::None,
    });
    // Slowly, so that there is input left however long its first transaction takes.
    job.rate /= 10;
    let mut process = start(job, &mut job.command_of(old, 2))?;
    wait(&mut process, || Ok(ends.load(Ordering::SeqCst) > GOOD_TRANSACTIONS))?;
    drop(process);
    let (_, newest) = tool(job, old, "inspect --json")?;
    let is_published = serde_json::from_str::<Value>(&newest).context(newest)?["published"].take();
    ensure!(is_published == false, "release 1 left nothing unpublished");

    broker.inject(|_| Fault::None);
    job.rate *= 10;
    finish(job)?;
    let mut lines = String::new();
    java.read(&output, |_, value| lines.extend([value, "\n"]))?;
    fs::create_dir_all(&job.published.folder)?;
    Ok(fs::write(job.published.folder.join("part-of-the-topic"), lines)?)
}

/// Release 1 must refuse today's checkpoint, say why, and leave the job able to go on.
fn going_back(job: &mut Job<'_>, old: &Path) -> Result<()> {
    let mut process = start(job, &mut job.command(2))?;
    wait_for_lines(job, &mut process, job.setup.flights.rows.len() / 3)?;
    drop(process);
    let epochs = names(&job.path("checkpoints/epochs"));
    for (status, said) in [ask(&mut job.command_of(old, 2))?, tool(job, old, "state")?] {
        println!("  release 1: {said}");
        ensure!(status == Some(1) && said.contains("version 2"), "it ended with {status:?}");
    }
    ensure!(
        names(&job.path("checkpoints/epochs")) == epochs,
        "release 1 would have fenced the job"
    );
    let (_, said) = tool(job, old, "gc --delete")?;
    job.published.look()?;
    finish(job).with_context(|| format!("after release 1's gc, which said {said:?}"))
}

/// Release 1 takes no requests. It must leave their folder alone, and an asker must give up.
fn requests(job: &mut Job<'_>, old: &Path) -> Result<()> {
    job.rate /= 10;
    let mut process = start(job, &mut job.command_of(old, 2))?;
    wait_for_lines(job, &mut process, 1)?;
    let (status, said) = tool(job, &job.setup.program, "stop --timeout 200ms")?;
    println!("  today's stop: {said}");
    ensure!(status == Some(1) && !process.has_ended()?, "it ended with {status:?}");

    // An asker that is killed leaves its request and the bell.
    let folder = job.path("checkpoints/requests");
    fs::create_dir_all(&folder)?;
    let mut stop = Command::new(&job.setup.program);
    let mut asker =
        Process::start(stop.arg("stop").arg(job.path("checkpoints")), job.path("asker"))?;
    wait(&mut asker, || Ok(names(&folder).contains("bell")))?;
    drop((asker, process));
    let left = names(&folder);
    let mut process = start(job, &mut job.command_of(old, 2))?;
    job.published.look()?;
    wait_for_lines(job, &mut process, job.published.lines as usize + 100)?;
    drop(process);
    for words in ["verify", "gc --delete"] {
        let (status, said) = tool(job, old, words)?;
        println!("  release 1's {words}: {said}");
        ensure!(status == Some(0), "it ended with {status:?}");
    }
    ensure!(names(&folder) == left, "release 1 changed the requests");
    job.rate *= 10;
    finish(job)
}
