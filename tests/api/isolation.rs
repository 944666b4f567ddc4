//! Runs a test in a process of its own, under a cap on memory and time.

use std::{alloc::System, process::Command};

use cap::Cap;

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

const INSIDE: &str = "BEVY_COMPUTE_ISOLATED_TEST";

pub struct Caps {
    /// A software driver's buffers count too.
    pub mebibytes: u64,
    pub seconds: u32,
}

pub const USUAL: Caps = Caps {
    mebibytes: 3000,
    seconds: 120,
};

/// The bytes that Rust holds. It is only of use in [`isolated`].
pub fn heap_bytes() -> usize {
    HEAP.allocated()
}

/// The process must also end cleanly.
pub fn isolated(caps: Caps, test: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let output = Command::new("sh")
        .args([
            "-c",
            r#"ulimit -d "$1" && shift && exec timeout "$@""#,
            "sh",
        ])
        .args([
            (caps.mebibytes * 1024).to_string(),
            caps.seconds.to_string(),
        ])
        .arg(std::env::current_exe().unwrap())
        .args([
            "--exact",
            "--include-ignored",
            std::thread::current().name().unwrap(),
        ])
        .env(INSIDE, "")
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(
        output.status.success() && printed.contains(" 1 passed"),
        "{}\n{printed}",
        output.status
    );
}
