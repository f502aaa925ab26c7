use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::BoxFuture;
use holdpoint_operator_async_snapshot::{
    Declined, HookBuilder, HookError, HookReport, SnapshotError,
};

use crate::rig::{Rig, id};

type File = &'static str;
type Joined = BoxFuture<'static, Result<(HookReport, File), Declined<File>>>;

fn joined() -> (Rig, oneshot::Sender<Result<File, HookError>>, Joined) {
    let mut rig = Rig::new(HookBuilder::default());
    let (upload, uploaded) = oneshot::channel();
    let joined = rig.begin(1, 0..1).join(uploaded.map(Result::unwrap)).boxed();
    (rig, upload, joined)
}

#[test]
fn the_acknowledgement_waits_for_both_in_either_order() {
    for hook_first in [true, false] {
        let (mut rig, upload, mut joined) = joined();
        let mut ends: [Box<dyn FnOnce()>; 2] =
            [Box::new(|| upload.send(Ok("state")).unwrap()), Box::new(|| rig.end_call(0, Ok(())))];
        ends.rotate_left(usize::from(hook_first));
        for end in ends {
            assert!((&mut joined).now_or_never().is_none());
            end();
        }
        let (report, file) = joined.now_or_never().unwrap().unwrap();
        assert_eq!((report.attachment.unwrap(), file), (b"1".to_vec(), "state"));
    }
}

#[test]
fn f19_a_failure_after_the_upload_hands_its_files_back_for_discarding() {
    let (mut rig, upload, mut joined) = joined();
    upload.send(Ok("state")).unwrap();
    assert!((&mut joined).now_or_never().is_none());
    rig.end_call(0, Err(HookError::retriable("busy")));
    let declined = joined.now_or_never().unwrap().unwrap_err();
    assert!(matches!(declined.error, SnapshotError::Retriable { .. }));
    assert_eq!(declined.uploaded, Some("state"));
}

#[test]
fn f19_an_abort_cancels_an_upload_that_has_outlived_the_hook() {
    let (mut rig, upload, mut joined) = joined();
    rig.end_call(0, Ok(()));
    assert!((&mut joined).now_or_never().is_none());
    rig.handle.abort(id(1));
    let declined = joined.now_or_never().unwrap().unwrap_err();
    assert!(matches!(declined.error, SnapshotError::Aborted { .. }));
    assert!(upload.is_canceled());
}

#[test]
fn a_failed_upload_cancels_the_hook() {
    let (mut rig, upload, joined) = joined();
    upload.send(Err(HookError::retriable("disk full"))).unwrap();
    assert!(joined.now_or_never().unwrap().unwrap_err().to_string().ends_with("disk full"));
    rig.settle();
    assert!(!rig.is_running());
}
