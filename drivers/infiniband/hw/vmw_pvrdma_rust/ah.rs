// SPDX-License-Identifier: GPL-2.0

//! Address handles. They exist only in the driver, which copies one into each datagram's request.

use crate::{
    abi,
    hardware::Hardware,
    pd::Pd,
    provider::Pvrdma, //
};
use core::mem::offset_of;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    ah::{
        self,
        Address, //
    },
    Udata, //
};

pub(crate) const FLOW_LABEL_MASK: u32 = (1 << 20) - 1;
const SERVICE_LEVEL_MASK: u8 = (1 << 4) - 1;

/// Among the path bits, says that the vector has a global route.
const HAS_ROUTE: u8 = 0x80;

pub(crate) struct Ah<'bound> {
    hardware: Arc<Hardware<'bound>>,
    vector: abi::AddressVector,
}

/// Encodes a RoCE address.
fn encode(address: &Address, pd: u32, gid_table_len: u16) -> Result<abi::AddressVector> {
    let (Some(route), Some(dmac)) = (address.route, address.mac) else {
        return Err(EINVAL);
    };
    if u16::from(route.source_index) >= gid_table_len {
        return Err(EINVAL);
    }
    let owner = abi::PortPd::from_raw(0)
        .with_port(address.port.try_into()?)
        .try_with_pd(pd)?;
    let flow = abi::Flow::from_raw(0)
        .with_traffic_class(route.traffic_class)
        .try_with_label(route.flow_label & FLOW_LABEL_MASK)?;
    Ok(abi::AddressVector {
        port_pd: owner.into_raw(),
        sl_tclass_flowlabel: flow.into_raw(),
        dgid: route.destination.0,
        src_path_bits: HAS_ROUTE,
        gid_index: route.source_index,
        hop_limit: route.hop_limit,
        dmac,
        ..Default::default()
    })
}

impl<'bound> Ah<'bound> {
    fn new(provider: &Pvrdma<'bound>, pd: &Pd<'bound>, address: &Address) -> Result<Self> {
        let is_group = address
            .route
            .is_some_and(|route| route.destination.is_multicast());
        if is_group && !provider.hardware.has(abi::EXT_MULTICAST) {
            return Err(EINVAL);
        }
        let mut vector = encode(address, pd.id(), provider.gid_table_len)?;
        if provider.hardware.has(abi::EXT_LINK) {
            let flow = abi::Flow::from_raw(vector.sl_tclass_flowlabel);
            let level = address.service_level & SERVICE_LEVEL_MASK;
            vector.sl_tclass_flowlabel = flow.try_with_service_level(level)?.into_raw();
        }
        provider.hardware.registry.ahs.take()?;
        Ok(Self {
            hardware: provider.hardware.clone(),
            vector,
        })
    }

    /// Returns the vector for a request that is posted now. The port's MAC address can change.
    #[inline]
    pub(crate) fn vector(&self) -> abi::AddressVector {
        let mut vector = self.vector;
        if self.hardware.has(abi::EXT_LOOPBACK) && self.hardware.is_own_mac(vector.dmac) {
            vector.reserved[0] = abi::AV_LOOPBACK;
        }
        vector
    }
}

impl Drop for Ah<'_> {
    fn drop(&mut self) {
        self.hardware.registry.ahs.give_back();
    }
}

impl<'bound> ah::KernelOperations<Pvrdma<'bound>> for Ah<'bound> {
    fn create(
        provider: &Pvrdma<'bound>,
        pd: &Pd<'bound>,
        address: &Address,
    ) -> impl PinInit<Self, Error> {
        Self::new(provider, pd, address)
    }
}

impl<'bound> ah::UserOperations<Pvrdma<'bound>> for Ah<'bound> {
    fn create(
        provider: &Pvrdma<'bound>,
        udata: Udata<'_>,
        pd: &Pd<'bound>,
        address: &Address,
    ) -> impl PinInit<Self, Error> {
        const RESPONSE_LEN: usize = offset_of!(abi::AhResponse, reserved);
        const EXTENDED_LEN: usize = size_of::<abi::ExtendedAhResponse>();

        // A request must be empty, so that one can be given a meaning later.
        udata.request::<()>(0)?;
        if udata.response_len() < RESPONSE_LEN {
            return Err(EINVAL);
        }
        let ah = Self::new(provider, pd, address)?;
        let (response_length, av) = match udata.response_len() {
            ..EXTENDED_LEN => (RESPONSE_LEN as u32, Default::default()),
            _ => (EXTENDED_LEN as u32, ah.vector()),
        };
        let base = abi::AhResponse {
            response_length,
            dmac: ah.vector.dmac,
            reserved: [0; 6],
        };
        udata.respond(&abi::ExtendedAhResponse { base, av })?;
        Ok(ah)
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(vmw_pvrdma_rust_ah)]
mod tests {
    use super::*;
    use core::net::Ipv4Addr;
    use rdma::{
        ah::Route,
        port::Gid, //
    };

    const MAC: [u8; 6] = [0x52, 0x54, 0, 0xaa, 0xbb, 0xcc];

    fn ipv4(a: u8, b: u8, c: u8, d: u8) -> Gid {
        Gid(Ipv4Addr::new(a, b, c, d).to_ipv6_mapped().octets())
    }

    fn address(change: impl FnOnce(&mut Route)) -> Address {
        let mut route = Route {
            destination: ipv4(192, 0, 2, 2),
            hop_limit: 64,
            ..Default::default()
        };
        change(&mut route);
        let mut address = Address::default();
        (address.port, address.route, address.mac) = (1, Some(route), Some(MAC));
        address
    }

    fn error(address: Address) -> Option<Error> {
        encode(&address, 5, 8).err()
    }

    #[test]
    fn the_vector_has_each_field_in_its_place() -> Result {
        let address = address(|route| (route.traffic_class, route.flow_label) = (0x20, 0x12345));
        let vector = encode(&address, 5, 8)?;
        assert_eq!(
            (vector.port_pd, vector.sl_tclass_flowlabel),
            (0x0100_0005, 0x0201_2345)
        );
        assert_eq!((vector.src_path_bits, vector.hop_limit), (0x80, 64));
        assert_eq!(
            (vector.dgid, vector.dmac, vector.reserved),
            (ipv4(192, 0, 2, 2).0, MAC, [0; 6])
        );
        Ok(())
    }

    #[test]
    fn a_long_flow_label_stays_out_of_the_class() -> Result {
        let vector = encode(&address(|route| route.flow_label = u32::MAX), 5, 8)?;
        assert_eq!(vector.sl_tclass_flowlabel, 0x000f_ffff);
        Ok(())
    }

    #[test]
    fn a_route_and_a_mac_address_are_required() {
        let (mut no_route, mut not_roce) = (address(|_| {}), address(|_| {}));
        (no_route.route, not_roce.mac) = (None, None);
        assert_eq!([error(no_route), error(not_roce)], [Some(EINVAL); 2]);
    }

    #[test]
    fn the_gid_index_must_be_in_the_table() {
        let errors = [7, 8, 255].map(|index| error(address(|route| route.source_index = index)));
        assert_eq!(errors, [None, Some(EINVAL), Some(EINVAL)]);
    }
}
