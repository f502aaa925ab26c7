use super::*;

/// The position after `rows` rows of `input`.
fn after(input: &Path, rows: usize) -> Vec<FilePosition> {
    let mut reader = Reader::open(pairs(input), &[]).unwrap();
    assert_eq!(reader.take(rows).unwrap().len(), rows);
    reader.0.positions()
}

fn resume(input: &Path, saved: &[FilePosition]) -> Result<Vec<String>, InputError> {
    Reader::open(pairs(input), saved)?.rest()
}

#[test]
fn a_url_is_not_taken_for_a_path() {
    let error = resume(Path::new("ftp://user:secret@host/in.csv"), &[]).unwrap_err();
    assert_eq!(error.to_string(), "ftp://: a file source reads paths and buckets, not other URLs");
}

#[test]
fn a_bad_row_can_be_mended_and_the_job_resumed() {
    let folder = Folder::new();
    let path = folder.write("in.csv", "k,v\na,1\nb,oops\nc,3\n");
    let saved = after(&path, 1);
    assert_says(resume(&path, &saved).unwrap_err(), "line 3");
    folder.write("new", "k,v\na,1\nb,2\nc,3\n");
    folder.rename("new", "in.csv");
    assert_eq!(resume(&path, &saved).unwrap(), ["b=2", "c=3"]);
}

fn with_encoding(input: &Path, label: Option<&str>) -> FileSource<String> {
    let named = label.map(|label| label.parse().unwrap());
    pairs(input).options(named.into_iter().fold(ReadOptions::new(), ReadOptions::encoding))
}

#[test]
fn the_encoding_can_change_only_while_all_that_was_read_is_ascii() {
    let text = b"k,v\na,1\nZ\xFCrich,2\nb,3\n";
    let (western, cyrillic) = (Some("windows-1252"), Some("windows-1251"));
    for bytes in [text.to_vec(), gzip(text)] {
        let folder = Folder::new();
        let path = folder.write("in.csv", bytes);
        for (before, now) in [(None, western), (western, None), (cyrillic, western)] {
            let resumed_after = |rows| {
                let mut reader = Reader::open(with_encoding(&path, before), &[]).unwrap();
                reader.take(rows).unwrap();
                Reader::open(with_encoding(&path, now), &reader.0.positions())?.rest()
            };
            assert_eq!(resumed_after(1).unwrap(), ["Zürich=2", "b=3"]);
            let cause = format!("a part of it was read as {}", before.unwrap_or("UTF-8"));
            assert_says(resumed_after(2).unwrap_err(), &cause);
        }
    }
}

#[test]
fn a_file_that_was_read_to_its_end_does_not_mind_another_encoding_until_it_grows() {
    let folder = Folder::new();
    folder.write("in.csv", "k,v\nZürich,1\n");
    let source = with_encoding(folder.root(), Some("windows-1251")).follow(true);
    let mut reader = Reader::open(source, &after(folder.root(), 1)).unwrap();
    folder.rename("in.csv", "old.csv");
    assert_eq!(reader.poll().unwrap(), [""; 0]);
    folder.append("old.csv", "b,2\n");
    assert_says(reader.poll().unwrap_err(), "a part of it was read as UTF-8");
}

#[test]
fn a_worker_that_has_not_seen_the_new_encoding_does_not_bring_the_old_one_back() {
    let folder = Folder::new();
    let path = folder.write("in.csv", b"k,v\na,1\nZ\xFCrich,2\nb,3\n");
    let source = || with_encoding(&path, Some("windows-1252"));
    let stale = after(&path, 1);
    let mut reader = Reader::open(source(), &stale).unwrap();
    assert_eq!(reader.take(1).unwrap(), ["Zürich=2"]);
    let fresh = reader.0.positions();
    for saved in [[&stale[..], &fresh].concat(), [&fresh[..], &stale].concat()] {
        assert_eq!(Reader::open(source(), &saved).unwrap().rest().unwrap(), ["b=3"]);
    }
}

