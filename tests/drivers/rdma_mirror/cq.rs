// SPDX-License-Identifier: GPL-2.0

//! Completion queues, which have events and no entries.

use crate::{
    journal::Tag,
    Mirror, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    }, //
};
use rdma::{
    cq::{
        self,
        Flag,
        Flags,
        Notify,
        Request, //
    },
    event::CqEvents,
    Caller,
    Sleepable,
    Udata, //
};

/// The part of a completion queue that its queue pairs share.
pub(crate) struct Signal {
    armed: Atomic<bool>,
    events: CqEvents,
}

impl Signal {
    pub(crate) fn complete(&self) {
        if self.armed.xchg(false, Relaxed) {
            self.events.completion();
        }
    }
}

pub(crate) struct Cq {
    pub(crate) tag: Tag,
    pub(crate) signal: Arc<Signal>,
    entries: Atomic<u32>,
}

impl<'b> cq::Operations<Mirror<'b>> for Cq {
    fn create(
        mirror: &Mirror<'b>,
        caller: Caller<'_, Mirror<'b>>,
        request: Request,
    ) -> impl PinInit<Self, Error> {
        let Request {
            entries,
            vector,
            flags,
            events,
            ..
        } = request;
        let tag = Tag::new(mirror, "cq");
        let granted = tag.serve(caller)?.grant(entries);
        note!(tag, "entries {entries} vector {vector} {flags:?}");
        let signal = Arc::new(
            Signal {
                armed: Atomic::new(false),
                events,
            },
            GFP_KERNEL,
        )?;
        Ok(Self {
            tag,
            signal,
            entries: Atomic::new(granted),
        })
    }

    fn entries(&self) -> u32 {
        self.entries.load(Relaxed)
    }

    fn flags(_: &Mirror<'b>) -> Flags {
        Flag::IgnoreOverrun.into()
    }

    fn arm_for_user(&self, _: Sleepable, notify: Notify) {
        note!(self.tag, "arm {notify:?}");
        self.signal.armed.store(true, Relaxed);
    }

    reflect!(tracked);
}

impl cq::Resize<Mirror<'_>> for Cq {
    fn resize(&self, udata: Udata<'_>, entries: u32) -> Result {
        self.entries
            .store(self.tag.exchange(udata)?.grant(entries), Relaxed);
        note!(self.tag, "resize {entries}");
        Ok(())
    }
}

impl cq::Moderate<Mirror<'_>> for Cq {
    fn moderate(&self, _: Sleepable, count: u16, period: u16) -> Result {
        if count == 0 {
            return Err(ERANGE);
        }
        note!(self.tag, "moderate {count} {period}");
        Ok(())
    }
}
