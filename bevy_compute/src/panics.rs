//! Keeps a panic in a user's code from taking other jobs' work with it.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
};

/// The error is the panic's message.
pub(crate) fn caught<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| message(&*panic).to_owned())
}

fn message(panic: &(dyn Any + Send)) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned
        .or(panic.downcast_ref::<&str>().copied())
        .unwrap_or("it gave no message")
}
