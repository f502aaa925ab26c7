//! The way back that a failed restore names.

use nix::sys::signal::Signal;

use super::Site;
use crate::scene::{Scene, updates};

const ROWS: usize = 400;
const JOB: &str = "aggregate --input in.csv --key k --sum v --emit updates --output out \
                   --checkpoints @/job --interval 50ms --retain 1000 --workers 1";

/// Stops a job part of the way, damages the file that `choose` picks, and does as the error says.
fn step_back(choose: impl Fn(&Site) -> String) {
    let site = Site::in_folder(Scene::with_rows(ROWS));
    let running = site.start(&format!("{JOB} --rate 20"));
    site.scene.wait_for_lines("part-", 1);
    site.scene.wait_for_lines("part-", site.scene.lines("part-").len() + 3);
    running.signal(Signal::SIGTERM).wait().assert(0, &["stopped"]);
    let (path, published) = (choose(&site), site.scene.lines("part-"));
    site.flip_a_byte(&path);

    let (failed, _) = site.run(JOB);
    failed.assert(1, &[&path, "appears again", "add --step-back-to "]);
    assert_eq!(site.scene.lines("part-"), published, "it does not step back by itself");
    let id = failed.said.trim_end().rsplit(' ').next().unwrap();
    let (verified, advice) = site.run("verify @/job");
    verified.assert(1, &[]);
    assert!(advice.contains(&format!("--step-back-to {id} ")), "{advice}");

    site.run(&format!("{JOB} --step-back-to {id}")).0.assert(0, &[&format!("checkpoint {id}")]);
    let mut lines = site.scene.lines("part-");
    let repeated: Vec<_> = lines.windows(2).filter(|two| two[0] == two[1]).collect();
    assert!(repeated.iter().all(|two| published.contains(&two[0])));
    lines.dedup();
    assert_eq!(lines, updates(ROWS));
    site.print("verify @/job");
}

#[test]
fn f2_past_a_damaged_state_file() {
    step_back(|site| {
        let detail = site.json("inspect @/job");
        let steps = detail["steps"].as_array().unwrap().iter();
        let files = steps.flat_map(|step| step["files"].as_array().unwrap());
        let newest = files.min_by_key(|file| file["used_by"].as_array().unwrap().len());
        format!("job/{}", newest.unwrap()["path"].as_str().unwrap())
    });
}

#[test]
fn f2_past_damaged_metadata() {
    step_back(|site| format!("job/metadata/1-{}", site.json("inspect @/job")["id"]));
}

#[test]
fn f2_past_a_damaged_manifest() {
    step_back(|site| site.paths("job/manifests").pop().unwrap());
}