#[test]
fn an_edit_before_the_position_is_refused() {
    let rows: String = (0..3000).map(|row| format!("a,{row}\n")).collect();
    for (old, new) in [("a,7\n", "a,8\n"), ("a,1500\n", "a,15000\n"), ("a,2899\n", "b,2899\n")] {
        for pack in [String::into_bytes, gzip] {
            let folder = Folder::new();
            let path = folder.write("in.csv", pack(format!("k,v\n{rows}")));
            let saved = after(&path, 2900);
            folder.write("in.csv", pack(format!("k,v\n{}", rows.replace(old, new))));
            assert_says(resume(&path, &saved).unwrap_err(), "truncated, edited or replaced");
        }
    }
}

#[test]
fn a_last_row_that_was_continued_is_refused() {
    let folder = Folder::new();
    let path = folder.write("in.csv", "k,v\na,1");
    let saved = after(&path, 1);
    folder.append("in.csv", "\nb,2\n");
    assert_eq!(resume(&path, &saved).unwrap(), ["b=2"]);
    folder.write("in.csv", "k,v\na,10\nb,2\n");
    assert_says(resume(&path, &saved).unwrap_err(), "edited");
}

#[test]
fn inputs_that_were_moved_or_copied_are_not_read_again() {
    let folder = Folder::new();
    let files = [("a.csv", "k,v\na,1\n"), ("b.csv", "k,v\nb,1\nb,2\n")];
    for (name, text) in files {
        folder.write(&format!("old/{name}"), text);
    }
    let saved = after(&folder.path("old"), 2);
    folder.rename("old", "moved");
    assert_eq!(resume(&folder.path("moved"), &saved).unwrap(), ["b=2"]);
    for (name, text) in files {
        folder.write(&format!("copy/{name}"), text);
    }
    assert_eq!(resume(&folder.path("copy"), &saved).unwrap(), ["b=2"]);
}

#[test]
fn a_copy_stands_in_for_an_original_that_is_still_there() {
    for follow in [false, true] {
        let folder = Folder::new();
        for (name, text) in [("a", "k,v\na,1\n"), ("b", "k,v\nb,1\n"), ("c", "k,v\nc,1\n")] {
            folder.write(&format!("old/{name}.csv"), text);
            folder.write(&format!("copy/{name}.csv"), text);
        }
        let source = |place| pairs(folder.path(place)).follow(follow);
        let mut reader = Reader::open(source("old"), &[]).unwrap();
        assert_eq!(reader.take(2).unwrap(), ["a=1", "b=1"]);
        let mut resumed = Reader::open(source("copy"), &reader.0.positions()).unwrap();
        assert_eq!(resumed.rest().unwrap(), ["c=1"], "{follow}");
    }
}

#[test]
fn a_file_that_was_gone_for_a_run_is_known_again_as_a_copy() {
    for place in ["in", "elsewhere"] {
        let folder = Folder::new();
        let source = |place| pairs(folder.path(place)).follow(true);
        folder.write("in/a.csv", "k,v\na,1\n");
        let saved = after(&folder.path("in"), 1);
        folder.rename("in", ".lost");
        let mut without = Reader::open(source("in"), &saved).unwrap();
        assert_eq!(without.settle().unwrap(), [""; 0]);
        let meanwhile = without.0.positions();
        folder.write(&format!("{place}/a.csv"), "k,v\na,1\na,2\n");
        let mut resumed = Reader::open(source(place), &meanwhile).unwrap();
        assert_eq!(resumed.rest().unwrap(), ["a=2"]);
        assert!(matches!(&resumed.0.positions()[..], [only] if !only.gone));
    }
}

