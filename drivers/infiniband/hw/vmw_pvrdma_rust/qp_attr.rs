// SPDX-License-Identifier: GPL-2.0

//! The attributes of a queue pair, in the device's layout.

use crate::{
    abi,
    ah::FLOW_LABEL_MASK,
    convert::{
        decode_access,
        encode_access,
        Coded, //
    }, //
};
use kernel::prelude::*;
use rdma::{
    ah::{
        Address,
        Route, //
    },
    port::Gid,
    qp::Attributes, //
};

/// Asks a query for every attribute.
pub(crate) const ALL: u32 = (abi::QP_ATTR_MASK_MAX << 1) - 1;

/// Collects the mask of the attributes that a change sets.
#[derive(Default)]
struct Mask(u32);

impl Mask {
    fn take<V: Default>(&mut self, bit: u32, value: Option<V>) -> V {
        if value.is_some() {
            self.0 |= bit;
        }
        value.unwrap_or_default()
    }
}

/// Returns the mask and the values that set `attributes`.
pub(crate) fn encode(attributes: &Attributes) -> Result<(u32, abi::QpAttr)> {
    const MAX_TIMER: u8 = 31;
    const MAX_RETRIES: u8 = 7;

    let it = attributes;
    if it.min_rnr_timer.max(it.timeout) > Some(MAX_TIMER)
        || it.retries.max(it.rnr_retries) > Some(MAX_RETRIES)
    {
        return Err(EINVAL);
    }

    let mut mask = Mask::default();
    let raw = abi::QpAttr {
        qp_state: mask.take(abi::QP_STATE, it.state.and_then(Coded::encode)),
        cur_qp_state: mask.take(abi::QP_CUR_STATE, it.current_state.and_then(Coded::encode)),
        path_mtu: mask.take(abi::QP_PATH_MTU, it.path_mtu.and_then(Coded::encode)),
        path_mig_state: mask.take(
            abi::QP_PATH_MIG_STATE,
            it.migration_state.and_then(Coded::encode),
        ),
        qkey: mask.take(abi::QP_QKEY, it.qkey),
        rq_psn: mask.take(abi::QP_RQ_PSN, it.receive_psn),
        sq_psn: mask.take(abi::QP_SQ_PSN, it.send_psn),
        dest_qp_num: mask.take(abi::QP_DEST_QPN, it.peer_number),
        qp_access_flags: mask.take(abi::QP_ACCESS_FLAGS, it.access.map(encode_access)),
        pkey_index: mask.take(abi::QP_PKEY_INDEX, it.pkey_index),
        en_sqd_async_notify: mask
            .take(abi::QP_EN_SQD_ASYNC_NOTIFY, it.notify_drained)
            .into(),
        max_rd_atomic: mask.take(abi::QP_MAX_QP_RD_ATOMIC, it.initiator_reads),
        max_dest_rd_atomic: mask.take(abi::QP_MAX_DEST_RD_ATOMIC, it.responder_reads),
        min_rnr_timer: mask.take(abi::QP_MIN_RNR_TIMER, it.min_rnr_timer),
        port_num: mask.take(abi::QP_PORT, it.port).try_into()?,
        timeout: mask.take(abi::QP_TIMEOUT, it.timeout),
        retry_cnt: mask.take(abi::QP_RETRY_CNT, it.retries),
        rnr_retry: mask.take(abi::QP_RNR_RETRY, it.rnr_retries),
        ah_attr: mask.take(
            abi::QP_AV,
            it.address.as_ref().map(encode_address).transpose()?,
        ),
        ..Default::default()
    };
    Ok((mask.0, raw))
}

fn encode_address(address: &Address) -> Result<abi::AhAttr> {
    let route = address.route.ok_or(EINVAL)?;
    Ok(abi::AhAttr {
        grh: abi::GlobalRoute {
            dgid: route.destination.0,
            flow_label: route.flow_label & FLOW_LABEL_MASK,
            sgid_index: route.source_index,
            hop_limit: route.hop_limit,
            traffic_class: route.traffic_class,
            reserved: 0,
        },
        sl: address.service_level,
        static_rate: address.static_rate,
        ah_flags: abi::AH_GRH,
        port_num: address.port.try_into()?,
        dmac: address.mac.ok_or(EINVAL)?,
        ..Default::default()
    })
}

