// SPDX-License-Identifier: GPL-2.0

//! One FUSE session: takes each request to the module that serves it.

use rustix::io::{Errno, Result};
use zerocopy::FromZeros;

use crate::abi::{self, Arguments, InHeader, encode, feature, opcode};
use crate::agent::Ask;
use crate::files;
use crate::locks::Locks;
use crate::nodes::Nodes;
use crate::waiting::Waiting;

/// Without these a lock would stay in the guest, so a kernel that lacks one is refused.
const NEEDED: u64 = feature::POSIX_LOCKS | feature::FLOCK_LOCKS;
const WANTED: u64 = NEEDED
    | feature::ASYNC_READ
    | feature::ATOMIC_O_TRUNC
    | feature::PARALLEL_DIROPS
    | feature::MAX_PAGES
    | feature::INIT_EXT
    | feature::DIRECT_IO_ALLOW_MMAP;
const PAGE_SIZE: u32 = 4096;

/// `S` says where a request's reply goes.
pub(crate) struct Server<S> {
    nodes: Nodes,
    locks: Locks,
    pub(crate) waiting: Waiting<S>,
}

impl<S> Server<S> {
    pub(crate) fn new(nodes: Nodes) -> Self {
        Self {
            nodes,
            locks: Locks::default(),
            waiting: Waiting::new(),
        }
    }

    /// Returns the reply to `request`, unless that is to come from [`Self::advance`].
    pub(crate) fn handle(&mut self, request: &[u8], slot: S) -> Option<(S, Vec<u8>)> {
        let mut args = Arguments(request);
        let Ok(header) = args.take::<InHeader>() else {
            return Some((slot, Vec::new()));
        };
        let result = match header.opcode {
            opcode::FORGET => {
                self.nodes.forget(header.node, args.take().unwrap_or(0));
                return Some((slot, Vec::new()));
            }
            opcode::SETLK | opcode::SETLKW | opcode::FLUSH => match self.lock_change(&header, args)
            {
                Ok(Some(body)) => {
                    self.waiting.add(slot, header, body);
                    return None;
                }
                result => result.map(|_| Vec::new()),
            },
            _ => self.answer(&header, args),
        };
        Some((slot, abi::reply(header.unique, result)))
    }

    /// Returns the replies that have become due.
    pub(crate) fn advance(&mut self, agent: &mut impl Ask) -> Vec<(S, Vec<u8>)> {
        self.waiting.advance(&self.nodes, &mut self.locks, agent)
    }

    /// Returns what a request does to a lock. Most closings of a descriptor do nothing.
    fn lock_change(&self, header: &InHeader, mut args: Arguments) -> Result<Option<abi::LockIn>> {
        if self.waiting.is_full() {
            return Err(Errno::NOLCK);
        }
        if header.opcode != opcode::FLUSH {
            return args.take().map(Some);
        }
        let abi::FlushIn { handle, owner, .. } = args.take()?;
        let mut unlock = abi::LockIn::new_zeroed();
        (unlock.handle, unlock.owner, unlock.lock.kind) = (handle, owner, libc::F_UNLCK);
        Ok(self
            .locks
            .may_end(header.node, handle, owner)
            .then_some(unlock))
    }

    fn answer(&mut self, header: &InHeader, mut args: Arguments) -> Result<Vec<u8>> {
        match header.opcode {
            opcode::INIT => return self.start(args.take()?).map(encode),
            opcode::DESTROY => self.clear(),
            opcode::GETLK => {
                let request: abi::LockIn = args.take()?;
                let handle = self.nodes.handle(request.handle)?;
                return self.locks.test(handle, &request).map(encode);
            }
            opcode::RELEASE | opcode::RELEASEDIR => {
                let handle = args.take()?;
                self.locks.release(header.node, handle);
                self.nodes.release(handle);
            }
            _ => return files::handle(&mut self.nodes, header, args),
        }
        Ok(Vec::new())
    }

    fn clear(&mut self) {
        self.locks = Locks::default();
        self.nodes.clear();
    }

    fn start(&mut self, request: abi::InitIn) -> Result<abi::InitOut> {
        // A guest that has rebooted did not say goodbye.
        self.clear();
        let [low, high] = request.features.map(u64::from);
        let features = ((high << 32) | low) & WANTED;
        if request.major != abi::VERSION.0 || features & NEEDED != NEEDED {
            return Err(Errno::PROTO);
        }
        Ok(abi::InitOut {
            major: abi::VERSION.0,
            minor: abi::VERSION.1,
            max_readahead: request.max_readahead,
            features_low: features as u32,
            features_high: (features >> 32) as u32,
            max_write: abi::MAX_TRANSFER,
            max_pages: (abi::MAX_TRANSFER / PAGE_SIZE) as u16,
            ..abi::InitOut::default()
        })
    }
}
