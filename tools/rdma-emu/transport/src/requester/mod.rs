// SPDX-License-Identifier: GPL-2.0

//! The sending half of a queue pair: ordering, acknowledgements and retries.
//!
//! Packets are counted in 64 bits from the queue pair's first, so only [`Requester::psn`] and
//! [`Requester::sequence`] have to think about PSNs that wrap.

mod work;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rdma_emu_memory::Pieces;

use crate::qp::{Config, Context, Failure, Incoming, Step, explain};
use crate::wire::{Body, Psn, Syndrome};
use crate::{Cause, Counter, MIN_ACK_TIMEOUT, Operation, Outcome, State, Status};
use work::{Rejection, Work};

/// No packet is sent while a window of PSNs is unacknowledged. A retry repeats all of them, so the
/// window starts small, and does so again after each retry.
const MIN_WINDOW: u64 = 64;

/// Each acknowledgement widens the window by one, up to this. Two devices that share a core then
/// change places less often.
const MAX_WINDOW: u64 = 256;

/// A long message asks for an acknowledgement this often, which keeps the window open.
const ACK_INTERVAL: u64 = 16;

/// The most requests taken from the send queue and not yet completed.
const MAX_WORK: usize = 128;

const UNLIMITED_RNR_RETRIES: u8 = 7;

/// Decodes the delay in an RNR NAK: 10 µs, 20 µs, 30 µs, 40 µs, 60 µs, 80 µs and so on, with the
/// longest, 655.36 ms, as code 0.
fn rnr_delay(code: u8) -> Duration {
    Duration::from_micros(match code {
        0 => 655_360,
        1 => 10,
        _ => (20 + 10 * u64::from(code % 2)) << (code / 2 - 1),
    })
}

#[derive(Clone, Copy)]
enum Timer {
    Ack(Instant),
    /// Nothing is sent until then.
    Rnr(Instant),
}

#[derive(Default)]
pub(crate) struct Requester {
    first_psn: Psn,
    /// Requests that are not yet complete, oldest first.
    work: VecDeque<Work>,
    /// The index in `work` of the request to send from.
    cursor: usize,
    /// The oldest packet that is not acknowledged.
    acked: u64,
    /// The packet to send next. A retry moves it back.
    next: u64,
    /// The oldest packet that was never sent.
    sent: u64,
    /// The packet after the last that asked for an answer. The timer runs until that comes.
    awaited: u64,
    /// How far the window is above [`MIN_WINDOW`].
    widening: u64,
    timer: Option<Timer>,
    retries: u8,
    rnr_retries: u8,
    /// A retry is under way, so more signs of the same loss start no other.
    recovering: bool,
    /// Timeouts are as short as they were asked to be.
    is_hasty: bool,
}

impl Requester {
    pub(crate) fn new(first_psn: Psn) -> Self {
        Self {
            first_psn,
            ..Self::default()
        }
    }

    fn psn(&self, sequence: u64) -> Psn {
        self.first_psn + sequence as u32
    }

    /// Finds `psn` among the packets that await an acknowledgement.
    fn sequence(&self, psn: Psn) -> Option<u64> {
        Some(self.acked + u64::from(psn - self.psn(self.acked))).filter(|&found| found < self.sent)
    }

    pub(crate) fn next_psn(&self) -> Psn {
        self.psn(self.sent)
    }

    pub(crate) fn hasten(&mut self) {
        self.is_hasty = true;
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.work.is_empty()
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.timer.map(|(Timer::Ack(at) | Timer::Rnr(at))| at)
    }

    /// Sends a packet or carries out a local operation, if the order of requests allows.
    pub(crate) fn step(
        &mut self,
        context: &mut Context<'_>,
        config: &Config,
        payload: &mut Pieces<'_>,
    ) -> Result<Step, Failure> {
        self.complete(context, config)?;
        let window_end = self.acked + MIN_WINDOW + self.widening;
        if matches!(self.timer, Some(Timer::Rnr(_))) || self.next >= window_end {
            return Ok(Step::Idle);
        }
        if self.cursor == self.work.len() {
            if config.attributes.state != State::ReadyToSend || self.work.len() == MAX_WORK {
                return Ok(Step::Idle);
            }
            let Some(request) = context
                .queues
                .next_send(config.qpn, &context.shared.regions)?
            else {
                return Ok(Step::Idle);
            };
            self.work
                .push_back(Work::new(context, config, request, self.next));
        }
        if self.must_wait(config) {
            return Ok(Step::Idle);
        }

        let place = (self.next, self.psn(self.next));
        // A retry goes packet by packet, since the peer may have some of them already.
        let room = if self.next < self.sent {
            1
        } else {
            window_end - self.next
        };
        let work = &mut self.work[self.cursor];
        if work.failure.is_some() {
            return Ok(Step::Worked);
        }
        if work.packets == 0 {
            if work.pending {
                work.execute(context, config);
            }
            self.cursor += usize::from(work.failure.is_none());
            return Ok(Step::Worked);
        }
        let mut outgoing = match work.packet(context, config, place, room as u32, payload) {
            Ok(outgoing) => outgoing,
            Err(rejection) => {
                work.failure = Some(rejection);
                return Ok(Step::Worked);
            }
        };

        if self.next < self.sent {
            context.count(Counter::RetransmittedPackets);
            outgoing.icrc = work.icrc_for_retry();
        }
        self.next = if work.fetches() {
            work.end()
        } else {
            self.next + u64::from(outgoing.packets)
        };
        self.sent = self.sent.max(self.next);
        let ends = self.next == work.end();
        self.cursor += usize::from(ends);
        if config.service.is_reliable() {
            if ends || self.next % ACK_INTERVAL < outgoing.packets.into() {
                outgoing.header.ack_request = true;
                self.awaited = self.next;
                // The timer is the oldest packet's. Later ones must not put a timeout off.
                if self.timer.is_none() {
                    self.restart_timer(context, config);
                }
            }
        } else {
            self.acked = self.next;
        }
        Ok(Step::Send(outgoing))
    }

