//! Sends runs and reads that belong to no entity, and gives a future for each.

use std::any::TypeId;

use super::Pending;
use crate::{
    Compute, ComputeDelivery, ComputeError, ComputeWorld,
    commands::{Action, JobId, Read},
    declare::layout::job_name,
    world::{
        loose::{self, Bare},
        replies::{Arrival, Recipient, Reply},
    },
};

/// A bare value, and the run that it is about to have.
pub(crate) struct BareRun<C>(C, JobId, Action);

impl ComputeWorld {
    pub(crate) fn describe_bare<C: Compute>(&mut self, job: C) -> Result<BareRun<C>, ComputeError> {
        let (id, action) = self.describe_loose(TypeId::of::<C>(), job_name::<C>, &job)?;
        Ok(BareRun(job, id, action))
    }

    pub(crate) fn send_bare<C: Compute>(
        &mut self,
        BareRun(mut job, id, action): BareRun<C>,
        reply: impl FnOnce(&mut Self, Recipient) -> Reply,
    ) -> Pending<C> {
        let take = move |arrival: Arrival| {
            loose::write_results(arrival, &mut job);
            Some(job)
        };
        Pending::new(take, |recipient| {
            let reply = reply(self, recipient);
            self.enqueue(id, action, Some(reply))
        })
    }

    pub(crate) fn read_bare_async<T: Send + 'static>(
        &mut self,
        read: Read,
        take: fn(Arrival) -> Option<T>,
    ) -> Pending<T> {
        Pending::new(take, |recipient| {
            self.enqueue(
                Bare::JOB,
                Action::Read(Box::new(read)),
                Some(when_ready(recipient)),
            )
        })
    }
}

pub(super) fn when_ready(recipient: Recipient) -> Reply {
    Reply {
        recipient,
        delivery: ComputeDelivery::WhenReady,
        placement: None,
    }
}
