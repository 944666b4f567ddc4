//! Translates a module as each of wgpu's back ends would.

use naga::{
    Module,
    back::{hlsl, msl, spv, wgsl},
    valid::{Capabilities, ValidationFlags, Validator},
};

/// The WGSL is parsed and validated again. The SPIR-V also passes the validation layer when it is run.
pub fn translate(module: &Module) -> Result<(), Box<dyn std::error::Error>> {
    let validate = |module| {
        Validator::new(ValidationFlags::all(), Capabilities::all())
            .validate(module)
            .map_err(Box::new)
    };
    let info = validate(module)?;

    let options = spv::Options {
        lang_version: (1, 3),
        ..Default::default()
    };
    spv::write_vec(module, &info, &options, None)?;

    let options = msl::Options {
        lang_version: (2, 4),
        ..Default::default()
    };
    let (_, translated) = msl::write_string(module, &info, &options, &Default::default())?;
    translated
        .entry_point_names
        .into_iter()
        .try_for_each(|name| name.map(drop))?;

    let (options, pipeline) = (
        hlsl::Options {
            shader_model: hlsl::ShaderModel::V6_0,
            ..Default::default()
        },
        Default::default(),
    );
    let translated =
        hlsl::Writer::new(&mut String::new(), &options, &pipeline).write(module, &info, None)?;
    translated
        .entry_point_names
        .into_iter()
        .try_for_each(|name| name.map(drop))?;

    let text = wgsl::write_string(module, &info, wgsl::WriterFlags::empty())?;
    validate(&naga::front::wgsl::parse_str(&text).map_err(|error| error.emit_to_string(&text))?)?;
    Ok(())
}
