// SPDX-License-Identifier: GPL-2.0

//! Memory regions, and the three forms that their page lists take.

use rdma_emu_memory::{Access, GuestMemory, Mapping, PAGE_SIZE, Region, Regions};
use rdma_emu_model::{Refusal, ensure};
use zerocopy::{FromBytes, IntoBytes};

use super::{Commands, Outcome, done, reply};
use crate::abi;
use crate::limits::MAX_MR_PAGES;
use crate::options::PAGE_SIZES;

const ADDRESS: usize = size_of::<u64>();
const TOO_SHORT: &str = "the page list is too short";

fn decode_access(permissions: u8) -> Result<Access, Refusal> {
    let rights = [
        (
            abi::ADMIN_REG_MR_CMD_LOCAL_WRITE_ENABLE_MASK,
            Access::LOCAL_WRITE,
        ),
        (
            abi::ADMIN_REG_MR_CMD_REMOTE_WRITE_ENABLE_MASK,
            Access::REMOTE_WRITE,
        ),
        (
            abi::ADMIN_REG_MR_CMD_REMOTE_READ_ENABLE_MASK,
            Access::REMOTE_READ,
        ),
    ];
    let granted = rights.into_iter().filter(|(bit, _)| permissions & bit != 0);
    let access: Access = granted.map(|(_, right)| right).collect();
    let is_all = access.bits().count_ones() == permissions.count_ones();
    ensure(is_all, "there is no such permission")?;
    Ok(access)
}

/// Fills `list` from a chain of chunks, which hold the addresses of the list's own pages.
fn read_chunks(
    memory: &GuestMemory,
    mut chunk: abi::ControlBuffer,
    list: &mut [u64],
) -> Result<(), Refusal> {
    const PER_PAGE: usize = PAGE_SIZE as usize / ADDRESS;
    let mut parts = list
        .chunks_mut(PER_PAGE * abi::ADDRESSES_PER_CHUNK)
        .peekable();
    while let Some(part) = parts.next() {
        let pages = &mut [0u64; abi::ADDRESSES_PER_CHUNK][..part.len().div_ceil(PER_PAGE)];
        let (start, size) = (u64::from(chunk.address), size_of_val(pages));
        ensure(size <= chunk.length as usize, TOO_SHORT)?;
        memory.read(start, pages.as_mut_bytes())?;
        for (addresses, &page) in part.chunks_mut(PER_PAGE).zip(pages.iter()) {
            memory.read(page, addresses.as_mut_bytes())?;
        }
        if parts.peek().is_some() {
            chunk = memory.read_value(start.saturating_add(size as u64))?;
        }
    }
    Ok(())
}

fn read_page_list(
    memory: &GuestMemory,
    flags: u8,
    command: &abi::RegisterMr,
    list: &mut [u64],
) -> Result<(), Refusal> {
    let inline = command.pbl.as_bytes();
    let (buffer, _) = abi::ControlBuffer::read_from_prefix(inline).unwrap_or_default();
    if flags & abi::ADMIN_AQ_COMMON_DESC_CTRL_DATA_MASK == 0 {
        let addresses = inline
            .get(..size_of_val(list))
            .ok_or(Refusal::Invalid(TOO_SHORT))?;
        list.as_mut_bytes().copy_from_slice(addresses);
    } else if flags & abi::ADMIN_AQ_COMMON_DESC_CTRL_DATA_INDIRECT_MASK == 0 {
        ensure(size_of_val(list) <= buffer.length as usize, TOO_SHORT)?;
        memory.read(buffer.address.into(), list.as_mut_bytes())?;
    } else {
        read_chunks(memory, buffer, list)?;
    }
    Ok(())
}

impl Commands<'_> {
    pub(super) fn register_mr(&mut self, flags: u8, command: abi::RegisterMr) -> Outcome {
        if command.flags & !abi::ADMIN_REG_MR_CMD_PHYS_PAGE_SIZE_SHIFT_MASK != 0 {
            return Err(Refusal::Unsupported("a region of physical addresses"));
        }
        let block = 1u64 << command.flags;
        ensure(block & PAGE_SIZES != 0, "there is no such page size")?;
        let (iova, length) = (u64::from(command.iova), u64::from(command.mr_length));
        let longest = u64::from(MAX_MR_PAGES) * PAGE_SIZE;
        ensure(
            (1..=longest).contains(&length),
            "the region is empty or too long",
        )?;
        let access = decode_access(command.permissions)?;
        let pd = self.objects.pds.get(command.pd.into())?;

        let count = (iova % PAGE_SIZE + length).div_ceil(PAGE_SIZE) as usize;
        let pages = self.objects.budget.allocate(count);
        let mut pages = pages.ok_or(Refusal::Exhausted("registered pages"))?;
        let mut blocks = vec![0; (iova % block + length).div_ceil(block) as usize];
        read_page_list(self.memory, flags, &command, &mut blocks)?;
        let offsets = (iova % block / PAGE_SIZE * PAGE_SIZE..).step_by(PAGE_SIZE as usize);
        for (page, offset) in pages.addresses_mut().iter_mut().zip(offsets) {
            *page = (blocks[(offset / block) as usize] & !(block - 1)) | (offset % block);
        }

        let mapping = Mapping::new(iova, length, access, pages);
        let mapping = mapping.ok_or(Refusal::Invalid("the range or the rights are impossible"))?;
        let key = self
            .srd
            .regions_mut()
            .insert(command.pd.into(), Region::Fixed(mapping));
        let key = key.ok_or(Refusal::Exhausted("MR"))?;
        pd.users += 1;
        reply(abi::RegisteredMr {
            l_key: key,
            r_key: self.srd.regions().remote_key(key),
            // The device has one way to memory, which is interconnect 0.
            validity: abi::ADMIN_REG_MR_RESP_RECV_IC_ID_MASK
                | abi::ADMIN_REG_MR_RESP_RDMA_READ_IC_ID_MASK
                | abi::ADMIN_REG_MR_RESP_RDMA_RECV_IC_ID_MASK,
            ..Default::default()
        })
    }

    pub(super) fn deregister_mr(&mut self, command: abi::DeregisterMr) -> Outcome {
        let handle = Regions::handle(command.l_key);
        self.objects
            .sanitize_live(self.srd, |it, live| it.lose_region(handle, live));
        let pd = self.srd.regions_mut().remove(handle);
        let pd = pd.ok_or(Refusal::Unknown("MR", command.l_key))?;
        self.objects.pds.get(pd)?.users -= 1;
        done()
    }
}
