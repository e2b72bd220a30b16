// SPDX-License-Identifier: GPL-2.0

//! Work queue entries, turned into the transport's requests.

use rdma_emu_memory::{
    Access, DmaFault, GuestMemory, Mapping, PAGE_SIZE, PageBudget, Segment, Window,
};
use rdma_emu_model::report_unsupported;
use rdma_emu_sanitizer::Mark;
use rdma_emu_transport::wire::{Atomic, Extra, Flush, Mac, Service};
use rdma_emu_transport::{
    Datagram, Inline, Operation, Path, ReceiveRequest, Segments, SendRequest, Status, total_length,
};
use zerocopy::{FromBytes, IntoBytes};

use crate::Features;
use crate::abi;
use crate::objects::{Qp, Sends};
use crate::refusal::{Refusal, ensure};
use crate::ring::{PageDirectory, WorkRing};

/// Converts a region's access flags. Those that only permit something more, such as relaxed
/// ordering, are ignored.
pub(crate) fn region_access(flags: u32) -> Result<Access, Refusal> {
    match flags & (abi::ZERO_BASED | abi::ACCESS_ON_DEMAND | abi::ACCESS_FLUSH_PERSISTENT) {
        0 => Ok(Access::from_bits_truncate(flags)),
        _ => Err(Refusal::Unsupported(
            "a zero-based, on-demand or persistent region",
        )),
    }
}

/// Maps all pages of `directory`.
pub(crate) fn mapping(
    directory: &PageDirectory<'_>,
    iova: u64,
    length: u64,
    flags: u32,
) -> Result<Mapping, Refusal> {
    let (access, pages) = (
        region_access(flags)?,
        directory.read(0..directory.len.into())?,
    );
    Mapping::new(iova, length, access, pages).ok_or(Refusal::Invalid(
        "the region wraps, outgrows its pages, or has remote writes without local ones",
    ))
}

/// Reads the list after a `Header` at `entry`, unless it is longer than the ring allows.
fn segments<Header>(
    memory: &GuestMemory,
    ring: &WorkRing,
    entry: u64,
    count: u32,
) -> Result<Option<Segments>, DmaFault> {
    if count > ring.max_sge() {
        return Ok(None);
    }
    let read = |index| {
        let offset = size_of::<Header>() + index * size_of::<abi::Sge>();
        let sge: abi::Sge = memory.read_value(entry + offset as u64)?;
        Ok(Segment {
            address: sge.addr,
            length: sge.length,
            key: sge.lkey,
        })
    };
    (0..count as usize)
        .map(read)
        .collect::<Result<_, _>>()
        .map(Some)
}

/// Takes a provider's mark out of the two words of a request that have it.
fn take_mark(ring: &WorkRing, words: [&mut u32; 2]) -> Mark {
    if !ring.is_marked {
        return Mark::default();
    }
    let [stack, polled] = words.map(|word| {
        let mark = (*word >> abi::WQE_MARK_SHIFT) as u16;
        *word &= (1 << abi::WQE_MARK_SHIFT) - 1;
        mark
    });
    Mark {
        stack,
        polled: (stack != 0).then_some(polled),
        address_handle: None,
    }
}

/// Reads the receive request at `entry` of `ring`.
pub(crate) fn read_receive(
    memory: &GuestMemory,
    ring: &WorkRing,
    entry: u64,
    pd: u32,
) -> Result<(ReceiveRequest, Mark), Refusal> {
    let mut wqe: abi::ReceiveWqe = memory.read_value(entry)?;
    let mark = take_mark(ring, [&mut wqe.num_sge, &mut wqe.total_len]);
    let segments = segments::<abi::ReceiveWqe>(memory, ring, entry, wqe.num_sge)?;
    Ok((
        ReceiveRequest {
            id: wqe.wr_id,
            pd,
            segments,
        },
        mark,
    ))
}

