// SPDX-License-Identifier: GPL-2.0

//! PCI drivers whose registrations belong to a [`Scope`].
//!
//! C header: [`include/linux/pci.h`](srctree/include/linux/pci.h)

use super::{
    scope::Scope,
    sync::Sleepable, //
};
use crate::bindings;
use core::{
    marker::PhantomData,
    ptr::NonNull, //
};
use kernel::{
    device::{
        Bound,
        Core,
        CoreInternal, //
    },
    dma::{
        Device as _,
        DmaMask, //
    },
    driver,
    error::to_result,
    io::Io,
    irq,
    page::PAGE_SIZE,
    pci,
    prelude::*,
    sync::Arc,
    types::Opaque, //
};

/// A PCI driver. Declare its module with [`module_pci_driver!`](crate::module_pci_driver).
///
/// # Examples
///
/// ```
/// use kernel::{device::Bound, dma::DmaMask, irq, pci, prelude::*};
/// use rdma::support::{self, pci::Vectors, scope::Scope, sync::Sleepable};
///
/// struct Interrupt<'bound>(pci::Bar<'bound, 4>);
///
/// impl irq::Handler for Interrupt<'_> {
///     fn handle(&self) -> irq::IrqReturn {
///         irq::IrqReturn::Handled
///     }
/// }
///
/// kernel::pci_device_table!(IDS, (), [(pci::DeviceId::from_id(pci::Vendor::REDHAT, 5), ())]);
///
/// struct Example;
///
/// impl support::pci::Driver for Example {
///     type IdInfo = ();
///     const ID_TABLE: pci::IdTable<()> = &IDS;
///
///     fn dma_mask(_: Sleepable, _: &pci::Device<Bound>) -> Result<DmaMask> {
///         Ok(DmaMask::new::<64>())
///     }
///
///     fn probe<'bound>(
///         scope: &mut Scope<'bound>,
///         _: Sleepable,
///         pdev: &'bound pci::Device<Bound>,
///         _: Option<&'bound ()>,
///     ) -> Result {
///         let bar = pdev.iomap_region_sized(0, c"example")?;
///         Vectors::msix(pdev, 1, 1)?.request(scope, 0, c"example", Interrupt(bar))
///     }
/// }
/// ```
pub trait Driver: 'static {
    /// What the ID table says about each device.
    type IdInfo: 'static;

    /// The devices that the driver serves.
    const ID_TABLE: pci::IdTable<Self::IdInfo>;

    /// Returns the addresses that `pdev` can reach.
    ///
    /// This comes before the probe, and can ask the device: it is enabled, and does DMA below 4
    /// GiB.
    fn dma_mask(sleepable: Sleepable, pdev: &pci::Device<Bound>) -> Result<DmaMask>;

    /// Binds the driver to `pdev`, which is enabled and a bus master until `scope` ends.
    ///
    /// The driver's state lives in what it registers with `scope`.
    fn probe<'bound>(
        scope: &mut Scope<'bound>,
        sleepable: Sleepable,
        pdev: &'bound pci::Device<Bound>,
        info: Option<&'bound Self::IdInfo>,
    ) -> Result;
}

/// Declares a module that holds one [`Driver`]. The arguments are those of `module!`.
#[macro_export]
macro_rules! module_pci_driver {
    ($($field:tt)*) => {
        ::kernel::module_driver!(<T>, $crate::support::pci::Adapter<T>, { $($field)* });
    };
}

/// Private, so that only the PCI core can call `probe` and own the scope that it returns.
struct Scoped<T>(PhantomData<T>);

impl<T: Driver> pci::Driver for Scoped<T> {
    type IdInfo = T::IdInfo;
    type Data<'bound> = Scope<'bound>;

    const ID_TABLE: pci::IdTable<T::IdInfo> = T::ID_TABLE;

    fn probe<'bound>(
        pdev: &'bound pci::Device<Core<'_>>,
        info: Option<&'bound T::IdInfo>,
    ) -> impl PinInit<Scope<'bound>, Error> + 'bound {
        let bound: &'bound pci::Device<Bound> = pdev;
        // SAFETY: The scope is dropped on failure, or becomes the driver's private data, which the
        // driver core drops while it unbinds the device. `T` only borrows it.
        let mut scope = unsafe { Scope::new(bound.as_ref(), bound.as_ref()) };

        pdev.enable_device_mem()?;
        scope.keep(Ok(Enabled(bound)))?;
        // SAFETY: The driver has not seen the device yet, so nothing allocates or maps for it.
        unsafe {
            pdev.dma_set_mask_and_coherent(DmaMask::new::<32>())?;
            pdev.dma_set_max_seg_size(u32::MAX);
        }
        pdev.set_master();
        let mask = T::dma_mask(Sleepable::claim(), bound)?;
        // SAFETY: Allocating and mapping take a bound device, and the driver's borrow has ended.
        unsafe { pdev.dma_set_mask_and_coherent(mask) }?;

        T::probe(&mut scope, Sleepable::claim(), bound, info)?;
        Ok(scope)
    }
}

