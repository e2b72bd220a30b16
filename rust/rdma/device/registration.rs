// SPDX-License-Identifier: GPL-2.0

//! From a new device to one that is registered, and back.

use super::{
    attributes,
    config::Config,
    counters,
    events::DeviceEvents,
    link,
    port,
    provider::Provider,
    roce,
    sysfs, //
};
use crate::{
    bindings,
    common::{
        allocation::{
            provider,
            Allocation,
            Reference, //
        },
        log::Log,
        qp_numbers::QpNumbers, //
    },
    consumer::{
        self,
        Patience, //
    },
    support::{
        net,
        ratelimit::RateLimit,
        scope::{
            raw_device,
            Scope, //
        }, //
    },
    uverbs::{
        context,
        ioctl, //
    }, //
};
use core::{
    marker::PhantomData,
    ptr, //
};
use kernel::{
    error::to_result,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    str::CString,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    }, //
};

/// The part of a registered device's state that does not depend on its driver.
#[pin_data]
pub(crate) struct Fixed {
    pub(super) gid_table_len: u16,
    pub(super) pkey_table_len: u16,
    pub(super) roce: Option<roce::Version>,
    pub(super) counters: counters::Descriptions,
    #[pin]
    pub(super) port_events: RateLimit,
    pub(super) firmware: CString,
    pub(super) link: Option<Arc<link::Watch>>,
    pub(crate) consumers: consumer::Device,
    pub(crate) log: Arc<Log>,
    pub(crate) kernel_inline_data: bool,
    /// How many queue pairs the core has for the management of connections.
    pub(crate) gsi_qps: Atomic<u32>,
    /// The numbers of all other queue pairs.
    #[pin]
    pub(crate) qp_numbers: QpNumbers,
    methods: ioctl::Methods,
    files: sysfs::Group,
}

/// Returns the state that does not depend on the driver.
///
/// # Safety
///
/// `device` must be one of ours, and be in the scope that it was registered with for all of `'a`.
#[inline]
pub(crate) unsafe fn fixed<'a>(device: *mut bindings::ib_device) -> &'a Fixed {
    // SAFETY: `device` starts an `Allocation`, whose pointers `Registration` keeps valid.
    unsafe { &*(*device.cast::<Allocation>()).fixed.cast() }
}

kernel::sync::global_lock! {
    /// The addresses of the devices that are in a scope.
    // SAFETY: The module's initialisation calls `init` before any driver can start.
    unsafe(uninit) static DEVICES: SpinLockIrq<Option<RBTree<usize, ()>>> = None;
}

/// # Safety
///
/// Only the module's initialisation may call this, once.
pub(crate) unsafe fn init() {
    // SAFETY: The caller meets the same requirement.
    unsafe { DEVICES.init() };
}

/// Returns whether `device` was registered through this crate. This does not sleep.
pub(crate) fn is_ours(device: *mut bindings::ib_device) -> bool {
    DEVICES
        .lock()
        .as_ref()
        .is_some_and(|it| it.get(&device.addr()).is_some())
}

/// Owns an [`Allocation`] that is not registered, or no longer is when this is dropped.
struct Allocated(Reference);

impl Drop for Allocated {
    fn drop(&mut self) {
        let device = self.0.as_raw();
        DEVICES.lock().as_mut().map(|it| it.remove(&device.addr()));
        // SAFETY: The reference keeps the allocation.
        if !unsafe { &(*device.cast::<Allocation>()).deallocated }.load(Relaxed) {
            // SAFETY: The device is not registered, and this gives up what allocating it gave.
            unsafe { bindings::ib_dealloc_device(device) }
        }
    }
}

/// With this the core deallocates a device as it unregisters it, which lets it do that unasked: for
/// `rdma link delete`, and for a C driver that leaves and has the same number.
///
/// # Safety
///
/// Only the core may call this, as `dealloc_driver` of one of our devices.
unsafe extern "C" fn deallocated(device: *mut bindings::ib_device) {
    // SAFETY: The device is valid, and starts an `Allocation`.
    unsafe { &(*device.cast::<Allocation>()).deallocated }.store(true, Relaxed);
    // SAFETY: The scope waits for an unregistration, and deallocates before it drops the state.
    if let Some(link) = &unsafe { fixed(device) }.link {
        link.end();
    }
}

