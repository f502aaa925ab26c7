use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::ptr::NonNull;

/// Owns something of librdkafka's, and frees it with the given function.
pub(super) struct Owned<T>(NonNull<T>, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    /// # Safety
    /// `pointer` is null or the caller's to free, and `destroy` is how librdkafka frees it.
    pub(super) unsafe fn new(
        pointer: *mut T,
        destroy: unsafe extern "C" fn(*mut T),
    ) -> Option<Self> {
        NonNull::new(pointer).map(|pointer| Self(pointer, destroy))
    }

    pub(super) fn get(&self) -> *mut T {
        self.0.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the contract of `new`, and nothing else frees it.
        unsafe { (self.1)(self.get()) }
    }
}

/// # Safety
/// `pointer` is a C string that outlives `'a`.
pub(super) unsafe fn text<'a>(pointer: *const c_char) -> Cow<'a, str> {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy()
}
