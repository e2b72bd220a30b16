// SPDX-License-Identifier: GPL-2.0

//! The vfio-user server.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixListener;

use log::warn;
use rustix::io::Errno;
use zerocopy::IntoBytes;

use crate::config::CONFIG_SIZE;
use crate::protocol::*;
use crate::{Description, Function, Slot};

// These are VFIO's, from `linux/vfio.h`.
const DEVICE_RESETTABLE_PCI: u32 = 0b11;
const REGIONS: u32 = 9;
const CONFIG_REGION: u32 = 7;
const REGION_READ_WRITE: u32 = 0b11;
const REGION_MMAP: u32 = 1 << 2;
const IRQ_KINDS: u32 = 5;
const IRQ_MSIX: u32 = 2;
const IRQ_HAS_EVENTFD: u32 = 1 << 0;
const IRQ_DATA_EVENTFD: u32 = 1 << 2;
const IRQ_ACTION_TRIGGER: u32 = 1 << 5;
const DMA_WRITE: u32 = 1 << 1;

enum Socket {
    Listening(UnixListener),
    Connected(Connection),
}

/// Serves one QEMU.
pub struct Server(Socket);

impl Server {
    /// Returns a server for the first client of `listener`.
    pub fn new(listener: UnixListener) -> Self {
        Self(Socket::Listening(listener))
    }

    /// Takes in a bounded number of requests, and returns `false` once QEMU has disconnected. It
    /// blocks unless the server's file is readable.
    ///
    /// Each request calls `with_slot`, which must run the given action on the slot. It should then
    /// let the device work and deliver its interrupts: QEMU gets its reply only afterwards.
    pub fn serve<F: Function>(
        &mut self,
        with_slot: impl FnMut(&mut dyn FnMut(&mut Slot<F>)),
    ) -> io::Result<bool> {
        let connection = match &mut self.0 {
            Socket::Connected(connection) => connection,
            Socket::Listening(listener) => {
                // A second QEMU is refused from now on, where it would otherwise wait for ever.
                self.0 = Socket::Connected(Connection::new(listener.accept()?.0));
                return Ok(true);
            }
        };
        let mut handler = Handler {
            with_slot,
            function: PhantomData,
        };
        let answered = connection.answer_requests(|request| handler.handle(request));
        answered.or_else(|error| match error.kind() {
            ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => Ok(false),
            _ => Err(error),
        })
    }
}

impl AsFd for Server {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match &self.0 {
            Socket::Listening(listener) => listener.as_fd(),
            Socket::Connected(connection) => connection.stream.as_fd(),
        }
    }
}

fn version(mut request: Request<'_>) -> Result<Vec<u8>, Errno> {
    if request.take::<Version>()?.major != 0 {
        return Err(Errno::NOTSUP);
    }
    // With `write_multiple`, QEMU packs posted writes together once it has a backlog of them.
    let capabilities = format!(
        "{{\"capabilities\":{{\"max_msg_fds\":{MAX_FILES},\"max_data_xfer_size\":{MAX_ACCESS},\
         \"write_multiple\":true}}}}\0"
    );
    Ok([
        Version { major: 0, minor: 0 }.as_bytes(),
        capabilities.as_bytes(),
    ]
    .concat())
}

fn region_info(function: &Description, index: u32) -> RegionInfo {
    let size = match function.bars.get(index as usize) {
        Some(Some(bar)) => bar.size,
        _ if index == CONFIG_REGION => CONFIG_SIZE as u64,
        _ => 0,
    };
    RegionInfo {
        argsz: size_of::<RegionInfo>() as u32,
        flags: if size == 0 { 0 } else { REGION_READ_WRITE },
        index,
        cap_offset: 0,
        size,
        offset: 0,
    }
}

/// Returns the BAR if an access is to whole registers of the function's own.
///
/// A guest can make any other access too. As on hardware it has no effect: an error would only
/// let the guest fill QEMU's log.
fn register_bar(
    function: &Description,
    RegionAccess {
        offset,
        region,
        count,
    }: RegionAccess,
) -> Option<usize> {
    let index = region as usize;
    let bar = (*function.bars.get(index)?)?;
    let inside = offset.checked_add(count.into())? <= bar.size;
    (index != function.msix_bar && inside && offset % 4 == 0 && count % 4 == 0).then_some(index)
}