/// # Safety
///
/// Only the core may call this, as `dellink` of one of our devices. It unregisters that next.
unsafe extern "C" fn deleting(device: *mut bindings::ib_device) -> c_int {
    // SAFETY: The core keeps the device registered for the call.
    unsafe { fixed(device) }.consumers.begin_removal();
    0
}

/// The core reads only `dellink` through a device.
const LINK_OPS: &bindings::rdma_link_ops = &bindings::rdma_link_ops {
    dellink: Some(deleting),
    // SAFETY: The other fields are pointers that can be null.
    ..unsafe { core::mem::zeroed() }
};

/// Pairs a RoCE device with its net devices. It requires a device of the driver that it was made
/// for, which is in its scope and has its port data.
pub(super) type NetdevEvent = unsafe fn(*mut bindings::ib_device, &net::Device, net::Event);

/// A device that nobody can call yet. It serves userspace only, until more is turned on.
///
/// Each `enable_` method compiles only if the driver implements the traits behind it.
///
/// # Invariants
///
/// `ops`, `roce` and `methods` hold callbacks for `T`.
pub struct Unregistered<T: Provider> {
    device: Allocated,
    pub(crate) ops: KBox<bindings::ib_device_ops>,
    pub(crate) methods: ioctl::Methods,
    /// The commands of processes that the core leaves off by default.
    pub(crate) commands: u64,
    pub(crate) kernel_inline_data: bool,
    pub(super) roce: Option<(roce::Version, NetdevEvent)>,
    pub(super) counters: counters::Names,
    pub(super) link: Option<Arc<link::Watch>>,
    software: bool,
    _provider: PhantomData<fn(T) -> T>,
}

impl<T: Provider> Unregistered<T> {
    /// Allocates a device that has no objects but contexts.
    pub(crate) fn allocate() -> Result<Self> {
        let mut ops = KBox::new(bindings::ib_device_ops::default(), GFP_KERNEL)?;
        ops.owner = kernel::module::this_module::<T::OwnerModule>().as_ptr();
        ops.driver_id = T::DRIVER_ID.as_raw();
        ops.uverbs_abi_ver = T::ABI_VERSION;
        ops.dealloc_driver = Some(deallocated);
        attributes::install::<T>(&mut ops);
        port::install::<T>(&mut ops);
        context::install::<T, T::Context>(&mut ops);

        // SAFETY: The size covers a `struct ib_device`.
        let device = unsafe { bindings::ib_alloc_device_sized(size_of::<Allocation>()) };
        if device.is_null() {
            return Err(ENOMEM);
        }
        // INVARIANT: Every callback above is for `T`.
        Ok(Self {
            // SAFETY: The device was just allocated.
            device: Allocated(unsafe { Reference::new(device) }),
            ops,
            methods: ioctl::Methods::default(),
            commands: 0,
            kernel_inline_data: false,
            roce: None,
            counters: counters::Names::default(),
            link: None,
            software: false,
            _provider: PhantomData,
        })
    }

    /// Returns the means to report events, which has an effect once the device is registered.
    pub fn events(&self) -> DeviceEvents {
        DeviceEvents::new(self.reference())
    }

    pub(crate) fn reference(&self) -> Reference {
        self.device.0.clone()
    }

    /// Makes this a software device: it does no DMA, and its driver copies the data.
    ///
    /// The driver reaches a process's memory through its [`Umem`](crate::umem::Umem), and a kernel
    /// consumer's through [`Payloads`](crate::wr::Payloads). The keys of a kernel consumer's
    /// regions must differ in their upper 24 bits, and both keys of one for fast registration be
    /// the same.
    pub fn enable_software(&mut self) {
        self.software = true;
    }

    /// Promises processes that the driver checks all of their driver data, and answers all of it
    /// with [`Udata`](crate::Udata), in every verb.
    ///
    /// Commands that destroy an object and carry any then go to its `prepare_destroy`.
    pub fn enable_robust_udata(&mut self) {
        self.ops.set_uverbs_robust_udata(1);
    }

