//! Makes the composer's error messages show what the user wrote.

use super::{declarations::MODULE_NAME, sources::Sources};

const LOGGING: [&str; 2] = ["bevy_compute::print_", "bevy_compute::assert"];
const LOGGING_ADVICE: &str = "Each type has its own function: `print_u32`, `print_i32`, `print_f32`, `print_vec4u`, \
    `print_vec4i` and `print_vec4f`. `assert` takes a `bool` and a `u32`. Convert other values, as in `u32(flag)` \
    or `vec4(position, 0.0)`.";

/// The composer quotes its own copy of a file, which has imported names spelt out and no comments. This
/// puts the user's lines back, and takes out the carets where they would point at the wrong column.
pub(super) fn as_written(message: &str, sources: &Sources) -> String {
    let shaders = || {
        sources
            .imports
            .iter()
            .map(|(_, shader)| shader)
            .chain([&sources.main])
    };
    let (mut lines, mut file, mut columns_hold) = (Vec::new(), None, true);
    for line in message.trim_end().lines() {
        if let Some((_, place)) = line.split_once("┌─ ") {
            file = shaders().find(|shader| {
                place
                    .strip_prefix(&shader.path)
                    .is_some_and(|rest| rest.starts_with(':'))
            });
        }
        let Some((margin, quoted)) = line.split_once('│') else {
            lines.push(line.to_owned());
            continue;
        };
        let number = margin.trim().parse::<usize>().ok();
        match file
            .zip(number)
            .and_then(|(file, number)| file.source.as_str().lines().nth(number.checked_sub(1)?))
        {
            Some(written) => {
                columns_hold =
                    written.starts_with(quoted.strip_prefix(' ').unwrap_or(quoted).trim_end());
                lines.push(format!("{margin}│ {written}"));
            }
            None if columns_hold || number.is_some() => lines.push(line.to_owned()),
            None => {
                let label = quoted.trim_start_matches([' ', '^', '-', '│', '╭', '╰', '─', '\'']);
                lines.extend((!label.is_empty()).then(|| format!("{margin}= {label}")));
            }
        }
    }
    // naga's own message names neither the function nor the types.
    if message.contains("Argument") && LOGGING.iter().any(|call| message.contains(call)) {
        lines.push(LOGGING_ADVICE.into());
    }
    if let Some(bindings) = shaders().find(|shader| shader.path == MODULE_NAME) {
        lines.push(format!("Each name must be imported. `atomic` and `#[wgsl(atomic)]` make atomics. `{MODULE_NAME}` has:"));
        lines.extend(
            bindings
                .source
                .as_str()
                .lines()
                .skip(1)
                .map(|line| format!("    {line}")),
        );
    }
    lines.join("\n")
}
