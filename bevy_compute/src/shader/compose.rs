//! Resolves `#import` and shader defs into one naga module.

use bevy::shader::ShaderDefVal;
use naga::{Module, valid::Capabilities};
use naga_oil::compose::{
    ComposableModuleDescriptor, Composer, NagaModuleDescriptor, ShaderDefValue,
};

use super::sources::Sources;

/// The error shows the file, line and source as the user wrote them.
pub(super) fn compose(
    sources: &Sources,
    defs: &[ShaderDefVal],
    capabilities: Capabilities,
) -> Result<Module, String> {
    let mut composer = Composer::default();
    composer.capabilities = capabilities;

    for (import, shader) in &sources.imports {
        let module = ComposableModuleDescriptor {
            as_name: Some(import.module_name().into_owned()),
            ..shader.into()
        };
        if let Err(error) = composer.add_composable_module(module) {
            return Err(error.emit_to_string(&composer));
        }
    }

    let defs = defs.iter().chain(&sources.main.shader_defs).cloned();
    let shader_defs = defs.map(|def| match def {
        ShaderDefVal::Bool(name, value) => (name, ShaderDefValue::Bool(value)),
        ShaderDefVal::Int(name, value) => (name, ShaderDefValue::Int(value)),
        ShaderDefVal::UInt(name, value) => (name, ShaderDefValue::UInt(value)),
    });
    let main = NagaModuleDescriptor {
        shader_defs: shader_defs.collect(),
        ..(&sources.main).into()
    };
    composer
        .make_naga_module(main)
        .map_err(|error| error.emit_to_string(&composer))
}

/// A name as the user wrote it, without the suffix that the composer gives imported items.
pub(super) fn plain_name(name: Option<&str>) -> &str {
    let name = name.unwrap_or("_");
    name.split_once("X_naga_oil_mod_X")
        .map_or(name, |(plain, _)| plain)
}
