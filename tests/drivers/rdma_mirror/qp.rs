// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

use crate::{
    journal::Tag,
    queue::Queue,
    Mirror, //
};
use core::net::Ipv6Addr;
use kernel::{
    new_mutex,
    prelude::*,
    sync::Mutex, //
};
use rdma::{
    event::{
        QpEvent,
        QpEvents, //
    },
    port::Gid,
    qp::{
        self,
        Attributes,
        Capacity,
        Change,
        Request,
        State,
        Type, //
    },
    Caller,
    Sleepable, //
};

pub(crate) struct Qp<'bound> {
    pub(crate) tag: Tag,
    kind: Type,
    capacity: Capacity,
    state: Pin<KBox<Mutex<State>>>,
    events: QpEvents,
    /// There if a process sends through it.
    queue: Option<Queue<'bound>>,
}

impl<'b> qp::Operations<Mirror<'b>> for Qp<'b> {
    fn create(
        mirror: &Mirror<'b>,
        caller: Caller<'_, Mirror<'b>>,
        request: Request<'_, Mirror<'b>>,
    ) -> impl PinInit<Self, Error> {
        let Request {
            kind,
            mut capacity,
            events,
            send_cq,
            ..
        } = request;
        let tag = Tag::new(mirror, "qp");
        let wishes = tag.serve(caller)?;
        let parents = [
            request.pd.map(|it| &it.tag),
            send_cq.map(|it| &it.tag),
            request.recv_cq.map(|it| &it.tag),
            request.srq.map(|it| &it.get().tag),
            request.xrcd.map(|it| &it.get().tag),
        ];
        let parents = parents.map(|it| it.map_or(0, |tag| tag.id));
        let (sends, receives) = (capacity.max_send_wr, capacity.max_recv_wr);
        note!(
            tag,
            "{kind:?} {parents:?} sends {sends} receives {receives}"
        );

        let queue = match (caller, send_cq) {
            (Caller::User(udata, context), Some(cq)) => {
                capacity.max_send_wr = wishes.grant(sends);
                Some(Queue::new(mirror, (udata, context), &tag, &wishes, cq)?)
            }
            _ => None,
        };
        let state = KBox::pin_init(new_mutex!(State::Reset), GFP_KERNEL)?;
        Ok(Self {
            tag,
            kind,
            capacity,
            state,
            events,
            queue,
        })
    }

    fn number(&self) -> u32 {
        match self.kind {
            Type::Gsi => 1,
            _ => self.tag.id,
        }
    }

    fn capacity(&self) -> Capacity {
        self.capacity
    }

    fn modify(&self, caller: Caller<'_, Mirror<'b>>, change: &Change) -> Result {
        self.tag.serve(caller)?;
        let mut state = self.state.lock();
        *state = change.next_state(*state)?;
        note!(self.tag, "{:?} port {:?}", *state, change.attributes().port);
        Ok(())
    }

    fn query(&self, _: Sleepable) -> Result<Attributes> {
        let mut attributes = Attributes::default();
        attributes.state = Some(*self.state.lock());
        Ok(attributes)
    }

    fn ring_for_user(&self, _: Sleepable) -> Result {
        let Some(queue) = &self.queue else {
            // The handler of a process's events calls no verb, so it may run inside this one.
            self.events.report(QpEvent::RequestError);
            return Ok(());
        };
        queue.run()
    }

    reflect!(tracked);
}

impl<'b> qp::Multicast<Mirror<'b>> for Qp<'b> {
    fn attach(&self, _: Sleepable, group: Gid, lid: u16) -> Result {
        if lid == 0 {
            return Err(ERANGE);
        }
        note!(self.tag, "attach {:?} {lid:#x}", Ipv6Addr::from(group.0));
        Ok(())
    }

    fn detach(&self, _: Sleepable, group: Gid, lid: u16) {
        note!(self.tag, "detach {:?} {lid:#x}", Ipv6Addr::from(group.0));
    }
}
