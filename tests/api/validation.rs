//! Ends the tests at the first error of the Vulkan validation layer.

use std::{
    cell::OnceCell,
    io::Write,
    sync::{Mutex, MutexGuard, Once, PoisonError},
};

use log::{Level, Log, Metadata, Record};
use wgpu::InstanceFlags;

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

/// Unless `WGPU_VALIDATION=0`. The calling test then has the layer to itself until it ends, as that can
/// crash if one thread opens or closes a device while another uses one.
pub fn turn_on(flags: &mut InstanceFlags) {
    static LAYER: Mutex<()> = Mutex::new(());
    thread_local!(static TURN: OnceCell<MutexGuard<'static, ()>> = const { OnceCell::new() });

    *flags = (*flags | InstanceFlags::VALIDATION).with_env();
    if flags.contains(InstanceFlags::VALIDATION) {
        TURN.with(|turn| {
            _ = turn.get_or_init(|| LAYER.lock().unwrap_or_else(PoisonError::into_inner))
        });
    }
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
