// SPDX-License-Identifier: GPL-2.0

//! Objects in the device, and what becomes of one that it refuses to destroy.
//!
//! A destructor cannot fail, and a reset would end the work of every process. So such an object
//! becomes a leftover, which keeps its memory until the device relents or is reset.

use crate::{
    abi,
    hardware::Hardware, //
};
use kernel::{
    prelude::*,
    sync::Arc,
    time::{
        delay::fsleep,
        Delta, //
    }, //
};
use rdma::Sleepable;

/// How often a device that says it is busy is asked again, and after how long.
const BUSY_RETRIES: usize = 2;
const BUSY_PAUSE: Delta = Delta::from_millis(10);

/// How to destroy an object.
#[derive(Clone, Copy)]
pub(crate) struct Object {
    opcode: u8,
    /// The whole body of the command. A number of 16 bits is followed by reserved ones.
    pub(crate) id: u32,
    domain: Option<u16>,
}

impl Object {
    pub(crate) fn new(opcode: u8, id: impl Into<u32>) -> Self {
        Self {
            opcode,
            id: id.into(),
            domain: None,
        }
    }

    /// Says which protection domain the object is in.
    pub(crate) fn within(self, domain: u16) -> Self {
        Self {
            domain: Some(domain),
            ..self
        }
    }

    /// Returns the status of a refusal. Otherwise the device no longer uses the object's memory.
    pub(crate) fn destroy(self, hardware: &Hardware<'_>, sleepable: Sleepable) -> Result<(), u8> {
        for _ in 0..BUSY_RETRIES {
            match hardware.destroy(sleepable, self.opcode, self.id) {
                Err(abi::ADMIN_RESOURCE_BUSY) => fsleep(BUSY_PAUSE),
                outcome => return outcome,
            }
        }
        hardware.destroy(sleepable, self.opcode, self.id)
    }
}

/// The objects that the device has refused to destroy, oldest first, and their memory.
#[derive(Default)]
pub(crate) struct Leftovers<'bound>(KVec<(Object, KBox<dyn Send + 'bound>)>);

impl<'bound> Leftovers<'bound> {
    /// Returns whether `object` is the domain of a leftover, which its next owner could then reach.
    fn need(&self, object: Object) -> bool {
        let is_in_it = |other: &Object| other.domain.map(u32::from) == Some(object.id);
        object.opcode == abi::ADMIN_DEALLOC_PD && self.0.iter().any(|(other, _)| is_in_it(other))
    }

    /// Gives `memory` back if there is no room to keep it.
    fn keep<M: Send + 'bound>(&mut self, object: Object, memory: M) -> Result<(), M> {
        let (Ok(()), Ok(place)) = (self.0.reserve(1, GFP_KERNEL), KBox::new_uninit(GFP_KERNEL))
        else {
            return Err(memory);
        };
        let memory: KBox<M> = KBox::write(place, memory);
        // There is room, so this does not fail.
        let _ = self.0.push_within_capacity((object, memory));
        Ok(())
    }

    /// Asks the device once more for each, and frees those that it destroys.
    pub(crate) fn retry(&mut self, hardware: &Hardware<'_>, sleepable: Sleepable) {
        let mut index = 0;
        while let Some(&(object, _)) = self.0.get(index) {
            if self.need(object)
                || hardware
                    .destroy(sleepable, object.opcode, object.id)
                    .is_err()
            {
                index += 1;
            } else {
                drop(self.0.remove(index));
            }
        }
    }
}

/// An object in the device, and the memory that the device uses for it. Dropping this destroys it.
pub(crate) struct Handle<'bound, M: Send + 'bound = ()> {
    pub(crate) hardware: Arc<Hardware<'bound>>,
    pub(crate) object: Object,
    /// Gone once the handle has ended.
    memory: Option<M>,
}

impl<'bound, M: Send + 'bound> Handle<'bound, M> {
    pub(crate) fn new(hardware: &Arc<Hardware<'bound>>, object: Object, memory: M) -> Self {
        Self {
            hardware: hardware.clone(),
            object,
            memory: Some(memory),
        }
    }

    /// Destroys the object. If the device refuses, `contain` runs while the object is still ours.
    pub(crate) fn end(&mut self, sleepable: Sleepable, contain: impl FnOnce(&Hardware<'bound>)) {
        let (hardware, object) = (&*self.hardware, self.object);
        let Some(memory) = self.memory.take() else {
            return;
        };
        if !hardware.leftovers.lock().need(object) {
            let Err(status) = object.destroy(hardware, sleepable) else {
                return;
            };
            hardware.health.complain(fmt!(
                "command {} did not destroy its object: status {status}",
                object.opcode
            ));
            contain(hardware);
        }
        let kept = hardware.leftovers.lock().keep(object, memory);
        if let Err(memory) = kept {
            hardware.abandon(sleepable, fmt!("no memory to keep an object that it holds"));
            drop(memory);
        }
    }
}

impl<'bound, M: Send + 'bound> Drop for Handle<'bound, M> {
    fn drop(&mut self) {
        self.end(Sleepable::claim(), |_| {});
    }
}
