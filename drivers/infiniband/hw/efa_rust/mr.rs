// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use crate::{
    abi,
    command::RegisterMr,
    counters::Counter,
    features::Features,
    handle::{
        Handle,
        Object, //
    },
    page_list::PageList,
    pd::Pd,
    provider::Efa, //
};
use kernel::prelude::*;
use rdma::{
    ioctl::{
        Call,
        MrMethod,
        Output, //
    },
    mr::{
        self,
        Access,
        AccessFlags,
        DmaBufRegion,
        Keys,
        UserRegion, //
    },
    umem::Umem,
    Sleepable,
    Udata, //
};

pub(crate) struct Mr<'bound> {
    handle: Handle<'bound, Umem<'bound>>,
    registered: abi::RegisteredMr,
    pd: Pd<'bound>,
}

impl Drop for Mr<'_> {
    fn drop(&mut self) {
        let (sleepable, qps) = (Sleepable::claim(), &self.pd.0.qps);
        self.handle
            .end(sleepable, |hardware| qps.lock().close(hardware, sleepable));
    }
}

/// Returns the device's bits for `access`, if it can grant all of that.
fn permissions(features: &Features, access: AccessFlags) -> Result<abi::Permissions> {
    let (caps, mut possible) = (features.caps(), AccessFlags::from(Access::LocalWrite));
    if caps.rdma_write() {
        possible |= Access::RemoteWrite;
    }
    if caps.rdma_read() {
        possible |= Access::RemoteRead;
    }
    if !possible.contains_all(access) {
        return Err(EOPNOTSUPP);
    }
    Ok(abi::Permissions::zeroed()
        .with_local_write(access.contains(Access::LocalWrite))
        .with_remote_write(access.contains(Access::RemoteWrite))
        .with_remote_read(access.contains(Access::RemoteRead)))
}

/// What is asked of a region, whatever its memory is.
struct Request {
    len: u64,
    iova: u64,
    access: AccessFlags,
}

impl<'bound> Mr<'bound> {
    /// Registers what `pin` gives, which is not called for a request that cannot be granted.
    fn new(
        provider: &Efa<'bound>,
        udata: Udata<'_>,
        pd: &Pd<'bound>,
        region: Request,
        pin: impl FnOnce() -> Result<Umem<'bound>>,
    ) -> Result<Self> {
        let (hardware, features) = (&provider.hardware, &provider.features);
        udata.exchange_nothing()?;
        let permissions = permissions(features, region.access)?;

        let mut pinned = pin()?;
        // Their number is for the device to judge: a region of the largest size may take one more
        // than `max_mr_pages`.
        let pages = pinned.blocks(features.device.page_size_cap, region.iova)?;
        let flags = abi::MrFlags::zeroed().try_with_page_shift(pages.size().trailing_zeros())?;
        let list = PageList::new(hardware.dev(), udata.sleepable(), pages)?;

        let body = abi::RegisterMr {
            pd: pd.0.number,
            pbl: list.field,
            mr_length: region.len.into(),
            flags: flags.into(),
            permissions: permissions.into(),
            iova: region.iova.into(),
            ..Default::default()
        };
        let registered = hardware.execute(
            udata.sleepable(),
            RegisterMr {
                body,
                flags: list.flags,
            },
        )?;
        let object = Object::new(abi::ADMIN_DEREG_MR, registered.l_key).within(pd.0.number);
        Ok(Self {
            handle: Handle::new(hardware, object, pinned),
            registered,
            pd: pd.clone(),
        })
    }
}

impl<'bound> mr::Operations<Efa<'bound>> for Mr<'bound> {
    fn register(
        provider: &Efa<'bound>,
        udata: Udata<'_>,
        pd: &Pd<'bound>,
        region: &UserRegion,
    ) -> impl PinInit<Self, Error> {
        let hardware = &provider.hardware;
        let (len, iova, access) = (region.len, region.iova, region.access);
        let pin = || Umem::pin(hardware.dev(), udata, region.address, len, access);
        let mr = Self::new(provider, udata, pd, Request { len, iova, access }, pin);
        hardware.tally.on_error(Counter::MrErrors, mr)
    }

    fn keys(&self) -> Keys {
        Keys {
            local: self.registered.l_key,
            remote: self.registered.r_key,
        }
    }
}

impl<'bound> mr::DmaBufOperations<Efa<'bound>> for Mr<'bound> {
    fn register_dma_buf(
        provider: &Efa<'bound>,
        udata: Udata<'_>,
        pd: &Pd<'bound>,
        region: &DmaBufRegion,
    ) -> impl PinInit<Self, Error> {
        let (hardware, start) = (&provider.hardware, (region.fd, region.offset));
        let (len, iova, access) = (region.len, region.iova, region.access);
        let pin = || Umem::pin_dma_buf(hardware.dev(), udata, start, len, access);
        let mr = Self::new(provider, udata, pd, Request { len, iova, access }, pin);
        hardware.tally.on_error(Counter::MrErrors, mr)
    }
}

/// Tells a process through which interconnects the device reaches a region.
pub(crate) struct Query;

impl<'bound> MrMethod<Efa<'bound>> for Query {
    const ID: u16 = abi::IB_METHOD_MR_QUERY;
    const HANDLE: u16 = abi::IB_ATTR_QUERY_MR_HANDLE;
    const OUTPUTS: &'static [Output] = &[
        Output::of::<u16>(abi::IB_ATTR_QUERY_MR_RESP_IC_ID_VALIDITY),
        Output::of::<u16>(abi::IB_ATTR_QUERY_MR_RESP_RECV_IC_ID),
        Output::of::<u16>(abi::IB_ATTR_QUERY_MR_RESP_RDMA_READ_IC_ID),
        Output::of::<u16>(abi::IB_ATTR_QUERY_MR_RESP_RDMA_RECV_IC_ID),
    ];

    fn call(mr: &Mr<'bound>, call: &Call<'_>) -> Result {
        let mr = &mr.registered;
        let named = abi::Interconnects::from(mr.validity);
        let validity = abi::OfferedInterconnects::zeroed()
            .with_receive(named.receive())
            .with_rdma_read(named.rdma_read())
            .with_rdma_receive(named.rdma_receive())
            .into_raw();
        [
            (abi::IB_ATTR_QUERY_MR_RESP_IC_ID_VALIDITY, validity),
            (abi::IB_ATTR_QUERY_MR_RESP_RECV_IC_ID, mr.recv_ic_id.into()),
            (
                abi::IB_ATTR_QUERY_MR_RESP_RDMA_READ_IC_ID,
                mr.rdma_read_ic_id.into(),
            ),
            (
                abi::IB_ATTR_QUERY_MR_RESP_RDMA_RECV_IC_ID,
                mr.rdma_recv_ic_id.into(),
            ),
        ]
        .iter()
        .try_for_each(|(id, value)| call.write(*id, value))
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(efa_rust_mr)]
mod tests {
    use super::*;

    #[test]
    fn remote_access_needs_its_capability() {
        let mut features = Features::default();
        features.device.device_caps = abi::DeviceCaps::zeroed().with_rdma_read(true).into();
        let with = |access| permissions(&features, Access::LocalWrite | access).map(u8::from);
        assert_eq!(with(Access::RemoteRead), Ok(0b101));
        assert_eq!(
            [Access::RemoteWrite, Access::RemoteAtomic].map(with),
            [Err(EOPNOTSUPP); 2]
        );
    }
}
