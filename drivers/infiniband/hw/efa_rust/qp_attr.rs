// SPDX-License-Identifier: GPL-2.0

//! The attributes of a queue pair, in the device's terms.

use crate::abi::{
    self,
    flag_if, //
};
use kernel::prelude::*;
use rdma::qp::{
    Attributes,
    Change,
    State,
    Type, //
};

const PORT: u32 = 1;

const STATES: [(State, u32); 7] = [
    (State::Reset, abi::ADMIN_QP_STATE_RESET),
    (State::Init, abi::ADMIN_QP_STATE_INIT),
    (State::ReadyToReceive, abi::ADMIN_QP_STATE_RTR),
    (State::ReadyToSend, abi::ADMIN_QP_STATE_RTS),
    (State::SendQueueDrain, abi::ADMIN_QP_STATE_SQD),
    (State::SendQueueError, abi::ADMIN_QP_STATE_SQE),
    (State::Error, abi::ADMIN_QP_STATE_ERR),
];

fn code(state: State) -> u32 {
    STATES
        .iter()
        .find(|pair| pair.0 == state)
        .map_or(abi::ADMIN_QP_STATE_ERR, |pair| pair.1)
}

/// Checks a change of a queue pair in `state`. Returns the next state, and the command less its
/// handle.
pub(crate) fn encode(
    kind: Type,
    state: State,
    given: &Attributes,
) -> Result<(State, abi::ModifyQp)> {
    let mut known = Attributes::default();
    known.state = given.state;
    known.current_state = given.current_state;
    // The device has no event for a queue pair.
    known.notify_drained = given.notify_drained.filter(|&wanted| !wanted);
    known.port = given.port;
    known.pkey_index = given.pkey_index.filter(|&index| index == 0);
    known.qkey = given.qkey;
    known.send_psn = given.send_psn;
    known.rnr_retries = given.rnr_retries;
    if known != *given {
        return Err(EOPNOTSUPP);
    }

    // A reliable datagram takes the steps of an unreliable one, with one more attribute to send.
    let from = given.current_state.unwrap_or(state);
    if (kind, from, given.state)
        == (
            Type::Driver,
            State::ReadyToReceive,
            Some(State::ReadyToSend),
        )
    {
        known.rnr_retries = None;
    }
    let next = Change::new(Type::Ud, known).next_state(state)?;

    let moves = given.state.is_some();
    let changes = abi::QpChanges::zeroed()
        .with_state(moves)
        .with_current_state(moves)
        .with_qkey(given.qkey.is_some())
        .with_send_psn(given.send_psn.is_some())
        .with_notify_drained(given.notify_drained.is_some())
        .with_rnr_retries(given.rnr_retries.is_some());
    let command = abi::ModifyQp {
        modify_mask: changes.into(),
        qp_state: flag_if(moves, code(next)),
        cur_qp_state: flag_if(moves, code(from)),
        qkey: given.qkey.unwrap_or(0),
        sq_psn: given.send_psn.unwrap_or(0),
        rnr_retry: given.rnr_retries.unwrap_or(0),
        ..Default::default()
    };
    Ok((next, command))
}

/// Returns what a query found, unless its state is unknown.
pub(crate) fn decode(queried: &abi::QueriedQp) -> Option<Attributes> {
    let mut attributes = Attributes::default();
    attributes.state = Some(STATES.iter().find(|pair| pair.1 == queried.qp_state)?.0);
    attributes.draining = Some(queried.sq_draining != 0);
    attributes.port = Some(PORT);
    attributes.qkey = Some(queried.qkey);
    attributes.send_psn = Some(queried.sq_psn);
    attributes.rnr_retries = Some(queried.rnr_retry);
    Some(attributes)
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(efa_rust_qp_attr)]
mod tests {
    use super::*;

    fn ready_to_send() -> Attributes {
        let mut attributes = Attributes::default();
        attributes.state = Some(State::ReadyToSend);
        attributes.send_psn = Some(9);
        attributes
    }

    #[test]
    fn only_a_reliable_datagram_takes_rnr_retries_and_only_once() -> Result {
        let mut given = ready_to_send();
        given.rnr_retries = Some(3);
        let (next, command) = encode(Type::Driver, State::ReadyToReceive, &given)?;
        assert_eq!((next, command.modify_mask), (State::ReadyToSend, 0b10_1011));
        assert_eq!(
            (
                command.cur_qp_state,
                command.qp_state,
                command.sq_psn,
                command.rnr_retry
            ),
            (2, 3, 9, 3)
        );

        assert_eq!(
            encode(Type::Ud, State::ReadyToReceive, &given).err(),
            Some(EINVAL)
        );
        given.send_psn = None;
        assert_eq!(
            encode(Type::Driver, State::ReadyToSend, &given).err(),
            Some(EINVAL)
        );
        Ok(())
    }

    #[test]
    fn what_the_device_lacks_is_not_supported() {
        let (mut timed, mut partitioned) = (ready_to_send(), ready_to_send());
        (timed.timeout, partitioned.pkey_index) = (Some(1), Some(1));
        let error = |given| encode(Type::Driver, State::ReadyToReceive, &given).err();
        assert_eq!([timed, partitioned].map(error), [Some(EOPNOTSUPP); 2]);
    }

    #[test]
    fn an_unknown_state_is_no_answer() {
        let state = |qp_state| {
            decode(&abi::QueriedQp {
                qp_state,
                ..Default::default()
            })?
            .state
        };
        assert_eq!([6, 7].map(state), [Some(State::Error), None]);
    }
}
