// SPDX-License-Identifier: GPL-2.0

//! The record of what the driver was asked, and the tag by which it names an object.

use crate::{
    abi::{
        Request,
        Response,
        JOURNAL_SIZE, //
    },
    Mirror, //
};
use kernel::{
    fmt,
    new_mutex,
    prelude::*,
    str::CString,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        Mutex, //
    }, //
};
use rdma::{
    Caller,
    Udata, //
};

/// The objects of all devices, so that one device shows what another has left behind.
pub(crate) static OBJECTS: Atomic<u64> = Atomic::new(0);

/// Adds a line to a [`Journal`], or to that of a [`Tag`].
macro_rules! note {
    ($to:expr, $($text:tt)+) => {
        $to.note(::kernel::prelude::fmt!($($text)+))
    };
}

/// Implements `prepare_destroy` for a type with a `tag`, and with `tracked` the resource's details.
macro_rules! reflect {
    () => {
        fn prepare_destroy(&self, udata: ::rdma::Udata<'_>) -> Result {
            note!(self.tag, "prepare_destroy");
            self.tag.exchange(udata).map(drop)
        }
    };
    (tracked) => {
        reflect!();

        fn describe(&self, details: &::rdma::restrack::Details) -> Result {
            details.add(c"id", self.tag.id)
        }

        fn dump(&self, raw: ::rdma::restrack::Raw<'_>) -> Result {
            raw.put(&self.tag.id.to_be_bytes()[1..])
        }
    };
}

#[derive(Clone)]
pub(crate) struct Journal(Arc<Mutex<KVec<u8>>>);

impl Journal {
    pub(crate) fn new() -> Result<Self> {
        let text = KVec::with_capacity(JOURNAL_SIZE, GFP_KERNEL)?;
        Arc::pin_init(new_mutex!(text), GFP_KERNEL).map(Self)
    }

    /// A line for which there is no room is lost, which fails the case that expects it.
    pub(crate) fn note(&self, line: fmt::Arguments<'_>) {
        let Ok(line) = CString::try_from_fmt(fmt!("{line}\n")) else {
            return;
        };
        let mut text = self.0.lock();
        if text.len() + line.to_bytes().len() < JOURNAL_SIZE {
            let _ = text.extend_from_slice(line.to_bytes(), GFP_KERNEL);
        }
    }

    /// Responds with the lines since the last call.
    pub(crate) fn hand_over(&self, udata: Udata<'_>) -> Result {
        let mut text = core::mem::take(&mut *self.0.lock());
        text.resize(JOURNAL_SIZE, 0, GFP_KERNEL)?;
        udata.respond::<[u8; JOURNAL_SIZE]>(text.first_chunk().ok_or(EINVAL)?)
    }
}

/// Numbers an object, counts it, and notes when it is dropped.
pub(crate) struct Tag {
    kind: &'static str,
    pub(crate) id: u32,
    journal: Journal,
}

impl Tag {
    pub(crate) fn new(mirror: &Mirror<'_>, kind: &'static str) -> Self {
        // A queue pair has this number too, and 1 is the GSI's.
        static NEXT_ID: Atomic<u32> = Atomic::new(2);

        OBJECTS.add(1, Relaxed);
        Self {
            kind,
            id: NEXT_ID.fetch_add(1, Relaxed),
            journal: mirror.journal.clone(),
        }
    }

    pub(crate) fn note(&self, line: fmt::Arguments<'_>) {
        note!(self.journal, "{} {} {line}", self.kind, self.id);
    }

    /// Takes a process's request, fails if that asks for it, and responds with the number.
    pub(crate) fn exchange(&self, udata: Udata<'_>) -> Result<Request> {
        let request: Request = udata.request(0)?;
        if request.has(Request::FAIL) {
            return Err(ENOSPC);
        }
        udata.respond(&Response {
            id: self.id.into(),
            offset: 0,
        })?;
        Ok(request)
    }

    /// Does the same for a caller that may be the kernel.
    pub(crate) fn serve(&self, caller: Caller<'_, Mirror<'_>>) -> Result<Request> {
        match caller {
            Caller::Kernel(_) => Ok(Request::default()),
            Caller::User(udata, _) => self.exchange(udata),
        }
    }
}

impl Drop for Tag {
    fn drop(&mut self) {
        note!(self, "drop");
        OBJECTS.fetch_sub(1, Relaxed);
    }
}
