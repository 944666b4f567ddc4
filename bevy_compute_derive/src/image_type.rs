//! The WGSL type that an image's attribute stands for, in the declarations that a shader can import.

use crate::attributes::{Binding, Kind};

pub fn image_type(binding: &Binding) -> String {
    let option =
        |name: &str, default: &str| binding.flags.option(name).unwrap_or(default).to_lowercase();
    let dimension = option("dimension", "2d");
    match (binding.kind, &*option("sample_type", "float")) {
        (Kind::Sampler, _) => "sampler".into(),
        (Kind::StorageTexture, _) => {
            let default = if binding.flags.has("read_only") {
                "readonly"
            } else {
                "writeonly"
            };
            let access = match &*option("access", default) {
                "readonly" => "read",
                "writeonly" => "write",
                "atomic" => "atomic",
                _ => "read_write",
            };
            format!(
                "texture_storage_{dimension}<{}, {access}>",
                option("image_format", "rgba8unorm")
            )
        }
        (_, "depth") => format!("texture_depth_{dimension}"),
        (_, "u_int") => format!("texture_{dimension}<u32>"),
        (_, "s_int") => format!("texture_{dimension}<i32>"),
        _ => format!("texture_{dimension}<f32>"),
    }
}