    /// Refuses a combination of features that cannot work, and says why.
    fn check(&self, dma: *mut bindings::device, log: &Log) -> Result {
        // SAFETY: The device is bound, and its bus has set this up before the probe.
        let can_dma = unsafe { !(*dma).dma_parms.is_null() };
        let (kernel_verbs, roce) = (self.ops.poll_cq.is_some(), self.roce.is_some());
        let has_gsi = kernel_verbs && self.ops.create_ah.is_some();
        let rules = [
            (
                self.software || can_dma,
                "the parent does no DMA, so the device needs enable_software",
            ),
            (
                !self.software || cfg!(CONFIG_INFINIBAND_VIRT_DMA),
                "enable_software needs CONFIG_INFINIBAND_VIRT_DMA",
            ),
            (
                !roce || has_gsi,
                "enable_roce needs enable_kernel_verbs and enable_kernel_ahs, for its GSI QP",
            ),
            (
                kernel_verbs || self.ops.alloc_mr.is_none(),
                "enable_fast_registration needs enable_kernel_verbs",
            ),
        ];
        if let Some((_, rule)) = rules.into_iter().find(|(holds, _)| !holds) {
            return Err(log.refuse(fmt!("{rule}")));
        }
        match T::DRIVER_ID.rival().filter(|_| roce) {
            Some(option) => Err(log.refuse(fmt!(
                "with enable_roce, this DRIVER_ID needs a kernel without CONFIG_{option}"
            ))),
            None => Ok(()),
        }
    }

