// SPDX-License-Identifier: GPL-2.0

//! Tests of what a registration refuses, and of the verbs that move no data.

use kernel::prelude::*;

#[kunit_tests(rust_rdma_device)]
mod cases {
    use crate::{
        ah::Address,
        bindings,
        device::{
            Config,
            Unregistered, //
        },
        roce,
        support::kunit::with_device,
        tests::{
            consumer::with_consumer,
            driver::{
                self,
                Fake,
                State, //
            }, //
        }, //
    };
    use kernel::{
        prelude::*,
        time::Delta, //
    };

    fn register(
        change: fn(&mut Config<'_>),
        prepare: fn(&mut Unregistered<Fake>, &mut State),
    ) -> Result {
        let mut config = Config::new(c"rust_kunit", [1; 8]);
        change(&mut config);
        with_device(|scope| driver::register(scope, &config, prepare).map(drop))
    }

    #[test]
    fn a_configuration_is_checked() {
        assert_eq!(register(|_| {}, |_, _| {}), Ok(()));
        let faults: [fn(&mut Config<'_>); 7] = [
            |it| it.name = c"%s",
            |it| it.name = c"a/b",
            |it| it.name = c"",
            |it| it.ports = 0,
            |it| it.completion_vectors = 0,
            |it| it.gid_table_len = 0,
            |it| it.drain_timeout = Some(Delta::ZERO),
        ];
        assert_eq!(faults.map(|it| register(it, |_, _| {})), [Err(EINVAL); 7]);
    }

    #[test]
    fn a_limit_that_consumers_divide_by_is_not_zero() {
        assert_eq!(
            register(|_| {}, |_, state| state.no_reads = true),
            Err(EINVAL)
        );
    }

    #[test]
    fn roce_needs_a_gsi_queue_pair() {
        let without_ahs = register(|_| {}, |device, _| device.enable_roce(roce::Version::V2));
        // The driver cannot give a queue pair the number 1.
        let with_ahs = register(
            |_| {},
            |device, _| {
                device.enable_roce(roce::Version::V2);
                device.enable_kernel_ahs();
            },
        );
        assert_eq!([without_ahs, with_ahs], [Err(EINVAL); 2]);
    }

    #[test]
    fn an_address_handle_remembers_its_address() -> Result {
        with_consumer(|consumer| {
            let address = Address {
                port: 2,
                service_level: 5,
                static_rate: 3,
                ..Default::default()
            };
            assert_eq!(consumer.query_new_ah(address), Ok(address));
            assert_eq!(
                consumer.query_new_ah(Address { port: 3, ..address }),
                Err(EINVAL)
            );
            Ok(())
        })
    }

    #[test]
    fn a_change_reaches_the_port_that_it_names() -> Result {
        with_consumer(|consumer| {
            assert_eq!(consumer.modify_port(3, 0, 0x40), Err(EINVAL));
            assert_eq!(
                consumer.modify_port(1, bindings::IB_PORT_INIT_TYPE, 0),
                Err(EOPNOTSUPP)
            );
            assert_eq!(consumer.state().port_change, None);
            assert_eq!(
                consumer.modify_port(2, bindings::IB_PORT_RESET_QKEY_CNTR, 0x40),
                Ok(())
            );
            assert_eq!(consumer.state().port_change, Some((2, 0x40, true)));
            Ok(())
        })
    }

    #[test]
    fn a_queue_has_its_vector_and_its_moderation() -> Result {
        with_consumer(|consumer| {
            consumer.moderate(16, 250)?;
            assert_eq!(consumer.state().vector, 1);
            assert_eq!(consumer.state().moderation, (16, 250));
            Ok(())
        })
    }
}
