// SPDX-License-Identifier: GPL-2.0

//! Work items and timers that may borrow a bound device.
//!
//! `kernel::workqueue` cannot serve: its items cannot be cancelled, so they cannot borrow, and one
//! that is still queued when its module is unloaded runs code that is gone.

mod timer;
mod work;

pub(crate) use self::work::{
    Queue,
    ReclaimQueue, //
};
pub use self::{
    timer::Alarm,
    work::Trigger, //
};

use super::{
    scope::Scope,
    sync::Sleepable, //
};
use core::{
    marker::PhantomData,
    ops::Deref, //
};
use kernel::{
    prelude::*,
    rbtree::RBTree,
    sync::{
        Arc,
        Mutex, //
    }, //
};

/// The kernel's side of a task.
trait Control: Send + Sync {
    /// Waits for the handler, and sees to it that it never runs again.
    fn stop(&self);
}

/// The tasks of one scope, by address, until that has ended.
type Registry = Mutex<Option<RBTree<usize, Arc<dyn Control>>>>;

/// Stops the tasks that are left when a scope ends, such as leaked ones.
struct Stopper(Arc<Registry>);

impl Drop for Stopper {
    fn drop(&mut self) {
        // A running handler may be waiting for the lock.
        let tasks = self.0.lock().take();
        tasks
            .iter()
            .flat_map(RBTree::values)
            .for_each(|it| it.stop());
    }
}

/// A handler that the kernel calls later.
///
/// Dropping it waits for the handler and cancels any later call. That may sleep, and the handler
/// itself must not do it.
///
/// # Invariants
///
/// `control` calls only `_handler`.
pub struct Task<'bound, C> {
    handle: Arc<C>,
    control: Arc<dyn Control>,
    registry: Option<Arc<Registry>>,
    _handler: KBox<dyn Send + Sync + 'bound>,
}

/// A task that runs in a thread, and may sleep.
pub type Work<'bound> = Task<'bound, Trigger>;

/// A task that runs in a soft interrupt.
pub type Timer<'bound> = Task<'bound, Alarm>;

/// A clone of the handle can go where the task cannot, such as into the handler's own state. It
/// does nothing once the task has gone.
impl<C> Deref for Task<'_, C> {
    type Target = Arc<C>;

    fn deref(&self) -> &Arc<C> {
        &self.handle
    }
}

impl<C> Task<'_, C> {
    fn key(&self) -> usize {
        Arc::as_ptr(&self.handle).addr()
    }
}

impl<C> Drop for Task<'_, C> {
    fn drop(&mut self) {
        self.control.stop();
        if let Some(registry) = &self.registry {
            if let Some(tasks) = &mut *registry.lock() {
                tasks.remove(&self.key());
            }
        }
    }
}

/// Makes tasks that stop when a scope ends, whoever has them then.
///
/// # Examples
///
/// ```
/// use kernel::{io::Io, pci, prelude::*, time::Delta};
/// use rdma::{support::task::{Tasks, Work}, Sleepable};
///
/// fn keep_alive<'bound>(
///     tasks: &Tasks<'bound>,
///     sleepable: Sleepable,
///     registers: pci::Bar<'bound, 4>,
/// ) -> Result<Work<'bound>> {
///     let work = tasks.work(sleepable, move |_, again| {
///         registers.write32(1, 0);
///         again.schedule_after(Delta::from_secs(1));
///     })?;
///     work.schedule();
///     Ok(work)
/// }
/// ```
///
/// # Invariants
///
/// A `Stopper` of `registry` is dropped before `'bound` ends.
#[derive(Clone)]
pub struct Tasks<'bound> {
    registry: Arc<Registry>,
    // With a shorter lifetime, a handler could borrow from the stack.
    _invariant: PhantomData<fn(&'bound ()) -> &'bound ()>,
}

impl<'bound> Tasks<'bound> {
    /// Creates the means. Tasks stop after all that joins `scope` later has ended.
    pub fn new(scope: &mut Scope<'bound>) -> Result<Self> {
        let (name, key) = lock_class!(c"rdma::task::Tasks");
        let registry = Arc::pin_init(Mutex::new(Some(RBTree::new()), name, key), GFP_KERNEL)?;
        scope.keep(Ok(Stopper(registry.clone())))?;
        // INVARIANT: The scope drops the stopper in time, by its own invariant.
        Ok(Self {
            registry,
            _invariant: PhantomData,
        })
    }

