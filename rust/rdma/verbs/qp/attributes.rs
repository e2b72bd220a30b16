// SPDX-License-Identifier: GPL-2.0

//! The state and attributes of a queue pair.

use super::Type;
use crate::{
    bindings,
    common::{
        access::AccessFlags,
        address::Address, //
    },
    device::port::Mtu, //
};
use kernel::prelude::*;

c_enum! {
    /// Where a queue pair is in its life.
    #[derive(PartialOrd, Ord)]
    pub enum State {
        /// It is new, or has been emptied.
        Reset = IB_QPS_RESET,
        /// It takes receive requests.
        Init = IB_QPS_INIT,
        /// It receives.
        ReadyToReceive = IB_QPS_RTR,
        /// It sends too.
        ReadyToSend = IB_QPS_RTS,
        /// It starts no further send request.
        SendQueueDrain = IB_QPS_SQD,
        /// A send request failed. It still receives.
        SendQueueError = IB_QPS_SQE,
        /// It flushes every request.
        Error = IB_QPS_ERR,
    }
}

c_enum! {
    /// Whether a queue pair is ready to move to its alternate path.
    pub enum MigrationState {
        /// It has moved, or has no such path.
        Migrated = IB_MIG_MIGRATED,
        /// It is getting ready.
        Rearm = IB_MIG_REARM,
        /// It is ready.
        Armed = IB_MIG_ARMED,
    }
}

/// Some attributes of a queue pair: those that a change sets, or that a query finds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attributes {
    /// Its state.
    pub state: Option<State>,
    /// In a change, the state that the caller believes it to be in.
    pub current_state: Option<State>,
    /// Whether it reports when its send queue has drained.
    pub notify_drained: Option<bool>,
    /// In a query, whether its send queue is still draining.
    pub draining: Option<bool>,
    /// What a peer may do through it.
    pub access: Option<AccessFlags>,
    /// Its port. In a change, that exists.
    pub port: Option<u32>,
    /// The index of its P_Key.
    pub pkey_index: Option<u16>,
    /// The Q_Key that its datagrams must carry.
    pub qkey: Option<u32>,
    /// The path to its peer.
    pub address: Option<Address>,
    /// The MTU of that path.
    pub path_mtu: Option<Mtu>,
    /// Its readiness for another path.
    pub migration_state: Option<MigrationState>,
    /// The number of its peer.
    pub peer_number: Option<u32>,
    /// The sequence number of the next packet that it sends.
    pub send_psn: Option<u32>,
    /// The sequence number of the next packet that it expects.
    pub receive_psn: Option<u32>,
    /// Its wait for an acknowledgment: 4.096 µs times two to this power, or for ever if zero.
    pub timeout: Option<u8>,
    /// How often it sends again after that.
    pub retries: Option<u8>,
    /// How often it sends again to a receiver that is not ready. Seven means for ever.
    pub rnr_retries: Option<u8>,
    /// How long it has a sender wait when it is not ready, as InfiniBand encodes it.
    pub min_rnr_timer: Option<u8>,
    /// The most reads and atomic operations that it has under way.
    pub initiator_reads: Option<u8>,
    /// The most reads and atomic operations that it serves at once.
    pub responder_reads: Option<u8>,
}

impl Attributes {
    /// Returns the core's bits for the attributes that are there.
    fn mask(&self) -> u32 {
        [
            (self.state.is_some(), bindings::IB_QP_STATE),
            (self.current_state.is_some(), bindings::IB_QP_CUR_STATE),
            (
                self.notify_drained.is_some(),
                bindings::IB_QP_EN_SQD_ASYNC_NOTIFY,
            ),
            (self.access.is_some(), bindings::IB_QP_ACCESS_FLAGS),
            (self.port.is_some(), bindings::IB_QP_PORT),
            (self.pkey_index.is_some(), bindings::IB_QP_PKEY_INDEX),
            (self.qkey.is_some(), bindings::IB_QP_QKEY),
            (self.address.is_some(), bindings::IB_QP_AV),
            (self.path_mtu.is_some(), bindings::IB_QP_PATH_MTU),
            (
                self.migration_state.is_some(),
                bindings::IB_QP_PATH_MIG_STATE,
            ),
            (self.peer_number.is_some(), bindings::IB_QP_DEST_QPN),
            (self.send_psn.is_some(), bindings::IB_QP_SQ_PSN),
            (self.receive_psn.is_some(), bindings::IB_QP_RQ_PSN),
            (self.timeout.is_some(), bindings::IB_QP_TIMEOUT),
            (self.retries.is_some(), bindings::IB_QP_RETRY_CNT),
            (self.rnr_retries.is_some(), bindings::IB_QP_RNR_RETRY),
            (self.min_rnr_timer.is_some(), bindings::IB_QP_MIN_RNR_TIMER),
            (
                self.initiator_reads.is_some(),
                bindings::IB_QP_MAX_QP_RD_ATOMIC,
            ),
            (
                self.responder_reads.is_some(),
                bindings::IB_QP_MAX_DEST_RD_ATOMIC,
            ),
        ]
        .into_iter()
        .fold(
            0,
            |mask, (given, bit)| if given { mask | bit } else { mask },
        )
    }

