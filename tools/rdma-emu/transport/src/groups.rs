// SPDX-License-Identifier: GPL-2.0

//! Multicast groups, and the queue pairs in them.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;

#[derive(Clone, Copy)]
struct Member {
    qpn: u32,
    hears_itself: bool,
}

/// The groups that have members on one port.
#[derive(Default)]
pub struct Groups(BTreeMap<Ipv6Addr, Vec<Member>>);

impl Groups {
    /// Adds a QP to a group, unless it is in that already. Returns `false` if that would make too
    /// many groups or members.
    pub fn attach(
        &mut self,
        group: Ipv6Addr,
        (qpn, hears_itself): (u32, bool),
        (max_groups, max_members): (usize, usize),
    ) -> bool {
        let has_room = match self.0.get(&group) {
            Some(members) if members.iter().any(|member| member.qpn == qpn) => return true,
            Some(members) => members.len() < max_members,
            None => self.0.len() < max_groups,
        };
        if has_room {
            let member = Member { qpn, hears_itself };
            self.0.entry(group).or_default().push(member);
        }
        has_room
    }

    /// Takes a QP out of one `group`, or out of all.
    pub fn detach(&mut self, qpn: u32, group: Option<Ipv6Addr>) {
        self.0.retain(|&gid, members| {
            if group.is_none_or(|group| group == gid) {
                members.retain(|member| member.qpn != qpn);
            }
            !members.is_empty()
        });
    }

    pub(crate) fn has_members(&self, group: Ipv6Addr) -> bool {
        self.0.contains_key(&group)
    }

    /// Returns the QPs that get a datagram for `group`, which one of them may have sent.
    pub(crate) fn receivers(&self, group: Ipv6Addr, sender: Option<u32>) -> Vec<u32> {
        let members = self.0.get(&group).into_iter().flatten();
        let hears = |member: &&Member| member.hears_itself || sender != Some(member.qpn);
        members.filter(hears).map(|member| member.qpn).collect()
    }
}
