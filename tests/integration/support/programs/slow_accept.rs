//! A library for `LD_PRELOAD`. It holds up the thread that has just accepted a connection, as a busy machine may.

use std::ffi::{c_char, c_int, c_void};
use std::time::Duration;

const DELAY: Duration = Duration::from_millis(300);
const RTLD_NEXT: *mut c_void = -1_isize as *mut c_void;

type Accept = unsafe extern "C" fn(c_int, *mut c_void, *mut c_void, c_int) -> c_int;

unsafe extern "C" {
    fn dlsym(library: *mut c_void, name: *const c_char) -> Accept;
}

/// # Safety
///
/// The arguments must suit the C library's `accept4`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accept4(
    socket: c_int,
    peer: *mut c_void,
    length: *mut c_void,
    flags: c_int,
) -> c_int {
    // SAFETY: the C library has this function, and the caller vouches for the arguments.
    let connection = unsafe { dlsym(RTLD_NEXT, c"accept4".as_ptr())(socket, peer, length, flags) };
    if connection >= 0 {
        eprintln!("A connection is held up");
        std::thread::sleep(DELAY);
    }
    connection
}
