// SPDX-License-Identifier: GPL-2.0

//! RDMA devices, and their registration.

mod attributes;
pub mod counters;
pub mod health;
pub mod port;
pub mod roce;
mod sysfs;

pub use self::{
    attributes::{
        Attributes,
        Capabilities,
        Capability, //
    },
    sysfs::File, //
};
pub use crate::verbs::unsupported::Unsupported;

use crate::{
    ah,
    bindings,
    context,
    cq,
    event::DeviceEvents,
    ioctl,
    mr,
    pd,
    port::Gid,
    qp,
    source_gid,
    srq,
    support::{
        net,
        ratelimit::RateLimit,
        scope::{
            raw_device,
            Scope, //
        }, //
    },
    wr,
    Sleepable,
    Udata, //
};
use core::{
    marker::PhantomData,
    ptr::{
        self,
        NonNull, //
    }, //
};
use kernel::{
    error::{
        to_result,
        VTABLE_DEFAULT_ERROR, //
    },
    prelude::*,
    str::CString,
    sync::aref::ARef,
    types::Opaque, //
};

/// A driver's state for one RDMA device. It names the driver's type for each verbs object.
#[vtable]
pub trait Provider: Send + Sync + Sized {
    /// User contexts.
    type Context: context::Operations<Self>;
    /// Protection domains.
    type Pd: pd::Operations<Self>;
    /// Memory regions.
    type Mr: mr::Operations<Self>;
    /// Completion queues.
    type Cq: cq::Operations<Self>;
    /// Queue pairs.
    type Qp: qp::Operations<Self>;
    /// Shared receive queues, or [`Unsupported`].
    type Srq: Send + Sync;
    /// Address handles of kernel consumers, or [`Unsupported`].
    type KernelAh: Send + Sync;
    /// Address handles of processes, or [`Unsupported`].
    type UserAh: Send + Sync;

    /// Tells rdma-core which provider to load.
    const DRIVER_ID: DriverId;

    /// The version of the driver's user ABI.
    const ABI_VERSION: u32;

    /// Describes the device. `udata` is there when a process asks.
    fn query_device(&self, sleepable: Sleepable, udata: Option<Udata<'_>>) -> Result<Attributes>;

    /// Describes `port`, which exists.
    fn query_port(&self, sleepable: Sleepable, port: u32) -> Result<port::Attributes>;

    /// Returns an entry of the P_Key table of `port`. Both exist.
    fn query_pkey(&self, sleepable: Sleepable, port: u32, index: u16) -> Result<u16>;

    /// Returns an entry of the GID table of `port`. The core keeps that table itself for RoCE.
    fn query_gid(&self, _sleepable: Sleepable, _port: u32, _index: u16) -> Result<Gid> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Gives up on a device whose removal has waited ten seconds for kernel consumers' sends.
    ///
    /// Stop the device and report [`DeviceEvents::fatal`], or the removal may never end. This must
    /// not sleep, or report another event.
    fn halt(&self) {}
}

c_enum! {
    /// The number by which userspace knows a driver.
    ///
    /// Some numbers are missing on purpose. Their C drivers look devices up by number, and would
    /// take ours for their own.
    #[non_exhaustive]
    pub enum DriverId {
        /// No provider in rdma-core.
        Unknown = RDMA_DRIVER_UNKNOWN,
        /// `RDMA_DRIVER_EFA`.
        Efa = RDMA_DRIVER_EFA,
        /// `RDMA_DRIVER_VMW_PVRDMA`.
        VmwPvrdma = RDMA_DRIVER_VMW_PVRDMA,
    }
}

/// What cannot change while a device is registered.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Config<'a> {
    /// The device's name, before the number that the core appends. It cannot hold `%` or `/`.
    pub name: &'a CStr,
    /// The node's GUID, in network order.
    pub node_guid: [u8; 8],
    /// The firmware's version, for people. At most 31 bytes are kept.
    pub firmware: &'a CStr,
    /// The number of ports, from 1 to 255.
    pub ports: u8,
    /// The number of completion vectors, at least 1.
    pub completion_vectors: u16,
    /// The length of each port's GID table.
    pub gid_table_len: u16,
    /// The length of each port's P_Key table.
    pub pkey_table_len: u16,
    /// Files for the device's directory in sysfs.
    pub files: &'static [File],
}

impl<'a> Config<'a> {
    /// Describes a device with one port, one completion vector and tables of one entry.
    pub fn new(name: &'a CStr, node_guid: [u8; 8]) -> Self {
        Self {
            name,
            node_guid,
            firmware: c"",
            ports: 1,
            completion_vectors: 1,
            gid_table_len: 1,
            pkey_table_len: 1,
            files: &[],
        }
    }

