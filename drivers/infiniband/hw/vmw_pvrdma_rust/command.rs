// SPDX-License-Identifier: GPL-2.0

//! Commands, which the device takes one at a time.

use crate::{
    abi,
    link::Link, //
};
use kernel::{
    io::poll::read_poll_timeout,
    new_mutex,
    prelude::*,
    sync::{
        barrier::{
            dma_mb,
            Read, //
        },
        Mutex, //
    },
    time::Delta, //
};
use rdma::{
    health::Health,
    support::sync::Completion,
    Sleepable, //
};

const TIMEOUT: Delta = Delta::from_secs(10);

/// How long to look for a prompt response. Reading the error register takes about as long.
const GLANCE: Delta = Delta::from_micros(100);

/// The body of a command.
pub(crate) trait Command: FromBytes + IntoBytes {
    const OPCODE: u32;

    /// Whether the device sends a response, or has only the error register to speak through.
    const ANSWERED: bool = true;

    /// The body of that response.
    type Response: FromBytes + IntoBytes + Default;
}

macro_rules! commands {
    ($($command:ident = $opcode:ident $(-> $response:ty)?;)+) => {$(
        impl Command for abi::$command {
            const OPCODE: u32 = abi::$opcode;
            commands!(@response $($response)?);
        }
    )+};
    (@response $response:ty) => {
        type Response = $response;
    };
    (@response) => {
        const ANSWERED: bool = false;
        type Response = ();
    };
}

commands! {
    QueryPort = CMD_QUERY_PORT -> abi::PortAttr;
    QueryPkey = CMD_QUERY_PKEY -> abi::Pkey;
    QueryCounters = CMD_QUERY_COUNTERS -> abi::Counters;
    CreateBind = CMD_CREATE_BIND;
    LinkBind = CMD_CREATE_BIND;
    DestroyBind = CMD_DESTROY_BIND;
    CreateContext = CMD_CREATE_UC -> abi::CreatedContext;
    CreatePd = CMD_CREATE_PD -> abi::CreatedPd;
    CreateMr = CMD_CREATE_MR -> abi::CreatedMr;
    ModifyMr = CMD_MODIFY_MR;
    CreateCq = CMD_CREATE_CQ -> abi::CreatedCq;
    MoveCq = CMD_MOVE_CQ;
    CreateXrcSrq = CMD_CREATE_SRQ -> abi::CreatedSrq;
    MoveSrq = CMD_MOVE_SRQ;
    ModifySrq = CMD_MODIFY_SRQ;
    QuerySrq = CMD_QUERY_SRQ -> abi::SrqAttr;
    CreateQp = CMD_CREATE_QP -> abi::CreatedQp;
    ModifyQp = CMD_MODIFY_QP -> ();
    QueryQp = CMD_QUERY_QP -> abi::QpAttr;
    AttachGroup = CMD_ATTACH_GROUP;
    DetachGroup = CMD_DETACH_GROUP;
}

/// Why a command did not succeed.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Failure {
    /// The device said no, and has done nothing.
    Refused(Error),
    /// There is no telling what the device has done, or will do.
    Lost,
}

/// Only a slot that is too small for a command can give an [`Error`].
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

#[pin_data]
pub(crate) struct Channel {
    /// Held while the slots are in use.
    #[pin]
    slots: Mutex<()>,
    #[pin]
    interrupt: Completion,
    /// A response is in its slot once the error register has been read, and brings no interrupt.
    is_prompt: bool,
}

impl Channel {
    pub(crate) fn new(is_prompt: bool) -> impl PinInit<Self> {
        pin_init!(Self {
            slots <- new_mutex!((), "vmw_pvrdma_rust::Channel"),
            interrupt <- Completion::new(),
            is_prompt,
        })
    }

    /// Wakes the command that waits: its response has come, or the device has died.
    pub(crate) fn interrupt(&self) {
        self.interrupt.complete();
    }

    /// Runs `access` while no other command runs. Writes to registers could change its outcome.
    pub(crate) fn between_commands<R>(&self, access: impl FnOnce() -> R) -> R {
        let _slots = self.slots.lock();
        access()
    }

    /// Runs one command, [between the others](Self::between_commands), and waits for its response
    /// if it is `answered`.
    ///
    /// Signals do not end the wait: the device would be left with an object that nobody owns.
    pub(crate) fn run<B: FromBytes + IntoBytes, R: FromBytes + IntoBytes + Default>(
        &self,
        (link, health): (&Link<'_>, &Health),
        sleepable: Sleepable,
        (opcode, body): (u32, B),
        answered: bool,
    ) -> Result<R, Failure> {
        self.interrupt.reinit();
        if health.is_dead() {
            return Err(Failure::Lost);
        }
        link.response.write(0, abi::ResponseHeader::default())?;
        link.command.write(
            0,
            abi::CommandHeader {
                cmd: opcode,
                ..Default::default()
            },
        )?;
        link.command.write(size_of::<abi::CommandHeader>(), body)?;

        link.request();

        let header = || link.response.read::<abi::ResponseHeader>(0);
        let has_come = |header: &abi::ResponseHeader| header.ack != 0;
        let came_at_once = self.is_prompt
            && answered
            && read_poll_timeout(header, has_come, Delta::ZERO, GLANCE).is_ok();
        if !came_at_once {
            match link.error() {
                0 if answered => {}
                0 => return Ok(R::default()),
                // This is what a read gives when the device is gone.
                u32::MAX => return Err(Failure::Lost),
                error => return Err(refusal(error)),
            }
        }

        // An interrupt that comes without a response is a stray one.
        let end = || header().ok().filter(|it| has_come(it) || health.is_dead());
        if !self.is_prompt || end().is_none() {
            let ended = self.interrupt.wait_until(sleepable, TIMEOUT, end);
            ended.map_err(|_| Failure::Lost)?;
        }

        // The device writes `ack` last, so the rest is read after it.
        dma_mb(Read);
        let header = header()?;
        if header.ack != opcode | abi::CMD_FIRST_RESP {
            return Err(Failure::Lost);
        }
        if header.err != 0 {
            return Err(refusal(header.err.into()));
        }
        Ok(link.response.read(size_of::<abi::ResponseHeader>())?)
    }
}

/// The interface does not define error codes, so only the one that callers act on is passed on.
fn refusal(code: u32) -> Failure {
    let out_of_memory = code == ENOMEM.to_errno().unsigned_abs();
    Failure::Refused(if out_of_memory { ENOMEM } else { EINVAL })
}
