// SPDX-License-Identifier: GPL-2.0

//! Completion queues, but for polling them.

use std::ffi::c_int;

use super::call::{Message, command, guard, pointer, status};
use super::context::Context;
use super::domain::Home;
use super::object::Object;
use super::poll;
use crate::abi::{self, CqDoorbell, LargeCqe};
use crate::completion;
use crate::errno::{EINVAL, EOPNOTSUPP, Result, ensure};
use crate::sanitizer::Vigil;
use crate::shared::{CompletionRing, Doorbell, Lock, Pauses, Shape};
use crate::sys::{self, ibv_context, ibv_cq, ibv_cq_ex, ibv_cq_init_attr_ex};

const FIELDS: u64 = (sys::IBV_WC_STANDARD_FLAGS | sys::IBV_WC_EX_WITH_COMPLETION_TIMESTAMP) as u64;

pub struct Entries {
    pub ring: CompletionRing,
    /// What the functions of an extended queue read.
    pub current: LargeCqe,
    pub pauses: Pauses,
}

pub struct Queue {
    pub entries: Lock<Entries>,
    /// Extended polls then go without the lock. As on mlx5, the program must keep them from a
    /// resize, and from the reset or the end of a queue pair.
    pub is_single_threaded: bool,
    pub vigil: Option<Vigil>,
    arm: Doorbell,
    arm_solicited: Doorbell,
    home: Home,
}

pub type Cq = Object<sys::verbs_cq, Queue>;

impl Queue {
    /// Under a sanitizer, the queue holds just the `size` that was asked for.
    ///
    /// # Safety
    ///
    /// `cq` must be this queue's, and ours to change.
    unsafe fn grant(&self, cq: *mut ibv_cq, size: u32) {
        if let Some(vigil) = &self.vigil {
            vigil.resized(size);
            // SAFETY: The caller vouches for it.
            unsafe { (*cq).cqe = size as c_int };
        }
    }

    /// Removes the completions of a queue pair that the device has stopped.
    pub fn purge(&self, qp_number: u32) {
        // An XRC target, in any process, may have had the number before, or have it by now.
        let is_anothers = |cqe: &abi::Cqe| {
            completion::qp_number(cqe) != qp_number || cqe.wc_flags & abi::WC_XRC != 0
        };
        self.entries.with(|it| it.ring.retain(is_anothers));
    }
}

fn shape(context: &Context, entries: u32, size: usize) -> Result<Shape> {
    ensure(entries > 0, EINVAL)?;
    Shape::new(entries, context.limits.max_cqe as u32, size)
}

/// Creates a queue, on which `verbs_init_cq` must then be called.
///
/// # Safety
///
/// The first two arguments must be as for `ibv_create_cq_ex`.
pub unsafe fn new<P>(
    raw_context: *mut ibv_context,
    attr: &ibv_cq_init_attr_ex,
    source_gids: bool,
) -> Result<*mut P> {
    let has = |bit| attr.comp_mask & bit != 0;
    let flags = if has(sys::IBV_CQ_INIT_ATTR_MASK_FLAGS) {
        attr.flags
    } else {
        0
    };
    let is_known =
        attr.wc_flags & !FIELDS == 0 && flags & !sys::IBV_CREATE_CQ_ATTR_SINGLE_THREADED == 0;
    ensure(is_known, EOPNOTSUPP)?;
    let parent = if has(sys::IBV_CQ_INIT_ATTR_MASK_PD) {
        Some(attr.parent_domain)
    } else {
        None
    };
    ensure(parent.is_none_or(|pd| !pd.is_null()), EINVAL)?;
    // SAFETY: The caller vouches for both.
    let (context, home) = unsafe {
        (
            Context::of(raw_context),
            parent.map(|pd| Home::of(pd)).unwrap_or_default(),
        )
    };

    let has_time = attr.wc_flags & u64::from(sys::IBV_WC_EX_WITH_COMPLETION_TIMESTAMP) != 0;
    let size = if source_gids || has_time {
        abi::LARGE_CQE_SIZE
    } else {
        size_of::<abi::Cqe>()
    };
    let shape = shape(context, attr.cqe, size)?;
    let buffer = home.buffer([shape], sys::PVRDMADV_RES_TYPE_CQ)?;
    let mut request = Message::with(abi::ExtendedCqRequest {
        base: buffer.request(),
        flags: abi::USER_CQ_EXTENDED
            | if source_gids {
                abi::USER_CQ_SOURCE_GID
            } else {
                0
            },
        reserved: 0,
    });
    let mut response = Message::with(abi::CqResponse::default());
    Cq::create(|raw| {
        // SAFETY: The caller vouches for the rest, and `raw` is ours to fill.
        unsafe {
            command!(ibv_cmd_create_cq_ex(raw_context, attr, raw; request, response; 0))?;
            poll::install(&mut *raw.cast());
        }
        let doorbell = |arm: bool| {
            let value = CqDoorbell {
                handle: response.driver.cqn,
                arm,
                arm_solicited: !arm,
                poll: false,
            };
            // SAFETY: Only verbs on the queue ring it, while its context is open.
            unsafe {
                context
                    .doorbells
                    .doorbell(abi::UAR_CQ_OFFSET, value.into_raw())
            }
        };
        let mut entries = Entries {
            ring: CompletionRing::new(buffer, shape),
            current: LargeCqe::default(),
            // SAFETY: Only polls of the queue use it, while its context is open.
            pauses: unsafe { context.doorbells.pauses() },
        };
        let vigil = context
            .sanitizer
            .as_ref()
            .map(|it| Vigil::new(it, response.driver.cqn));
        entries.ring.tally = vigil.as_ref().map(|it| it.polled.clone());
        let queue = Queue {
            vigil,
            // SAFETY: Only verbs on the queue and its queue pairs take the lock.
            entries: unsafe { home.lock(entries) },
            is_single_threaded: flags != 0,
            arm: doorbell(true),
            arm_solicited: doorbell(false),
            home: home.clone(),
        };
        // SAFETY: Nothing else has the queue yet.
        unsafe { queue.grant(raw.cast(), attr.cqe) };
        Ok(queue)
    })
}