    pub(super) fn to_raw(self) -> bindings::ib_qp_attr {
        let state = self.state.unwrap_or(State::Reset).as_raw();
        bindings::ib_qp_attr {
            qp_state: state,
            cur_qp_state: state,
            en_sqd_async_notify: self.notify_drained.unwrap_or_default().into(),
            sq_draining: self.draining.unwrap_or_default().into(),
            qp_access_flags: self.access.unwrap_or_default().as_raw(),
            port_num: self.port.unwrap_or_default(),
            pkey_index: self.pkey_index.unwrap_or_default(),
            qkey: self.qkey.unwrap_or_default(),
            ah_attr: self.address.unwrap_or_default().to_raw(),
            path_mtu: self.path_mtu.map_or(0, Mtu::as_raw),
            path_mig_state: self.migration_state.map_or(0, MigrationState::as_raw),
            dest_qp_num: self.peer_number.unwrap_or_default(),
            sq_psn: self.send_psn.unwrap_or_default(),
            rq_psn: self.receive_psn.unwrap_or_default(),
            timeout: self.timeout.unwrap_or_default(),
            retry_cnt: self.retries.unwrap_or_default(),
            rnr_retry: self.rnr_retries.unwrap_or_default(),
            min_rnr_timer: self.min_rnr_timer.unwrap_or_default(),
            max_rd_atomic: self.initiator_reads.unwrap_or_default(),
            max_dest_rd_atomic: self.responder_reads.unwrap_or_default(),
            ..Default::default()
        }
    }
}

/// A request to change a queue pair. Alternate paths, resizing and rate limits never get this far.
pub struct Change {
    kind: Type,
    attributes: Attributes,
}

impl Change {
    pub(crate) fn from_raw(kind: Type, raw: &bindings::ib_qp_attr, mask: u32) -> Result<Self> {
        fn known<E>(raw: Option<u32>, convert: fn(u32) -> Option<E>) -> Result<Option<E>> {
            raw.map(|raw| convert(raw).ok_or(EINVAL)).transpose()
        }

        if mask & !bindings::IB_QP_ATTR_STANDARD_BITS != 0 {
            return Err(EOPNOTSUPP);
        }
        let has = |bit: u32| mask & bit != 0;
        if has(bindings::IB_QP_ALT_PATH | bindings::IB_QP_CAP) {
            return Err(EINVAL);
        }
        // Consumers leave the other fields uninitialised.
        macro_rules! given {
            ($bit:ident, $value:expr) => {
                if has(bindings::$bit) {
                    Some($value)
                } else {
                    None
                }
            };
        }

        let attributes = Attributes {
            state: known(given!(IB_QP_STATE, raw.qp_state), State::from_raw)?,
            current_state: known(given!(IB_QP_CUR_STATE, raw.cur_qp_state), State::from_raw)?,
            notify_drained: given!(IB_QP_EN_SQD_ASYNC_NOTIFY, raw.en_sqd_async_notify != 0),
            draining: None,
            access: given!(
                IB_QP_ACCESS_FLAGS,
                AccessFlags::from_raw(raw.qp_access_flags)
            ),
            port: given!(IB_QP_PORT, raw.port_num),
            pkey_index: given!(IB_QP_PKEY_INDEX, raw.pkey_index),
            qkey: given!(IB_QP_QKEY, raw.qkey),
            address: given!(IB_QP_AV, Address::from_raw(&raw.ah_attr)),
            path_mtu: known(given!(IB_QP_PATH_MTU, raw.path_mtu), Mtu::from_raw)?,
            migration_state: known(
                given!(IB_QP_PATH_MIG_STATE, raw.path_mig_state),
                MigrationState::from_raw,
            )?,
            peer_number: given!(IB_QP_DEST_QPN, raw.dest_qp_num),
            send_psn: given!(IB_QP_SQ_PSN, raw.sq_psn),
            receive_psn: given!(IB_QP_RQ_PSN, raw.rq_psn),
            timeout: given!(IB_QP_TIMEOUT, raw.timeout),
            retries: given!(IB_QP_RETRY_CNT, raw.retry_cnt),
            rnr_retries: given!(IB_QP_RNR_RETRY, raw.rnr_retry),
            min_rnr_timer: given!(IB_QP_MIN_RNR_TIMER, raw.min_rnr_timer),
            initiator_reads: given!(IB_QP_MAX_QP_RD_ATOMIC, raw.max_rd_atomic),
            responder_reads: given!(IB_QP_MAX_DEST_RD_ATOMIC, raw.max_dest_rd_atomic),
        };
        Ok(Self::new(kind, attributes))
    }