/// Takes a receive request, and gives its entry back to the guest at once.
pub(crate) fn take_receive(
    memory: &GuestMemory,
    ring: &mut WorkRing,
    pd: u32,
) -> Result<Option<ReceiveRequest>, Refusal> {
    let Some(entry) = ring.take(memory)? else {
        return Ok(None);
    };
    let (request, _) = read_receive(memory, ring, entry, pd)?;
    ring.release(memory)?;
    Ok(Some(request))
}

/// Reads a send WQE's union as one of its members.
fn member<T: FromBytes + IntoBytes>(wqe: &abi::SendWqe) -> T {
    let mut member = T::new_zeroed();
    member
        .as_mut_bytes()
        .copy_from_slice(&wqe.wr.as_bytes()[..size_of::<T>()]);
    member
}

/// Who writes a send queue, and so what can be in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Writer {
    Kernel,
    /// A process that knows the extensions.
    Extended,
    StockProvider,
}

impl Writer {
    fn may_post(self, opcode: u32) -> bool {
        match opcode {
            ..=abi::WR_ATOMIC_FETCH_AND_ADD => true,
            abi::WR_SEND_WITH_INV | abi::WR_LOCAL_INV => self != Self::StockProvider,
            // This names bus addresses.
            abi::WR_FAST_REG_MR => self == Self::Kernel,
            abi::WR_BIND_MW | abi::WR_FLUSH | abi::WR_ATOMIC_WRITE => self == Self::Extended,
            _ => false,
        }
    }
}

/// Refuses what `writer` may not post, or posts though the device cannot carry it out.
fn check_support(writer: Writer, wqe: &abi::SendWqe, segments: &[Segment]) -> Result<(), Refusal> {
    // The stock provider copies opcodes, which are those of libibverbs only up to the atomics.
    const IBV_WR_LOCAL_INV: u32 = 7;
    const IBV_WR_BIND_MW: u32 = 8;
    const IBV_WR_SEND_WITH_INV: u32 = 9;

    let has = |flag| wqe.send_flags & flag != 0;
    Err(Refusal::Unsupported(match (writer, wqe.opcode) {
        // It does not copy the data, so the buffer may hold something else by now.
        _ if has(abi::SEND_INLINE) && total_length(segments) > 0 => {
            "inline data (IBV_SEND_INLINE, beyond the granted max_inline_data of 0)"
        }
        _ if has(abi::SEND_IP_CSUM) => "checksum offload (IBV_SEND_IP_CSUM)",
        _ if writer.may_post(wqe.opcode) => return Ok(()),
        (Writer::StockProvider, IBV_WR_LOCAL_INV) => {
            "local invalidation by a process (IBV_WR_LOCAL_INV)"
        }
        (Writer::StockProvider, IBV_WR_BIND_MW) => "a memory window (IBV_WR_BIND_MW)",
        (Writer::StockProvider, IBV_WR_SEND_WITH_INV) => {
            "remote invalidation by a process (IBV_WR_SEND_WITH_INV)"
        }
        _ => "that opcode",
    }))
}

fn check_inline(ring: &WorkRing, wqe: &abi::SendWqe, inline: Inline) -> Result<(), Refusal> {
    let takes_data = wqe.opcode <= abi::WR_SEND_WITH_IMM || wqe.opcode == abi::WR_SEND_WITH_INV;
    ensure(takes_data, "only sends and writes have inline data")?;
    ensure(
        inline.length <= ring.max_inline(),
        "it has too much inline data",
    )
}

/// Reads send queues.
pub(crate) struct SendReader<'a> {
    pub(crate) memory: &'a GuestMemory,
    pub(crate) budget: &'a PageBudget,
    pub(crate) features: Features,
}

