// SPDX-License-Identifier: GPL-2.0

//! A kernel consumer, on the core's C interface.

use super::driver::{
    self,
    Shared,
    State, //
};
use crate::{
    ah::Address,
    bindings,
    device::Config,
    support::kunit::with_device, //
};
use core::ptr;
use kernel::{
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        SpinLockIrqGuard, //
    },
    time::Delta,
    types::ScopeGuard, //
};

/// # Invariants
///
/// `pd` and `cq` are live objects of one device, and `handler_calls` is the context of `cq`.
pub(super) struct Consumer<'a> {
    pd: *mut bindings::ib_pd,
    cq: *mut bindings::ib_cq,
    state: Shared,
    handler_calls: &'a Atomic<u32>,
}

/// # Safety
///
/// `context` must point to a live `Atomic<u32>`.
unsafe extern "C" fn count<A>(_: *mut A, context: *mut c_void) {
    // SAFETY: The caller vouches for `context`.
    unsafe { &*context.cast::<Atomic<u32>>() }.add(1, Relaxed);
}

/// Runs `test` with a domain and a completion queue on a new device of the fake driver.
pub(super) fn with_consumer(test: impl FnOnce(&Consumer<'_>) -> Result) -> Result {
    with_device(|scope| {
        let mut config = Config::new(c"rust_kunit", [1; 8]);
        (config.ports, config.completion_vectors) = (2, 2);
        config.drain_timeout = Some(Delta::from_secs(5));
        let (device, state) = driver::register(scope, &config, |device, _| {
            device.enable_kernel_ahs();
            device.enable_cq_moderation();
        })?;
        let (device, name) = (device.as_raw(), c"kunit".as_char_ptr());
        let handler_calls = &Atomic::new(0);
        let context = ptr::from_ref(handler_calls).cast_mut().cast();
        let attr = bindings::ib_cq_init_attr {
            cqe: 1,
            comp_vector: 1,
            ..Default::default()
        };

        // SAFETY: The device is registered until the scope ends.
        let pd = from_err_ptr(unsafe { bindings::__ib_alloc_pd(device, 0, name) })?;
        let _pd = ScopeGuard::new(|| {
            // SAFETY: The domain is ours, and goes before the device and after its objects.
            unsafe { bindings::ib_dealloc_pd_user(pd, ptr::null_mut()) };
        });
        // SAFETY: The device is registered, and the queue goes before its handler's context.
        let cq =
            unsafe { bindings::__ib_create_cq(device, Some(count), None, context, &attr, name) };
        let cq = from_err_ptr(cq)?;
        let _cq = ScopeGuard::new(|| {
            // SAFETY: The queue is ours, and its queue pairs have ended with the test.
            unsafe { bindings::ib_destroy_cq_user(cq, ptr::null_mut()) };
        });
        // INVARIANT: Both objects are destroyed only after the test.
        test(&Consumer {
            pd,
            cq,
            state,
            handler_calls,
        })
    })
}

impl Consumer<'_> {
    pub(super) fn state(&self) -> SpinLockIrqGuard<'_, State> {
        self.state.lock()
    }

    /// Returns how often the completion handler and the queue pairs' event handler have run.
    pub(super) fn handler_calls(&self) -> u32 {
        self.handler_calls.load(Relaxed)
    }

    fn ops(&self) -> &bindings::ib_device_ops {
        // SAFETY: A live domain has a registered device, whose operations do not change.
        unsafe { &(*(*self.pd).device).ops }
    }

    /// Creates an address handle, and returns what a query makes of it.
    pub(super) fn query_new_ah(&self, address: Address) -> Result<Address> {
        let (mut given, mut found) = (address.to_raw(), Default::default());
        // SAFETY: The domain is live.
        let ah = from_err_ptr(unsafe { bindings::rdma_create_ah(self.pd, &mut given, 0) })?;
        // SAFETY: The handle is live.
        let queried = to_result(unsafe { bindings::rdma_query_ah(ah, &mut found) });
        // SAFETY: The handle is ours.
        unsafe { bindings::rdma_destroy_ah_user(ah, 0, ptr::null_mut()) };
        queried.map(|()| Address::from_raw(&found))
    }

    pub(super) fn modify_port(&self, port: u32, mask: u32, set_port_cap_mask: u32) -> Result {
        let mut change = bindings::ib_port_modify {
            set_port_cap_mask,
            ..Default::default()
        };
        // SAFETY: A live domain has a registered device.
        to_result(unsafe {
            bindings::ib_modify_port((*self.pd).device, port, mask as c_int, &mut change)
        })
    }

    pub(super) fn moderate(&self, count: u16, period: u16) -> Result {
        // SAFETY: The queue is live.
        to_result(unsafe { bindings::rdma_set_cq_moderation(self.cq, count, period) })
    }

    pub(super) fn poll(&self) -> Option<bindings::ib_wc> {
        self.poll_up_to::<1>().next()
    }

    pub(super) fn poll_up_to<const N: usize>(&self) -> impl Iterator<Item = bindings::ib_wc> {
        let mut wcs = [bindings::ib_wc::default(); N];
        let count = self.ops().poll_cq.map_or(0, |poll| {
            // SAFETY: The queue is live, and there is room for `N` completions.
            unsafe { poll(self.cq, N as c_int, wcs.as_mut_ptr()) }
        });
        wcs.into_iter().take(count.try_into().unwrap_or(0))
    }

    pub(super) fn arm(&self) {
        if let Some(arm) = self.ops().req_notify_cq {
            // SAFETY: The queue is live.
            unsafe { arm(self.cq, bindings::ib_cq_notify_flags::IB_CQ_NEXT_COMP) };
        }
    }

    /// Creates a queue pair that is ready for `depth` receives of one element each.
    pub(super) fn create_qp(&self, depth: u32) -> Result<Qp<'_>> {
        let qp = self.create_unconnected_qp(depth)?;
        qp.enter(bindings::IB_QPS_RTR).map(|()| qp)
    }

    /// Creates such a queue pair, but only takes it out of reset.
    pub(super) fn create_unconnected_qp(&self, depth: u32) -> Result<Qp<'_>> {
        let mut init = bindings::ib_qp_init_attr {
            event_handler: Some(count),
            qp_context: ptr::from_ref(self.handler_calls).cast_mut().cast(),
            send_cq: self.cq,
            recv_cq: self.cq,
            cap: bindings::ib_qp_cap {
                max_recv_wr: depth,
                max_recv_sge: 1,
                ..Default::default()
            },
            qp_type: bindings::IB_QPT_RC,
            ..Default::default()
        };
        // SAFETY: The domain, the queue and the context outlive the queue pair, which borrows
        // `self`.
        let raw =
            unsafe { bindings::ib_create_qp_kernel(self.pd, &mut init, c"kunit".as_char_ptr()) };
        // INVARIANT: The queue pair was just created.
        let qp = Qp {
            raw: from_err_ptr(raw)?,
            consumer: self,
        };
        qp.enter(bindings::IB_QPS_INIT)?;
        Ok(qp)
    }
}

