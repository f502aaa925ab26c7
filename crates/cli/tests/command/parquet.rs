//! Parquet as the input.

use std::fs;

use futures::executor::block_on;
use nix::sys::signal::SIGKILL;
use xtask_services::lake_peer;

use crate::buckets::on_s3;
use crate::scene::{Scene, updates};

#[test]
fn its_own_output_is_read_by_content_and_a_cut_file_is_named() {
    let scene = Scene::with_rows(70);
    scene
        .run("aggregate --input in.csv --key k --sum v --output results.parquet")
        .assert(0, &["part-*.parquet"]);
    let files = scene.files("results.parquet");
    let parts = files.iter().filter(|(path, _)| path.extension().is_some_and(|it| it == "parquet"));
    parts
        .enumerate()
        .for_each(|(number, (_, bytes))| scene.write(&format!("plain/{number}"), bytes));
    scene.run("aggregate --input plain --key count --sum sum --output out").assert_done();
    assert_eq!(scene.lines("part-"), [r#"{"key":"10","count":7,"sum":70}"#]);

    scene
        .run("aggregate --input plain --key cuont --output a")
        .assert(1, &["the fields are: key, count, sum"]);
    scene
        .run(
            "aggregate --input plain --key key --time sum --window 1h --time-format %Y- --output b",
        )
        .assert(1, &["line 1, field"]);
    let whole = fs::read(scene.path("plain/0")).unwrap();
    for (name, length) in [("cut", whole.len() - 1), ("empty.parquet", 0)] {
        scene.write(name, &whole[..length]);
        scene
            .run(&format!("aggregate --input {name} --key key --output out-{length}"))
            .assert(1, &[name, "cut short"]);
    }
}

#[test]
fn a_sum_is_never_rounded_and_a_job_that_began_with_json_lines_keeps_them() {
    let scene = Scene::new();
    scene.write("in.csv", "k,v\na,1e-20\n");
    let job = "aggregate --input in.csv --key k --sum v --output";
    scene.run(&format!("{job} a.parquet")).assert(1, &["field `sum`", "--decimal-places"]);
    scene.run(&format!("{job} a.parquet --decimal-places 20")).assert_done();
    scene.run("aggregate --input a.parquet --key sum --output out").assert_done();
    assert_eq!(scene.lines("part-"), [r#"{"key":"0.00000000000000000001","count":1}"#]);

    scene.run(&format!("{job} b.parquet --output-format jsonl")).assert_done();
    scene.run(&format!("{job} b.parquet")).assert(0, &["JSON Lines", "--output-format parquet"]);
}

fn write_with_peers(scene: &Scene) {
    assert!(
        lake_peer().unwrap().arg("write-samples").arg(scene.path("")).status().unwrap().success()
    );
}

#[test]
#[ignore = "needs Python; run cargo xtask services"]
fn files_of_duckdb_pyarrow_and_polars_are_read_exactly() {
    let scene = Scene::new();
    write_with_peers(&scene);
    let mut files = 0;
    for file in scene
        .path("types")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
    {
        // Each column's values as keys, which the script has spelt beside it.
        for column in
            ["text", "big", "unsigned", "price", "wide", "ratio", "flag", "day", "at", "inner.id"]
        {
            let out = format!("out-{file}-{column}");
            scene
                .run(&format!("aggregate --input types/{file} --key {column} --output {out}"))
                .assert_done();
            let keys = scene
                .lines_in(&out, "part-")
                .into_iter()
                .map(|line| serde_json::from_str::<serde_json::Value>(&line).unwrap());
            let mut keys: Vec<_> = keys
                .map(|line| {
                    line["key"].as_str().unwrap_or("(null)").trim_end_matches('Z').to_owned()
                })
                .collect();
            keys.sort();
            assert_eq!(
                keys.join("|"),
                fs::read_to_string(scene.path(format!("expected/{column}"))).unwrap(),
                "{file}"
            );
        }
        scene
            .run(&format!("aggregate --input types/{file} --key tags --output tags-{file}"))
            .assert(1, &["an object or a list"]);
        files += 1;
    }
    assert_eq!(files, 9);
    scene
        .run("aggregate --input damaged.parquet --key k --sum v --output out")
        .assert(1, &["damaged.parquet", "damaged"]);
}

#[test]
#[ignore = "needs MinIO and Python; run cargo xtask services"]
fn row_groups_are_shared_and_resumed_through_kills_and_rescales() {
    let (scene, url, storage) = on_s3();
    write_with_peers(&scene);
    block_on(storage.put("groups", fs::read(scene.path("groups.parquet")).unwrap().into()))
        .unwrap();
    for (input, out) in
        [("groups.parquet".to_owned(), "local"), (format!("{url}/groups"), "remote")]
    {
        let job = format!(
            "aggregate --input {input} --key k --sum v --emit updates --output {out} --interval 20ms"
        );
        for workers in [2, 3, 1, 2] {
            let before = scene.lines_in(out, "part-").len();
            let running = scene.start(&format!("{job} --rate 4000 --workers {workers}"));
            crate::scene::wait_until(|| scene.lines_in(out, "part-").len() > before + 1500);
            drop(running.signal(SIGKILL).wait());
        }
        scene.run(&job).assert_done();
        assert_eq!(scene.lines_in(out, "part-"), updates(21_000), "{input}");
    }
}
