// SPDX-License-Identifier: GPL-2.0

//! Work queues and their entries.

use crate::{
    abi::{
        self,
        ReceiveWqe,
        SendWqe, //
    },
    convert::{
        encode_access,
        encode_send_flags, //
    },
    handle::Handle,
    limits,
    link::Doorbell,
    provider::Pvrdma,
    ring::{
        Ring,
        Shape, //
    }, //
};
use kernel::{
    io::{
        io_project,
        io_write,
        Io,
        SysMem, //
    },
    prelude::*, //
};
use rdma::{
    qp::Type,
    wr::{
        Extra,
        Operation,
        ReceiveRequest,
        Remote,
        SendRequest,
        Sge, //
    }, //
};

/// In the Q_Key of a request, asks for the queue pair's own.
const OWN_QKEY: u32 = 1 << 31;

/// The size of a ring of work requests, each a header and a scatter list.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub(crate) shape: Shape,
    pub(crate) max_sge: u32,
}

impl Layout {
    /// Lays out a queue of `Header`s. Each pair is what is wanted, and the device's limit.
    pub(crate) fn new<Header>(requests: (u32, u32), sges: (u32, u32)) -> Result<Self> {
        let depth = limits::round_up(requests.0, requests.1)?;
        // The provider works the stride out from this very number, so it must not be rounded.
        let max_sge = sges.0.max(1);
        if max_sge > sges.1 {
            return Err(EINVAL);
        }
        let entry_size = size_of::<Header>() + max_sge as usize * size_of::<abi::Sge>();
        Ok(Self {
            shape: Shape::new(depth, entry_size)?,
            max_sge,
        })
    }
}

pub(crate) type SendRing<'bound> = Ring<'bound, true>;
pub(crate) type ReceiveRing<'bound> = Ring<'bound>;

/// Has `header` fill the start of the next entry in the ring of `owner`, and adds `sges`.
#[inline]
fn post<H: FromBytes + IntoBytes, const SEND: bool>(
    owner: &Handle<'_>,
    ring: Option<&Ring<'_, SEND>>,
    sges: &[Sge],
    header: impl FnOnce(SysMem<'_, H>) -> Result,
) -> Result {
    let posted = ring.ok_or(EINVAL)?.produce(|entry| {
        header(entry.head())?;
        let list = io_project!(entry.tail::<abi::Sge>(), [try: ..sges.len()]);
        // With `enumerate`, each index would be checked again.
        for (index, sge) in (0..sges.len()).zip(sges) {
            let place = io_project!(list, [try: index]);
            io_write!(place, .addr, sge.address);
            io_write!(place, .length, sge.len);
            io_write!(place, .lkey, sge.key);
        }
        Ok(())
    });
    posted.map_err(|error| refuse(owner, error))
}

#[inline]
fn sge_count(sges: &[Sge]) -> u32 {
    // CAST: `post` refuses a list that is longer than a page.
    sges.len() as u32
}

#[cold]
fn refuse(owner: &Handle<'_>, error: Error) -> Error {
    match error {
        // The consumer's requests in that ring will never complete.
        EIO => owner
            .hardware
            .fail(fmt!("queue {} has bad indices", owner.id)),
        _ => error,
    }
}

/// Tells the device of new entries in the ring of `owner`, unless it is watching that.
#[inline]
pub(crate) fn announce<const SEND: bool>(
    owner: &Handle<'_>,
    ring: Option<&Ring<'_, SEND>>,
    doorbell: Doorbell,
) {
    if !ring.is_some_and(Ring::is_watched) {
        owner.hardware.link.ring(doorbell, owner.id);
    }
}

#[inline]
pub(crate) fn post_receive(
    owner: &Handle<'_>,
    ring: Option<&ReceiveRing<'_>>,
    request: &ReceiveRequest<'_>,
) -> Result {
    post(owner, ring, request.sges, |wqe: SysMem<'_, ReceiveWqe>| {
        io_write!(wqe, .wr_id, request.cookie.0);
        io_write!(wqe, .num_sge, sge_count(request.sges));
        Ok(())
    })
}

