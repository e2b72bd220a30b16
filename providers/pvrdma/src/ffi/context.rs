// SPDX-License-Identifier: GPL-2.0

//! Contexts, and the queries that need nothing else.

use std::ffi::{c_int, c_void};
use std::io::Write;
use std::mem::offset_of;
use std::ptr;
use std::sync::Arc;

use super::call::{Message, check, command, pointer, status};
use super::object::Object;
use super::{ah, cq, domain, mr, poll, post, qp, srq};
use crate::abi::{self, ExtendedContextResponse, UserFeatures};
use crate::ending::EndingQps;
use crate::errno::{EINVAL, EOPNOTSUPP, Errno, Result, ensure};
use crate::sanitizer::{self, Sanitizer};
use crate::shared::DoorbellPage;
use crate::sys::{self, ibv_context, ibv_device, ibv_device_attr_ex, verbs_context};

/// The extensions that this provider knows.
const FEATURES: u32 = abi::EXT_SOURCE_GID
    | abi::EXT_LOOPBACK
    | abi::EXT_UC
    | abi::EXT_QUIET_DOORBELLS
    | abi::EXT_USER_QUEUES
    | abi::EXT_WINDOWS
    | abi::EXT_MULTICAST
    | abi::EXT_XRC
    | abi::EXT_RESHAPE;

/// Timestamps count nanoseconds.
const CLOCK_KILOHERTZ: u64 = 1_000_000;

pub struct Context {
    /// The extensions that the provider, the driver and the device all have.
    pub features: u32,
    pub limits: sys::ibv_device_attr,
    pub sanitizer: Option<Arc<Sanitizer>>,
    pub doorbells: DoorbellPage,
    pub ending_qps: EndingQps,
}

type Whole = Object<verbs_context, Context>;

/// Programs know a context by the last field of its `verbs_context`.
fn whole(context: *mut ibv_context) -> *mut verbs_context {
    context
        .wrapping_byte_sub(offset_of!(verbs_context, context))
        .cast()
}

impl Context {
    /// # Safety
    ///
    /// `context` must be ours, and open for `'a`.
    pub unsafe fn of<'a>(context: *mut ibv_context) -> &'a Self {
        // SAFETY: `open` has made it.
        unsafe { Whole::data(whole(context)) }
    }

    pub fn require(&self, feature: u32) -> Result {
        ensure(self.features & feature != 0, EOPNOTSUPP)
    }

    /// Returns how many entries to allocate for a queue of `size`, of which `limit` are allowed.
    pub fn depth_for(&self, size: u32, limit: c_int) -> u32 {
        self.sanitizer
            .as_ref()
            .map_or(size, |_| sanitizer::with_spare(size, limit as u32))
    }

    /// Tells a sanitizer that the process destroys a QP or a CQ itself.
    pub fn note_destruction(&self) {
        self.sanitizer
            .iter()
            .for_each(|it| it.note(abi::NOTE_DESTROY_QUEUE, &[]));
    }
}

/// Makes a context of the file `fd`. `shake_hands` returns the extensions that it may use.
///
/// Only the process that `is_first` to have it tells a sanitizer anything, or their notes would mix.
///
/// # Safety
///
/// `device` must be ours, and `fd` a file of it that this takes over.
unsafe fn open(
    device: *mut ibv_device,
    (fd, is_first): (c_int, bool),
    shake_hands: impl FnOnce(*mut verbs_context) -> Result<u32>,
) -> Result<*mut verbs_context> {
    let (size, driver) = (size_of::<Whole>(), sys::RDMA_DRIVER_VMW_PVRDMA);
    // SAFETY: The caller vouches for both. Null is the offset of the `verbs_context` in a `Whole`.
    let raw =
        unsafe { sys::_verbs_init_and_alloc_context(device, fd, size, ptr::null_mut(), driver) };
    let raw: *mut verbs_context = ptr::NonNull::new(raw)
        .ok_or_else(Errno::last)?
        .as_ptr()
        .cast();
    let data = shake_hands(raw).and_then(|agreed| {
        // SAFETY: The context has just been set up.
        let (attributes, offered) = unsafe { query(&raw mut (*raw).context) }?;
        let features = agreed & offered;
        ensure(features & abi::EXT_USER_QUEUES != 0, EOPNOTSUPP)?;
        let doorbells = DoorbellPage::map(fd)?;
        Ok(Context {
            // SAFETY: Only verbs on the context and its objects use it, while that is open.
            sanitizer: unsafe { doorbells.note_port() }
                .filter(|_| is_first)
                .map(Sanitizer::new),
            features,
            limits: attributes.orig_attr,
            doorbells,
            ending_qps: EndingQps::default(),
        })
    });
    // SAFETY: Nothing else has the context, which is from `calloc`.
    let data = data.inspect_err(|_| unsafe {
        sys::verbs_uninit_context(raw);
        libc::free(raw.cast());
    })?;
    // SAFETY: It has the size of a `Whole`, and libibverbs copies the table.
    unsafe {
        Whole::init(raw, data);
        sys::verbs_set_ops(raw, &operations());
    }
    Ok(raw)
}