/// # Invariants
///
/// `raw` is a live queue pair, and ours.
pub(super) struct Qp<'a> {
    raw: *mut bindings::ib_qp,
    consumer: &'a Consumer<'a>,
}

impl Qp<'_> {
    pub(super) fn as_raw(&self) -> *mut bindings::ib_qp {
        self.raw
    }

    pub(super) fn enter(&self, qp_state: bindings::ib_qp_state) -> Result {
        let mut attr = bindings::ib_qp_attr {
            qp_state,
            ..Default::default()
        };
        // SAFETY: The queue pair is live.
        to_result(unsafe {
            bindings::ib_modify_qp(self.raw, &mut attr, bindings::IB_QP_STATE as c_int)
        })
    }

    /// Posts a list of one to three requests, with one or two elements each. A failure comes with
    /// the index of its request.
    pub(super) fn post_receives(&self, ids: &[u64], elements: c_int) -> Result<(), (Error, usize)> {
        let mut sges = [bindings::ib_sge::default(); 2];
        let mut list = [bindings::ib_recv_wr::default(); 3];
        let (first, sg_list) = (list.as_mut_ptr(), sges.as_mut_ptr());
        let (mut failed, count) = (ptr::null(), ids.len().min(list.len()));
        let post = self.consumer.ops().post_recv.ok_or((EOPNOTSUPP, 0))?;

        for (index, &wr_id) in ids[..count].iter().enumerate() {
            let request = bindings::ib_recv_wr {
                next: if index + 1 < count {
                    first.wrapping_add(index + 1)
                } else {
                    ptr::null_mut()
                },
                __bindgen_anon_1: bindings::ib_recv_wr__bindgen_ty_1 { wr_id },
                sg_list,
                num_sge: elements.min(2),
            };
            // SAFETY: `index` is within `list`.
            unsafe { first.add(index).write(request) };
        }
        // SAFETY: The queue pair is live, and the list and its elements are valid.
        to_result(unsafe { post(self.raw, first, &mut failed) }).map_err(|error| {
            (
                error,
                (failed.addr() - first.addr()) / size_of_val(&list[0]),
            )
        })
    }
}

impl Drop for Qp<'_> {
    fn drop(&mut self) {
        // SAFETY: The queue pair is live and ours, by the type invariant.
        unsafe { bindings::ib_destroy_qp_user(self.raw, ptr::null_mut()) };
    }
}
