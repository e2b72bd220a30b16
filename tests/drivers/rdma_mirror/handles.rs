// SPDX-License-Identifier: GPL-2.0

//! The objects that are little more than a tag.

use crate::{
    journal::Tag,
    Mirror, //
};
use kernel::prelude::*;
use rdma::{
    ah::{
        self,
        Address, //
    },
    context,
    mmap::{
        Mapping,
        Table, //
    },
    mw,
    pd,
    xrcd,
    Caller,
    Sleepable,
    Udata, //
};

pub(crate) struct Context {
    _tag: Tag,
    pub(crate) queues: Table,
}

impl context::Operations<Mirror<'_>> for Context {
    fn create(mirror: &Mirror<'_>, udata: Udata<'_>) -> impl PinInit<Self, Error> {
        let _tag = Tag::new(mirror, "context");
        _tag.exchange(udata)?;
        Table::new(udata.sleepable()).map(|queues| Self { _tag, queues })
    }

    fn mmap(&self, sleepable: Sleepable, offset: u64, len: usize) -> Result<Mapping> {
        self.queues.find(sleepable, offset, len)
    }
}

pub(crate) struct Pd {
    pub(crate) tag: Tag,
}

impl<'b> pd::Operations<Mirror<'b>> for Pd {
    fn create(mirror: &Mirror<'b>, caller: Caller<'_, Mirror<'b>>) -> impl PinInit<Self, Error> {
        let tag = Tag::new(mirror, "pd");
        tag.serve(caller).map(|_| Self { tag })
    }

    reflect!();
}

pub(crate) struct Xrcd {
    pub(crate) tag: Tag,
}

impl xrcd::Provider for Mirror<'_> {
    type Xrcd = Xrcd;
}

impl<'b> xrcd::Operations<Mirror<'b>> for Xrcd {
    fn create(mirror: &Mirror<'b>, caller: Caller<'_, Mirror<'b>>) -> impl PinInit<Self, Error> {
        let tag = Tag::new(mirror, "xrcd");
        tag.serve(caller).map(|_| Self { tag })
    }
}

pub(crate) struct Mw(Tag);

impl mw::Provider for Mirror<'_> {
    type Mw = Mw;
}

impl<'b> mw::Operations<Mirror<'b>> for Mw {
    fn create(
        mirror: &Mirror<'b>,
        udata: Udata<'_>,
        pd: &Pd,
        kind: mw::Type,
    ) -> impl PinInit<Self, Error> {
        let tag = Tag::new(mirror, "mw");
        tag.exchange(udata)?;
        note!(tag, "pd {} {kind:?}", pd.tag.id);
        Ok(Self(tag))
    }

    fn key(&self) -> u32 {
        self.0.id << 8
    }
}

pub(crate) struct Ah {
    _tag: Tag,
}

impl ah::UserProvider for Mirror<'_> {
    type UserAh = Ah;
}

impl<'b> ah::UserOperations<Mirror<'b>> for Ah {
    fn create(
        mirror: &Mirror<'b>,
        udata: Udata<'_>,
        pd: &Pd,
        address: &Address,
    ) -> impl PinInit<Self, Error> {
        let tag = Tag::new(mirror, "ah");
        tag.exchange(udata)?;
        note!(tag, "pd {} {address:x?}", pd.tag.id);
        Ok(Self { _tag: tag })
    }
}