pub unsafe extern "C" fn create(
    device: *mut ibv_device,
    fd: c_int,
    _: *mut c_void,
) -> *mut verbs_context {
    let shake_hands = |raw| {
        let mut request = Message::with(UserFeatures {
            features: FEATURES,
            reserved: 0,
        });
        let mut response = Message::<_, ExtendedContextResponse>::default();
        // SAFETY: `open` has set the context up.
        unsafe { command!(ibv_cmd_get_context(raw; request, response)) }?;
        Ok(response.driver.agreed.features & FEATURES)
    };
    // SAFETY: libibverbs hands us a new file of our device.
    pointer(|| unsafe { open(device, (fd, true), shake_hands) })
}

/// Whichever provider shook hands, each new object says for itself which extensions it uses.
pub unsafe extern "C" fn import(device: *mut ibv_device, fd: c_int) -> *mut verbs_context {
    let ask = |raw: *mut verbs_context| {
        // SAFETY: `open` has set the context up.
        check(unsafe { sys::ibv_cmd_query_context(&raw mut (*raw).context, ptr::null_mut()) })
            .map(|()| FEATURES)
    };
    // SAFETY: The program hands us a file of our device.
    pointer(|| unsafe { open(device, (fd, false), ask) })
}

unsafe extern "C" fn close(context: *mut ibv_context) {
    // SAFETY: By the verb's contract, neither the context nor its objects are used again.
    unsafe {
        sys::verbs_uninit_context(whole(context));
        Whole::free(whole(context));
    }
}

/// Returns the device's attributes, and the extensions that it has for processes.
///
/// # Safety
///
/// `context` must have a context in the kernel.
unsafe fn query(context: *mut ibv_context) -> Result<(ibv_device_attr_ex, u32)> {
    let (mut it, size) = (
        ibv_device_attr_ex::default(),
        size_of::<ibv_device_attr_ex>(),
    );
    let mut response = Message::<sys::ib_uverbs_ex_query_device_resp, UserFeatures>::default();
    let (place, mut room) = response.raw();
    // SAFETY: The caller vouches for the context, and both sizes are true.
    check(unsafe {
        sys::ibv_cmd_query_device_any(context, ptr::null(), &mut it, size, place, &mut room)
    })?;

    let (version, mut text) = (response.core.base.fw_ver, [0; 64]);
    let (major, minor, patch) = (version >> 32, (version >> 16) as u16, version as u16);
    write!(&mut text[..], "{major}.{minor}.{patch}").or(Err(EINVAL))?;
    it.orig_attr.fw_ver = text.map(|byte| byte as _);
    (it.completion_timestamp_mask, it.hca_core_clock) = (u64::MAX, CLOCK_KILOHERTZ);
    Ok((it, response.driver.features))
}

unsafe extern "C" fn query_device(
    context: *mut ibv_context,
    input: *const sys::ibv_query_device_ex_input,
    out: *mut ibv_device_attr_ex,
    size: usize,
) -> c_int {
    status(|| {
        // SAFETY: By the verb's contract.
        let input = unsafe { input.as_ref() };
        ensure(input.is_none_or(|it| it.comp_mask == 0), EINVAL)?;
        // SAFETY: As above.
        let (attributes, _) = unsafe { query(context) }?;
        // SAFETY: `out` has `size` bytes.
        unsafe { copy_out(&attributes, out, size) };
        Ok(())
    })
}