/// Decodes the answer to a query. A value that has no meaning is left out.
pub(crate) fn decode(raw: &abi::QpAttr) -> Attributes {
    let mut it = Attributes::default();
    it.state = Coded::decode(raw.qp_state);
    it.path_mtu = Coded::decode(raw.path_mtu);
    it.migration_state = Coded::decode(raw.path_mig_state);
    it.qkey = Some(raw.qkey);
    it.receive_psn = Some(raw.rq_psn);
    it.send_psn = Some(raw.sq_psn);
    it.peer_number = Some(raw.dest_qp_num);
    it.access = Some(decode_access(raw.qp_access_flags));
    it.pkey_index = Some(raw.pkey_index);
    it.notify_drained = Some(raw.en_sqd_async_notify != 0);
    it.draining = Some(raw.sq_draining != 0);
    it.initiator_reads = Some(raw.max_rd_atomic);
    it.responder_reads = Some(raw.max_dest_rd_atomic);
    it.min_rnr_timer = Some(raw.min_rnr_timer);
    it.port = Some(raw.port_num.into());
    it.timeout = Some(raw.timeout);
    it.retries = Some(raw.retry_cnt);
    it.rnr_retries = Some(raw.rnr_retry);
    it.address = Some(decode_address(&raw.ah_attr));
    it
}

fn decode_address(raw: &abi::AhAttr) -> Address {
    let mut address = Address::default();
    address.port = raw.port_num.into();
    address.service_level = raw.sl;
    address.static_rate = raw.static_rate;
    address.mac = Some(raw.dmac);
    address.route = (raw.ah_flags & abi::AH_GRH != 0).then_some(Route {
        destination: Gid(raw.grh.dgid),
        source_index: raw.grh.sgid_index,
        flow_label: raw.grh.flow_label,
        hop_limit: raw.grh.hop_limit,
        traffic_class: raw.grh.traffic_class,
    });
    address
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(vmw_pvrdma_rust_qp_attr)]
mod tests {
    use super::*;
    use rdma::{
        mr::Access,
        port::Mtu,
        qp::{
            MigrationState,
            State, //
        }, //
    };

    #[test]
    fn the_mask_names_only_what_is_set() -> Result {
        let mut attributes = Attributes::default();
        assert_eq!(encode(&attributes)?.0, 0);
        (attributes.state, attributes.qkey) = (Some(State::Reset), Some(0));
        assert_eq!(encode(&attributes)?.0, 0b100_0001);
        Ok(())
    }

    #[test]
    fn every_attribute_survives_the_round_trip() -> Result {
        let mut address = Address::default();
        (address.port, address.service_level, address.static_rate) = (1, 2, 3);
        address.mac = Some([4; 6]);
        address.route = Some(Route {
            destination: Gid([5; 16]),
            source_index: 6,
            flow_label: 7,
            hop_limit: 8,
            traffic_class: 9,
        });

        let mut it = Attributes::default();
        (it.state, it.path_mtu) = (Some(State::ReadyToSend), Some(Mtu::Bytes2048));
        (it.migration_state, it.access) =
            (Some(MigrationState::Armed), Some(Access::RemoteRead.into()));
        (it.notify_drained, it.draining, it.address) = (Some(true), Some(false), Some(address));
        (it.qkey, it.receive_psn, it.send_psn, it.peer_number) =
            (Some(10), Some(11), Some(12), Some(13));
        (it.pkey_index, it.initiator_reads, it.responder_reads) = (Some(14), Some(15), Some(16));
        (it.min_rnr_timer, it.port, it.timeout) = (Some(17), Some(1), Some(18));
        (it.retries, it.rnr_retries) = (Some(6), Some(7));
        assert_eq!(decode(&encode(&it)?.1), it);
        Ok(())
    }

    #[test]
    fn values_too_wide_for_the_wire_are_refused() {
        let error = |change: fn(&mut Attributes)| {
            let mut attributes = Attributes::default();
            change(&mut attributes);
            encode(&attributes).err()
        };
        assert_eq!(error(|it| it.min_rnr_timer = Some(32)), Some(EINVAL));
        assert_eq!(error(|it| it.timeout = Some(32)), Some(EINVAL));
        assert_eq!(error(|it| it.retries = Some(8)), Some(EINVAL));
        assert_eq!(error(|it| it.rnr_retries = Some(8)), Some(EINVAL));
        assert_eq!(
            error(|it| it.address = Some(Address::default())),
            Some(EINVAL)
        );
    }
}