    /// Creates an idle work item. Its calls do not overlap, and go on when memory is short.
    pub fn work<F>(&self, _: Sleepable, handler: F) -> Result<Work<'bound>>
    where
        F: Fn(Sleepable, &Trigger) + Send + Sync + 'bound,
    {
        let class = lock_class!(c"rdma::task::Work");
        // SAFETY: `adopt` has the task stopped before `'bound` ends, or drops it.
        self.adopt(unsafe { Work::new(Queue::reclaim()?, class, handler) }?)
    }

    /// Creates an idle timer.
    pub fn timer<F>(&self, _: Sleepable, handler: F) -> Result<Timer<'bound>>
    where
        F: Fn(&Alarm) + Send + Sync + 'bound,
    {
        // SAFETY: `adopt` has the task stopped before `'bound` ends, or drops it.
        self.adopt(unsafe { Timer::new(handler) }?)
    }

    /// Gives [`ENODEV`] if the scope has ended.
    fn adopt<C>(&self, mut task: Task<'bound, C>) -> Result<Task<'bound, C>> {
        let mut registry = self.registry.lock();
        let tasks = (*registry).as_mut().ok_or(ENODEV)?;
        tasks.try_create_and_insert(task.key(), task.control.clone(), GFP_KERNEL)?;
        task.registry = Some(self.registry.clone());
        Ok(task)
    }
}

#[cfg(CONFIG_RUST_RDMA_KUNIT_TEST)]
#[kunit_tests(rust_rdma_task)]
mod tests {
    use super::*;
    use crate::support::kunit::{
        await_that,
        with_device, //
    };
    use kernel::{
        sync::atomic::{
            Atomic,
            Relaxed, //
        },
        time::{
            delay::fsleep,
            Delta, //
        }, //
    };

    const SOON: Delta = Delta::from_millis(1);

    type Calls = Arc<Atomic<u32>>;

    /// Starts a work item and a timer that never tire, and waits until both have run twice.
    fn restless<'a>(tasks: &Tasks<'a>, calls: &[Calls; 2]) -> Result<(Work<'a>, Timer<'a>)> {
        let [works, alarms] = calls.clone();
        let work = tasks.work(Sleepable::claim(), move |_, again| {
            works.add(1, Relaxed);
            again.schedule_after(SOON);
        })?;
        let timer = tasks.timer(Sleepable::claim(), move |again| {
            alarms.add(1, Relaxed);
            again.start(SOON);
        })?;
        work.schedule();
        timer.start(SOON);
        await_that(|| calls.iter().all(|it| it.load(Relaxed) > 1))?;
        Ok((work, timer))
    }

    fn new_calls() -> Result<[Calls; 2]> {
        let new = || Arc::new(Atomic::new(0), GFP_KERNEL);
        Ok([new()?, new()?])
    }

    fn calls_after_a_prod(calls: &[Calls; 2], trigger: &Trigger, alarm: &Alarm) -> [u32; 2] {
        calls.iter().for_each(|it| it.store(0, Relaxed));
        trigger.schedule();
        alarm.start(SOON);
        fsleep(Delta::from_millis(50));
        calls.each_ref().map(|it| it.load(Relaxed))
    }

    #[test]
    fn a_dropped_task_never_runs_again() -> Result {
        with_device(|scope| {
            let calls = new_calls()?;
            let (work, timer) = restless(&Tasks::new(scope)?, &calls)?;
            let (trigger, alarm) = (work.clone(), timer.clone());
            drop((work, timer));
            assert_eq!(calls_after_a_prod(&calls, &trigger, &alarm), [0; 2]);
            Ok(())
        })
    }

    #[test]
    fn a_task_that_is_kept_stops_with_its_scope() -> Result {
        with_device(|outer| {
            let (calls, dev) = (new_calls()?, outer.device());
            // SAFETY: The scope is dropped below, or on the way out.
            let mut scope = unsafe { Scope::new(dev, dev) };
            let tasks = Tasks::new(&mut scope)?;
            let (work, timer) = restless(&tasks, &calls)?;
            drop(scope);
            assert_eq!(calls_after_a_prod(&calls, &work, &timer), [0; 2]);
            assert_eq!(tasks.timer(Sleepable::claim(), |_| {}).err(), Some(ENODEV));
            Ok(())
        })
    }
}
