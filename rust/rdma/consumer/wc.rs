// SPDX-License-Identifier: GPL-2.0

//! Completions for kernel consumers.

use super::{
    ledger::Entry,
    members::{
        Member,
        Members,
        Stage, //
    }, //
};
use crate::{
    bindings,
    common::{
        address::Gid,
        request::{
            Cookie,
            Extra, //
        }, //
    },
    support::net::MacAddress, //
};
use core::mem::{
    self,
    MaybeUninit, //
};
use kernel::{
    prelude::*,
    types::NotThreadSafe, //
};

c_enum! {
    /// How a work request ended.
    #[non_exhaustive]
    pub enum Status {
        /// It succeeded.
        Success = IB_WC_SUCCESS,
        /// Its length was wrong, or a message did not fit.
        LocalLength = IB_WC_LOC_LEN_ERR,
        /// The queue pair cannot do it.
        LocalOperation = IB_WC_LOC_QP_OP_ERR,
        /// A local key did not allow it.
        LocalProtection = IB_WC_LOC_PROT_ERR,
        /// The queue pair had failed.
        Flushed = IB_WC_WR_FLUSH_ERR,
        /// A region or window could not be bound.
        Bind = IB_WC_MW_BIND_ERR,
        /// The peer's response made no sense.
        BadResponse = IB_WC_BAD_RESP_ERR,
        /// A write with immediate data was not allowed here.
        LocalAccess = IB_WC_LOC_ACCESS_ERR,
        /// The peer found the request invalid.
        RemoteInvalidRequest = IB_WC_REM_INV_REQ_ERR,
        /// The peer's key did not allow it.
        RemoteAccess = IB_WC_REM_ACCESS_ERR,
        /// The peer could not carry it out.
        RemoteOperation = IB_WC_REM_OP_ERR,
        /// The peer did not answer.
        RetriesExceeded = IB_WC_RETRY_EXC_ERR,
        /// The peer was never ready to receive.
        RnrRetriesExceeded = IB_WC_RNR_RETRY_EXC_ERR,
        /// The peer gave up on it.
        RemoteAbort = IB_WC_REM_ABORT_ERR,
        /// The device failed.
        Fatal = IB_WC_FATAL_ERR,
        /// The response came too late.
        ResponseTimeout = IB_WC_RESP_TIMEOUT_ERR,
        /// Anything else.
        General = IB_WC_GENERAL_ERR,
    }
}

c_enum! {
    /// The network header that a packet came with.
    #[non_exhaustive]
    pub enum NetworkType {
        /// A global route header, directly in Ethernet.
        RoceV1 = RDMA_NETWORK_ROCE_V1,
        /// IPv4.
        Ipv4 = RDMA_NETWORK_IPV4,
        /// IPv6.
        Ipv6 = RDMA_NETWORK_IPV6,
    }
}

/// What a device says about a finished work request.
///
/// What the request was is already known. The fields after `byte_len` count only for a successful
/// receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Completion {
    /// The [`handle`](crate::qp::Operations::handle) of the queue pair.
    pub qp_handle: u32,
    /// The request's cookie.
    pub cookie: Cookie,
    /// How it ended.
    pub status: Status,
    /// The device's own code for a failure.
    pub vendor_error: u32,
    /// The bytes that were received or read. The consumer is never told of more than it posted.
    pub byte_len: u32,
    /// Whether a write with immediate data used up the request, rather than a message. `byte_len`
    /// is then the length of the write, and it is no error if that exceeds the request's buffer.
    pub by_write: bool,
    /// What came beside the message.
    pub extra: Extra,
    /// Whether the first 40 bytes of a datagram hold its network header.
    pub has_grh: bool,
    /// The type of that header.
    pub network_type: Option<NetworkType>,
    /// The number of the queue pair that sent a datagram.
    pub source_qp: u32,
    /// The sender's MAC address.
    pub source_mac: Option<MacAddress>,
    /// The VLAN that a datagram came on. The core needs it to find the way back.
    pub vlan: Option<u16>,
    /// The sender's GID, on a queue that [asked for it](crate::source_gid).
    pub source_gid: Option<Gid>,
    /// The index of a datagram's P_Key.
    pub pkey_index: u16,
    /// A datagram's service level.
    pub service_level: u8,
}

/// The room for a network header at the start of a datagram.
const GRH_LEN: u32 = size_of::<bindings::ib_grh>() as u32;

const VLAN_ID_MASK: u16 = 0xfff;