    /// Describes a change of a queue pair of type `kind`.
    ///
    /// With this, a [`Type::Driver`] can borrow the rules of the standard type that it resembles.
    pub fn new(kind: Type, attributes: Attributes) -> Self {
        Self { kind, attributes }
    }

    /// Returns the attributes to set.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// Returns the state that a queue pair in `state` is in afterwards.
    ///
    /// Gives [`EINVAL`] if the standard does not allow that step with these attributes, and
    /// [`EOPNOTSUPP`] for a [`Type::Driver`], of which it says nothing.
    pub fn next_state(&self, state: State) -> Result<State> {
        if self.kind == Type::Driver {
            return Err(EOPNOTSUPP);
        }
        let mask = self.attributes.mask();
        let from = self.attributes.current_state.unwrap_or(state);
        let to = self.attributes.state.unwrap_or(from);
        // SAFETY: The function indexes tables by both states and the type. Every `State` is in
        // range, and so is every other `Type`.
        let allowed = unsafe {
            bindings::ib_modify_qp_is_ok(from.as_raw(), to.as_raw(), self.kind.as_raw(), mask)
        };
        // What the caller believes the state to be does not make it so.
        let next = self.attributes.state.unwrap_or(state);
        allowed.then_some(next).ok_or(EINVAL)
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(rust_rdma_qp_attributes)]
mod tests {
    use super::*;
    use crate::common::address::{
        Gid,
        Route, //
    };
    use bindings::{
        IB_QP_ALT_PATH,
        IB_QP_AV,
        IB_QP_PATH_MTU,
        IB_QP_PKEY_INDEX,
        IB_QP_PORT,
        IB_QP_QKEY,
        IB_QP_RATE_LIMIT,
        IB_QP_STATE, //
    };

    fn change(attributes: Attributes, mask: u32) -> Result<Change> {
        Change::from_raw(Type::Ud, &attributes.to_raw(), mask)
    }

    #[test]
    fn only_what_the_mask_names_is_read() -> Result {
        let address = Address {
            port: 1,
            service_level: 2,
            static_rate: 3,
            route: Some(Route {
                destination: Gid([4; 16]),
                flow_label: 5,
                ..Default::default()
            }),
            mac: Some([6; 6]),
        };
        let wanted = Attributes {
            address: Some(address),
            ..Default::default()
        };
        assert_eq!(
            change(
                Attributes {
                    qkey: Some(7),
                    ..wanted
                },
                IB_QP_AV
            )?
            .attributes,
            wanted
        );
        Ok(())
    }

    #[test]
    fn what_no_driver_supports_is_refused() {
        let error = |mask| change(Attributes::default(), mask).err();
        assert_eq!(
            [IB_QP_ALT_PATH, IB_QP_PATH_MTU].map(error),
            [Some(EINVAL); 2]
        );
        assert_eq!(error(IB_QP_RATE_LIMIT), Some(EOPNOTSUPP));
    }

    #[test]
    fn a_drivers_type_has_no_standard_steps() {
        let step = |kind| Change::new(kind, Attributes::default()).next_state(State::Reset);
        assert_eq!(
            [Type::Ud, Type::Driver].map(step),
            [Ok(State::Reset), Err(EOPNOTSUPP)]
        );
    }

    #[test]
    fn a_claimed_state_moves_nothing() {
        let claim = Attributes {
            current_state: Some(State::ReadyToSend),
            ..Default::default()
        };
        let next = Change::new(Type::Ud, claim).next_state(State::Reset);
        assert_eq!(next, Ok(State::Reset));
    }

    #[test]
    fn steps_follow_the_standard() -> Result {
        let to = |state, mask| {
            change(
                Attributes {
                    state: Some(state),
                    ..Default::default()
                },
                IB_QP_STATE | mask,
            )?
            .next_state(State::Reset)
        };
        assert_eq!(
            to(State::Init, IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_QKEY),
            Ok(State::Init)
        );
        assert_eq!(to(State::Init, IB_QP_PORT), Err(EINVAL));
        assert_eq!(to(State::ReadyToSend, 0), Err(EINVAL));
        assert_eq!(
            change(Attributes::default(), 0)?.next_state(State::Error),
            Ok(State::Error)
        );
        Ok(())
    }
}