struct Handler<F, W> {
    with_slot: W,
    function: PhantomData<F>,
}

impl<F: Function, W: FnMut(&mut dyn FnMut(&mut Slot<F>))> Handler<F, W> {
    fn handle(&mut self, mut request: Request<'_>) -> Result<Reply, Errno> {
        let body = match request.command {
            VERSION => version(request)?,
            DEVICE_GET_INFO => {
                let argsz = size_of::<DeviceInfo>() as u32;
                DeviceInfo {
                    argsz,
                    flags: DEVICE_RESETTABLE_PCI,
                    regions: REGIONS,
                    irqs: IRQ_KINDS,
                }
                .as_bytes()
                .to_vec()
            }
            DEVICE_GET_REGION_INFO => {
                return self.describe_region(request.take::<RegionInfo>()?.index);
            }
            DEVICE_GET_IRQ_INFO => {
                let info: IrqInfo = request.take()?;
                let count = if info.index == IRQ_MSIX {
                    F::DESCRIPTION.msix_vectors.into()
                } else {
                    0
                };
                IrqInfo {
                    flags: IRQ_HAS_EVENTFD,
                    count,
                    ..info
                }
                .as_bytes()
                .to_vec()
            }
            DEVICE_SET_IRQS => {
                self.set_irqs(request.take()?, request.files);
                Vec::new()
            }
            DEVICE_RESET => {
                (self.with_slot)(&mut Slot::reset);
                Vec::new()
            }
            DMA_MAP => {
                self.map(request.take()?, request.files.pop())?;
                Vec::new()
            }
            DMA_UNMAP => {
                let unmap: DmaUnmap = request.take()?;
                let range = match unmap {
                    // "Unmap all" comes with no size.
                    DmaUnmap {
                        size: 0,
                        flags: 1..,
                        ..
                    } => 0..u64::MAX,
                    _ => unmap.address..unmap.address.saturating_add(unmap.size),
                };
                (self.with_slot)(&mut |slot| slot.bus.memory.unmap(range.clone()));
                unmap.as_bytes().to_vec()
            }
            REGION_READ => self.read(request.take()?)?,
            REGION_WRITE => {
                let access = request.take()?;
                self.write(access, request.body)?;
                access.as_bytes().to_vec()
            }
            REGION_WRITE_MULTI => {
                let count: u64 = request.take()?;
                for _ in 0..count {
                    let OneWrite { access, data } = request.take()?;
                    self.write(access, &data)?;
                }
                count.as_bytes().to_vec()
            }
            _ => return Err(Errno::NOTSUP),
        };
        Ok(Reply { body, file: None })
    }

    fn describe_region(&mut self, index: u32) -> Result<Reply, Errno> {
        let (mut info, mut file) = (region_info(&F::DESCRIPTION, index), None);
        (self.with_slot)(&mut |slot| {
            file = slot.function.memory(index as usize).map(File::try_clone);
        });
        let file = file.transpose().map_err(|_| Errno::MFILE)?;
        if file.is_some() {
            info.flags |= REGION_MMAP;
        }
        let body = info.as_bytes().to_vec();
        Ok(Reply { body, file })
    }

    fn read(&mut self, access: RegionAccess) -> Result<Vec<u8>, Errno> {
        if access.count > MAX_ACCESS {
            return Err(Errno::INVAL);
        }
        let mut data = vec![0; access.count as usize];
        if access.region == CONFIG_REGION {
            (self.with_slot)(&mut |slot| slot.config.read(access.offset, &mut data));
        } else if let Some(bar) = register_bar(&F::DESCRIPTION, access) {
            for (word, offset) in data.chunks_exact_mut(4).zip((access.offset..).step_by(4)) {
                (self.with_slot)(&mut |slot| {
                    word.copy_from_slice(&slot.function.read(bar, offset).to_le_bytes());
                });
            }
        }
        Ok([access.as_bytes(), &data].concat())
    }