/// Registers a [`Driver`] with the PCI core, for [`module_pci_driver!`](crate::module_pci_driver).
#[doc(hidden)]
pub struct Adapter<T>(PhantomData<T>);

// SAFETY: The layout is that of the adapter to which `RegistrationOps` delegates.
unsafe impl<T: Driver> driver::DriverLayout for Adapter<T> {
    type DriverType = bindings::pci_driver;
    type DriverData<'bound> = Scope<'bound>;

    const DEVICE_DRIVER_OFFSET: usize = pci::Adapter::<Scoped<T>>::DEVICE_DRIVER_OFFSET;
}

// SAFETY: Both functions delegate to one implementation of this trait.
unsafe impl<T: Driver> driver::RegistrationOps for Adapter<T> {
    unsafe fn register(
        pdrv: &Opaque<bindings::pci_driver>,
        name: &'static CStr,
        module: &'static ThisModule,
    ) -> Result {
        // SAFETY: The driver is being initialised, and the caller meets the same requirements.
        unsafe {
            (*pdrv.get()).shutdown = Some(shut_down);
            pci::Adapter::<Scoped<T>>::register(pdrv, name, module)
        }
    }

    unsafe fn unregister(pdrv: &Opaque<bindings::pci_driver>) {
        // SAFETY: The caller meets the same requirements.
        unsafe { pci::Adapter::<Scoped<T>>::unregister(pdrv) }
    }
}

/// # Safety
///
/// Only the PCI core may call this, as `shutdown` of the driver of an [`Adapter`].
unsafe extern "C" fn shut_down(pdev: *mut bindings::pci_dev) {
    // SAFETY: The core calls with the device's lock held, and only after a probe that succeeded.
    // That has left a scope as the driver's data, which nothing else uses without that lock.
    let scope = unsafe {
        let pdev = &*pdev.cast::<pci::Device<CoreInternal<'_>>>();
        pdev.as_ref().drvdata_borrow::<Scope<'_>>()
    };
    scope.shut_down(Sleepable::claim());
}

fn raw_pci_device(pdev: &pci::Device) -> *mut bindings::pci_dev {
    // CAST: `pci::Device` is a transparent wrapper of an `Opaque<struct pci_dev>`.
    NonNull::from(pdev).as_ptr().cast()
}

/// Undoes one `enable_device_mem`, which also ends bus mastering.
struct Enabled<'bound>(&'bound pci::Device<Bound>);

impl Drop for Enabled<'_> {
    fn drop(&mut self) {
        // SAFETY: The device is valid, and was enabled once for this value.
        unsafe { bindings::pci_disable_device(raw_pci_device(self.0)) }
    }
}

/// Takes DMA away from a device that cannot be trusted to stop. This does not sleep.
///
/// The next probe gives it back, and so does a resume of the system: the PCI core's own record of
/// it cannot be changed without the device's lock.
pub fn stop_dma(pdev: &pci::Device<Bound>) {
    const COMMAND: usize = bindings::PCI_COMMAND as usize;

    let config = pdev.config_space();
    config.write16(
        config.read16(COMMAND) & !(bindings::PCI_COMMAND_MASTER as u16),
        COMMAND,
    );
}

/// Undoes one `pci_request_region`.
struct Reserved<'bound>(&'bound pci::Device<Bound>, c_int);

impl Drop for Reserved<'_> {
    fn drop(&mut self) {
        // SAFETY: The device is valid, and the BAR was requested once for this value.
        unsafe { bindings::pci_release_region(raw_pci_device(self.0), self.1) }
    }
}

/// Claims the memory BAR `bar` until `scope` ends, and returns its size.
///
/// This is for a BAR that only processes map: a mapping in the kernel would fix how it is cached.
pub fn reserve<'bound>(
    scope: &mut Scope<'bound>,
    pdev: &'bound pci::Device<Bound>,
    bar: u32,
    name: &'static CStr,
) -> Result<u64> {
    let (_, size) = memory_bar(pdev, bar)?;
    let bar = bar.try_into()?;
    // SAFETY: The device is valid and has the BAR. The scope releases it while `name` still exists.
    to_result(unsafe {
        bindings::pci_request_region(raw_pci_device(pdev), bar, name.as_char_ptr())
    })?;
    scope.keep(Ok(Reserved(pdev, bar)))?;
    Ok(size)
}