impl SendReader<'_> {
    /// Takes a send request. Its entry stays the device's until it completes.
    pub(crate) fn take(&self, qpn: u32, qp: &mut Qp) -> Result<Option<SendRequest>, Refusal> {
        let Some(sends) = &mut qp.sends else {
            return Ok(None);
        };
        let Some(entry) = sends.ring.take(self.memory)? else {
            return Ok(None);
        };
        Ok(Some(self.read((qpn, qp.service), sends, entry)?.0))
    }

    /// Reads the send request at `entry` of a QP's ring.
    pub(crate) fn read(
        &self,
        (qpn, service): (u32, Service),
        sends: &Sends,
        entry: u64,
    ) -> Result<(SendRequest, Mark), Refusal> {
        let mut wqe: abi::SendWqe = self.memory.read_value(entry)?;
        let mut mark = take_mark(&sends.ring, [&mut wqe.num_sge, &mut wqe.total_len]);
        if mark.stack != 0 && service == Service::Ud {
            let abi::DatagramOperands { av, .. } = member(&wqe);
            mark.address_handle = u32::read_from_bytes(&av.reserved[abi::AV_HANDLE_OFFSET..]).ok();
        }
        let is_inline = sends.writer == Writer::Extended && wqe.send_flags & abi::SEND_INLINE != 0;
        let inline = is_inline.then(|| Inline {
            bus_address: entry + size_of::<abi::SendWqe>() as u64,
            length: wqe.total_len,
        });
        // Consumers leave `num_sge` unset where it has no meaning.
        let count = match wqe.opcode {
            _ if is_inline => 0,
            abi::WR_FAST_REG_MR | abi::WR_LOCAL_INV | abi::WR_BIND_MW => 0,
            abi::WR_FLUSH | abi::WR_ATOMIC_WRITE => 0,
            _ => wqe.num_sge,
        };
        let segments = segments::<abi::SendWqe>(self.memory, &sends.ring, entry, count)?;
        let operation = ensure(segments.is_some(), "it has too many SGEs")
            .and_then(|()| {
                check_support(sends.writer, &wqe, segments.as_deref().unwrap_or_default())
            })
            .and_then(|()| inline.map_or(Ok(()), |it| check_inline(&sends.ring, &wqe, it)))
            .and_then(|()| self.operation(service, &wqe))
            .unwrap_or_else(|refusal| {
                if let Refusal::Unsupported(feature) = refusal {
                    report_unsupported(qpn, feature);
                }
                let status = match wqe.opcode {
                    abi::WR_FAST_REG_MR | abi::WR_BIND_MW => Status::MemoryManagement,
                    _ => Status::LocalOperation,
                };
                Operation::Refused(status, refusal.cause())
            });
        let request = SendRequest {
            id: wqe.wr_id,
            signalled: sends.signal_all || wqe.send_flags & abi::SEND_SIGNALED != 0,
            solicited: wqe.send_flags & abi::SEND_SOLICITED != 0,
            fence: wqe.send_flags & abi::SEND_FENCE != 0,
            operation,
            segments: segments.unwrap_or_default(),
            inline,
            remote_srq: wqe.reserved,
        };
        Ok((request, mark))
    }

    fn operation(&self, service: Service, wqe: &abi::SendWqe) -> Result<Operation, Refusal> {
        let extra = match wqe.opcode {
            abi::WR_SEND_WITH_IMM | abi::WR_RDMA_WRITE_WITH_IMM => {
                Extra::Immediate(wqe.ex.to_ne_bytes())
            }
            abi::WR_SEND_WITH_INV => Extra::Invalidate(wqe.ex),
            _ => Extra::None,
        };
        let abi::RdmaOperands {
            remote_addr: address,
            rkey: key,
            ..
        } = member(wqe);
        Ok(match wqe.opcode {
            abi::WR_SEND | abi::WR_SEND_WITH_IMM | abi::WR_SEND_WITH_INV => match service {
                Service::Ud => Operation::SendTo(self.datagram(member(wqe)), extra),
                Service::Rc | Service::Uc | Service::Xrc => Operation::Send(extra),
            },
            abi::WR_RDMA_WRITE | abi::WR_RDMA_WRITE_WITH_IMM => Operation::Write {
                address,
                key,
                extra,
            },
            abi::WR_RDMA_READ => Operation::Read { address, key },
            abi::WR_ATOMIC_CMP_AND_SWP | abi::WR_ATOMIC_FETCH_AND_ADD => {
                let abi::AtomicOperands {
                    compare_add,
                    swap,
                    rkey: key,
                    ..
                } = member(wqe);
                let operation = match wqe.opcode {
                    abi::WR_ATOMIC_FETCH_AND_ADD => Atomic::FetchAdd(compare_add),
                    _ => Atomic::CompareSwap {
                        compare: compare_add,
                        swap,
                    },
                };
                Operation::Atomic {
                    address,
                    key,
                    operation,
                }
            }
            abi::WR_ATOMIC_WRITE => {
                let abi::AtomicWriteOperands { data, .. } = member(wqe);
                Operation::AtomicWrite { address, key, data }
            }
            abi::WR_FLUSH => {
                let abi::FlushOperands {
                    length,
                    placement,
                    whole_region,
                    ..
                } = member(wqe);
                let known = 1..=abi::FLUSH_GLOBAL | abi::FLUSH_PERSISTENT;
                ensure(known.contains(&placement), "the placement is unknown")?;
                Operation::Flush(Flush {
                    target: Segment {
                        address,
                        length,
                        key,
                    },
                    placement,
                    whole_region: whole_region != 0,
                })
            }
            abi::WR_BIND_MW => {
                self.features.require(Features::WINDOWS)?;
                let bind: abi::BindOperands = member(wqe);
                Operation::Bind(Window {
                    key: bind.key,
                    region_key: bind.region_key,
                    address: bind.address,
                    length: bind.length,
                    access: region_access(bind.access_flags & !abi::ZERO_BASED)?,
                    zero_based: bind.access_flags & abi::ZERO_BASED != 0,
                })
            }
            abi::WR_LOCAL_INV => Operation::Invalidate(wqe.ex),
            abi::WR_FAST_REG_MR => self.registration(member(wqe))?,
            _ => return Err(Refusal::Unsupported("that opcode")),
        })
    }

    fn datagram(
        &self,
        abi::DatagramOperands {
            remote_qpn,
            remote_qkey,
            av,
        }: abi::DatagramOperands,
    ) -> Datagram {
        let flow = abi::Flow::from_raw(av.sl_tclass_flowlabel);
        Datagram {
            path: Path {
                dmac: Mac(av.dmac),
                dgid: av.dgid.into(),
                sgid_index: av.gid_index,
                service_level: flow.service_level as u8,
                traffic_class: flow.traffic_class,
                flow_label: flow.label,
                hop_limit: av.hop_limit,
            },
            dest_qp: remote_qpn,
            qkey: remote_qkey,
            loopback: self.features.contains(Features::LOOPBACK)
                && av.reserved[0] & abi::AV_LOOPBACK != 0,
        }
    }

    fn registration(&self, wr: abi::FastRegOperands) -> Result<Operation, Refusal> {
        ensure(wr.page_shift == PAGE_SIZE.ilog2(), "pages must be 4 KiB")?;
        ensure(
            wr.page_list_len <= self.features.max_fast_reg_pages(),
            "it has too many pages",
        )?;
        let directory = PageDirectory {
            memory: self.memory,
            budget: self.budget,
            address: wr.pl_pdir_dma,
            len: wr.page_list_len,
            max_len: abi::PAGE_DIR_MAX_PAGES as u32,
        };
        let mapping = mapping(&directory, wr.iova_start, wr.length.into(), wr.access_flags)?;
        Ok(Operation::Register {
            key: wr.rkey,
            mapping: Some(mapping),
        })
    }
}