impl Completion {
    /// Describes a completion with nothing more to say.
    #[inline]
    pub fn new(qp_handle: u32, cookie: Cookie, status: Status) -> Self {
        Self {
            qp_handle,
            cookie,
            status,
            vendor_error: 0,
            byte_len: 0,
            by_write: false,
            extra: Extra::None,
            has_grh: false,
            network_type: None,
            source_qp: 0,
            source_mac: None,
            vlan: None,
            source_gid: None,
            pkey_index: 0,
            service_level: 0,
        }
    }

    /// Joins this to the request that it is for, in a `wc` of zeroes. If that is a successful
    /// receive, `arrival` first adds to this. The error is that of [`Completions::push`].
    #[inline]
    fn describe(
        mut self,
        wc: &mut bindings::ib_wc,
        request: Entry,
        datagram: bool,
        arrival: impl FnOnce(&mut Self),
    ) -> Result {
        wc.__bindgen_anon_1.wr_id = request.id;
        (wc.status, wc.opcode) = (self.status.as_raw(), request.opcode.into());
        wc.vendor_err = self.vendor_error;
        // Consumers read as much of their buffer as this says, and few look at the opcode first.
        let byte_len = self.byte_len;
        wc.byte_len = byte_len.min(request.len);
        if self.status != Status::Success {
            wc.byte_len = 0;
            return Ok(());
        }
        if wc.opcode != bindings::IB_WC_RECV {
            return Ok(());
        }

        arrival(&mut self);
        self.describe_options(wc);
        if self.by_write && !datagram {
            wc.opcode = bindings::IB_WC_RECV_RDMA_WITH_IMM;
        } else if byte_len > request.len || (datagram && byte_len < GRH_LEN) {
            (wc.status, wc.byte_len, wc.wc_flags) = (Status::LocalLength.as_raw(), 0, 0);
            return Err(EMSGSIZE);
        }
        wc.src_qp = self.source_qp;
        wc.pkey_index = self.pkey_index;
        wc.sl = self.service_level & 0xf;
        Ok(())
    }

    /// Adds the fields that have a flag.
    #[inline]
    fn describe_options(&self, wc: &mut bindings::ib_wc) {
        let mut flags = if self.has_grh { bindings::IB_WC_GRH } else { 0 };
        match self.extra {
            Extra::None => {}
            Extra::Immediate(data) => {
                flags |= bindings::IB_WC_WITH_IMM;
                wc.ex.imm_data = u32::from_ne_bytes(data);
            }
            Extra::Invalidate(key) => {
                flags |= bindings::IB_WC_WITH_INVALIDATE;
                wc.ex.invalidate_rkey = key;
            }
        }
        if let Some(network_type) = self.network_type {
            flags |= bindings::IB_WC_WITH_NETWORK_HDR_TYPE;
            wc.network_hdr_type = network_type.as_raw() as u8;
        }
        if let Some(mac) = self.source_mac {
            flags |= bindings::IB_WC_WITH_SMAC;
            wc.smac = mac;
        }
        if let Some(vlan) = self.vlan {
            flags |= bindings::IB_WC_WITH_VLAN;
            wc.vlan_id = vlan & VLAN_ID_MASK;
        }
        wc.wc_flags = flags as c_int;
    }
}

/// The room that a consumer has for completions, in one poll.
///
/// # Invariants
///
/// `wcs` has at least `len` elements, and the first `len` are initialised. So are all of `gids`.
pub struct Completions<'a> {
    members: &'a Members,
    wcs: &'a mut [MaybeUninit<bindings::ib_wc>],
    /// There if the consumer wants source GIDs.
    gids: Option<&'a mut [MaybeUninit<bindings::ib_gid>]>,
    len: usize,
    _not_send: NotThreadSafe,
}

impl<'a> Completions<'a> {
    #[inline]
    pub(super) fn new(
        members: &'a Members,
        wcs: &'a mut [MaybeUninit<bindings::ib_wc>],
        mut gids: Option<&'a mut [MaybeUninit<bindings::ib_gid>]>,
    ) -> Self {
        if let Some(gids) = &mut gids {
            gids.fill(MaybeUninit::zeroed());
        }
        // INVARIANT: There are no elements yet.
        Self {
            members,
            wcs,
            gids,
            len: 0,
            _not_send: NotThreadSafe,
        }
    }

    /// Returns how many more completions fit.
    #[inline]
    pub fn room(&self) -> usize {
        self.wcs.len().wrapping_sub(self.len)
    }

