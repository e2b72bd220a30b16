// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use crate::{
    fifo::Fifo,
    Loopback, //
};
use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{
        Arc,
        SpinLockIrq, //
    }, //
};
use rdma::{
    cq::{
        self,
        Notify, //
    },
    event::CqEvents,
    wc::{
        Completion,
        Completions,
        Status, //
    },
    wr::Cookie,
    Caller, //
};

pub(crate) const MAX_ENTRIES: u32 = 1 << 14;

struct State {
    completions: Fifo<Completion>,
    armed: Option<Notify>,
}

/// A completion queue. Each of its queue pairs has a clone.
#[derive(Clone)]
pub(crate) struct Cq {
    state: Arc<SpinLockIrq<State>>,
    events: CqEvents,
    entries: u32,
}

impl Cq {
    fn new(request: cq::Request) -> Result<Self> {
        if request.entries > MAX_ENTRIES {
            return Err(EINVAL);
        }
        let state = State {
            completions: Fifo::new(request.entries)?,
            armed: None,
        };
        Ok(Self {
            state: Arc::pin_init(new_spinlock_irq!(state), GFP_KERNEL)?,
            events: request.events,
            entries: request.entries,
        })
    }

    /// Adds `completion`, and wakes a consumer that waits for it. Hold no spinlock: the consumer's
    /// handler may poll and post.
    pub(crate) fn add(&self, completion: Completion, solicited: bool) {
        let mut state = self.state.lock();
        if state.completions.push(completion).is_err() {
            drop(state);
            return self.events.error();
        }
        let urgent = solicited || completion.status != Status::Success;
        let awaited = state.armed.take_if(|it| urgent || *it == Notify::Next);
        drop(state);
        if awaited.is_some() {
            self.events.completion();
        }
    }
}

impl<'bound> cq::Operations<Loopback<'bound>> for Cq {
    fn create(
        _: &Loopback<'bound>,
        _: Caller<'_, Loopback<'bound>>,
        request: cq::Request,
    ) -> impl PinInit<Self, Error> {
        Self::new(request)
    }

    fn entries(&self) -> u32 {
        self.entries
    }
}

impl cq::KernelOperations<Loopback<'_>> for Cq {
    fn poll(&self, completions: &mut Completions<'_>) {
        while !completions.is_full() {
            let Some(completion) = self.state.lock().completions.pop() else {
                break;
            };
            // Only an overrun, which has been reported, can put completions out of order.
            let _ = completions.push(&completion);
        }
    }

    fn arm(&self, notify: Notify) -> bool {
        let mut state = self.state.lock();
        if state.armed != Some(Notify::Next) {
            state.armed = Some(notify);
        }
        state.completions.peek().is_some()
    }

    fn purge(&self, qp_handle: u32, _removed: &mut dyn FnMut(Cookie)) {
        // The cookies matter only to shared receive queues.
        self.state
            .lock()
            .completions
            .retain(|it| it.qp_handle != qp_handle);
    }
}