pub unsafe extern "C" fn create(
    context: *mut ibv_context,
    entries: c_int,
    channel: *mut sys::ibv_comp_channel,
    vector: c_int,
) -> *mut ibv_cq {
    // What is negative becomes too large.
    let attr = ibv_cq_init_attr_ex {
        cqe: entries as u32,
        channel,
        comp_vector: vector as u32,
        ..Default::default()
    };
    // SAFETY: By the verb's contract.
    pointer(|| unsafe { new(context, &attr, false) })
}

pub unsafe extern "C" fn create_extended(
    context: *mut ibv_context,
    attr: *mut ibv_cq_init_attr_ex,
) -> *mut ibv_cq_ex {
    // SAFETY: By the verb's contract.
    pointer(|| unsafe { new(context, &*attr, false) })
}

pub unsafe extern "C" fn resize(cq: *mut ibv_cq, wanted: c_int) -> c_int {
    // SAFETY: By the verb's contract.
    let (context, queue) = unsafe { (Context::of((*cq).context), Cq::data(cq)) };
    // The device carries the unread entries over, so none may be read meanwhile.
    let resize = |entries: &mut Entries| {
        let shape = shape(context, wanted as u32, entries.ring.shape().stride())?;
        let buffer = queue.home.buffer([shape], sys::PVRDMADV_RES_TYPE_CQ)?;
        let (mut request, mut response) = (Message::with(buffer.request()), Message::with(()));
        // SAFETY: By the verb's contract.
        unsafe { command!(ibv_cmd_resize_cq(cq, wanted; request, response)) }?;
        let tally = entries.ring.tally.take();
        entries.ring = CompletionRing::new(buffer, shape);
        entries.ring.tally = tally;
        // SAFETY: The command has just changed the same field.
        unsafe { queue.grant(cq, wanted as u32) };
        Ok(())
    };
    status(|| {
        context
            .require(abi::EXT_RESHAPE)
            .and_then(|()| queue.entries.with(resize))
    })
}

pub unsafe extern "C" fn arm(cq: *mut ibv_cq, solicited_only: c_int) -> c_int {
    // SAFETY: By the verb's contract.
    let queue = unsafe { Cq::data(cq) };
    let doorbell = match solicited_only {
        0 => queue.arm,
        _ => queue.arm_solicited,
    };
    // A send that needs no doorbell could otherwise complete, and be polled, before the arming.
    doorbell.ring_and_wait();
    queue.vigil.iter().for_each(Vigil::armed);
    0
}

/// libibverbs calls this when it has read an event of the queue's.
pub unsafe extern "C" fn woken(cq: *mut ibv_cq) {
    // SAFETY: By the verb's contract.
    if let Some(vigil) = &unsafe { Cq::data(cq) }.vigil {
        let _ = guard(|| {
            // SAFETY: Only a queue with a channel has events.
            vigil.woken(unsafe { (*(*cq).channel).fd });
            Ok(())
        });
    }
}

pub unsafe extern "C" fn destroy(cq: *mut ibv_cq) -> c_int {
    // SAFETY: By the verb's contract.
    status(|| unsafe {
        let context = Context::of((*cq).context);
        Cq::destroy(cq, sys::ibv_cmd_destroy_cq).map(|()| context.note_destruction())
    })
}
