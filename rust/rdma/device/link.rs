// SPDX-License-Identifier: GPL-2.0

//! Software devices that `rdma link add` creates on a net device.
//!
//! Each link gets a faux device to be bound to, so its driver has a [`Scope`] like any other. The
//! scope ends on `rdma link delete`, when the net device goes, and when the module is unloaded.
//!
//! C header: [`include/rdma/rdma_netlink.h`](srctree/include/rdma/rdma_netlink.h)

use super::{
    provider::Provider,
    registration::Unregistered, //
};
use crate::{
    bindings,
    common::object::status,
    support::{
        net::{
            self,
            MacAddress, //
        },
        scope::Scope,
        sync::Sleepable,
        task::{
            Queue,
            Trigger,
            Work, //
        }, //
    }, //
};
use core::marker::PhantomData;
use kernel::{
    device::{
        Bound,
        Device, //
    },
    faux,
    prelude::*,
    str::CString,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        SetOnce, //
    },
    types::Opaque, //
};

/// A driver of software devices. Declare its module with
/// [`module_link_driver!`](crate::module_link_driver).
pub trait Driver: 'static {
    /// What follows `type` in `rdma link add`. It has at most 15 bytes.
    const TYPE: &'static CStr;

    /// Creates the device of `link`: see [`Unregistered::enable_link`].
    ///
    /// The driver's state lives in what it registers with `scope`.
    fn add(scope: &mut Scope<'_>, sleepable: Sleepable, link: &Link<'_>) -> Result;
}

/// Declares a module that holds one [`Driver`]. The arguments are those of `module!`.
///
/// With `alias: ["rdma-link-TYPE"]`, `rdma link add` loads the module.
#[macro_export]
macro_rules! module_link_driver {
    (type: $type:ty, $($field:tt)*) => {
        struct LinkModule {
            _driver: $crate::link::Registration<$type>,
        }

        impl ::kernel::Module for LinkModule {
            fn init(_: &'static ::kernel::ThisModule) -> ::kernel::error::Result<Self> {
                // SAFETY: The module keeps the result until it is unloaded.
                let _driver = unsafe { $crate::link::Registration::new() }?;
                Ok(Self { _driver })
            }
        }

        ::kernel::prelude::module! { type: LinkModule, $($field)* }
    };
}

/// What a user has asked for.
pub struct Link<'a> {
    name: &'a CStr,
    mac: MacAddress,
    watch: Arc<Watch>,
}

impl Link<'_> {
    /// Returns the name for the device.
    pub fn name(&self) -> &CStr {
        self.name
    }

    /// Returns the net device, for [`port_of`](super::roce::Operations::port_of) to know it by.
    pub fn netdev(&self) -> net::Id {
        self.watch.netdev
    }

    /// Returns the GUID that goes with the address that the net device has now.
    pub fn node_guid(&self) -> [u8; 8] {
        let [a, b, c, d, e, f] = self.mac;
        [a ^ 2, b, c, 0xff, 0xfe, d, e, f]
    }
}

impl<T: Provider> Unregistered<T> {
    /// Makes this the [software](Self::enable_software) device of `link`, which
    /// `rdma link delete` can remove.
    pub fn enable_link(&mut self, link: &Link<'_>) {
        self.enable_software();
        self.link = Some(link.watch.clone());
    }
}

/// What the callbacks that end a link share. They hold locks that its scope needs in order to end,
/// so they leave that to a work item.
pub(super) struct Watch {
    netdev: net::Id,
    /// There once the net device has been seen among the registered ones.
    mac: SetOnce<MacAddress>,
    ended: Atomic<bool>,
    reaper: Arc<Trigger>,
}

impl Watch {
    pub(super) fn end(&self) {
        self.ended.store(true, Relaxed);
        self.reaper.schedule();
    }

    fn follow(&self, netdev: &net::Device, event: net::Event) {
        match event {
            _ if netdev.id() != self.netdev => {}
            net::Event::Register => drop(self.mac.populate(netdev.mac_address())),
            net::Event::Unregister => self.end(),
            _ => {}
        }
    }
}

/// A link and its device, in the order in which they must be dropped.
struct Added {
    kind: &'static CStr,
    watch: Arc<Watch>,
    /// It borrows from `_faux`, and no driver has seen this lifetime.
    scope: Scope<'static>,
    _faux: faux::Registration,
}

struct Links {
    added: KVec<Added>,
    /// There while the module has its [`Reaper`].
    reaper: Option<Arc<Trigger>>,
}

kernel::sync::global_lock! {
    /// The links of all drivers, as the core tells `newlink` nothing of its driver. A link is
    /// dropped with this locked, so that a driver that leaves waits for that.
    // SAFETY: `Reaper::new` calls `init` before any driver can start.
    unsafe(uninit) static LINKS: Mutex<Links> = Links { added: KVec::new(), reaper: None };
}

