// SPDX-License-Identifier: GPL-2.0

//! What a device has to tell its user. It has a fixed size, and outlasts resets.

use std::mem::discriminant;
use std::sync::Arc;

use parking_lot::Mutex;
use rdma_emu_transport::{Action, Cause, GSI_QPN, Mishap, Outcome};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use crate::Checks;

/// Of each rank. The first ones are kept, as later ones tend to follow from those.
const MAX_MISHAPS: usize = 32;

/// Beyond these, a rule's further findings count as one.
const MAX_FINDINGS: usize = 256;

/// How likely a mishap is to be why a program failed.
#[derive(Clone, Copy)]
enum Rank {
    Failure,
    Loss,
    /// The transport may well have made up for it.
    Setback,
    /// Most programs end with some.
    Flush,
}

impl Rank {
    fn of(mishap: &Mishap) -> Option<Self> {
        Some(match (mishap.outcome, mishap.cause) {
            (_, Cause::Flushed) if mishap.qpn == GSI_QPN => return None,
            (Outcome::Dropped, _) if mishap.subject.action == Action::Response => return None,
            (_, Cause::Flushed) => Self::Flush,
            (Outcome::Failed { .. } | Outcome::Stopped, _) => Self::Failure,
            (Outcome::Delayed { .. }, _) => Self::Setback,
            (_, Cause::Sequence(..) | Cause::Damaged | Cause::NoLink) => Self::Setback,
            _ => Self::Loss,
        })
    }
}

#[derive(Default)]
struct Pages {
    /// By rank, each with how often it has happened.
    mishaps: [Vec<(Mishap, u64)>; Rank::Flush as usize + 1],
    findings: Vec<(Value, u64)>,
    /// Where in `findings` those of a rule and an identity are counted.
    places: FxHashMap<(Checks, u64), usize>,
}

/// Its clones share their contents.
#[derive(Clone, Default)]
pub struct Journal(Arc<Mutex<Pages>>);

fn repeats(new: &Mishap, old: &Mishap) -> bool {
    let essence = |it: &Mishap| {
        (
            it.qpn,
            it.peer,
            discriminant(&it.outcome),
            discriminant(&it.cause),
        )
    };
    essence(new) == essence(old)
}

fn describe(mishap: &Mishap, rank: usize) -> Value {
    let (outcome, id, status) = match mishap.outcome {
        Outcome::Failed { id, status } => ("failed", Some(id), Some(status)),
        Outcome::Delayed { id } => ("delayed", Some(id), None),
        Outcome::Refused => ("refused", None, None),
        Outcome::Dropped => ("dropped", None, None),
        Outcome::Unsent => ("unsent", None, None),
        Outcome::Stopped => ("stopped", None, None),
    };
    json!({
        "outcome": outcome,
        "rank": rank,
        "qp": (mishap.cause != Cause::Damaged).then_some(mishap.qpn),
        "id": id,
        "status": status,
        "subject": mishap.subject.to_string(),
        "cause": mishap.cause.to_string(),
        "is_remote": matches!(mishap.cause, Cause::NoAnswer | Cause::Refused | Cause::NoReceive),
        "peer": mishap.peer.map(|peer| peer.mac.to_string()),
        "peer_qp": mishap.peer.and_then(|peer| peer.qpn),
    })
}

impl Journal {
    /// Keeps `mishap`, or counts it as a repeat.
    pub fn explain(&self, mishap: &Mishap) {
        let Some(rank) = Rank::of(mishap) else { return };
        let kept = &mut self.0.lock().mishaps[rank as usize];
        if let Some((_, count)) = kept.iter_mut().find(|(old, _)| repeats(mishap, old)) {
            *count += 1;
        } else if kept.len() < MAX_MISHAPS {
            kept.push((*mishap, 1));
        }
    }

    /// Counts a finding. Only the first of each `identity` is asked to `describe` itself.
    pub(crate) fn report(&self, rule: Checks, identity: u64, describe: impl FnOnce() -> Value) {
        let Pages {
            findings, places, ..
        } = &mut *self.0.lock();
        let has_room = findings.len() < MAX_FINDINGS || places.contains_key(&(rule, identity));
        let place = places.entry((rule, if has_room { identity } else { 0 }));
        let place = *place.or_insert_with(|| {
            let mut finding = describe();
            log::debug!("{rule}: {}", finding["message"]);
            finding["rule"] = rule.to_string().into();
            finding["advice"] = Checks::ADVICE.contains(rule).into();
            findings.push((finding, 0));
            findings.len() - 1
        });
        findings[place].1 += 1;
    }

    /// Empties the journal. Each finding and mishap is an object with a `count`.
    pub fn take(&self) -> Vec<Value> {
        let Pages {
            mishaps, findings, ..
        } = std::mem::take(&mut *self.0.lock());
        let mishaps = mishaps.iter().enumerate().flat_map(|(rank, kept)| {
            kept.iter()
                .map(move |(mishap, count)| (describe(mishap, rank), *count))
        });
        let counted = |(mut entry, count): (Value, u64)| {
            entry["count"] = count.into();
            entry
        };
        findings.into_iter().chain(mishaps).map(counted).collect()
    }
}