    /// Registers the device, as a child of the scope's, until `scope` ends.
    ///
    /// Verbs are called before this returns, and until the scope has ended this registration. Put
    /// whatever they rely on, such as interrupt handlers, into the scope first.
    ///
    /// A configuration, an attribute or a combination of features that is refused gives [`EINVAL`],
    /// and a line in the kernel's log that names it.
    pub fn register<'bound>(
        mut self,
        scope: &mut Scope<'bound>,
        config: &Config<'_>,
        provider: impl PinInit<T, Error>,
    ) -> Result
    where
        T: 'bound,
    {
        let (log, dma) = (Log::new(scope.device())?, raw_device(scope.dma_device()));
        let name = config.name_format(self.link.is_none(), &log)?;
        config.check(&log)?;
        self.check(dma, &log)?;
        let dma = if self.software { ptr::null_mut() } else { dma };

        let fixed = KBox::pin_init(self.take_fixed(config, log.clone()), GFP_KERNEL)?;
        let provider = KBox::pin_init(provider, GFP_KERNEL)?;
        let (device, roce) = (self.reference(), self.roce);
        let (raw, node) = (
            device.as_raw(),
            RBTreeNode::new(device.as_raw().addr(), (), GFP_KERNEL)?,
        );
        // SAFETY: The boxes go into the scope with the device, which drops them after it and after
        // everything that this function adds later.
        unsafe { self.describe(raw_device(scope.device()), config, &fixed, &provider) };
        DEVICES.lock().get_or_insert_with(RBTree::new).insert(node);
        scope.keep(Ok(Registration {
            _device: self.device,
            _fixed: fixed,
            _provider: provider,
        }))?;

        if let Some((_, netdev_event)) = roce {
            // The first call allocates the port data, which must not race with the registration.
            // SAFETY: The device is valid, and has a port 1.
            to_result(unsafe { bindings::ib_device_set_netdev(raw, ptr::null_mut(), 1) })?;
            let device = device.clone();
            let handler = move |netdev: &_, event| {
                // SAFETY: The callback is for `T`, by the type invariant. The port data was
                // allocated above, and the scope drops the provider after the notifier.
                unsafe { netdev_event(device.as_raw(), netdev, event) }
            };
            // SAFETY: The handler borrows nothing.
            scope.keep(unsafe { net::Notifier::new(handler) })?;
        }

        // SAFETY: The device is complete, and the name has at most one conversion, for the number.
        // `dma` is null, or can do DMA and stays bound until the scope has dropped `Registered`.
        to_result(unsafe { bindings::ib_register_device(raw, name.as_char_ptr(), dma) })?;
        let registered = Registered(device);
        // The core would carry on without, and every connection would fail or hang.
        // SAFETY: The device is in the scope.
        if roce.is_some() && unsafe { self::fixed(raw) }.gsi_qps.load(Relaxed) < config.ports.into()
        {
            return Err(log.refuse(fmt!(
                "enable_roce needs a GSI QP on each port, and the core could not set one up"
            )));
        }
        scope.keep(Ok(registered))
    }

    /// Moves what the callbacks need into a [`Fixed`], which must go into the device's scope.
    fn take_fixed<'a>(
        &mut self,
        config: &'a Config<'_>,
        log: Arc<Log>,
    ) -> impl PinInit<Fixed, Error> + 'a {
        // SAFETY: The caller passes a registered device of `T`.
        let halt = |device| unsafe { provider::<T>(device) }.halt();
        let patience = Patience {
            drain: config.drain_timeout,
            removal: config.removal_timeout,
            halt,
        };
        // SAFETY: The function is for `T`, a software device is registered with no DMA device, and
        // the scope ends before the driver is unbound.
        let consumers = unsafe { consumer::Device::new(patience, self.software, log.clone()) };
        let (methods, link) = (core::mem::take(&mut self.methods), self.link.clone());
        let (names, kernel_inline_data) = (self.counters, self.kernel_inline_data);
        let roce = self.roce.map(|(version, _)| version);
        try_pin_init!(Fixed {
            gid_table_len: config.gid_table_len,
            pkey_table_len: config.pkey_table_len,
            roce,
            counters: counters::Descriptions::new(names)?,
            port_events <- RateLimit::with_burst(c"rust_rdma port events", 100),
            firmware: config.firmware.try_into()?,
            link,
            consumers: consumers?,
            log,
            kernel_inline_data,
            gsi_qps: Atomic::new(0),
            qp_numbers <- QpNumbers::new(),
            methods,
            files: sysfs::Group::new(config.files)?,
        })
    }

    /// Fills in the `struct ib_device`.
    ///
    /// # Safety
    ///
    /// `parent`, `fixed` and `provider` must stay in place until the device has been deallocated.
    unsafe fn describe(
        &mut self,
        parent: *mut bindings::device,
        config: &Config<'_>,
        fixed: &Fixed,
        provider: &T,
    ) {
        let raw = self.device.0.as_raw();
        let node_type = match self.roce {
            Some(_) => bindings::RDMA_NODE_IB_CA,
            None => bindings::RDMA_NODE_UNSPECIFIED,
        };
        self.ops.device_group = fixed.files.as_raw();
        // SAFETY: `raw` starts an `Allocation`. Until it is registered, others use only its
        // reference counts.
        unsafe {
            (*raw.cast::<Allocation>()).fixed = ptr::from_ref(fixed).cast();
            (*raw.cast::<Allocation>()).provider = ptr::from_ref(provider).cast();
            (*bindings::ib_device_dev(raw)).parent = parent;
        }
        // SAFETY: As above, and these fields are the driver's to set.
        unsafe {
            (*raw).link_ops = LINK_OPS;
            (*raw).driver_def = fixed.methods.as_raw();
            (*raw).uverbs_cmd_mask |= self.commands;
            (*raw).node_guid = u64::from_ne_bytes(config.node_guid);
            (*raw).node_type = node_type as u8;
            (*raw).phys_port_cnt = config.ports.into();
            (*raw).num_comp_vectors = config.completion_vectors.into();
        }
        // SAFETY: The device is ours, and the operations are copied.
        unsafe { bindings::ib_set_device_ops(raw, &*self.ops) };
    }
}

/// Owns a device and what its callbacks use, in the order in which they must be dropped.
struct Registration<T> {
    _device: Allocated,
    _fixed: Pin<KBox<Fixed>>,
    _provider: Pin<KBox<T>>,
}

/// Unregisters a device, which destroys its objects and ends all callbacks.
struct Registered(Reference);

impl Drop for Registered {
    fn drop(&mut self) {
        // SAFETY: The scope drops the device's state later.
        unsafe { fixed(self.0.as_raw()) }.consumers.begin_removal();
        // SAFETY: The device was registered. If the core has begun to unregister it, this waits.
        unsafe { bindings::ib_unregister_device(self.0.as_raw()) };
    }
}