    /// Returns whether there is no more room.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.len >= self.wcs.len()
    }

    /// Hands `completion` to the consumer.
    ///
    /// It is dropped if its queue pair has yet to be ready to receive or is being destroyed, if its
    /// request was flushed without the driver, or if that is unsignalled and the rest of its list
    /// was refused.
    ///
    /// This can wait for a list that is being posted. So hold no lock that posting takes, or that
    /// is ever taken inside such a lock.
    ///
    /// # Errors
    ///
    /// - [`ENOSPC`] if there is no room. Nothing has changed.
    /// - [`EMSGSIZE`] if a message claims more bytes than were posted, or a datagram has no room
    ///   for its header. It has been delivered as [`Status::LocalLength`].
    /// - [`ENOENT`] if no such queue pair uses this completion queue.
    /// - [`EINVAL`] if the cookie is not outstanding, or is that of an unsignalled success.
    /// - [`EPROTO`] if an earlier request has not had the completion that it is owed. The queue
    ///   pair's requests are now flushed without the driver, which must stop its device from using
    ///   them.
    pub fn push(&mut self, completion: &Completion) -> Result {
        self.push_with(completion, |_| {})
    }

    /// Does what [`Self::push`] does, and has `arrival` set the fields that count only for a
    /// successful receive if this is one. That spares a driver from reading them otherwise.
    #[inline]
    pub fn push_with(
        &mut self,
        completion: &Completion,
        arrival: impl FnOnce(&mut Completion),
    ) -> Result {
        if self.is_full() {
            return Err(ENOSPC);
        }
        let member = self.members.get(completion.qp_handle).ok_or(ENOENT)?;
        match member.redeem(completion.cookie, completion.status == Status::Success) {
            Ok(request) => self.deliver(member, request, *completion, arrival),
            Err(error) => self.members.reject(member, error),
        }
    }

    #[inline]
    fn deliver(
        &mut self,
        member: &Member,
        request: Entry,
        completion: Completion,
        arrival: impl FnOnce(&mut Completion),
    ) -> Result {
        // Only a failure can be that of an unsignalled request.
        if completion.status != Status::Success && request.abandoned {
            return Ok(());
        }
        let (Stage::Live, Some(slot)) = (member.stage, self.wcs.get_mut(self.len)) else {
            return Ok(());
        };
        // SAFETY: Its fields are integers and raw pointers. `Default` would be a call.
        let wc: &mut bindings::ib_wc = slot.write(unsafe { mem::zeroed() });
        let (identity, index) = (&member.identity, self.len);
        (wc.qp, wc.port_num) = (identity.qp, identity.port);
        // INVARIANT: The element was just written.
        self.len += 1;

        let mut set_gid = |gid: Gid| {
            if let Some(slot) = self.gids.as_mut().and_then(|it| it.get_mut(index)) {
                slot.write(gid.to_raw());
            }
        };
        // The consumer takes an invalidation or a failure as the end of the device's access to
        // registered memory.
        let result = completion.describe(wc, request, identity.datagram, |it| {
            arrival(it);
            it.source_gid.map(&mut set_gid);
            if let (Extra::Invalidate(key), Some(loans)) = (it.extra, &identity.loans) {
                loans.revoke(key);
            }
        });
        if result.is_err() || completion.status != Status::Success {
            set_gid(Gid::default());
            identity.loans.iter().for_each(|it| it.fail());
        }
        result
    }

    /// Ends the poll, and returns the number of completions.
    #[inline]
    pub(super) fn finish(self) -> usize {
        if !self.members.flush_due.get() {
            return self.len;
        }
        // Lending `self` to a call would keep it out of registers for the whole poll.
        let mut rest = Completions::new(self.members, &mut self.wcs[self.len..], None);
        rest.add_flushed();
        self.len + rest.len
    }

    /// Fills the room with the requests that are ours to flush.
    #[cold]
    fn add_flushed(&mut self) {
        let members = self.members;
        let is_due = |it: &Member| it.flushing.get() && it.stage != Stage::New;
        for (&handle, member) in members.iter().filter(|(_, it)| is_due(it)) {
            let flushed = Completion::new(handle, Cookie::default(), Status::Flushed);
            for ledger in member.ledgers() {
                while let Some(request) = (!self.is_full()).then(|| ledger.next_flushed()).flatten()
                {
                    member.report_overdue();
                    // Only a success can be too long.
                    let _ = self.deliver(member, request, flushed, |_| {});
                }
            }
        }
        members.flush_due.set(self.is_full());
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(rust_rdma_wc)]
mod tests {
    use super::*;

