//! One row is dated far ahead of the others.

use nix::sys::signal::Signal;

use crate::scene::Scene;

const JOB: &str = "aggregate --input in.csv --key k --time t --window 1h --lateness 0s \
                   --output out --interval 10ms";

fn window(start: &str, count: u32) -> String {
    format!(r#"{{"key":"a","window_start":"{start}:00:00Z","count":{count}}}"#)
}

#[test]
fn a_row_beyond_max_ahead_is_a_bad_row_and_makes_none_late() {
    let scene = Scene::new();
    scene.write(
        "in.csv",
        "k,t\na,2020-01-01T00:10:00Z\na,2999-01-01T00:00:00Z\na,2020-01-01T00:20:00Z\n",
    );
    let job = format!("{JOB} --max-ahead 1d");
    scene.run(&job).assert(1, &["line 3", "ahead of the clock by more than --max-ahead 1d"]);
    scene.run(&format!("{job} --on-bad-row skip")).assert_done();
    assert_eq!(scene.lines("part-"), [window("2020-01-01T00", 2)]);
    assert_eq!((scene.lines("rejected-").len(), scene.lines("late-").len()), (1, 0));
}

#[test]
fn a_watermark_far_ahead_is_warned_of_until_it_is_reset() {
    let scene = Scene::new();
    scene.write("in.csv", "k,t\na,2999-01-01T00:00:00Z\n");
    for (late, workers) in [(1, 1), (2, 3)] {
        scene.append("in.csv", "a,2020-01-01T00:10:00Z\n");
        let running = scene.start(&format!("{JOB} --follow --workers {workers}"));
        scene.wait_for_lines("late-", late);
        running.signal(Signal::SIGTERM).wait().assert(0, &["hours ahead of the clock"]);
    }

    let job = format!("{JOB} --reset-watermarks 2020-01-01T00:00:00Z --workers 2");
    scene.append("in.csv", "a,2020-01-01T00:20:00Z\na,2020-01-01T01:00:00Z\n");
    let running = scene.start(&format!("{job} --follow"));
    scene.wait_for_lines("part-", 1);
    let ended = running.signal(Signal::SIGTERM).wait();
    ended.assert(0, &["watermarks were reset"]);
    assert!(!ended.said.contains("ahead of the clock"), "{}", ended.said);

    // The same option again resets nothing, so the window that has closed stays closed.
    scene.append("in.csv", "a,2020-01-01T00:30:00Z\n");
    scene.run(&job).assert_done();
    let starts = ["2020-01-01T00", "2020-01-01T01", "2999-01-01T00"];
    assert_eq!(scene.lines("part-"), starts.map(|start| window(start, 1)));
    assert_eq!(scene.lines("late-").len(), 3);
}
