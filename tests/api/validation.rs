//! Ends the tests at the first error of the Vulkan validation layer.

use std::{io::Write, sync::Once};

use log::{Level, Log, Metadata, Record};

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

/// The loader only opens a layer that is turned on.
#[test]
#[cfg(target_os = "linux")]
fn the_validation_layer_is_on() {
    let _running = crate::support::start();
    let loaded = std::fs::read_to_string("/proc/self/maps").unwrap();
    assert!(
        loaded.contains("libVkLayer_khronos_validation"),
        "install Vulkan's validation layers, as scripts/test does, and leave WGPU_VALIDATION unset"
    );
}