    /// Tells whether the request at the cursor has to wait for earlier ones.
    fn must_wait(&self, config: &Config) -> bool {
        let work = &self.work[self.cursor];
        let fetching = || {
            self.work
                .range(..self.cursor)
                .filter(|work| work.fetches())
                .count()
        };
        // An earlier request may need the key again for a retry.
        let invalidates =
            work.pending && matches!(work.request.operation, Operation::Invalidate(_));
        ((invalidates || work.failure.is_some()) && self.cursor > 0)
            || (work.request.fence && fetching() > 0)
            || (work.fetches() && fetching() >= config.attributes.max_reads.max(1).into())
    }

    /// Completes the oldest requests, as far as they are done or have failed.
    fn complete(&mut self, context: &mut Context<'_>, config: &Config) -> Result<(), Failure> {
        while let Some(work) = self.work.front() {
            match work.failure {
                failure @ Some(_) => {
                    self.complete_oldest(context, config, failure)?;
                    self.timer = None;
                    return Err(Failure::Send);
                }
                None if !work.pending && work.end() <= self.acked => {
                    self.complete_oldest(context, config, None)?;
                }
                None => break,
            }
        }
        Ok(())
    }

    fn complete_oldest(
        &mut self,
        context: &mut Context<'_>,
        config: &Config,
        failure: Option<Rejection>,
    ) -> Result<(), Failure> {
        if let Some(work) = self.work.pop_front() {
            self.cursor = self.cursor.saturating_sub(1);
            work.complete(context, config, failure)?;
        }
        Ok(())
    }

    /// Flushes one request, be it in flight or still in the send queue.
    pub(crate) fn flush(
        &mut self,
        context: &mut Context<'_>,
        config: &Config,
    ) -> Result<Step, Failure> {
        let flushed = Some((Status::Flushed, Cause::Flushed));
        if !self.work.is_empty() {
            self.complete_oldest(context, config, flushed)?;
        } else if let Some(request) = context
            .queues
            .next_send(config.qpn, &context.shared.regions)?
        {
            Work::unstarted(request).complete(context, config, flushed)?;
        } else {
            return Ok(Step::Idle);
        }
        Ok(Step::Worked)
    }

    /// Takes in an acknowledgement, or a response with data.
    pub(crate) fn receive(
        &mut self,
        context: &mut Context<'_>,
        config: &Config,
        packet: &Incoming<'_>,
    ) -> Result<(), Failure> {
        let body = &packet.header.body;
        if matches!(
            (body, self.timer),
            (Body::ReadResponse { .. }, Some(Timer::Ack(_)))
        ) {
            // Even a useless response shows that the peer is busy with a read, and a retry would
            // only queue behind it.
            self.restart_timer(context, config);
        }
        let Some(sequence) = self.sequence(packet.header.psn) else {
            return Ok(());
        };
        let positive = matches!(
            body,
            Body::Ack {
                syndrome: Syndrome::Ack,
                ..
            }
        );
        let nothing_lost = self.acknowledge(context, config, sequence + u64::from(positive));
        self.complete(context, config)?;

        match *body {
            Body::Ack { syndrome, .. } => {
                self.receive_verdict(context, config, syndrome, sequence, nothing_lost)
            }
            _ if !nothing_lost => {
                context.count(Counter::RxDropSequence);
                self.recover(config);
            }
            _ => match self
                .work
                .front()
                .map(|work| work.store(context, config, sequence, packet))
            {
                Some(Err(rejection)) => self.fail(rejection),
                _ => self.advance(context, config, sequence + u64::from(packet.packets)),
            },
        }
        self.complete(context, config)
    }

