// SPDX-License-Identifier: GPL-2.0

//! The work item that takes the place of hardware.

use crate::{
    endpoint::Endpoint,
    transfer::{
        Transfer,
        PIECE, //
    }, //
};
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    sync::{
        Arc,
        Mutex, //
    }, //
};
use rdma::{
    qp::State,
    support::task::Trigger,
    wc::Status, //
};

/// The lock is held for the whole of a request, so whoever changes or destroys a queue pair waits
/// until its memory is no longer in use. Posting and polling do not take it.
#[pin_data]
pub(crate) struct Engine {
    #[pin]
    inner: Mutex<Inner>,
}

struct Inner {
    endpoints: RBTree<u32, Endpoint>,
    buffer: KVec<u8>,
}

impl Engine {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let inner = Inner {
            endpoints: RBTree::new(),
            buffer: KVec::from_elem(0, PIECE, GFP_KERNEL)?,
        };
        Arc::pin_init(pin_init!(Self { inner <- new_mutex!(inner) }), GFP_KERNEL)
    }

    pub(crate) fn add(&self, endpoint: Endpoint) -> Result {
        let number = endpoint.number;
        // Reclaim can wait for a consumer's traffic, so nothing is allocated with the lock held.
        let node = RBTreeNode::new(number, endpoint, GFP_KERNEL)?;
        let endpoints = &mut self.inner.lock().endpoints;
        if endpoints.get(&number).is_some() {
            return Err(EEXIST);
        }
        endpoints.insert(node);
        Ok(())
    }

    pub(crate) fn remove(&self, number: u32) {
        self.inner.lock().endpoints.remove(&number);
    }

    pub(crate) fn with<R>(
        &self,
        number: u32,
        visit: impl FnOnce(&mut Endpoint) -> Result<R>,
    ) -> Result<R> {
        visit(self.inner.lock().endpoints.get_mut(&number).ok_or(ENOENT)?)
    }

    /// Gives each queue pair one turn, and comes back for as long as any has used it.
    pub(crate) fn run(&self, again: &Trigger) {
        let Inner { endpoints, buffer } = &mut *self.inner.lock();
        let mut busy = false;
        for endpoint in endpoints.values() {
            busy |= match endpoint.state.get() {
                State::ReadyToSend => serve(endpoint, endpoints, buffer),
                State::Error => endpoint.flush_some(),
                _ => false,
            };
        }
        if busy {
            again.schedule();
        }
    }
}

/// Carries out the oldest send request of `local`. Returns whether one has ended.
fn serve(local: &Endpoint, endpoints: &RBTree<u32, Endpoint>, buffer: &mut [u8]) -> bool {
    let Some(request) = local.queues.lock().sends.peek() else {
        return false;
    };
    let peer = local
        .attributes()
        .peer_number
        .and_then(|it| endpoints.get(&it));
    let outcome = match (request.message, peer.filter(|it| it.answers(local))) {
        (None, _) => local.payloads.apply(request.cookie).or(Err(Status::Bind)),
        (Some(_), None) => Err(Status::RetriesExceeded),
        (Some(message), Some(peer)) => Transfer {
            request,
            local,
            peer,
        }
        .run(message, buffer),
    };
    if outcome == Err(Status::RnrRetriesExceeded) && local.is_patient() {
        return false;
    }
    local.complete_send(outcome.err().unwrap_or(Status::Success));
    true
}
