//! Buckets as the input.

use futures::executor::block_on;
use holdpoint::inspect::Checkpoints;
use holdpoint::storage::{Storage, open_with};
use nix::sys::signal::{SIGKILL, SIGTERM};
use xtask_services::{S3, unique_name};

use crate::scene::{Scene, rows, updates, wait_until};

/// A scene, and a folder of its own in the shared bucket.
pub(crate) fn on_s3() -> (Scene, String, std::sync::Arc<dyn Storage>) {
    let s3 = S3::shared().unwrap();
    let url = format!("s3://{}/{}", s3.bucket, unique_name("files"));
    let storage = open_with(&url, s3.aws_variables()).unwrap();
    (Scene::with_variables(s3.aws_variables()), url, storage)
}

fn put(storage: &dyn Storage, path: &str, bytes: impl Into<Vec<u8>>) {
    block_on(storage.put(path, bytes.into().into())).unwrap();
}

#[test]
#[ignore = "needs MinIO; run cargo xtask services"]
fn objects_of_every_format_are_read_once_through_kills_and_rescales() {
    let (scene, url, storage) = on_s3();
    // Long enough for several requests, with line ends inside quotes.
    let csv = "note,k,v\r\n".to_owned()
        + &rows(7000)
            .lines()
            .map(|row| format!("\"{}\n\",{row}\r\n", "x".repeat(99)))
            .collect::<String>();
    put(&*storage, "in/a.csv", csv.clone());
    put(
        &*storage,
        "in/utf16.csv",
        Vec::from_iter(
            format!("\u{feff}k,v\n{}", rows(700)).encode_utf16().flat_map(u16::to_le_bytes),
        ),
    );
    put(
        &*storage,
        "in/deep/b",
        (0..700).map(|row| format!("{{\"k\":{},\"v\":1}}\n", row % 7)).collect::<String>(),
    );
    scene.write("c.csv", csv);
    assert!(
        std::process::Command::new("gzip").arg(scene.path("c.csv")).status().unwrap().success()
    );
    put(&*storage, "in/c.csv.gz", std::fs::read(scene.path("c.csv.gz")).unwrap());
    for passed_over in ["in/_SUCCESS", "in/.hidden/x.csv", "in/x.csv.tmp", "inside.csv"] {
        put(&*storage, passed_over, "k,v\nwrong,1\n");
    }
    scene.write("local.csv", format!("k,v\n{}", rows(700)));

    let job = format!(
        "aggregate --input {url}/in local.csv --key k --sum v --emit updates --output out --interval 20ms"
    );
    for workers in [1, 3, 2, 2, 1, 3] {
        let before = scene.lines("part-").len();
        let running = scene.start(&format!("{job} --rate 3000 --workers {workers}"));
        scene.wait_for_lines("part-", before + 1500);
        drop(running.signal(SIGKILL).wait());
    }
    scene.run(&job).assert_done();
    assert_eq!(scene.lines("part-"), updates(16_100));
}

#[test]
#[ignore = "needs MinIO; run cargo xtask services"]
fn a_prefix_is_followed_and_a_replaced_object_is_refused() {
    let (scene, url, storage) = on_s3();
    let job = format!(
        "aggregate --input {url}/*/*.csv --follow --key k --sum v --output out --interval 20ms"
    );
    let running = scene.start(&job);
    for (count, name) in [(7, "b/2.csv"), (14, "a/1.csv")] {
        put(&*storage, "a/other.txt", "k,v\nwrong,1\n");
        put(&*storage, name, format!("k,v\n{}", rows(7)));
        scene.wait_for_lines("part-", count);
    }
    running.signal(SIGTERM).wait().assert_done();
    block_on(storage.delete(&["b/2.csv".to_owned()])).remove(0).unwrap();
    put(&*storage, "a/1.csv", format!("k,v\n{}", rows(14)));
    scene.run(&job).assert(1, &["a/1.csv: it was replaced", "--allow-changed-input"]);
    let _running = scene.start(&format!("{job} --allow-changed-input"));
    scene.wait_for_lines("part-", 28);
    assert_eq!(scene.lines("part-"), updates(28));
}

