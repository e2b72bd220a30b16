// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use crate::{
    handles::Pd,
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
    mr::{
        self,
        AccessFlags,
        Keys,
        Range,
        Reregistration,
        UserRegion, //
    },
    umem::Umem,
    Udata, //
};

pub(crate) struct Mr<'bound> {
    tag: Tag,
    /// How often it was changed in place, which is the low byte of its local key.
    changes: Atomic<u32>,
    _memory: Option<Umem<'bound>>,
}

impl<'b> Mr<'b> {
    pub(crate) fn new(tag: Tag, memory: Option<Umem<'b>>) -> Self {
        Self {
            tag,
            changes: Atomic::new(0),
            _memory: memory,
        }
    }

    fn pin(
        mirror: &Mirror<'b>,
        udata: Udata<'_>,
        pd: &Pd,
        range: Range,
        access: AccessFlags,
    ) -> Result<Self> {
        let (tag, Range { address, len, iova }) = (Tag::new(mirror, "mr"), range);
        tag.exchange(udata)?;
        let memory = Umem::pin(mirror.dev, udata, address, len, access)?;
        note!(
            tag,
            "pd {} {address:#x}+{len} at {iova:#x} {access:?}",
            pd.tag.id
        );
        Ok(Self::new(tag, Some(memory)))
    }
}

impl<'b> mr::Operations<Mirror<'b>> for Mr<'b> {
    fn register(
        mirror: &Mirror<'b>,
        udata: Udata<'_>,
        pd: &Pd,
        region: &UserRegion,
    ) -> impl PinInit<Self, Error> {
        let UserRegion {
            address,
            len,
            iova,
            access,
            ..
        } = *region;
        Self::pin(mirror, udata, pd, Range { address, len, iova }, access)
    }

    fn keys(&self) -> Keys {
        let local = self.tag.id << 8 | self.changes.load(Relaxed) & 0xff;
        Keys {
            local,
            remote: !local,
        }
    }

    reflect!(tracked);
}

impl<'b> mr::Reregister<Mirror<'b>> for Mr<'b> {
    /// Other memory makes another region, and anything else is done in place.
    fn reregister(
        &self,
        mirror: &Mirror<'b>,
        udata: Udata<'_>,
        change: &Reregistration<'_, Mirror<'b>>,
    ) -> Result<Option<impl PinInit<Self, Error>>> {
        let Reregistration {
            pd,
            moves,
            range,
            access,
            ..
        } = *change;
        if let Some(range) = range {
            return Ok(Some(Self::pin(
                mirror,
                udata,
                pd,
                range,
                access.unwrap_or_default(),
            )));
        }
        self.tag.exchange(udata)?;
        note!(self.tag, "pd {} moves {moves} {access:?}", pd.tag.id);
        self.changes.add(1, Relaxed);
        Ok(None)
    }
}
