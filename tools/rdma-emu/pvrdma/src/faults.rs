// SPDX-License-Identifier: GPL-2.0

//! The ways in which this device can fail or lie. `Documentation/faults.rst` describes them.

use rdma_emu_faults::wire::LINK_DOWN;
use rdma_emu_faults::{Faults, Field, Kind, Target, fields_of};
use zerocopy::IntoBytes;

use crate::abi;
use crate::objects::Objects;
use crate::refusal::{Refusal, ensure};

const EIO: u8 = 5;
const PORT: u32 = 1;
const VALUE: &[Field] = &[Field::word("value")];
/// Without the padding at the end, which has the name of a field of the header.
const CREATED_MR: &[Field] = fields_of!(abi::CreatedMr).split_last().unwrap().1;

/// Lists the commands, with the fields of each one's response.
macro_rules! commands {
    ($($name:literal = $opcode:path $(=> $fields:expr)?,)*) => {
        const COMMANDS: &[Target] = &[$(Target::new($name),)*];
        const RESPONSES: &[Target] = &[
            $(Target::new($name)$(.with(size_of::<abi::ResponseHeader>(), $fields))?,)*
        ];

        /// Returns the target that a command is.
        pub(crate) fn command_name(opcode: u32) -> &'static str {
            match opcode {
                $($opcode => $name,)*
                _ => "",
            }
        }
    };
}

commands! {
    "query-port" = abi::CMD_QUERY_PORT => fields_of!(abi::PortAttr),
    "query-pkey" = abi::CMD_QUERY_PKEY => &[Field::new("pkey", 0, size_of::<u16>())],
    "query-counters" = abi::CMD_QUERY_COUNTERS => &[Field::word("counters")],
    "create-bind" = abi::CMD_CREATE_BIND,
    "destroy-bind" = abi::CMD_DESTROY_BIND,
    "create-uc" = abi::CMD_CREATE_UC => &[Field::word("ctx_handle")],
    "destroy-uc" = abi::CMD_DESTROY_UC,
    "create-pd" = abi::CMD_CREATE_PD => &[Field::word("pd_handle")],
    "destroy-pd" = abi::CMD_DESTROY_PD,
    "create-mr" = abi::CMD_CREATE_MR => CREATED_MR,
    "modify-mr" = abi::CMD_MODIFY_MR,
    "destroy-mr" = abi::CMD_DESTROY_MR,
    "create-cq" = abi::CMD_CREATE_CQ => fields_of!(abi::CreatedCq),
    "move-cq" = abi::CMD_MOVE_CQ,
    "destroy-cq" = abi::CMD_DESTROY_CQ,
    "create-srq" = abi::CMD_CREATE_SRQ => &[Field::word("srqn")],
    "modify-srq" = abi::CMD_MODIFY_SRQ,
    "query-srq" = abi::CMD_QUERY_SRQ => fields_of!(abi::SrqAttr),
    "move-srq" = abi::CMD_MOVE_SRQ,
    "destroy-srq" = abi::CMD_DESTROY_SRQ,
    "create-qp" = abi::CMD_CREATE_QP => fields_of!(abi::CreatedQp),
    "modify-qp" = abi::CMD_MODIFY_QP,
    "query-qp" = abi::CMD_QUERY_QP => fields_of!(abi::QpAttr),
    "destroy-qp" = abi::CMD_DESTROY_QP,
    "attach-group" = abi::CMD_ATTACH_GROUP,
    "detach-group" = abi::CMD_DETACH_GROUP,
}

/// The moments at which the device can speak up: any turn, or before a command or a completion.
const NOW: &str = "now";
const COMMAND: &str = "command";
const COMPLETION: &str = "completion";
const MOMENTS: &[Target] = &[
    Target::new(NOW),
    Target::new(COMMAND),
    Target::new(COMPLETION),
];

pub(crate) const SEND: &str = "send";
pub(crate) const RECEIVE: &str = "receive";
const SIDES: &[Target] = &[Target::new(SEND), Target::new(RECEIVE)];

pub(crate) const CQ: &str = "cq";
pub(crate) const EVENTS: &str = "events";
pub(crate) const NOTIFICATIONS: &str = "notifications";
const RINGS: &[Target] = &[
    Target::new(SEND),
    Target::new(RECEIVE),
    Target::new(CQ),
    Target::new(EVENTS),
    Target::new(NOTIFICATIONS),
];

const REGISTER_OFFSETS: [(usize, &str); 6] = [
    (abi::REG_VERSION, "version"),
    (abi::REG_ERR, "err"),
    (abi::REG_EXT_FEATURES, "features"),
    (abi::REG_EXT_FAST_REG_PAGES, "fast-reg-pages"),
    (abi::REG_EXT_MR_PAGES, "mr-pages"),
    (abi::REG_EXT_CQ_VECTORS, "cq-vectors"),
];
const REGISTERS: &[Target] = &[
    Target::new(REGISTER_OFFSETS[0].1),
    Target::new(REGISTER_OFFSETS[1].1),
    Target::new(REGISTER_OFFSETS[2].1),
    Target::new(REGISTER_OFFSETS[3].1),
    Target::new(REGISTER_OFFSETS[4].1),
    Target::new(REGISTER_OFFSETS[5].1),
];

const fn unprompted(name: &'static str) -> Kind {
    Kind::new(name).on(MOMENTS).on_first_by_default().once()
}

static FAIL_COMMAND: Kind =
    Kind::new("fail-command")
        .on(COMMANDS)
        .with(&[Field::new("errno", 0, size_of::<u8>())]);
