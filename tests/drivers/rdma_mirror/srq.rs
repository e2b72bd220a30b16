// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues, which have a size and a limit.

use crate::{
    journal::Tag,
    Mirror, //
};
use kernel::{
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    }, //
};
use rdma::{
    srq::{
        self,
        Capacity,
        Change,
        Request, //
    },
    wr::{
        ReceiveQueue,
        ReceiveRequest, //
    },
    Caller,
    Sleepable, //
};

pub(crate) struct Srq {
    pub(crate) tag: Tag,
    max_wr: Atomic<u32>,
    max_sge: u32,
    limit: Atomic<u32>,
}

impl srq::Provider for Mirror<'_> {
    type Srq = Srq;
}

impl<'b> srq::Operations<Mirror<'b>> for Srq {
    const RESIZABLE: bool = true;

    fn create(
        mirror: &Mirror<'b>,
        caller: Caller<'_, Mirror<'b>>,
        request: Request<'_, Mirror<'b>>,
    ) -> impl PinInit<Self, Error> {
        let Request {
            pd,
            capacity: Capacity { max_wr, max_sge },
            limit,
            xrc,
            ..
        } = request;
        let tag = Tag::new(mirror, "srq");
        let granted = tag.serve(caller)?.grant(max_wr);
        let xrc = xrc.map(|it| (it.xrcd.get().tag.id, it.cq.tag.id));
        note!(
            tag,
            "pd {} {max_wr}x{max_sge} limit {limit} xrc {xrc:?}",
            pd.tag.id
        );
        Ok(Self {
            tag,
            max_wr: Atomic::new(granted),
            max_sge,
            limit: Atomic::new(limit),
        })
    }

    fn capacity(&self) -> Capacity {
        Capacity {
            max_wr: self.max_wr.load(Relaxed),
            max_sge: self.max_sge,
        }
    }

    fn number(&self) -> u32 {
        self.tag.id
    }

    fn modify(&self, caller: Caller<'_, Mirror<'b>>, change: &Change) -> Result {
        let request = self.tag.serve(caller)?;
        note!(
            self.tag,
            "size {:?} limit {:?}",
            change.max_wr,
            change.limit
        );
        if let Some(max_wr) = change.max_wr {
            self.max_wr.store(request.grant(max_wr), Relaxed);
        }
        if let Some(limit) = change.limit {
            self.limit.store(limit, Relaxed);
        }
        Ok(())
    }

    fn limit(&self, _: Sleepable) -> Result<u32> {
        Ok(self.limit.load(Relaxed))
    }

    reflect!(tracked);
}

impl ReceiveQueue for Srq {
    fn write_receive(&self, _: &ReceiveRequest<'_>) -> Result {
        Err(EOPNOTSUPP)
    }

    fn ring_receive(&self) {}
}
