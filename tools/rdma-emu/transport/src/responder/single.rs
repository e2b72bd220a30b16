// SPDX-License-Identifier: GPL-2.0

//! The requests that one packet asks and one answers: atomics, atomic writes and flushes.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst, fence};

use rdma_emu_memory::{Access, Segment};

use super::inbound::{Refusal, check_qp, check_remote};
use crate::qp::{Config, Context};
use crate::wire::{Atomic, Body, Flush, Position};

const WORD_SIZE: u32 = 8;

/// What such a request is told.
#[derive(Clone, Copy)]
pub(super) enum Answer {
    Atomic(u64),
    AtomicWrite,
    Flush,
}

impl Answer {
    pub(super) fn body(self, msn: u32) -> Body {
        let position = Position::Only;
        match self {
            Self::Atomic(original) => Body::AtomicAck { msn, original },
            Self::AtomicWrite | Self::Flush => Body::ReadResponse { position, msn },
        }
    }
}

fn check_word(word: Segment) -> Result<(), Refusal> {
    match word.address % u64::from(WORD_SIZE) == 0 && word.length == WORD_SIZE {
        true => Ok(()),
        false => Err(Refusal::invalid("its target is no aligned word")),
    }
}

fn on_word(
    context: &Context<'_>,
    config: &Config,
    (word, access): (Segment, Access),
    operation: impl Fn(&AtomicU64) -> u64,
) -> Result<u64, Refusal> {
    check_word(word)?;
    let (word, access) = check_remote(context, config, word, access)?;
    // A zero-based window can start anywhere in its region.
    check_word(word)?;
    let regions = &context.shared.regions;
    Ok(regions.atomic(context.memory, (config.pd, access), word, operation)?)
}

/// Returns the word's value before the operation.
pub(super) fn atomic(
    context: &Context<'_>,
    config: &Config,
    (address, key): (u64, u32),
    operation: Atomic,
) -> Result<u64, Refusal> {
    let target = (
        Segment {
            address,
            length: WORD_SIZE,
            key,
        },
        Access::REMOTE_ATOMIC,
    );
    on_word(context, config, target, |word| match operation {
        Atomic::FetchAdd(addend) => word.fetch_add(addend, SeqCst),
        Atomic::CompareSwap { compare, swap } => word
            .compare_exchange(compare, swap, SeqCst, SeqCst)
            .unwrap_or_else(|other| other),
    })
}

pub(super) fn write(
    context: &Context<'_>,
    config: &Config,
    target: Segment,
    data: [u8; 8],
) -> Result<(), Refusal> {
    let store = |word: &AtomicU64| word.swap(u64::from_ne_bytes(data), SeqCst);
    on_word(context, config, (target, Access::REMOTE_WRITE), store).map(drop)
}

pub(super) fn flush(context: &Context<'_>, config: &Config, flush: Flush) -> Result<(), Refusal> {
    let access = match flush.placement {
        1 => Access::FLUSH_GLOBAL,
        2 => Access::FLUSH_PERSISTENT,
        3 => Access::FLUSH_GLOBAL | Access::FLUSH_PERSISTENT,
        _ => return Err(Refusal::invalid("the flush has no known placement")),
    };
    check_qp(config, access)?;
    let (regions, peer) = (&context.shared.regions, (config.pd, config.qpn));
    regions.check_remote_key(peer, flush.target.key, access)?;
    if !flush.whole_region {
        let (target, access) = regions.through_window(peer, flush.target, access)?;
        regions.check(config.pd, target, access)?;
    }
    // Each earlier write went to memory as it arrived.
    fence(SeqCst);
    Ok(())
}