    /// Returns the format from which the core makes the device's name.
    fn name_format(&self) -> Result<CString> {
        // Room for the largest number, which has five digits, and for the terminator.
        const MAX_LEN: usize = bindings::IB_DEVICE_NAME_MAX as usize - 6;

        let name = self.name.to_str()?;
        if name.is_empty() || name.len() > MAX_LEN || name.contains(['%', '/']) {
            return Err(EINVAL);
        }
        CString::try_from_fmt(fmt!("{name}%d"))
    }
}

/// The part of a registered device's state that does not depend on its driver.
#[pin_data]
pub(crate) struct Fixed {
    pub(crate) gid_table_len: u16,
    pub(crate) pkey_table_len: u16,
    pub(crate) roce: Option<roce::Version>,
    pub(crate) counters: counters::Descriptions,
    #[pin]
    pub(crate) flusher: cq::Flusher,
    #[pin]
    pub(crate) port_events: RateLimit,
    #[pin]
    pub(crate) warnings: RateLimit,
    firmware: CString,
    methods: ioctl::Methods,
    files: sysfs::Group,
}

/// What `ib_alloc_device` allocates for us. The pointers are valid while the core can call.
#[repr(C)]
struct Allocation {
    device: Opaque<bindings::ib_device>,
    fixed: *const Fixed,
    provider: *const c_void,
}

/// Returns the state that does not depend on the driver.
///
/// # Safety
///
/// `device` must be one of ours, and [`Unregistered::register`] must be registering it, or have
/// done so in a scope that has not got past unregistering it, for all of `'a`.
#[inline]
pub(crate) unsafe fn fixed<'a>(device: *mut bindings::ib_device) -> &'a Fixed {
    // SAFETY: `device` starts an `Allocation`, whose pointers `Registration` keeps valid.
    unsafe { &*(*device.cast::<Allocation>()).fixed }
}

/// Returns the driver's state.
///
/// # Safety
///
/// As for [`fixed`], and the device's provider must be a `T`.
#[inline]
pub(crate) unsafe fn provider<'a, T: Provider>(device: *mut bindings::ib_device) -> &'a T {
    // SAFETY: `device` starts an `Allocation`, whose pointers `Registration` keeps valid.
    unsafe { &*(*device.cast::<Allocation>()).provider.cast() }
}

/// An empty list of port attribute groups. Its address tells our devices from all others.
static NO_PORT_GROUPS: [usize; 1] = [0];

fn no_port_groups() -> *mut *const bindings::attribute_group {
    NO_PORT_GROUPS.as_ptr().cast_mut().cast()
}

/// Returns whether `device` was registered through this crate.
///
/// # Safety
///
/// `device` must be registered.
pub(crate) unsafe fn is_ours(device: *mut bindings::ib_device) -> bool {
    // SAFETY: `device` is valid, and its operations do not change once it is registered.
    unsafe { (*device).ops.port_groups == no_port_groups() }
}

/// Keeps a `struct ib_device` in memory, whether it is registered or not.
///
/// # Invariants
///
/// `_count` is a reference to the `struct device` in `raw`.
#[derive(Clone)]
pub(crate) struct Reference {
    raw: NonNull<bindings::ib_device>,
    _count: ARef<kernel::device::Device>,
}

// SAFETY: The reference can be dropped on any thread.
unsafe impl Send for Reference {}

// SAFETY: A shared reference gives only a pointer.
unsafe impl Sync for Reference {}

impl Reference {
    /// # Safety
    ///
    /// `device` must be valid.
    pub(crate) unsafe fn new(device: *mut bindings::ib_device) -> Self {
        // SAFETY: A valid device is not null, and has a reference count above zero.
        // INVARIANT: `get_device` takes the reference.
        unsafe {
            Self {
                raw: NonNull::new_unchecked(device),
                _count: kernel::device::Device::get_device(bindings::ib_device_dev(device)),
            }
        }
    }

    pub(crate) fn as_raw(&self) -> *mut bindings::ib_device {
        self.raw.as_ptr()
    }
}

/// Owns an [`Allocation`] that is not registered, or no longer is when this is dropped.
struct Allocated(Reference);

impl Drop for Allocated {
    fn drop(&mut self) {
        // SAFETY: The device is not registered, and this gives up what allocating it gave.
        unsafe { bindings::ib_dealloc_device(self.0.as_raw()) }
    }
}

/// Pairs a RoCE device with its net devices, as [`roce::netdev_event`] does.
type NetdevEvent = unsafe fn(*mut bindings::ib_device, &net::Device, net::Event);

