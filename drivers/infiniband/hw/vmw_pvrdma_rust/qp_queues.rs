// SPDX-License-Identifier: GPL-2.0

//! The queues of a queue pair: how large they are, and whose memory they are in.

use crate::{
    abi,
    hardware::Hardware,
    memory::{
        Memory,
        UserPart, //
    },
    page_dir::PageDirectory,
    ring::{
        self,
        Ring,
        Shape, //
    },
    wqe::{
        Layout,
        ReceiveRing,
        SendRing, //
    }, //
};
use kernel::prelude::*;
use rdma::{
    qp::Capacity,
    Sleepable,
    Udata, //
};

/// The rings of a kernel consumer. A process keeps its own.
#[derive(Default)]
pub(crate) struct Rings<'bound> {
    pub(crate) send: Option<SendRing<'bound>>,
    pub(crate) receive: Option<ReceiveRing<'bound>>,
}

/// A header page, the send queue, and then the receive queue if there is one.
#[derive(Clone, Copy)]
pub(crate) struct Queues {
    pub(crate) send: Layout,
    max_inline_data: u32,
    pub(crate) receive: Option<Layout>,
}

impl Queues {
    /// Lays out queues without inline data.
    pub(crate) fn new(hardware: &Hardware<'_>, wanted: Capacity, receives: bool) -> Result<Self> {
        let limits = &hardware.limits;
        let send = Layout::new::<abi::SendWqe>(
            (wanted.max_send_wr, limits.max_qp_wr),
            (wanted.max_send_sge, limits.max_send_sge),
        )?;
        let receive = Layout::new::<abi::ReceiveWqe>(
            (wanted.max_recv_wr, limits.max_qp_wr),
            (wanted.max_recv_sge, limits.max_recv_sge),
        )?;
        Ok(Self {
            send,
            max_inline_data: 0,
            receive: receives.then_some(receive),
        })
    }

    /// Makes room for `len` bytes in each send request.
    pub(crate) fn add_inline_data(&mut self, len: u32) -> Result {
        if len > abi::MAX_INLINE_DATA {
            return Err(EINVAL);
        }
        let Shape { depth, stride } = self.send.shape;
        let entry_size = size_of::<abi::SendWqe>() + len as usize;
        self.send.shape = Shape::new(depth, entry_size.max(stride as usize))?;
        self.max_inline_data = len;
        Ok(())
    }

    pub(crate) fn capacity(&self) -> Capacity {
        Capacity {
            max_send_wr: self.send.shape.depth,
            max_send_sge: self.send.max_sge,
            max_recv_wr: self.receive.map_or(0, |queue| queue.shape.depth),
            max_recv_sge: self.receive.map_or(0, |queue| queue.max_sge),
            max_inline_data: self.max_inline_data,
        }
    }

    pub(crate) fn pages(&self) -> usize {
        1 + self.send.shape.pages() + self.receive.map_or(0, |queue| queue.shape.pages())
    }

    pub(crate) fn allocate<'bound>(
        &self,
        hardware: &Hardware<'bound>,
        sleepable: Sleepable,
    ) -> Result<(Memory<'bound>, Rings<'bound>)> {
        let (dev, quiet) = (hardware.dev(), hardware.has(abi::EXT_QUIET_DOORBELLS));
        PageDirectory::check_len(self.pages())?;
        let header = ring::new_header(dev, sleepable)?;
        let send = Ring::new(dev, sleepable, &header, self.send.shape, quiet)?;
        let receive = self
            .receive
            .map(|it| Ring::new(dev, sleepable, &header, it.shape, quiet))
            .transpose()?;
        let entries = Iterator::chain(send.pages(), receive.iter().flat_map(Ring::pages));
        let memory = Memory::of_rings(dev, sleepable, &header, self.pages() - 1, entries)?;
        let send = Some(send);
        Ok((memory, Rings { send, receive }))
    }

    pub(crate) fn pin<'bound>(
        &self,
        hardware: &Hardware<'bound>,
        udata: Udata<'_>,
        request: &abi::QpRequest,
    ) -> Result<Memory<'bound>> {
        let send_pages = 1 + self.send.shape.pages();
        let parts = [
            UserPart {
                address: request.sbuf_addr,
                size: request.sbuf_size,
                pages: send_pages,
            },
            UserPart {
                address: request.rbuf_addr,
                size: request.rbuf_size,
                pages: self.pages() - send_pages,
            },
        ];
        Memory::pin(hardware.dev(), udata, &parts)
    }
}
