// SPDX-License-Identifier: GPL-2.0

//! The ways in which this device can fail or lie. `Documentation/efa-device.rst` describes them.

use std::mem::offset_of;

use rdma_emu_faults::{Faults, Field, Kind, Target, fields_of};
use rdma_emu_model::Refusal;
use rdma_emu_srd::Side;
use zerocopy::IntoBytes;

use crate::abi;
use crate::admin::{Admin, Command};
use crate::events::EventQueue;

/// Lists the commands, with the fields of each one's response. Each feature counts as a command.
macro_rules! commands {
    ($($name:literal = $opcode:ident $(/ $feature:ident)? $(=> $response:ident)?,)*) => {
        const COMMANDS: &[Target] = &[$(Target::new($name),)*];
        const RESPONSES: &[Target] = &[
            $(Target::new($name)$(.with(size_of::<abi::CompletionHeader>(), fields_of!(abi::$response)))?,)*
        ];

        fn name_of(command: &Command) -> &'static str {
            let header = offset_of!(abi::GetFeature, feature_common);
            let feature = command.body[header + offset_of!(abi::FeatureId, feature_id)];
            match command.header.opcode {
                $(abi::$opcode $(if feature == abi::$feature)? => $name,)*
                _ => "",
            }
        }
    };
}

commands! {
    "device-attr" = ADMIN_GET_FEATURE / ADMIN_DEVICE_ATTR => DeviceFeature,
    "queue-attr" = ADMIN_GET_FEATURE / ADMIN_QUEUE_ATTR_1 => QueueFeature,
    "network-attr" = ADMIN_GET_FEATURE / ADMIN_NETWORK_ATTR => NetworkFeature,
    "eq-attr" = ADMIN_GET_FEATURE / ADMIN_EVENT_QUEUE_ATTR => EventQueueFeature,
    "aenq-config" = ADMIN_GET_FEATURE / ADMIN_AENQ_CONFIG => NoticeFeature,
    "hints" = ADMIN_GET_FEATURE / ADMIN_HW_HINTS => HintsFeature,
    "set-feature" = ADMIN_SET_FEATURE,
    "get-stats" = ADMIN_GET_STATS,
    "create-eq" = ADMIN_CREATE_EQ => CreatedEq,
    "destroy-eq" = ADMIN_DESTROY_EQ,
    "alloc-uar" = ADMIN_ALLOC_UAR => AllocatedUar,
    "dealloc-uar" = ADMIN_DEALLOC_UAR,
    "alloc-pd" = ADMIN_ALLOC_PD => AllocatedPd,
    "dealloc-pd" = ADMIN_DEALLOC_PD,
    "reg-mr" = ADMIN_REG_MR => RegisteredMr,
    "dereg-mr" = ADMIN_DEREG_MR,
    "create-ah" = ADMIN_CREATE_AH => CreatedAh,
    "destroy-ah" = ADMIN_DESTROY_AH,
    "create-cq" = ADMIN_CREATE_CQ => CreatedCq,
    "destroy-cq" = ADMIN_DESTROY_CQ,
    "create-qp" = ADMIN_CREATE_QP => CreatedQp,
    "modify-qp" = ADMIN_MODIFY_QP,
    "query-qp" = ADMIN_QUERY_QP => QueriedQp,
    "destroy-qp" = ADMIN_DESTROY_QP,
}

const SIDES: [&str; 2] = ["send", "receive"];

const REGISTERS: [(u16, &str); 4] = [
    (abi::REGS_VERSION_OFF, "version"),
    (abi::REGS_CONTROLLER_VERSION_OFF, "controller-version"),
    (abi::REGS_CAPS_OFF, "caps"),
    (abi::REGS_DEV_STS_OFF, "status"),
];
const REGISTER_TARGETS: &[Target] = &[
    Target::new(REGISTERS[0].1),
    Target::new(REGISTERS[1].1),
    Target::new(REGISTERS[2].1),
    Target::new(REGISTERS[3].1),
];

static FAIL_COMMAND: Kind =
    Kind::new("fail-command")
        .on(COMMANDS)
        .with(&[Field::new("status", 0, size_of::<u8>())]);
static IGNORE_COMMAND: Kind = Kind::new("ignore-command").on(COMMANDS);
static BAD_RESPONSE: Kind = Kind::new("bad-response")
    .on(RESPONSES)
    .with(fields_of!(abi::CompletionHeader));