    fn write(&mut self, access: RegionAccess, data: &[u8]) -> Result<(), Errno> {
        let data = data.get(..access.count as usize).ok_or(Errno::INVAL)?;
        if access.region == CONFIG_REGION {
            (self.with_slot)(&mut |slot| slot.write_config(access.offset, data));
        } else if let Some(bar) = register_bar(&F::DESCRIPTION, access) {
            for (word, offset) in data.chunks_exact(4).zip((access.offset..).step_by(4)) {
                let value = u32::from_le_bytes([word[0], word[1], word[2], word[3]]);
                if !F::ignores(bar, offset, value) {
                    (self.with_slot)(&mut |slot| {
                        slot.function.write(&mut slot.bus, bar, offset, value)
                    });
                }
            }
        }
        Ok(())
    }

    fn map(&mut self, map: DmaMap, mut file: Option<File>) -> Result<(), Errno> {
        let range = map.address..map.address.saturating_add(map.size);
        let writable = map.flags & DMA_WRITE != 0;
        let mut result = Ok(());
        // ROMs and RAM that QEMU does not share come with no file, and stay out of reach.
        (self.with_slot)(&mut |slot| match file.take() {
            Some(file) => {
                result = slot
                    .bus
                    .memory
                    .map(range.clone(), file, map.offset, writable)
            }
            None => slot.bus.memory.unmap(range.clone()),
        });
        result.map_err(|error| {
            warn!("cannot map guest memory at {range:#x?}: {error}");
            Errno::INVAL
        })
    }

    fn set_irqs(&mut self, set: SetIrqs, files: Vec<File>) {
        let count = match set.count {
            // No vectors means all of them, and switches them off.
            0 => usize::MAX,
            count if set.flags & IRQ_DATA_EVENTFD != 0 => count as usize,
            _ => 0,
        };
        if set.index == IRQ_MSIX && set.flags & IRQ_ACTION_TRIGGER != 0 {
            let mut files = files.into_iter();
            (self.with_slot)(&mut |slot| {
                for trigger in slot
                    .triggers
                    .iter_mut()
                    .skip(set.start as usize)
                    .take(count)
                {
                    *trigger = files.next();
                }
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Bar, Bus};

    /// Records its writes, and ignores those of 0.
    struct Recorder(Vec<(u64, u32)>);

    impl Function for Recorder {
        const DESCRIPTION: Description = Description {
            vendor: 1,
            device: 1,
            subsystem: 1,
            revision: 1,
            class: 0,
            bars: [Some(Bar {
                size: 16,
                is_64_bit: false,
            }); 6],
            msix_bar: 0,
            msix_vectors: 1,
        };

        fn read(&mut self, _: usize, _: u64) -> u32 {
            0
        }

        fn write(&mut self, _: &mut Bus, _: usize, offset: u64, value: u32) {
            self.0.push((offset, value));
        }

        fn reset(&mut self) {}

        fn ignores(_: usize, _: u64, value: u32) -> bool {
            value == 0
        }
    }

    #[test]
    fn packed_writes_reach_whole_registers_in_order() {
        let writes = [
            (1, 8, 4, 1),
            (1, 0, 4, 0),
            (1, 2, 4, 9),
            (1, 0, 2, 9),
            (1, 12, 8, 9),
            (0, 0, 4, 9),
            (1, 0, 8, 0x3_0000_0002u64),
        ];
        let writes = writes.map(|(region, offset, count, value)| OneWrite {
            access: RegionAccess {
                offset,
                region,
                count,
            },
            data: value.to_le_bytes(),
        });
        let mut slot = Slot::new(Recorder(Vec::new()), Default::default());
        let mut handler = Handler {
            with_slot: |action: &mut dyn FnMut(&mut Slot<Recorder>)| action(&mut slot),
            function: PhantomData,
        };
        // The count promises more than the message holds.
        let body = &[u64::MAX.as_bytes(), writes.as_bytes()].concat();
        let result = handler.handle(Request {
            command: REGION_WRITE_MULTI,
            body,
            files: Vec::new(),
        });
        assert_eq!(result.err(), Some(Errno::INVAL));
        assert_eq!(slot.function.0, [(8, 1), (0, 2), (4, 3)]);
    }
}