/// Fills a structure that an older program knows less of, and a newer one more.
///
/// # Safety
///
/// `out` must have `size` bytes.
pub unsafe fn copy_out<T>(value: &T, out: *mut T, size: usize) {
    let (from, out) = (ptr::from_ref(value).cast::<u8>(), out.cast::<u8>());
    // SAFETY: Neither goes past `size`, or past `value`.
    unsafe {
        out.write_bytes(0, size);
        out.copy_from_nonoverlapping(from, size.min(size_of::<T>()));
    }
}

unsafe extern "C" fn query_port(
    context: *mut ibv_context,
    port: u8,
    out: *mut sys::ibv_port_attr,
) -> c_int {
    let mut request = Message::with(());
    // SAFETY: By the verb's contract.
    status(|| unsafe { command!(ibv_cmd_query_port(context, port, out; request)) })
}

unsafe extern "C" fn query_clock(
    context: *mut ibv_context,
    values: *mut sys::ibv_values_ex,
) -> c_int {
    // SAFETY: By the verb's contract.
    let (context, values) = unsafe { (Context::of(context), &mut *values) };
    status(|| {
        ensure(
            values.comp_mask & !sys::IBV_VALUES_MASK_RAW_CLOCK == 0,
            EINVAL,
        )?;
        if values.comp_mask != 0 {
            // Other providers put the whole count into this field, and programs expect that.
            (values.raw_clock.tv_sec, values.raw_clock.tv_nsec) =
                (0, context.doorbells.clock() as _);
        }
        Ok(())
    })
}

/// libibverbs answers what is missing here with `EOPNOTSUPP`.
fn operations() -> sys::verbs_context_ops {
    sys::verbs_context_ops {
        free_context: Some(close),
        query_device_ex: Some(query_device),
        query_port: Some(query_port),
        query_rt_values: Some(query_clock),

        alloc_pd: Some(domain::create_pd),
        alloc_parent_domain: Some(domain::create_parent),
        dealloc_pd: Some(domain::destroy_pd),
        import_pd: Some(domain::import_pd),
        unimport_pd: Some(domain::unimport_pd),
        alloc_td: Some(domain::create_td),
        dealloc_td: Some(domain::destroy_td),
        open_xrcd: Some(domain::open_xrcd),
        close_xrcd: Some(domain::close_xrcd),

        reg_mr: Some(mr::register),
        reg_dmabuf_mr: Some(mr::register_dma_buf),
        rereg_mr: Some(mr::reregister),
        dereg_mr: Some(mr::deregister),
        import_mr: Some(mr::import),
        unimport_mr: Some(mr::unimport),
        alloc_mw: Some(mr::create_window),
        dealloc_mw: Some(mr::destroy_window),

        create_ah: Some(ah::create),
        destroy_ah: Some(ah::destroy),

        create_cq: Some(cq::create),
        create_cq_ex: Some(cq::create_extended),
        resize_cq: Some(cq::resize),
        req_notify_cq: Some(cq::arm),
        cq_event: Some(cq::woken),
        destroy_cq: Some(cq::destroy),
        poll_cq: Some(poll::poll),

        create_srq: Some(srq::create),
        create_srq_ex: Some(srq::create_extended),
        get_srq_num: Some(srq::number),
        modify_srq: Some(srq::modify),
        query_srq: Some(srq::query),
        destroy_srq: Some(srq::destroy),

        create_qp: Some(qp::create),
        create_qp_ex: Some(qp::create_extended),
        open_qp: Some(qp::open),
        modify_qp: Some(qp::modify),
        query_qp: Some(qp::query),
        destroy_qp: Some(qp::destroy),
        attach_mcast: Some(sys::ibv_cmd_attach_mcast),
        detach_mcast: Some(sys::ibv_cmd_detach_mcast),

        post_send: Some(post::send),
        post_recv: Some(post::receive),
        post_srq_recv: Some(post::shared_receive),
        bind_mw: Some(post::bind_window),
        ..Default::default()
    }
}