/// A device that nobody can call yet. It serves userspace only, until more is turned on.
///
/// # Invariants
///
/// `ops`, `roce` and `methods` hold callbacks for `T`.
pub struct Unregistered<T: Provider> {
    device: Allocated,
    ops: KBox<bindings::ib_device_ops>,
    roce: Option<(roce::Version, NetdevEvent)>,
    counters: counters::Names,
    methods: ioctl::Methods,
    _provider: PhantomData<fn(T) -> T>,
}

impl<T: Provider> Unregistered<T> {
    /// Allocates a device.
    pub fn new(_: Sleepable) -> Result<Self> {
        let mut ops = KBox::new(bindings::ib_device_ops::default(), GFP_KERNEL)?;
        ops.owner = kernel::module::this_module::<T::OwnerModule>().as_ptr();
        ops.driver_id = T::DRIVER_ID.as_raw();
        ops.uverbs_abi_ver = T::ABI_VERSION;
        ops.port_groups = no_port_groups();
        ops.get_dev_fw_str = Some(firmware);
        ops.destroy_comp_cntr = Some(no_counters);
        attributes::install::<T>(&mut ops);
        port::install::<T>(&mut ops);
        context::install::<T>(&mut ops);
        pd::install::<T>(&mut ops);
        mr::install::<T>(&mut ops);
        cq::install::<T>(&mut ops);
        qp::install::<T>(&mut ops);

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
            roce: None,
            counters: counters::Names::default(),
            methods: ioctl::Methods::default(),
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

    /// Lets consumers in the kernel use the device.
    pub fn enable_kernel_verbs(&mut self)
    where
        T::Mr: mr::KernelOperations<T>,
        T::Cq: cq::KernelOperations<T>,
        T::Qp: wr::SendQueue<T> + wr::ReceiveQueue,
        T::KernelAh: ah::KernelOperations<T>,
    {
        mr::install_kernel::<T>(&mut self.ops);
        cq::install_kernel::<T>(&mut self.ops);
        wr::install::<T>(&mut self.ops);
        ah::install_kernel::<T>(&mut self.ops);
    }

    /// Lets kernel consumers register memory with work requests, and invalidate it.
    pub fn enable_fast_registration(&mut self)
    where
        T::Mr: mr::FastOperations<T>,
    {
        mr::install_fast::<T>(&mut self.ops);
    }

    /// Lets kernel consumers ask for the source GID of what they receive.
    pub fn enable_source_gids(&mut self)
    where
        T::Cq: source_gid::Operations<T>,
    {
        source_gid::install::<T>(&mut self.ops);
    }

    /// Offers shared receive queues.
    pub fn enable_srqs(&mut self)
    where
        T::Srq: srq::Operations<T> + wr::ReceiveQueue,
    {
        srq::install::<T>(&mut self.ops);
    }

    /// Lets processes create address handles through the kernel.
    pub fn enable_user_ahs(&mut self)
    where
        T::UserAh: ah::UserOperations<T>,
    {
        ah::install_user::<T>(&mut self.ops);
    }

    /// Makes the ports RoCE ports. Otherwise the device has no transport that the core knows.
    pub fn enable_roce(&mut self, version: roce::Version)
    where
        T: roce::Operations,
    {
        roce::install::<T>(&mut self.ops);
        self.roce = Some((version, roce::netdev_event::<T>));
    }

    /// Publishes the counters of the ports, and of the device.
    pub fn enable_counters(&mut self)
    where
        T: counters::Operations,
    {
        self.counters = counters::install::<T>(&mut self.ops);
    }

    /// Lets processes call `M` on their regions. Numbers that are out of range or taken are
    /// refused.
    pub fn add_mr_method<M: ioctl::MrMethod<T>>(&mut self) -> Result {
        self.methods.add_for_mr::<T, M>()
    }

    /// Registers the device, as a child of the scope's, until `scope` ends.
    ///
    /// Verbs are called before this returns, and until the scope has ended this registration. Put
    /// whatever they rely on, such as interrupt handlers, into the scope first.
    pub fn register<'bound>(
        mut self,
        scope: &mut Scope<'bound>,
        config: &Config<'_>,
        provider: impl PinInit<T, Error>,
    ) -> Result
    where
        T: 'bound,
    {
        let name = config.name_format()?;
        let parent = raw_device(scope.device());
        // SAFETY: The parent is bound, and its bus has set this up before the probe.
        let can_dma = unsafe { !(*parent).dma_parms.is_null() };
        let has_tables = config.gid_table_len > 0 && config.pkey_table_len > 0;
        if !can_dma || !has_tables || config.ports == 0 || config.completion_vectors == 0 {
            return Err(EINVAL);
        }
        // Half of the kernel verbs would let a consumer reach a callback that is not there.
        if self.ops.post_send.is_none() {
            self.ops.create_cq = Some(cq::refuse_kernel);
            self.ops.alloc_mr = None;
        }

        let (roce, names) = (self.roce.map(|(version, _)| version), self.counters);
        let methods = self.methods;
        // SAFETY: The caller passes a registered device of `T`.
        let halt: cq::Halt = |device| unsafe { self::provider::<T>(device) }.halt();
        // SAFETY: The function is for `T`, as the device is.
        let flusher = unsafe { cq::Flusher::new(halt) }?;
        let fixed = try_pin_init!(Fixed {
            gid_table_len: config.gid_table_len,
            pkey_table_len: config.pkey_table_len,
            roce,
            counters: counters::Descriptions::new(names)?,
            flusher <- flusher,
            warnings <- RateLimit::new(c"rust_rdma"),
            port_events <- RateLimit::with_burst(c"rust_rdma port events", 100),
            firmware: config.firmware.try_into()?,
            methods,
            files: sysfs::Group::new(config.files)?,
        });
        let registration = Registration {
            device: self.device,
            fixed: KBox::pin_init(fixed, GFP_KERNEL)?,
            provider: KBox::pin_init(provider, GFP_KERNEL)?,
        };
        let device = registration.device.0.clone();
        let raw = device.as_raw();
        self.ops.device_group = registration.fixed.files.as_raw();

        // SAFETY: `raw` starts an `Allocation`. Until it is registered, others use only its
        // reference counts. The boxes stay in place in `registration`, which the scope drops after
        // everything that this function adds later.
        unsafe {
            let allocation = raw.cast::<Allocation>();
            (*allocation).fixed = &raw const *registration.fixed;
            (*allocation).provider = (&raw const *registration.provider).cast();

            (*bindings::ib_device_dev(raw)).parent = parent;
            (*raw).driver_def = registration.fixed.methods.as_raw();
            (*raw).node_guid = u64::from_ne_bytes(config.node_guid);
            (*raw).phys_port_cnt = config.ports.into();
            (*raw).num_comp_vectors = config.completion_vectors.into();
            (*raw).node_type = match self.roce {
                Some(_) => bindings::RDMA_NODE_IB_CA,
                None => bindings::RDMA_NODE_UNSPECIFIED,
            } as u8;
            bindings::ib_set_device_ops(raw, &*self.ops);
        }
        scope.keep(Ok(registration))?;

        if let Some((_, netdev_event)) = self.roce {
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

        // SAFETY: The device is complete, and the name has just one conversion, for the number. The
        // parent can do DMA, and stays bound until the scope has dropped `Registered`.
        to_result(unsafe { bindings::ib_register_device(raw, name.as_char_ptr(), parent) })?;
        scope.keep(Ok(Registered(device)))
    }
}

/// Owns a device and what its callbacks use.
struct Registration<T> {
    device: Allocated,
    fixed: Pin<KBox<Fixed>>,
    provider: Pin<KBox<T>>,
}

/// Unregisters a device, which destroys its objects and ends all callbacks.
struct Registered(Reference);

impl Drop for Registered {
    fn drop(&mut self) {
        // SAFETY: The device is registered, and stays allocated until the scope drops it, later.
        unsafe {
            fixed(self.0.as_raw()).flusher.watch_removal();
            bindings::ib_unregister_device(self.0.as_raw());
        }
    }
}

/// # Safety
///
/// Only the core may call this, as `get_dev_fw_str` of one of our devices.
unsafe extern "C" fn firmware(device: *mut bindings::ib_device, out: *mut c_char) {
    // SAFETY: The core calls only while the device is registered.
    let version = unsafe { fixed(device) }.firmware.to_bytes();
    let len = version
        .len()
        .min(bindings::IB_FW_VERSION_NAME_MAX as usize - 1);
    // SAFETY: `out` has room for `IB_FW_VERSION_NAME_MAX` bytes.
    unsafe {
        out.copy_from_nonoverlapping(version.as_ptr(), len);
        out.add(len).write(0);
    }
}

/// Never runs. With it, the core refuses a completion counter with [`EOPNOTSUPP`], where it would
/// otherwise say that it does not know the command.
extern "C" fn no_counters(_: *mut bindings::ib_comp_cntr) -> c_int {
    EOPNOTSUPP.to_errno()
}