/// Drops the links that have ended.
pub(crate) struct Reaper {
    _work: Work<'static>,
}

impl Reaper {
    /// # Safety
    ///
    /// Only the module's initialisation may call this, once, and the module must keep the result.
    pub(crate) unsafe fn new() -> Result<Self> {
        // SAFETY: This is the only call, and comes before any use.
        unsafe { LINKS.init() };
        let reap = |_, _: &Trigger| {
            LINKS
                .lock()
                .added
                .retain(|it| !it.watch.ended.load(Relaxed))
        };
        // SAFETY: The handler borrows nothing, and the module drops the item as it is unloaded.
        let work = unsafe { Work::new(Queue::long(), lock_class!(c"rdma::link::Reaper"), reap) }?;
        LINKS.lock().reaper = Some(work.clone());
        Ok(Self { _work: work })
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        let mut links = LINKS.lock();
        (links.added, links.reaper) = (KVec::new(), None);
    }
}

fn add<T: Driver>(name: &CStr, netdev: net::Id) -> Result {
    static COUNT: Atomic<u64> = Atomic::new(0);

    let watch = Watch {
        netdev,
        mac: SetOnce::new(),
        ended: Atomic::new(false),
        reaper: LINKS.lock().reaper.clone().ok_or(ENODEV)?,
    };
    let watch = Arc::new(watch, GFP_KERNEL)?;
    let faux_name = CString::try_from_fmt(fmt!("{}.{}", T::TYPE, COUNT.fetch_add(1, Relaxed)))?;
    let faux = faux::Registration::new(&faux_name, None)?;
    let dev: *const Device<Bound> = AsRef::<faux::Device<Bound>>::as_ref(&faux).as_ref();
    let mut added = Added {
        kind: T::TYPE,
        watch: watch.clone(),
        // SAFETY: The device stays in place and bound until `faux` is dropped, which is after the
        // scope. `Driver::add` works for any lifetime, so it cannot keep a borrow anywhere else.
        scope: unsafe { Scope::new(&*dev, &*dev) },
        _faux: faux,
    };

    let follower = watch.clone();
    // SAFETY: The handler borrows nothing.
    let notifier = unsafe { net::Notifier::new(move |it, event| follower.follow(it, event)) };
    added.scope.keep(notifier)?;
    let mac = *watch.mac.as_ref().ok_or(ENODEV)?;
    let link = Link { name, mac, watch };
    T::add(&mut added.scope, Sleepable::claim(), &link)?;

    LINKS.lock().added.push(added, GFP_KERNEL)?;
    // It may have ended before it was on the list.
    link.watch.reaper.schedule();
    Ok(())
}

/// # Safety
///
/// Only the core may call this, as `newlink` of a [`Registration`].
unsafe extern "C" fn new_link<T: Driver>(
    name: *const c_char,
    netdev: *mut bindings::net_device,
) -> c_int {
    // SAFETY: The core passes a C string, which lasts for the call.
    let name = unsafe { CStr::from_char_ptr(name) };
    status(|| add::<T>(name, net::Id::of(netdev)))
}

/// Offers a [`Driver`] to the core, for [`module_link_driver!`](crate::module_link_driver).
///
/// # Invariants
///
/// `ops` is registered.
#[doc(hidden)]
pub struct Registration<T: Driver> {
    ops: KBox<Opaque<bindings::rdma_link_ops>>,
    _driver: PhantomData<fn(T) -> T>,
}

// SAFETY: Any thread can unregister the operations.
unsafe impl<T: Driver> Send for Registration<T> {}

// SAFETY: A shared reference gives access to nothing.
unsafe impl<T: Driver> Sync for Registration<T> {}

impl<T: Driver> Registration<T> {
    /// A type that another driver has gives [`EEXIST`].
    ///
    /// # Safety
    ///
    /// The result must be dropped before the module of `T` is unloaded.
    pub unsafe fn new() -> Result<Self> {
        const { assert!(T::TYPE.count_bytes() < bindings::IFNAMSIZ as usize) };
        let ops = bindings::rdma_link_ops {
            type_: T::TYPE.as_char_ptr(),
            newlink: Some(new_link::<T>),
            ..Default::default()
        };
        let ops = KBox::new(Opaque::new(ops), GFP_KERNEL)?;
        // SAFETY: The operations stay in place until they are unregistered.
        if !unsafe { bindings::rdma_link_try_register(ops.get()) } {
            return Err(EEXIST);
        }
        // INVARIANT: They were just registered.
        Ok(Self {
            ops,
            _driver: PhantomData,
        })
    }
}

impl<T: Driver> Drop for Registration<T> {
    fn drop(&mut self) {
        // SAFETY: The operations are registered. This waits for a link that is being added.
        unsafe { bindings::rdma_link_unregister(self.ops.get()) };
        LINKS.lock().added.retain(|it| it.kind != T::TYPE);
    }
}
