// SPDX-License-Identifier: GPL-2.0

//! The vfio-user server.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::marker::PhantomData;
use std::os::unix::net::UnixListener;

use vfio_bindings::bindings::vfio::{
    VFIO_IRQ_INFO_EVENTFD, VFIO_IRQ_SET_ACTION_TRIGGER, VFIO_IRQ_SET_DATA_EVENTFD,
    VFIO_PCI_CONFIG_REGION_INDEX, VFIO_PCI_MSIX_IRQ_INDEX, VFIO_PCI_NUM_IRQS, VFIO_PCI_NUM_REGIONS,
    VFIO_REGION_INFO_FLAG_READ, VFIO_REGION_INFO_FLAG_WRITE, vfio_region_info,
};
use vfio_user::{DmaMapFlags, DmaUnmapFlags, Error, IrqInfo, Server, ServerBackend, ServerRegion};

use crate::config::CONFIG_SIZE;
use crate::{Description, Function, Slot};

/// Serves one QEMU, and returns when it disconnects.
///
/// Each request calls `with_slot`, which must run the given action on the slot. It should then
/// let the device work and deliver its interrupts: QEMU gets its reply only afterwards.
pub fn serve<F: Function>(
    listener: UnixListener,
    with_slot: impl FnMut(&mut dyn FnMut(&mut Slot<F>)),
) -> io::Result<()> {
    let (irqs, regions) = (irqs(&F::DESCRIPTION), regions(&F::DESCRIPTION));
    let mut backend = Backend {
        with_slot,
        function: PhantomData,
    };
    let error = match Server::from_owned_fd(listener.into(), true, irqs, regions).run(&mut backend)
    {
        Ok(()) => return Ok(()),
        Err(Error::ReceiveWithFd(errno)) => io::Error::from_raw_os_error(errno.errno()),
        Err(Error::StreamRead(error) | Error::StreamWrite(error)) => error,
        Err(error) => io::Error::other(error),
    };
    match error.kind() {
        ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => Ok(()),
        _ => Err(error),
    }
}

fn irqs(function: &Description) -> Vec<IrqInfo> {
    let irq = |index| IrqInfo {
        index,
        flags: VFIO_IRQ_INFO_EVENTFD,
        count: match index {
            VFIO_PCI_MSIX_IRQ_INDEX => function.msix_vectors.into(),
            _ => 0,
        },
    };
    (0..VFIO_PCI_NUM_IRQS).map(irq).collect()
}

fn regions(function: &Description) -> Vec<ServerRegion> {
    let region = |index| {
        let size = match function.bars.get(index as usize) {
            Some(Some(bar)) => bar.size,
            _ if index == VFIO_PCI_CONFIG_REGION_INDEX => CONFIG_SIZE as u64,
            _ => 0,
        };
        let region_info = vfio_region_info {
            argsz: size_of::<vfio_region_info>() as u32,
            flags: match size {
                0 => 0,
                _ => VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE,
            },
            index,
            size,
            ..Default::default()
        };
        ServerRegion {
            region_info,
            sparse_areas: Vec::new(),
            mmap_fd: None,
        }
    };
    (0..VFIO_PCI_NUM_REGIONS).map(region).collect()
}

/// Returns the BAR if an access is to whole registers of the function's own.
///
/// A guest can make any other access too. As on hardware it has no effect: an error would only
/// let the guest fill QEMU's log.
fn register_bar(function: &Description, region: u32, offset: u64, len: usize) -> Option<usize> {
    let index = region as usize;
    let bar = (*function.bars.get(index)?)?;
    let inside = offset.checked_add(len as u64)? <= bar.size;
    (index != function.msix_bar && inside && offset % 4 == 0 && len % 4 == 0).then_some(index)
}

struct Backend<F, W> {
    with_slot: W,
    function: PhantomData<F>,
}

impl<F: Function, W: FnMut(&mut dyn FnMut(&mut Slot<F>))> ServerBackend for Backend<F, W> {
    fn region_read(&mut self, region: u32, offset: u64, data: &mut [u8]) -> io::Result<()> {
        if region == VFIO_PCI_CONFIG_REGION_INDEX {
            (self.with_slot)(&mut |slot| slot.config.read(offset, data));
        } else if let Some(bar) = register_bar(&F::DESCRIPTION, region, offset, data.len()) {
            for (word, offset) in data.chunks_exact_mut(4).zip((offset..).step_by(4)) {
                (self.with_slot)(&mut |slot| {
                    word.copy_from_slice(&slot.function.read(bar, offset).to_le_bytes());
                });
            }
        }
        Ok(())
    }

    fn region_write(&mut self, region: u32, offset: u64, data: &[u8]) -> io::Result<()> {
        if region == VFIO_PCI_CONFIG_REGION_INDEX {
            (self.with_slot)(&mut |slot| slot.write_config(offset, data));
        } else if let Some(bar) = register_bar(&F::DESCRIPTION, region, offset, data.len()) {
            for (word, offset) in data.chunks_exact(4).zip((offset..).step_by(4)) {
                let value = u32::from_le_bytes([word[0], word[1], word[2], word[3]]);
                if !F::ignores(bar, offset, value) {
                    (self.with_slot)(&mut |slot| {
                        slot.function.write(&mut slot.bus, bar, offset, value);
                    });
                }
            }
        }
        Ok(())
    }

    fn dma_map(
        &mut self,
        flags: DmaMapFlags,
        offset: u64,
        address: u64,
        size: u64,
        mut file: Option<File>,
    ) -> io::Result<()> {
        let range = address..address.saturating_add(size);
        let writable = flags.contains(DmaMapFlags::WRITE);
        let mut result = Ok(());
        // ROMs and RAM that QEMU does not share come with no file, and stay out of reach.
        (self.with_slot)(&mut |slot| match file.take() {
            Some(file) => result = slot.bus.memory.map(range.clone(), file, offset, writable),
            None => slot.bus.memory.unmap(range.clone()),
        });
        result
    }

    fn dma_unmap(&mut self, flags: DmaUnmapFlags, address: u64, size: u64) -> io::Result<()> {
        let range = match flags.contains(DmaUnmapFlags::UNMAP_ALL) {
            true => 0..u64::MAX,
            false => address..address.saturating_add(size),
        };
        (self.with_slot)(&mut |slot| slot.bus.memory.unmap(range.clone()));
        Ok(())
    }

    fn reset(&mut self) -> io::Result<()> {
        (self.with_slot)(&mut Slot::reset);
        Ok(())
    }

    fn set_irqs(
        &mut self,
        index: u32,
        flags: u32,
        start: u32,
        count: u32,
        files: Vec<File>,
    ) -> io::Result<()> {
        let count = match count {
            // No vectors means all of them, and switches them off.
            0 => usize::MAX,
            _ if flags & VFIO_IRQ_SET_DATA_EVENTFD != 0 => count as usize,
            _ => 0,
        };
        if index == VFIO_PCI_MSIX_IRQ_INDEX && flags & VFIO_IRQ_SET_ACTION_TRIGGER != 0 {
            let mut files = files.into_iter();
            (self.with_slot)(&mut |slot| {
                for trigger in slot.triggers.iter_mut().skip(start as usize).take(count) {
                    *trigger = files.next();
                }
            });
        }
        Ok(())
    }
}
