// SPDX-License-Identifier: GPL-2.0

//! A stand-in for the objects that a driver does not have.

use super::{
    caller::Caller,
    comp_counter,
    cq,
    mr,
    qp, //
};
use crate::{
    device::{
        Provider,
        Unsupported, //
    },
    support::sync::Sleepable,
    uverbs::{
        context,
        mmap::Mapping,
        udata::Udata, //
    }, //
};
use kernel::prelude::*;

impl<T> context::Operations<T> for Unsupported {
    fn create(_: &T, _: Udata<'_>) -> impl PinInit<Self, Error> {
        Err(EOPNOTSUPP)
    }

    fn mmap(&self, _: Sleepable, _: u64, _: usize) -> Result<Mapping> {
        match *self {}
    }
}

impl<T: Provider> mr::Operations<T> for Unsupported {
    fn register(_: &T, _: Udata<'_>, _: &T::Pd, _: &mr::UserRegion) -> impl PinInit<Self, Error> {
        Err(EOPNOTSUPP)
    }

    fn keys(&self) -> mr::Keys {
        match *self {}
    }
}

impl<T: Provider> cq::Operations<T> for Unsupported {
    fn create(_: &T, _: Caller<'_, T>, _: cq::Request) -> impl PinInit<Self, Error> {
        Err(EOPNOTSUPP)
    }

    fn entries(&self) -> u32 {
        match *self {}
    }
}

impl<T: Provider> qp::Operations<T> for Unsupported {
    fn create(_: &T, _: Caller<'_, T>, _: qp::Request<'_, T>) -> impl PinInit<Self, Error> {
        Err(EOPNOTSUPP)
    }

    fn number(&self) -> u32 {
        match *self {}
    }

    fn capacity(&self) -> qp::Capacity {
        match *self {}
    }

    fn modify(&self, _: Caller<'_, T>, _: &qp::Change) -> Result {
        match *self {}
    }

    fn query(&self, _: Sleepable) -> Result<qp::Attributes> {
        match *self {}
    }
}

impl<T: Provider> comp_counter::Operations<T> for Unsupported {
    fn create(_: &T, _: Caller<'_, T>, _: comp_counter::Buffers<'_>) -> impl PinInit<Self, Error> {
        Err(EOPNOTSUPP)
    }

    fn attach(&self, _: Sleepable, _: &T::Qp, _: comp_counter::Events) -> Result {
        match *self {}
    }

    fn modify(&self, _: Sleepable, _: comp_counter::Tally, _: comp_counter::Change) -> Result {
        match *self {}
    }
}