#[test]
#[ignore = "needs MinIO; run cargo xtask services"]
fn a_deleted_object_takes_its_watermark_out_of_the_checkpoints() {
    let (scene, url, storage) = on_s3();
    put(&*storage, "in/1.csv", "k,t\na,10\n");
    let _running = scene.start(&format!(
        "aggregate --input {url}/in --follow --key k --time t --window 1m --lateness 0s \
         --emit updates --output out --interval 20ms"
    ));
    let has_watermarks = || {
        let checkpoints = Checkpoints::open(scene.path("out/.checkpoints").to_str()?).ok()?;
        let steps = checkpoints.inspect(None).ok()?.steps;
        let source = steps.into_iter().find(|step| step.kind == "source")?;
        Some(source.workers[0].sections.contains_key("inputs"))
    };
    scene.wait_for_lines("part-", 1);
    wait_until(|| has_watermarks() == Some(true));
    block_on(storage.delete(&["in/1.csv".to_owned()])).remove(0).unwrap();
    wait_until(|| has_watermarks() == Some(false));
}

#[test]
#[ignore = "needs MinIO; run cargo xtask services"]
fn a_fault_in_an_object_names_it_and_the_line() {
    let (scene, url, storage) = on_s3();
    put(&*storage, "bad.csv", "k,v\r\n\"a\r\nb\",1\r\n\r\nc,one\r\n");
    put(&*storage, "in.jsonl", "{\"k\":1}\n");
    put(&*storage, "cut.gz", [0x1F, 0x8B, 8, 0]);
    for (number, (name, parts)) in [
        ("bad.csv", ["bad.csv, line 5, field \"v\"", "--on-bad-row skip"]),
        ("in.jsonl", ["in.jsonl: ", "there is no field \"v\""]),
        ("cut.gz", ["cut.gz: ", "cut short"]),
        ("absent", ["absent: ", "no object"]),
    ]
    .into_iter()
    .enumerate()
    {
        scene
            .run(&format!("aggregate --input {url}/{name} --key k --sum v --output out{number}"))
            .assert(1, &parts);
    }
    let ended = scene.run("aggregate --input s3://key:hidden@bucket/in --key k --output out");
    ended.assert(1, &["s3://BUCKET/PREFIX"]);
    assert!(!ended.said.contains("hidden"), "{}", ended.said);
}

#[cfg(feature = "azure")]
#[test]
#[ignore = "needs Azurite; run cargo xtask services"]
fn azure_holds_the_input_the_output_and_the_checkpoints() {
    let azurite = xtask_services::Azurite::start().unwrap();
    let (scene, url) = (
        Scene::with_variables(azurite.variables()),
        format!("az://{}", xtask_services::Azurite::CONTAINER),
    );
    let storage = open_with(&url, azurite.variables()).unwrap();
    put(&*storage, "in.csv", format!("k,v\n{}", rows(700)));
    let job = format!(
        "aggregate --input {url}/in.csv --key k --sum v --emit updates --output {url}/out --interval 20ms"
    );
    let running = scene.start(&format!("{job} --rate 100"));
    let parts = || {
        block_on(storage.list("out"))
            .unwrap()
            .into_iter()
            .filter(|file| file.path().starts_with("out/part-"))
    };
    wait_until(|| parts().count() > 0);
    drop(running.signal(SIGKILL).wait());
    scene.run(&job).assert(0, &["resumed"]);
    let text: Vec<u8> =
        parts().flat_map(|file| block_on(storage.get(file.path())).unwrap()).collect();
    let mut lines: Vec<_> = str::from_utf8(&text).unwrap().lines().collect();
    lines.sort_unstable();
    assert_eq!(lines, updates(700));
}
