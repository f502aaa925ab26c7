//! Hands a target to libFuzzer.
//!
//! libFuzzer's own `main` is not used, since this program also lists and seeds its targets.

#![allow(unsafe_code, reason = "libFuzzer has a C interface")]

use std::ffi::{CString, c_char, c_int};
use std::sync::OnceLock;

use anyhow::{Result, bail, ensure};

use crate::targets::Run;

static TARGET: OnceLock<Run> = OnceLock::new();

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    TARGET.wait()(input);
});

unsafe extern "C" {
    fn LLVMFuzzerTestOneInput(bytes: *const u8, length: usize) -> c_int;
    fn LLVMFuzzerRunDriver(
        count: *mut c_int,
        words: *mut *mut *const c_char,
        run: unsafe extern "C" fn(*const u8, usize) -> c_int,
    ) -> c_int;
}

/// The first of the `arguments` stands for the program's name.
pub(crate) fn run(target: Run, arguments: &[String]) -> Result<()> {
    if !cfg!(fuzzing) {
        bail!("this was built without libFuzzer; run `cargo xtask fuzz`");
    }
    TARGET.get_or_init(|| target);
    let owned = arguments.iter().map(|it| CString::new(&**it)).collect::<Result<Vec<_>, _>>()?;
    let mut words = Vec::from_iter(owned.iter().map(|word| word.as_ptr()));
    let (mut count, mut words) = (c_int::try_from(words.len())?, words.as_mut_ptr());
    // SAFETY: The count is that of the words, which are C strings and outlive the call.
    let code = unsafe { LLVMFuzzerRunDriver(&mut count, &mut words, LLVMFuzzerTestOneInput) };
    ensure!(code == 0, "libFuzzer ended with the code {code}");
    Ok(())
}