#[test]
fn a_file_that_was_packed_or_unpacked_is_read_on() {
    let text = format!("k,v\n{}", (0..2000).map(|row| format!("é,{row}\n")).collect::<String>());
    for text in [text.clone().into_bytes(), utf16(&format!("\u{feff}{text}"), u16::to_le_bytes)] {
        let (plain, packed) = (("a.csv", text.clone()), ("a.csv.gz", gzip(&text)));
        let other = ("a.csv.zst", zstd::encode_all(&text[..], 1).unwrap());
        let renamed = ("2024.gz", gzip(&text));
        for (before, now) in
            [(&plain, &packed), (&packed, &plain), (&packed, &other), (&plain, &renamed)]
        {
            let folder = Folder::new();
            folder.write(before.0, &before.1);
            folder.write("b.csv", "k,v\nb,1\n");
            let (half, whole) = (after(folder.root(), 1999), after(folder.root(), 2001));
            folder.remove(before.0);
            let meanwhile = Reader::open(pairs(folder.root()), &whole).unwrap().0.positions();
            folder.write(now.0, &now.1);
            assert_eq!(resume(folder.root(), &half).unwrap(), ["é=1999", "b=1"]);
            for saved in [whole, meanwhile] {
                assert_eq!(resume(folder.root(), &saved).unwrap(), [""; 0]);
            }
        }
    }
}

#[test]
fn the_files_that_a_finished_job_leaves_unread_are_named() {
    let folder = Folder::new();
    for name in ["grows", "packed", "same", "went"] {
        folder.write(name, format!("k,v\n{name},1\n"));
    }
    let saved = after(folder.root(), 4);
    let unread = || pairs(folder.root()).unread_files(saved.clone()).unwrap();
    assert!(unread().is_empty());
    folder.append("grows", "grows,2\n");
    folder.pack("packed");
    folder.remove("went");
    folder.write("new", "k,v\nnew,1\n");
    assert_eq!(unread(), ["grows", "new"].map(|name| folder.path(name).canonicalize().unwrap()));
}

#[test]
fn only_a_file_that_was_read_to_its_end_may_go() {
    let folder = Folder::new();
    folder.write("a.csv", "k,v\na,1\n");
    folder.write("b.csv", "k,v\nb,1\nb,2\n");
    folder.write("c.csv", "k,v\nc,1\n");
    let saved = after(folder.root(), 2);
    fs::remove_file(folder.path("a.csv")).unwrap();
    assert_eq!(resume(folder.root(), &saved).unwrap(), ["b=2", "c=1"]);
    fs::remove_file(folder.path("b.csv")).unwrap();
    assert_says(resume(folder.root(), &saved).unwrap_err(), "b.csv: it was read only in part");
    let allowed = pairs(folder.root()).allow_changed_input(true);
    assert_eq!(Reader::open(allowed, &saved).unwrap().rest().unwrap(), ["c=1"]);
}

#[test]
fn a_file_that_grows_is_refused_unless_it_is_followed() {
    let folder = Folder::new();
    let mut reader = Reader::open(pairs(folder.write("in.csv", "k,v\na,1\n")), &[]).unwrap();
    folder.append("in.csv", "b,12");
    assert_eq!(reader.rest().unwrap_err().setting(), Some(crate::Setting::Follow));
}

#[test]
fn a_large_file_is_shared_unless_its_order_matters() {
    let folder = Folder::new();
    let path = folder.write("in.csv", format!("k,v\n{}", "a,1\n".repeat(3000)));
    for (in_order, readers) in [(false, 3), (true, 1)] {
        let counts = [0, 1, 2].map(|worker| {
            let mut source = pairs(&path);
            source.plan.block_bytes = 1000;
            let mut reader =
                Reader::seated(source, Seat { worker, workers: 3, in_order }, &[]).unwrap();
            let rows = reader.rest().unwrap().len();
            let (done, total) = reader.0.progress();
            assert_eq!(done, total);
            rows
        });
        assert_eq!(counts.iter().sum::<usize>(), 3000);
        assert_eq!(counts.iter().filter(|&&rows| rows > 0).count(), readers);
    }
}
