//! Adds up the time in each of bevy_compute's tracing spans, to show where a frame goes.

use std::{
    collections::BTreeMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use bevy::log::{
    tracing::{Subscriber, span::Id, subscriber},
    tracing_subscriber::{
        Layer, Registry, filter::Targets, layer::Context, prelude::*, registry::LookupSpan,
    },
};

static TOTALS: Mutex<BTreeMap<&str, Duration>> = Mutex::new(BTreeMap::new());

struct Adding;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Adding {
    fn on_enter(&self, id: &Id, context: Context<S>) {
        context
            .span(id)
            .unwrap()
            .extensions_mut()
            .replace(Instant::now());
    }

    fn on_exit(&self, id: &Id, context: Context<S>) {
        let span = context.span(id).unwrap();
        let taken = span.extensions().get::<Instant>().unwrap().elapsed();
        *TOTALS.lock().unwrap().entry(span.name()).or_default() += taken;
    }
}

pub fn enable() {
    let ours = Targets::new().with_target("bevy_compute", bevy::log::Level::INFO);
    subscriber::set_global_default(Registry::default().with(Adding.with_filter(ours))).unwrap();
}

pub fn reset() {
    TOTALS.lock().unwrap().clear();
}

/// Prints the mean milliseconds of each since the reset, if there are any.
pub fn print(frames: u32, ms: f64) {
    let totals = TOTALS.lock().unwrap();
    let means = totals.iter().map(|(name, total)| {
        format!(
            "{name} {:.3}",
            total.as_secs_f64() * 1e3 / f64::from(frames)
        )
    });
    if !totals.is_empty() {
        println!("    of {ms:.3}: {}", means.collect::<Vec<_>>().join(", "));
    }
}
