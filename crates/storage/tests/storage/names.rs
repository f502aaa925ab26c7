use holdpoint_core::{CheckpointId, Epoch};
use holdpoint_storage::{FileName, FileNames, check_path};

#[test]
fn a_name_reads_back_even_at_the_limits() {
    let (epoch, checkpoint) = (Epoch::new(u64::MAX), CheckpointId::new(0));
    let path = FileNames::new(epoch, u32::MAX).next(checkpoint);
    check_path(&path).unwrap();
    let name = FileName::parse(&path).unwrap();
    assert_eq!((name.epoch, name.checkpoint, name.worker), (epoch, checkpoint, u32::MAX));
}

#[test]
fn a_name_that_holdpoint_would_not_give_is_not_taken_for_its_own() {
    let odd = ["1-2-3", "1-2-3-4-5", "01-2-3-4", "1-+2-3-4", "1-2-3-4.bak", "1-2-4294967296-4", ""];
    for name in odd {
        assert_eq!(FileName::parse(&format!("state/{name}")), None, "{name}");
    }
    assert_eq!(FileName::parse("other/1-2-3-4"), None);
}