    fn deliver(
        opcode: u32,
        datagram: bool,
        change: impl FnOnce(&mut Completion),
    ) -> bindings::ib_wc {
        let mut completion = Completion::new(0, Cookie(0), Status::Success);
        completion.byte_len = 100;
        change(&mut completion);
        let mut wc = bindings::ib_wc::default();
        let request = Entry {
            id: 1,
            len: 100,
            opcode: opcode as u8,
            signalled: true,
            abandoned: false,
        };
        let result = completion.describe(&mut wc, request, datagram, |_| {});
        assert_eq!(result.is_ok(), wc.status == completion.status.as_raw());
        wc
    }

    #[test]
    fn a_receive_must_fit_its_buffer() {
        let of = |len, datagram| {
            let wc = deliver(bindings::IB_WC_RECV, datagram, |it| it.byte_len = len);
            (wc.status, wc.byte_len)
        };
        let refused = (bindings::IB_WC_LOC_LEN_ERR, 0);
        assert_eq!(
            [0, 100, 101].map(|len| of(len, false)),
            [(0, 0), (0, 100), refused]
        );
        assert_eq!([39, 40].map(|len| of(len, true)), [refused, (0, 40)]);
    }

    #[test]
    fn a_long_write_with_immediate_data_succeeds_with_the_length_of_the_buffer() {
        let of = |len| {
            let wc = deliver(bindings::IB_WC_RECV, false, |it| {
                (it.by_write, it.byte_len) = (true, len)
            });
            (wc.status, wc.opcode, wc.byte_len)
        };
        assert_eq!(
            [0, 99, 101, u32::MAX].map(of),
            [0, 99, 100, 100].map(|len| (0, bindings::IB_WC_RECV_RDMA_WITH_IMM, len))
        );
    }

    #[test]
    fn no_write_reaches_a_datagram_queue() {
        let of = |len| {
            let wc = deliver(bindings::IB_WC_RECV, true, |it| {
                (it.by_write, it.byte_len) = (true, len)
            });
            (wc.status, wc.opcode)
        };
        let refused = (bindings::IB_WC_LOC_LEN_ERR, bindings::IB_WC_RECV);
        assert_eq!(
            [39, 40, 101].map(of),
            [refused, (0, bindings::IB_WC_RECV), refused]
        );
    }

    #[test]
    fn no_length_is_beyond_the_buffer() {
        use bindings::{
            IB_WC_FETCH_ADD,
            IB_WC_RDMA_READ,
            IB_WC_RDMA_WRITE,
            IB_WC_RECV,
            IB_WC_SEND, //
        };

        let longest = |opcode, status| {
            let cases = [(false, false), (false, true), (true, false), (true, true)];
            let lengths = cases.into_iter().flat_map(|(datagram, by_write)| {
                [100, 101, u32::MAX].map(|len| {
                    let lie = |it: &mut Completion| {
                        (it.status, it.by_write, it.byte_len) = (status, by_write, len)
                    };
                    deliver(opcode, datagram, lie).byte_len
                })
            });
            lengths.max()
        };
        for opcode in [
            IB_WC_RECV,
            IB_WC_SEND,
            IB_WC_RDMA_WRITE,
            IB_WC_RDMA_READ,
            IB_WC_FETCH_ADD,
        ] {
            let statuses = [Status::Success, Status::Flushed, Status::LocalLength];
            assert_eq!(
                statuses.map(|status| longest(opcode, status)),
                [100, 0, 0].map(Some)
            );
        }
    }

    #[test]
    fn a_send_keeps_its_opcode_and_gets_no_receive_fields() {
        let wc = deliver(bindings::IB_WC_RDMA_READ, false, |it| {
            (it.by_write, it.has_grh, it.byte_len) = (true, true, u32::MAX);
        });
        assert_eq!(
            (wc.opcode, wc.wc_flags, wc.byte_len),
            (bindings::IB_WC_RDMA_READ, 0, 100)
        );
    }

    #[test]
    fn each_optional_field_sets_its_flag() {
        let wc = deliver(bindings::IB_WC_RECV, true, |it| {
            (it.has_grh, it.network_type) = (true, Some(NetworkType::Ipv4));
            (it.extra, it.source_mac) = (Extra::Invalidate(5), Some([6; 6]));
        });
        assert_eq!(
            (wc.wc_flags, wc.network_hdr_type, wc.smac),
            (0b101_0101, 2, [6; 6])
        );
        assert_eq!(deliver(bindings::IB_WC_RECV, true, |_| {}).wc_flags, 0);
    }
}