    fn receive_verdict(
        &mut self,
        context: &mut Context<'_>,
        config: &Config,
        syndrome: Syndrome,
        sequence: u64,
        nothing_lost: bool,
    ) {
        let is_about_oldest = self.work.front().is_some_and(|work| sequence < work.end());
        let status = match syndrome {
            Syndrome::Ack if nothing_lost => return,
            Syndrome::SequenceError => {
                context.count(Counter::SequenceNaksReceived);
                return self.recover(config);
            }
            Syndrome::ReceiverNotReady(delay) if nothing_lost => {
                context.count(Counter::RnrNaksReceived);
                return self.wait_for_receiver(context, config, delay);
            }
            Syndrome::InvalidRequest if is_about_oldest => Status::RemoteInvalidRequest,
            Syndrome::AccessError if is_about_oldest => Status::RemoteAccess,
            Syndrome::OperationalError if is_about_oldest => Status::RemoteOperation,
            // The peer has gone past a read or an atomic whose response never came.
            _ => return self.recover(config),
        };
        self.fail((status, Cause::Refused));
    }

    /// Takes all packets before `end` as acknowledged, but stops at a missing response. Returns
    /// whether it got all the way.
    fn acknowledge(&mut self, context: &Context<'_>, config: &Config, end: u64) -> bool {
        let reached = self
            .work
            .iter()
            .take_while(|work| work.first < end)
            .find(|work| work.fetches() && work.end() > self.acked)
            .map_or(end, |work| work.first.max(self.acked));
        if reached > self.acked {
            self.advance(context, config, reached);
        }
        reached == end
    }

    fn advance(&mut self, context: &Context<'_>, config: &Config, acked: u64) {
        self.acked = acked;
        self.widening = (self.widening + 1).min(MAX_WINDOW - MIN_WINDOW);
        (
            self.retries,
            self.rnr_retries,
            self.recovering,
            self.is_hasty,
        ) = (0, 0, false, false);
        if self.next < acked {
            self.go_back();
        }
        self.restart_timer(context, config);
    }

    /// Makes the oldest unacknowledged packet the next to send.
    fn go_back(&mut self) {
        let unfinished =
            |work: &Work| work.end() > self.acked || work.pending || work.failure.is_some();
        self.cursor = self
            .work
            .iter()
            .position(unfinished)
            .unwrap_or(self.work.len());
        (self.next, self.awaited, self.widening) = (self.acked, self.acked, 0);
    }

    fn restart_timer(&mut self, context: &Context<'_>, config: &Config) {
        let timeout = config.attributes.timeout;
        self.timer = (timeout != 0 && self.acked < self.awaited).then(|| {
            let exponent = match self.is_hasty {
                true => timeout,
                // The specification allows up to four times the nominal time. Retries use that room.
                false => timeout.max(MIN_ACK_TIMEOUT) + self.retries.min(2),
            };
            Timer::Ack(context.now + Duration::from_nanos(4096 << exponent))
        });
    }

    fn fail(&mut self, rejection: Rejection) {
        if let Some(work) = self.work.front_mut() {
            work.failure = Some(rejection);
        }
    }

    fn recover(&mut self, config: &Config) {
        if !self.recovering && !matches!(self.timer, Some(Timer::Rnr(_))) {
            self.retry(config);
        }
    }

    fn retry(&mut self, config: &Config) {
        self.timer = None;
        if self.retries >= config.attributes.retry_count {
            return self.fail((Status::RetriesExceeded, Cause::NoAnswer));
        }
        self.retries += 1;
        self.recovering = true;
        self.go_back();
    }

    fn wait_for_receiver(&mut self, context: &mut Context<'_>, config: &Config, delay: u8) {
        let limit = config.attributes.rnr_retry;
        if matches!(self.timer, Some(Timer::Rnr(_))) {
            return;
        }
        if limit != UNLIMITED_RNR_RETRIES {
            if self.rnr_retries >= limit {
                return self.fail((Status::RnrRetriesExceeded, Cause::NoReceive));
            }
            self.rnr_retries += 1;
        }
        if let Some(work) = self.work.front() {
            let outcome = Outcome::Delayed {
                id: work.request.id,
            };
            explain(
                context.queues,
                work.mishap(config, outcome, Cause::NoReceive),
            );
        }
        (self.retries, self.recovering, self.is_hasty) = (0, false, false);
        self.go_back();
        self.timer = Some(Timer::Rnr(context.now + rnr_delay(delay)));
    }

    /// Acts on the timer, whose time has come.
    pub(crate) fn expire(&mut self, context: &mut Context<'_>, config: &Config) {
        if let Some(Timer::Ack(_)) = self.timer.take() {
            context.count(Counter::AckTimeouts);
            self.retry(config);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rnr_delays_are_the_specifications() {
        let micros = [0, 1, 2, 3, 4, 5, 12, 13, 30, 31].map(|code| rnr_delay(code).as_micros());
        assert_eq!(
            micros,
            [655_360, 10, 20, 30, 40, 60, 640, 960, 327_680, 491_520]
        );
    }
}