/// Posts `request` for a queue pair whose own Q_Key `own_qkey` gives.
#[inline]
pub(crate) fn post_send(
    owner: &Handle<'_>,
    ring: Option<&SendRing<'_>>,
    request: &SendRequest<'_, Pvrdma<'_>>,
    own_qkey: impl FnOnce() -> u32,
) -> Result {
    post(owner, ring, request.sges, |wqe| {
        let (opcode, ex) = write_operands(wqe, &request.operation, own_qkey)?;
        io_write!(wqe, .wr_id, request.cookie.0);
        io_write!(wqe, .num_sge, sge_count(request.sges));
        io_write!(wqe, .opcode, opcode);
        io_write!(wqe, .send_flags, encode_send_flags(request.flags));
        io_write!(wqe, .ex, ex);
        Ok(())
    })
}

/// Returns whether a queue pair of type `kind` can carry out `operation`.
#[inline]
pub(crate) fn supports(kind: Type, operation: &Operation<'_, Pvrdma<'_>>) -> bool {
    match operation {
        _ if kind == Type::Rc => true,
        // These two come only on the right type.
        Operation::SendTo { .. } | Operation::Send(Extra::None | Extra::Immediate(_)) => true,
        Operation::Write { .. } | Operation::Invalidate(_) | Operation::Register(_) => {
            !kind.is_datagram()
        }
        _ => false,
    }
}