/// A device's MSI-X vectors. They are freed with the last handler.
pub struct Vectors<'bound>(Arc<pci::IrqVectorRegistration<'bound>>);

/// A handler and the vectors that it borrows, in the order in which they must be dropped.
#[pin_data]
struct Interrupt<'bound, H: irq::Handler> {
    #[pin]
    registration: irq::Registration<'bound, H>,
    vectors: Arc<pci::IrqVectorRegistration<'bound>>,
}

impl<'bound> Vectors<'bound> {
    /// Allocates at least `min` and at most `max` vectors.
    pub fn msix(pdev: &'bound pci::Device<Bound>, min: u32, max: u32) -> Result<Self> {
        let msix = pci::IrqTypes::default().with(pci::IrqType::MsiX);
        Ok(Self(Arc::new(
            pdev.alloc_irq_vectors(min, max, msix)?,
            GFP_KERNEL,
        )?))
    }

    /// Returns how many vectors there are.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Has `handler` serve the vector `index`, in hard interrupt context, until `scope` ends.
    pub fn request<H: irq::Handler + Send + 'bound>(
        &self,
        scope: &mut Scope<'bound>,
        index: usize,
        name: &'static CStr,
        handler: H,
    ) -> Result {
        // SAFETY: The borrow is used only by `registration` below, and `Interrupt` keeps the `Arc`
        // until that is dropped.
        let vectors = unsafe { &*Arc::as_ptr(&self.0) };
        let request = vectors.index(index)?.into();
        // SAFETY: The scope drops the registration, by its invariant.
        let registration =
            unsafe { irq::Registration::new(request, irq::Flags::TRIGGER_NONE, name, Ok(handler)) };
        scope.keep(try_pin_init!(Interrupt {
            registration <- registration,
            vectors: self.0.clone(),
        }))
    }
}

/// Where a function is on the PCI buses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// The domain.
    pub domain: i32,
    /// The bus in that domain.
    pub bus: u8,
    /// The slot on that bus.
    pub slot: u8,
    /// The function in that slot.
    pub function: u8,
}

impl Address {
    /// Returns the address of `pdev`.
    pub fn of(pdev: &pci::Device) -> Self {
        let [bus, devfn] = pdev.dev_id().to_be_bytes();
        Self {
            // SAFETY: `pdev` is valid, and holds a reference to its bus.
            domain: unsafe { bindings::pci_domain_nr((*raw_pci_device(pdev)).bus) },
            bus,
            slot: devfn >> 3,
            function: devfn & 7,
        }
    }
}

/// Returns the PCI device that `dev` is, if it is one.
pub(crate) fn from_device(dev: &kernel::device::Device) -> Option<&pci::Device> {
    dev.try_into().ok()
}

/// Returns the physical address and the size of `bar`, if that is a memory BAR with an address.
#[allow(clippy::useless_conversion)] // `resource_size_t` has 32 bits on some machines.
fn memory_bar(pdev: &pci::Device, bar: u32) -> Result<(u64, u64)> {
    // The resources after these are a ROM, or belong to other functions.
    if bar >= bindings::PCI_STD_NUM_BARS {
        return Err(EINVAL);
    }
    let range = (
        pdev.resource_start(bar)?.into(),
        pdev.resource_len(bar)?.into(),
    );
    // SAFETY: `pdev` is valid, and `resource_start` accepted the index.
    let flags = unsafe { bindings::pci_resource_flags(raw_pci_device(pdev), bar.try_into()?) };

    let wanted = bindings::IORESOURCE_MEM as c_ulong;
    let assigned = flags & (wanted | bindings::IORESOURCE_UNSET as c_ulong) == wanted;
    assigned.then_some(range).ok_or(EINVAL)
}

/// Returns the physical address of `len` bytes at `offset` in the memory BAR `bar`.
///
/// The range must be whole pages, so that a mapping of it holds nothing else.
pub(crate) fn bar_pages(pdev: &pci::Device, bar: u32, offset: u64, len: u64) -> Result<u64> {
    let (start, size) = memory_bar(pdev, bar)?;
    let inside = offset.checked_add(len).is_some_and(|end| end <= size);
    if !inside || (start | offset | len) % PAGE_SIZE as u64 != 0 {
        return Err(EINVAL);
    }
    Ok(start + offset)
}
