// SPDX-License-Identifier: GPL-2.0

//! The calling thread's stack.
//!
//! Unwinding takes a hundred times as long as a post. So a stack that has been unwound once is
//! known again by its return addresses, which lie at the same places.

use std::ffi::{CStr, c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;

const MAX_FRAMES: usize = 32;
const WORD: usize = size_of::<usize>();

type Visit = extern "C" fn(frame: *mut c_void, data: *mut c_void) -> c_int;

// From libgcc, with which panics unwind too.
unsafe extern "C" {
    fn _Unwind_Backtrace(visit: Visit, data: *mut c_void) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
}

#[derive(Clone, Copy)]
struct Frame {
    return_address: usize,
    /// Where that is on the stack.
    place: usize,
}

/// The calls that were under way above a local variable, innermost first.
pub struct Stack(Vec<Frame>);

thread_local! {
    static BOUNDS: Range<usize> = bounds().unwrap_or_default();
}

fn bounds() -> Option<Range<usize>> {
    let (mut attr, mut start, mut len) = (MaybeUninit::uninit(), ptr::null_mut(), 0);
    // SAFETY: This fills the attributes, which are used only if it succeeds.
    (unsafe { libc::pthread_getattr_np(libc::pthread_self(), attr.as_mut_ptr()) } == 0).then(|| {
        // SAFETY: As above.
        unsafe {
            libc::pthread_attr_getstack(attr.as_ptr(), &mut start, &mut len);
            libc::pthread_attr_destroy(attr.as_mut_ptr());
        }
        start.addr()..start.addr() + len
    })
}

/// Returns the word at `place`, if that is in a frame of this thread that is above `local`.
fn word_above(local: &u8, place: usize, bounds: &Range<usize>) -> Option<usize> {
    let local = ptr::from_ref(local).addr();
    (bounds.contains(&local) && (local..=bounds.end - WORD).contains(&place)).then(|| {
        let word;
        // SAFETY: The stack is mapped from a live variable to its end. Rust's own reads would
        // also need the word to be initialised, and ours.
        unsafe {
            std::arch::asm!("mov {}, [{}]", out(reg) word, in(reg) place, options(readonly, nostack));
        }
        word
    })
}

extern "C" fn visit(frame: *mut c_void, frames: *mut c_void) -> c_int {
    // SAFETY: The unwinder passes a live frame, and the list that `Stack::above` has given it.
    let (return_address, top, frames) = unsafe {
        (
            _Unwind_GetIP(frame),
            _Unwind_GetCFA(frame),
            &mut *frames.cast::<Vec<Frame>>(),
        )
    };
    if return_address != 0 {
        frames.push(Frame {
            return_address,
            place: top.wrapping_sub(WORD),
        });
    }
    // Anything but zero ends the walk.
    (frames.len() == MAX_FRAMES).into()
}

/// A loaded segment of a program or a library.
struct Segment {
    /// Empty for the program itself.
    file: String,
    /// What the file's addresses are offset by.
    bias: usize,
    addresses: Range<usize>,
}

/// `dladdr` would take the lock under which libraries' constructors run, and those can use verbs.
fn segments() -> Vec<Segment> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: The loader passes a description that lasts for the call, and the list below.
        let (info, all) = unsafe { (&*info, &mut *all.cast::<Vec<Segment>>()) };
        // SAFETY: The description has a name, and that many headers.
        let (name, headers) = unsafe {
            (
                CStr::from_ptr(info.dlpi_name),
                std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            )
        };
        for header in headers.iter().filter(|it| it.p_type == libc::PT_LOAD) {
            let (file, bias) = (name.to_string_lossy().into(), info.dlpi_addr as usize);
            let start = bias.wrapping_add(header.p_vaddr as usize);
            all.push(Segment {
                file,
                bias,
                addresses: start..start.wrapping_add(header.p_memsz as usize),
            });
        }
        0
    }
    let mut all = Vec::new();
    // SAFETY: `add` takes this list, and cannot panic.
    unsafe { libc::dl_iterate_phdr(Some(add), ptr::from_mut::<Vec<Segment>>(&mut all).cast()) };
    all
}

impl Stack {
    /// Unwinds the calls that have led to the function which has `local`.
    pub fn above(local: &u8) -> Self {
        let mut frames = Vec::<Frame>::with_capacity(MAX_FRAMES);
        // SAFETY: `visit` takes this list, and cannot panic.
        unsafe { _Unwind_Backtrace(visit, (&raw mut frames).cast()) };
        frames.retain(|it| it.place > ptr::from_ref(local).addr());
        Self(frames)
    }

    /// Tells whether the same calls are under way, above a `local` at the same address.
    pub fn is_current(&self, local: &u8) -> bool {
        let all_match = |bounds: &_| {
            self.0
                .iter()
                .all(|it| word_above(local, it.place, bounds) == Some(it.return_address))
        };
        BOUNDS.try_with(all_match).unwrap_or(false)
    }

    pub fn return_addresses(&self) -> Vec<usize> {
        self.0.iter().map(|it| it.return_address).collect()
    }

    /// Returns a line for each call outside this library: its address in its file, and that file.
    pub fn describe(&self) -> Vec<String> {
        let segments = segments();
        let locate = |address| segments.iter().find(|it| it.addresses.contains(&address));
        let own = locate(visit as Visit as usize).map(|it| it.bias);
        let line = |frame: &Frame| {
            // A return address can be that of the next line, or of the next function.
            let call = frame.return_address - 1;
            let Segment { file, bias, .. } = locate(call).filter(|it| Some(it.bias) != own)?;
            let path = std::fs::canonicalize(if file.is_empty() {
                "/proc/self/exe"
            } else {
                file
            });
            let path = path.unwrap_or(file.into());
            Some(format!(
                "{:#x} {}
",
                call.wrapping_sub(*bias),
                path.display()
            ))
        };
        self.0.iter().filter_map(line).collect()
    }
}
