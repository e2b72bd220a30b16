// SPDX-License-Identifier: GPL-2.0

//! An RDMA driver on the auxiliary bus, whose work item and timer never stop by themselves.
//!
//! Each counts its calls in DMA memory and logs the count, for `tests/test_auxiliary.py`.

#![forbid(unsafe_code)]

use kernel::{
    auxiliary,
    device::Bound,
    prelude::*,
    time::Delta, //
};
use rdma::{
    context,
    device::{
        self,
        Config,
        DriverId,
        Provider,
        Unregistered,
        Unsupported, //
    },
    mmap::Mapping,
    pd,
    port,
    support::{
        self,
        dma::Buffer,
        scope::Scope,
        task::{
            Tasks,
            Timer,
            Work, //
        }, //
    },
    Caller,
    Sleepable,
    Udata, //
};

const PERIOD: Delta = Delta::from_millis(200);

/// Counts the calls of one task.
struct Calls<'bound> {
    adev: &'bound auxiliary::Device<Bound>,
    count: Buffer<'bound>,
    task: &'static str,
}

impl Calls<'_> {
    fn next(&self) -> Result<u32> {
        let count = self.count.read::<u32>(0)?.wrapping_add(1);
        self.count.write(0, count).map(|()| count)
    }

    fn log(&self) {
        match self.next() {
            Ok(count) => dev_info!(self.adev, "{} call {}\n", self.task, count),
            Err(error) => dev_err!(self.adev, "{} lost count: {:?}\n", self.task, error),
        }
    }
}

fn start_tasks<'bound>(
    scope: &mut Scope<'bound>,
    sleepable: Sleepable,
    adev: &'bound auxiliary::Device<Bound>,
) -> Result<(Work<'bound>, Timer<'bound>)> {
    let tasks = Tasks::new(scope)?;
    let calls = |task| {
        Buffer::new(scope.dma_device(), sleepable, size_of::<u32>()).map(|count| Calls {
            adev,
            count,
            task,
        })
    };
    let (works, alarms) = (calls("work")?, calls("timer")?);
    let work = tasks.work(sleepable, move |_, again| {
        works.log();
        again.schedule_after(PERIOD);
    })?;
    let timer = tasks.timer(sleepable, move |again| {
        alarms.log();
        again.start(PERIOD);
    })?;
    work.schedule();
    timer.start(PERIOD);
    Ok((work, timer))
}

struct Function<'bound> {
    _tasks: Option<(Work<'bound>, Timer<'bound>)>,
}

#[vtable]
impl Provider for Function<'_> {
    type Context = Empty;
    type Pd = Empty;
    type Mr = Unsupported;
    type Cq = Unsupported;
    type Qp = Unsupported;

    const DRIVER_ID: DriverId = DriverId::Unknown;
    const ABI_VERSION: u32 = 1;

    fn query_device(&self, _: Sleepable, _: Option<Udata<'_>>) -> Result<device::Attributes> {
        Ok(device::Attributes::default())
    }

    fn query_port(&self, _: Sleepable, _port: u32) -> Result<port::Attributes> {
        Ok(port::Attributes::default())
    }

    fn query_pkey(&self, _: Sleepable, _port: u32, _index: u16) -> Result<u16> {
        Ok(0xffff)
    }
}

struct Empty;

impl<T> context::Operations<T> for Empty {
    fn create(_: &T, udata: Udata<'_>) -> impl PinInit<Self, Error> {
        udata.exchange_nothing().map(|()| Self)
    }

    fn mmap(&self, _: Sleepable, _offset: u64, _len: usize) -> Result<Mapping> {
        Err(EINVAL)
    }
}

impl<T: Provider> pd::Operations<T> for Empty {
    fn create(_: &T, _: Caller<'_, T>) -> impl PinInit<Self, Error> {
        Ok(Self)
    }
}

/// What the driver does with a device's tasks.
enum Habit {
    Tidy,
    Leaky,
}

const PARENT: &CStr = c"rdma_aux_parent";

kernel::auxiliary_device_table!(
    AUXILIARY_TABLE,
    Habit,
    [
        (auxiliary::DeviceId::new(PARENT, c"tidy"), Habit::Tidy),
        (auxiliary::DeviceId::new(PARENT, c"leaky"), Habit::Leaky),
    ]
);

struct Driver;

impl support::auxiliary::Driver for Driver {
    type IdInfo = Habit;

    const ID_TABLE: auxiliary::IdTable<Habit> = &AUXILIARY_TABLE;

    fn probe<'bound>(
        scope: &mut Scope<'bound>,
        sleepable: Sleepable,
        adev: &'bound auxiliary::Device<Bound>,
        habit: &'bound Habit,
    ) -> Result {
        let tasks = start_tasks(scope, sleepable, adev)?;
        let (config, _tasks) = match habit {
            Habit::Tidy => (Config::new(c"tidy", [2, 0, 0, 0, 0, 0, 0, 1]), Some(tasks)),
            Habit::Leaky => {
                core::mem::forget(tasks);
                (Config::new(c"leaky", [2, 0, 0, 0, 0, 0, 0, 2]), None)
            }
        };
        Unregistered::new(sleepable)?.register(scope, &config, Ok(Function { _tasks }))
    }
}

rdma::module_auxiliary_driver! {
    type: Driver,
    name: "rdma_auxiliary",
    description: "Tests the RDMA abstractions on the auxiliary bus",
    license: "GPL",
}
