//! An answer that is still to come.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use futures_channel::oneshot;

use crate::{
    ComputeError,
    world::replies::{Arrival, Recipient},
};

/// The answer to a run or a read, as a future. The work is done whether or not it is polled.
///
/// It usually completes in the `PreUpdate` of a later frame, so await it in a task, or keep it and call
/// [`try_take`](Self::try_take). Blocking on it in a system would keep that frame from coming.
pub struct Pending<T>(Option<oneshot::Receiver<Result<T, ComputeError>>>);

impl<T: Send + 'static> Pending<T> {
    /// `ask` is given where to send the answer, from which `take` makes the value.
    pub(crate) fn new(
        take: impl FnOnce(Arrival) -> Option<T> + Send + Sync + 'static,
        ask: impl FnOnce(Recipient) -> Result<(), ComputeError>,
    ) -> Self {
        let (sender, receiver) = oneshot::channel();
        let recipient: Recipient = Box::new(|arrival| {
            _ = sender
                .send(arrival.and_then(|arrival| take(arrival).ok_or(ComputeError::Cancelled)));
        });
        ask(recipient).map_or_else(Self::failed, |()| Self(Some(receiver)))
    }

    pub(crate) fn failed(error: ComputeError) -> Self {
        let (sender, receiver) = oneshot::channel();
        _ = sender.send(Err(error));
        Self(Some(receiver))
    }

    /// The answer, the first time that this is called after it has come.
    pub fn try_take(&mut self) -> Option<Result<T, ComputeError>> {
        let answer = self.0.as_mut()?.try_recv().transpose()?;
        self.0 = None;
        Some(answer.unwrap_or(Err(ComputeError::Cancelled)))
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T, ComputeError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let Some(receiver) = &mut self.0 else {
            return Poll::Ready(Err(ComputeError::Cancelled));
        };
        Pin::new(receiver)
            .poll(context)
            .map(|answer| answer.unwrap_or(Err(ComputeError::Cancelled)))
    }
}
