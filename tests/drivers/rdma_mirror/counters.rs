// SPDX-License-Identifier: GPL-2.0

//! Counters of the device, of sets of queue pairs, and of completions.

use crate::{
    journal::{
        Tag,
        OBJECTS, //
    },
    qp::Qp,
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
    comp_counter::{
        self,
        Buffers,
        Change,
        Event,
        Events,
        Limits,
        Tally, //
    },
    counters,
    qp_counter,
    Caller,
    Sleepable, //
};

impl counters::Operations for Mirror<'_> {
    const NAMES: &'static [&'static CStr] = &[c"on_port", c"members"];
    const DEVICE_NAMES: &'static [&'static CStr] = &[c"objects"];

    fn read_counters(&self, _: Sleepable, port: u32, values: &mut [u64]) -> Result {
        values.copy_from_slice(&[port.into(), 0]);
        Ok(())
    }

    fn read_device_counters(&self, _: Sleepable, values: &mut [u64]) -> Result {
        values.copy_from_slice(&[OBJECTS.load(Relaxed)]);
        Ok(())
    }
}

pub(crate) struct Set {
    tag: Tag,
    port: u32,
    members: Atomic<u64>,
}

impl qp_counter::Provider for Mirror<'_> {
    type QpCounter = Set;
}

impl<'b> qp_counter::Operations<Mirror<'b>> for Set {
    fn create(mirror: &Mirror<'b>, _: Sleepable, port: u32) -> impl PinInit<Self, Error> {
        Ok(Self {
            tag: Tag::new(mirror, "set"),
            port,
            members: Atomic::new(0),
        })
    }

    /// A set on the second port refuses its first queue pair, for a process to see that.
    fn bind(&self, _: Sleepable, qp: &Qp<'b>) -> Result {
        if self.port == 2 {
            return Err(ENOSPC);
        }
        note!(self.tag, "bind {}", qp.tag.id);
        self.members.add(1, Relaxed);
        Ok(())
    }

    fn unbind(&self, _: Sleepable, qp: &Qp<'b>) {
        note!(self.tag, "unbind {}", qp.tag.id);
        self.members.fetch_sub(1, Relaxed);
    }

    fn read(&self, _: Sleepable, values: &mut [u64]) -> Result {
        values.copy_from_slice(&[self.port.into(), self.members.load(Relaxed)]);
        Ok(())
    }
}

pub(crate) struct CompCounter {
    tag: Tag,
    successes: Atomic<u64>,
    failures: Atomic<u64>,
}

impl CompCounter {
    fn value(&self, tally: Tally) -> &Atomic<u64> {
        match tally {
            Tally::Successes => &self.successes,
            Tally::Failures => &self.failures,
        }
    }
}

impl comp_counter::Provider for Mirror<'_> {
    type CompCounter = CompCounter;

    fn comp_counter_limits(&self, _: Sleepable) -> Result<Limits> {
        let mut limits = Limits::default();
        limits.max_counters = 17;
        limits.max_value = u64::MAX;
        limits.events = Event::Send | Event::RemoteWrite;
        Ok(limits)
    }
}

impl<'b> comp_counter::Operations<Mirror<'b>> for CompCounter {
    fn create(
        mirror: &Mirror<'b>,
        _: Caller<'_, Mirror<'b>>,
        _: Buffers<'_>,
    ) -> impl PinInit<Self, Error> {
        Ok(Self {
            tag: Tag::new(mirror, "counter"),
            successes: Atomic::new(0),
            failures: Atomic::new(0),
        })
    }

    fn attach(&self, _: Sleepable, qp: &Qp<'b>, events: Events) -> Result {
        note!(self.tag, "attach {} {events:?}", qp.tag.id);
        Ok(())
    }

    fn modify(&self, _: Sleepable, tally: Tally, change: Change) -> Result {
        note!(self.tag, "{tally:?} {change:?}");
        match change {
            Change::Set(value) => self.value(tally).store(value, Relaxed),
            Change::Add(value) => self.value(tally).add(value, Relaxed),
        }
        Ok(())
    }

    fn read(&self, _: Sleepable, tally: Tally) -> Result<u64> {
        Ok(self.value(tally).load(Relaxed))
    }
}
