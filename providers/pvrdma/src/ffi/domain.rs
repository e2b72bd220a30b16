// SPDX-License-Identifier: GPL-2.0

//! Protection domains, parent domains, thread domains and XRC domains.

use std::ffi::c_int;
use std::sync::Arc;

use super::call::{Message, check, command, pointer, status};
use super::context::Context;
use super::object::Object;
use crate::abi;
use crate::errno::{EBUSY, EINVAL, Result, ensure};
use crate::shared::{Allocator, Buffer, Lock, Shape};
use crate::sys::{self, ibv_context, ibv_pd, ibv_td, ibv_xrcd};

/// Whatever uses a domain that the kernel does not count for it holds a clone.
type Token = Arc<()>;

/// What a domain means to the queues that are made in it. The default is a plain domain's.
#[derive(Clone, Default)]
pub struct Home {
    token: Token,
    /// Those of a parent domain's own domains.
    pd: Option<Token>,
    td: Option<Token>,
    allocator: Option<Allocator>,
}

type Pd = Object<ibv_pd, Home>;
type Td = Object<ibv_td, Token>;
type Xrcd = Object<sys::verbs_xrcd, ()>;

impl Home {
    /// # Safety
    ///
    /// `pd` must be ours, and alive.
    pub unsafe fn of(pd: *mut ibv_pd) -> Self {
        // SAFETY: The caller vouches for it.
        unsafe { Pd::data(pd) }.clone()
    }

    /// Allocates the memory of a queue, which must be dropped before this is.
    pub fn buffer(&self, rings: impl IntoIterator<Item = Shape>, resource: u32) -> Result<Buffer> {
        Buffer::new(
            rings.into_iter().map(Shape::pages).sum(),
            self.allocator,
            resource,
        )
    }

    /// Guards a queue of this domain, unless that has a thread domain.
    ///
    /// # Safety
    ///
    /// Only the verbs that use that queue may take the lock.
    pub unsafe fn lock<T>(&self, queue: T) -> Lock<T> {
        // SAFETY: A thread domain is the program's promise to call those one at a time.
        unsafe { Lock::new(queue, self.td.is_none()) }
    }
}

fn is_unused(token: &Token) -> Result {
    ensure(Arc::strong_count(token) == 1, EBUSY)
}

pub unsafe extern "C" fn create_pd(context: *mut ibv_context) -> *mut ibv_pd {
    let (mut request, mut response) =
        (Message::with(()), Message::with(abi::PdResponse::default()));
    pointer(|| {
        Pd::create(|raw| {
            // SAFETY: By the verb's contract, and `raw` is ours to fill.
            unsafe { command!(ibv_cmd_alloc_pd(context, raw; request, response)) }?;
            Ok(Home::default())
        })
    })
}

pub unsafe extern "C" fn import_pd(context: *mut ibv_context, handle: u32) -> *mut ibv_pd {
    pointer(|| {
        Pd::create(|raw| {
            // SAFETY: `raw` is ours to fill.
            unsafe { raw.write(ibv_pd { context, handle }) };
            Ok(Home::default())
        })
    })
}

pub unsafe extern "C" fn unimport_pd(pd: *mut ibv_pd) {
    // SAFETY: By the verb's contract.
    unsafe { Pd::free(pd) }
}

pub unsafe extern "C" fn create_parent(
    context: *mut ibv_context,
    attr: *mut sys::ibv_parent_domain_init_attr,
) -> *mut ibv_pd {
    const ALLOCATORS: u32 = sys::IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS;
    const KNOWN: u32 = ALLOCATORS | sys::IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT;

    // SAFETY: By the verb's contract.
    let attr = unsafe { &*attr };
    pointer(|| {
        ensure(!attr.pd.is_null() && attr.comp_mask & !KNOWN == 0, EINVAL)?;
        // SAFETY: By the verb's contract.
        let (
            inner,
            &ibv_pd {
                context: owner,
                handle,
            },
        ) = unsafe { (Pd::data(attr.pd), &*attr.pd) };
        // SAFETY: As above.
        let td = unsafe { attr.td.as_ref() }.map(|td| td.context);
        ensure(
            owner == context && td.is_none_or(|it| it == context) && inner.pd.is_none(),
            EINVAL,
        )?;
        Pd::create(|raw| {
            // SAFETY: `raw` is ours to fill.
            unsafe { raw.write(ibv_pd { context, handle }) };
            // SAFETY: By the verb's contract. Queues hold the token while they have buffers.
            let allocator = || unsafe { Allocator::new(raw, attr) };
            // SAFETY: By the verb's contract.
            let td = td.map(|_| unsafe { Td::data(attr.td) }.clone());
            Ok(Home {
                token: Token::default(),
                pd: Some(inner.token.clone()),
                td,
                allocator: (attr.comp_mask & ALLOCATORS != 0)
                    .then(allocator)
                    .transpose()?,
            })
        })
    })
}

pub unsafe extern "C" fn destroy_pd(pd: *mut ibv_pd) -> c_int {
    status(|| {
        // SAFETY: By the verb's contract.
        let home = unsafe { Pd::data(pd) };
        is_unused(&home.token)?;
        // The kernel knows nothing of a parent domain.
        if home.pd.is_none() {
            // SAFETY: By the verb's contract.
            check(unsafe { sys::ibv_cmd_dealloc_pd(pd) })?;
        }
        // SAFETY: As above.
        unsafe { Pd::free(pd) };
        Ok(())
    })
}

pub unsafe extern "C" fn create_td(
    context: *mut ibv_context,
    attr: *mut sys::ibv_td_init_attr,
) -> *mut ibv_td {
    pointer(|| {
        // SAFETY: By the verb's contract.
        ensure(unsafe { (*attr).comp_mask } == 0, EINVAL)?;
        Td::create(|raw| {
            // SAFETY: `raw` is ours to fill.
            unsafe { raw.write(ibv_td { context }) };
            Ok(Token::default())
        })
    })
}

pub unsafe extern "C" fn destroy_td(td: *mut ibv_td) -> c_int {
    // SAFETY: By the verb's contract.
    status(|| unsafe { is_unused(Td::data(td)).map(|()| Td::free(td)) })
}

pub unsafe extern "C" fn open_xrcd(
    context: *mut ibv_context,
    attr: *mut sys::ibv_xrcd_init_attr,
) -> *mut ibv_xrcd {
    const SIZE: c_int = size_of::<sys::verbs_xrcd>() as c_int;

    let (mut request, mut response) = (Message::with(()), Message::with(()));
    pointer(|| {
        // SAFETY: By the verb's contract.
        unsafe { Context::of(context) }.require(abi::EXT_XRC)?;
        // SAFETY: As above, and `raw` is ours to fill.
        Xrcd::create(|raw| unsafe {
            command!(ibv_cmd_open_xrcd(context, raw, SIZE, attr; request, response))
        })
    })
}

pub unsafe extern "C" fn close_xrcd(xrcd: *mut ibv_xrcd) -> c_int {
    // SAFETY: By the verb's contract.
    status(|| unsafe { Xrcd::destroy(xrcd.cast(), sys::ibv_cmd_close_xrcd) })
}
