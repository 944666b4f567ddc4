//! Ends the tests at the first error of the Vulkan validation layer.

use std::{
    io::Write,
    sync::{
        Once,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use log::{Level, Log, Metadata, Record};

use crate::support;

static LAYER_IS_MISSING: AtomicBool = AtomicBool::new(false);

/// wgpu passes the layer's messages to `log`.
struct Listener;

impl Log for Listener {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target() == "wgpu_hal::vulkan::instance"
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let message = record.args().to_string();
        LAYER_IS_MISSING.fetch_or(
            message.contains("VALIDATION requested, but unable to find layer"),
            Relaxed,
        );
        // Older layers have not heard of WGSL as a source language, or of a newer driver's extensions.
        let is_the_layer_s_age = ["Invalid source language operand", "unknown VkStructureType"]
            .iter()
            .any(|part| message.contains(part));
        if record.level() == Level::Error
            && message.starts_with("VALIDATION")
            && !is_the_layer_s_age
        {
            // It comes on any thread, and wgpu catches a panic. The test harness would hide `eprintln`.
            let thread = std::thread::current();
            _ = writeln!(
                std::io::stderr(),
                "\nin {}: {message}",
                thread.name().unwrap_or("a task")
            );
            std::process::abort();
        }
    }

    fn flush(&self) {}
}

pub fn listen() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        log::set_logger(&Listener).unwrap();
        log::set_max_level(log::LevelFilter::Debug);
    });
}

#[test]
fn the_validation_layer_is_there() {
    support::start();
    assert!(
        !LAYER_IS_MISSING.load(Relaxed),
        "install Vulkan's validation layers, as scripts/test does"
    );
}