/// Writes the operands of `operation`, and returns its opcode and the value beside that.
///
/// The rest of their field keeps what an earlier request left there, which the device does not
/// read.
#[inline]
fn write_operands(
    wqe: SysMem<'_, SendWqe>,
    operation: &Operation<'_, Pvrdma<'_>>,
    own_qkey: impl FnOnce() -> u32,
) -> Result<(u32, u32)> {
    macro_rules! wqe {
        ($opcode:expr, $operands:expr $(,)?) => {
            io_project!(wqe, .wr).try_cast().map(|place| {
                place.copy_write($operands);
                $opcode
            })
        };
    }
    let either = |immediate: Option<[u8; 4]>, plain, with_immediate| {
        immediate.map_or((plain, 0), |data| {
            (with_immediate, u32::from_ne_bytes(data))
        })
    };
    let send = |immediate| either(immediate, abi::WR_SEND, abi::WR_SEND_WITH_IMM);
    let rdma = |at: Remote| abi::RdmaOperands {
        remote_addr: at.address,
        rkey: at.key,
        reserved: [0; 4],
    };
    let atomic = |at: Remote, compare_add, swap| abi::AtomicOperands {
        remote_addr: at.address,
        compare_add,
        swap,
        rkey: at.key,
        reserved: 0,
    };

    match *operation {
        Operation::Send(Extra::None) => Ok(send(None)),
        Operation::Send(Extra::Immediate(data)) => Ok(send(Some(data))),
        Operation::Send(Extra::Invalidate(key)) => Ok((abi::WR_SEND_WITH_INV, key)),
        Operation::SendTo {
            ah,
            qp_number,
            qkey,
            immediate,
        } => {
            let remote_qkey = if qkey & OWN_QKEY != 0 {
                own_qkey()
            } else {
                qkey
            };
            let operands = abi::DatagramOperands {
                remote_qpn: qp_number,
                remote_qkey,
                av: ah.get().vector(),
            };
            wqe!(send(immediate), operands)
        }
        Operation::Write { to, immediate } => wqe!(
            either(immediate, abi::WR_RDMA_WRITE, abi::WR_RDMA_WRITE_WITH_IMM),
            rdma(to),
        ),
        Operation::Read(from) => wqe!((abi::WR_RDMA_READ, 0), rdma(from)),
        Operation::CompareSwap { at, compare, swap } => {
            wqe!((abi::WR_ATOMIC_CMP_AND_SWP, 0), atomic(at, compare, swap))
        }
        Operation::FetchAdd { at, add } => {
            wqe!((abi::WR_ATOMIC_FETCH_AND_ADD, 0), atomic(at, add, 0))
        }
        Operation::Invalidate(key) => Ok((abi::WR_LOCAL_INV, key)),
        Operation::Register(ref registration) => {
            let operands = abi::FastRegOperands {
                iova_start: registration.iova,
                pl_pdir_dma: registration.mr.directory()?.dma_address(),
                page_shift: registration.page_size.checked_ilog2().unwrap_or(0),
                page_list_len: registration.pages,
                length: registration.len.try_into()?,
                access_flags: encode_access(registration.access),
                rkey: registration.key,
                reserved: 0,
            };
            wqe!((abi::WR_FAST_REG_MR, 0), operands)
        }
        _ => Err(EINVAL),
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(vmw_pvrdma_rust_wqe)]
mod tests {
    use super::*;
    use kernel::io::IoBase;
    use rdma::{
        support::{
            dma::Buffer,
            kunit::with_device, //
        },
        Sleepable, //
    };

    const AT: Remote = Remote {
        address: 0x1000,
        key: 0x42,
    };

    fn encoded(operation: Operation<'_, Pvrdma<'_>>) -> Result<(u32, u32, [u64; 6])> {
        let mut result = Err(ENODATA);
        with_device(|scope| {
            let memory = Buffer::<SendWqe>::new(scope.device(), Sleepable::claim(), 128)?;
            let (opcode, ex) = write_operands(memory.as_view(), &operation, || 0)?;
            result = memory.read(0).map(|wqe: SendWqe| (opcode, ex, wqe.wr));
            Ok(())
        })?;
        result
    }

    #[test]
    fn strides_are_those_of_the_device() -> Result {
        let send = |sges| Layout::new::<SendWqe>((1, 1), (sges, 128)).map(|it| it.shape.stride);
        assert_eq!(
            [0, 3, 4, 11, 128].map(send),
            [128, 128, 256, 256, 4096].map(Ok)
        );
        assert_eq!(send(129), Err(EINVAL));
        assert_eq!(Layout::new::<ReceiveWqe>((1, 1), (1, 1))?.shape.stride, 32);
        Ok(())
    }

    #[test]
    fn operands_follow_the_opcode() {
        let write = Operation::Write {
            to: AT,
            immediate: Some([1, 2, 3, 4]),
        };
        assert_eq!(
            encoded(write),
            Ok((1, 0x0403_0201, [0x1000, 0x42, 0, 0, 0, 0]))
        );
        let swap = Operation::CompareSwap {
            at: AT,
            compare: 7,
            swap: 8,
        };
        assert_eq!(encoded(swap), Ok((5, 0, [0x1000, 7, 8, 0x42, 0, 0])));
        let add = Operation::FetchAdd { at: AT, add: 9 };
        assert_eq!(encoded(add), Ok((6, 0, [0x1000, 9, 0, 0x42, 0, 0])));
    }

    #[test]
    fn invalidations_have_the_opcodes_of_the_device() {
        assert_eq!(
            encoded(Operation::Send(Extra::Invalidate(3))),
            Ok((8, 3, [0; 6]))
        );
        assert_eq!(encoded(Operation::Invalidate(3)), Ok((10, 3, [0; 6])));
    }

    #[test]
    fn each_type_has_its_operations() {
        let types =
            |operation| [Type::Rc, Type::Uc, Type::Ud].map(|kind| supports(kind, &operation));
        assert_eq!(
            types(Operation::Write {
                to: AT,
                immediate: None
            }),
            [true, true, false]
        );
        assert_eq!(types(Operation::Invalidate(1)), [true, true, false]);
        assert_eq!(types(Operation::Read(AT)), [true, false, false]);
        assert_eq!(
            types(Operation::FetchAdd { at: AT, add: 1 }),
            [true, false, false]
        );
        assert_eq!(
            types(Operation::Send(Extra::Invalidate(1))),
            [true, false, false]
        );
    }
}
