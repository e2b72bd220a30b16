// SPDX-License-Identifier: GPL-2.0

//! What a process's provider tells the sanitizer. A note concerns only that process's objects.

use rdma_emu_memory::{GuestMemory, Regions};
use rdma_emu_sanitizer::{Call, Owner, QueueId, View};
use rdma_emu_transport::Transport;
use zerocopy::IntoBytes;

use crate::abi;
use crate::objects::{Objects, Receives};
use crate::refusal::{Refusal, ensure};
use crate::ring::WorkRing;
use crate::sanitizing::polled;

/// The writer of a note, with all that it can concern.
pub(crate) struct Notes<'a> {
    pub(crate) context: u32,
    pub(crate) objects: &'a mut Objects,
    pub(crate) transport: &'a Transport,
    pub(crate) memory: &'a GuestMemory,
}

fn text(words: &[u32]) -> String {
    String::from_utf8_lossy(words.as_bytes())
        .trim_end_matches('\0')
        .into()
}

impl Notes<'_> {
    fn words(&mut self) -> Result<&mut Vec<u32>, Refusal> {
        self.objects.context(self.context)?;
        let sanitizing = self
            .objects
            .sanitizing
            .as_mut()
            .ok_or(Refusal::Unsupported("a note"))?;
        Ok(sanitizing.notes.entry(self.context).or_default())
    }

    pub(crate) fn add_word(&mut self, word: u32) -> Result<(), Refusal> {
        let words = self.words()?;
        ensure(words.len() < abi::MAX_NOTE_WORDS, "the note is too long").map(|()| words.push(word))
    }

    pub(crate) fn end(&mut self, kind: u32) -> Result<(), Refusal> {
        let (words, owner) = (std::mem::take(self.words()?), Owner::Context(self.context));
        let call = |stack| Call {
            owner,
            stack: stack as u16,
        };
        let objects = &mut *self.objects;
        match (kind, &words[..]) {
            (abi::NOTE_PROCESS, &[pid, ref name @ ..]) => {
                objects.sanitize(|it| it.introduce(owner, pid, text(name)))
            }
            (abi::NOTE_STACK, &[stack, ref frames @ ..]) => {
                objects.sanitize(|it| it.learn_stack(call(stack), text(frames)))
            }
            (abi::NOTE_QP_SIZES, &[handle, sends, receives]) => {
                self.size_qp(handle, sends, receives)?
            }
            (abi::NOTE_SRQ_SIZE, &[srq, size]) => {
                let size = size.min(self.own_srq(srq)?.depth());
                self.objects
                    .sanitize(|it| it.resize_queue(QueueId::Shared(srq), size));
            }
            (abi::NOTE_SRQ_POSTED, &[srq]) => {
                self.own_srq(srq)?;
                let view = View {
                    memory: self.memory,
                    regions: self.transport.regions(),
                };
                self.objects.look_ahead(QueueId::Shared(srq), view);
            }
            (abi::NOTE_CQ_SIZE, &[cq, size]) => {
                self.check_owner(self.objects.cqs.peek(cq)?.context)?;
                self.objects.sanitize(|it| it.resize_cq(cq, size));
            }
            (abi::NOTE_DESTROY_REGION, &[key, stack]) => self.destroy_region(key, call(stack))?,
            (abi::NOTE_DESTROY_AH, &[handle, stack]) => {
                self.destroy_address_handle(handle, call(stack))
            }
            (abi::NOTE_DESTROY_QUEUE, []) => objects.sanitize(|it| it.count_destruction(owner)),
            (abi::NOTE_UNPOLLED, &[cq, stack, has_posted]) => {
                objects.sanitize(|it| it.woke_unpolled(cq, call(stack), has_posted != 0))
            }
            _ => return Err(Refusal::Unsupported("that note")),
        }
        Ok(())
    }

    fn check_owner(&self, context: u32) -> Result<(), Refusal> {
        ensure(context == self.context, "it is another context's")
    }

    fn own_srq(&self, handle: u32) -> Result<&WorkRing, Refusal> {
        let pd = self.objects.srqs.peek(handle)?.pd;
        self.check_owner(self.objects.pds.peek(pd)?.context)?;
        Ok(&self.objects.srqs.peek(handle)?.ring)
    }

    fn size_qp(&mut self, handle: u32, sends: u32, receives: u32) -> Result<(), Refusal> {
        let qpn = self.objects.qp_number(handle);
        self.check_owner(self.objects.qps.peek(qpn)?.context)?;
        let qp = self.objects.qps.get(qpn)?;
        let sends = qp.send_ring().map_or(0, |ring| sends.min(ring.depth()));
        let receives = match &qp.receives {
            Receives::Own { ring, .. } => receives.min(ring.depth()),
            _ => 0,
        };
        self.objects.sanitize(|it| {
            it.resize_queue(QueueId::Send(qpn), sends);
            it.resize_queue(QueueId::Receive(qpn), receives);
        });
        Ok(())
    }

    fn destroy_region(&mut self, key: u32, call: Call) -> Result<(), Refusal> {
        let pd = self.transport.regions().domain(Regions::handle(key));
        let pd = pd.ok_or(Refusal::Unknown("MR", key))?;
        self.check_owner(self.objects.pds.peek(pd)?.context)?;
        let live = self.objects.live_queues(self.transport, self.memory);
        self.objects.sanitize(|it| {
            it.count_destruction(call.owner);
            it.destroy_region(key, call, &live);
        });
        Ok(())
    }

    fn destroy_address_handle(&mut self, handle: u32, call: Call) {
        let mut live = self.objects.live_queues(self.transport, self.memory);
        let Objects {
            qps,
            cqs,
            sanitizing,
            ..
        } = self.objects;
        // Each context numbers its own handles.
        let is_own = |qpn| {
            qps.table
                .get(qpn)
                .is_some_and(|qp| qp.context == self.context)
        };
        live.retain(|&queue| matches!(queue, QueueId::Send(qpn) if is_own(qpn)));
        if let Some(it) = sanitizing {
            it.sanitizer
                .destroy_address_handle(handle, Some(call), &live, &|cq| {
                    polled(cqs, self.memory, cq)
                });
        }
    }
}