static IGNORE_COMMAND: Kind = Kind::new("ignore-command").on(COMMANDS);
static FATAL: Kind = unprompted("fatal");
static EVENT: Kind = unprompted("event").with(fields_of!(abi::Event));
static NOTIFICATION: Kind = unprompted("notification").with(&[Field::word("cq")]);
static CQ_OVERRUN: Kind = Kind::new("cq-overrun").on(SIDES).once();
static LOST_COMPLETION: Kind = Kind::new("lost-completion").on(SIDES);
static DUPLICATE_COMPLETION: Kind = Kind::new("duplicate-completion").on(SIDES);
static BAD_COMPLETION: Kind = Kind::new("bad-completion")
    .on(SIDES)
    .with(fields_of!(abi::Cqe));
pub(crate) static BAD_RESPONSE: Kind = Kind::new("bad-response")
    .on(RESPONSES)
    .with(fields_of!(abi::ResponseHeader));
pub(crate) static BAD_INDEX: Kind = Kind::new("bad-index").on(RINGS).with(VALUE);
pub(crate) static BAD_CAPABILITY: Kind =
    Kind::new("bad-capability").with(fields_of!(abi::DeviceCaps));
static BAD_REGISTER: Kind = Kind::new("bad-register").on(REGISTERS).with(VALUE);

/// The faults that are this device's own.
pub static FAULT_KINDS: [&Kind; 13] = [
    &FAIL_COMMAND,
    &IGNORE_COMMAND,
    &FATAL,
    &EVENT,
    &NOTIFICATION,
    &CQ_OVERRUN,
    &LOST_COMPLETION,
    &DUPLICATE_COMPLETION,
    &BAD_COMPLETION,
    &BAD_RESPONSE,
    &BAD_INDEX,
    &BAD_CAPABILITY,
    &BAD_REGISTER,
];

/// Returns what a read of the register at `offset` gives, if it holds `truth`.
pub(crate) fn register_value(faults: &Faults, offset: usize, truth: u32) -> u32 {
    let register = REGISTER_OFFSETS.iter().find(|(at, _)| *at == offset);
    let hit = register.and_then(|(_, name)| faults.fire_on(&BAD_REGISTER, name));
    hit.map_or(truth, |hit| hit.replace(truth))
}

impl Objects {
    /// Stops the device until its next reset, and tells the driver.
    pub(crate) fn halt(&mut self) {
        self.halted = true;
        self.events.report(abi::EVENT_DEVICE_FATAL, 0);
    }

    /// Gives the faults that need no cause their occasion at `moment`.
    #[inline]
    fn speak_up(&mut self, moment: &str) {
        if !self.faults.is_armed() || self.halted {
            return;
        }
        if self.faults.fire_on(&FATAL, moment).is_some() {
            self.halt();
        }
        if let Some(hit) = self.faults.fire_on(&EVENT, moment) {
            let mut event = abi::Event::default();
            hit.overwrite(event.as_mut_bytes());
            self.events.report(event.r#type, event.info);
        }
        if let Some(hit) = self.faults.fire_on(&NOTIFICATION, moment) {
            self.events.notify(0, hit.replace(0));
        }
    }

    /// Tells whether a fault is waiting for the next turn. It also waits for room in the rings.
    #[inline]
    pub(crate) fn has_fault_due(&self) -> bool {
        let awaited = |kind| self.faults.awaits(kind, Some(NOW));
        [&FATAL, &EVENT, &NOTIFICATION].into_iter().any(awaited)
            && !self.halted
            && !self.events.has_backlog()
    }

    /// Lets the faults that belong to no command or queue happen.
    #[inline]
    pub(crate) fn run_faults(&mut self) {
        if self.has_fault_due() {
            self.speak_up(NOW);
        }
        let down = self.faults.holds(&LINK_DOWN);
        match (std::mem::replace(&mut self.link_down, down), down) {
            (false, true) => self.events.report(abi::EVENT_PORT_ERR, PORT),
            (true, false) => self.events.report(abi::EVENT_PORT_ACTIVE, PORT),
            _ => {}
        }
    }

    /// Tells whether a command is to be carried out.
    pub(crate) fn admit_command(&mut self, name: &str) -> Result<bool, Refusal> {
        self.speak_up(COMMAND);
        if self.halted {
            return Err(Refusal::Fault(EIO));
        }
        let Some(hit) = self.faults.fire_on(&FAIL_COMMAND, name) else {
            return Ok(self.faults.fire_on(&IGNORE_COMMAND, name).is_none());
        };
        Err(Refusal::Fault(
            hit.value("errno").map_or(EIO, |it| it as u8),
        ))
    }

    /// Returns how many times `entry` is to be written to its CQ, and may change it.
    #[inline]
    pub(crate) fn admit_completion(&mut self, entry: &mut abi::Cqe) -> Result<u32, Refusal> {
        self.speak_up(COMPLETION);
        if self.halted || !self.faults.is_armed() {
            return Ok((!self.halted).into());
        }
        let side = if entry.opcode < abi::WC_RECV {
            SEND
        } else {
            RECEIVE
        };
        let fire = |kind| self.faults.fire_on(kind, side);
        ensure(fire(&CQ_OVERRUN).is_none(), "the CQ is overrun by a fault")?;
        if fire(&LOST_COMPLETION).is_some() {
            return Ok(0);
        }
        if let Some(hit) = fire(&BAD_COMPLETION) {
            hit.overwrite(entry.as_mut_bytes());
        }
        Ok(fire(&DUPLICATE_COMPLETION).map_or(1, |_| 2))
    }
}