static DUPLICATE_RESPONSE: Kind = Kind::new("duplicate-response").on(COMMANDS);
static BAD_REGISTER: Kind = Kind::new("bad-register")
    .on(REGISTER_TARGETS)
    .with(fields_of!(abi::ReadResponse));
static BAD_COMPLETION: Kind = Kind::new("bad-completion")
    .on(&[Target::new(SIDES[0]), Target::new(SIDES[1])])
    .with(fields_of!(abi::CqeHeader));
static FATAL: Kind = Kind::new("fatal").once();
static EVENT: Kind = Kind::new("event")
    .with(fields_of!(abi::NoticeHeader))
    .once();
static NOTIFICATION: Kind = Kind::new("notification")
    .with(&[
        Field::new("type", 0, size_of::<u8>()),
        Field::new("cq", 1, size_of::<u16>()),
    ])
    .once();

/// The faults that are this device's own.
pub static FAULT_KINDS: [&Kind; 9] = [
    &FAIL_COMMAND,
    &IGNORE_COMMAND,
    &BAD_RESPONSE,
    &DUPLICATE_RESPONSE,
    &BAD_REGISTER,
    &BAD_COMPLETION,
    &FATAL,
    &EVENT,
    &NOTIFICATION,
];

/// Tells whether a command is to be carried out.
pub(crate) fn admit(faults: &Faults, command: &Command) -> Result<bool, Refusal> {
    let Some(hit) = faults.fire_on(&FAIL_COMMAND, name_of(command)) else {
        return Ok(faults.fire_on(&IGNORE_COMMAND, name_of(command)).is_none());
    };
    let status = hit.value("status").map(|status| status as u8);
    Err(Refusal::Fault(status.unwrap_or(abi::ADMIN_UNKNOWN_ERROR)))
}

/// Returns how many times `response` is to be published, and may change it.
pub(crate) fn falsify_response(
    faults: &Faults,
    command: &Command,
    response: &mut abi::Completion,
) -> usize {
    if let Some(hit) = faults.fire_on(&BAD_RESPONSE, name_of(command)) {
        hit.overwrite(response.as_mut_bytes());
    }
    faults
        .fire_on(&DUPLICATE_RESPONSE, name_of(command))
        .map_or(1, |_| 2)
}

pub(crate) fn falsify_register(faults: &Faults, response: &mut abi::ReadResponse) {
    let register = REGISTERS
        .iter()
        .find(|(offset, _)| *offset == response.reg_off);
    if let Some(hit) = register.and_then(|(_, name)| faults.fire_on(&BAD_REGISTER, name)) {
        hit.overwrite(response.as_mut_bytes());
    }
}

pub(crate) fn falsify_completion(faults: &Faults, side: Side, entry: &mut abi::LargeCqe) {
    if let Some(hit) = faults.fire_on(&BAD_COMPLETION, SIDES[usize::from(side != Side::Send)]) {
        hit.overwrite(entry.as_mut_bytes());
    }
}

/// Tells whether [`speak_up`] has something to say. Each fault waits for a driver to listen.
pub(crate) fn is_due(faults: &Faults, admin: &Admin, queue: Option<&EventQueue>) -> bool {
    let awaits = |kind| faults.awaits(kind, None);
    faults.is_armed()
        && ((listens(admin) && (awaits(&FATAL) || awaits(&EVENT)))
            || (queue.is_some_and(|queue| !queue.has_backlog()) && awaits(&NOTIFICATION)))
}

fn listens(admin: &Admin) -> bool {
    admin.is_enabled(abi::ADMIN_FATAL_ERROR) && !admin.has_backlog()
}

/// Lets the faults that need no cause happen. Returns whether the device has failed for good.
pub(crate) fn speak_up(faults: &Faults, admin: &mut Admin, queue: Option<&mut EventQueue>) -> bool {
    if let Some(queue) = queue.filter(|queue| !queue.has_backlog()) {
        if let Some(hit) = faults.fire(&NOTIFICATION) {
            let mut fields = [0; 3];
            hit.overwrite(&mut fields);
            queue.report(fields[0].into(), u16::from_le_bytes([fields[1], fields[2]]));
        }
    }
    if !listens(admin) {
        return false;
    }
    let mut event = abi::NoticeHeader {
        group: abi::ADMIN_FATAL_ERROR,
        ..Default::default()
    };
    if faults.fire(&FATAL).is_some() {
        admin.report(event);
        return true;
    }
    if let Some(hit) = faults.fire(&EVENT) {
        event.group = abi::ADMIN_NOTIFICATION;
        hit.overwrite(event.as_mut_bytes());
        admin.report(event);
    }
    false
}
