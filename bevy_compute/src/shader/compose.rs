//! Resolves `#import` and shader defs into one naga module.

use bevy::shader::ShaderDefVal;
use naga::{ArraySize, Module, Type, TypeInner, valid::Capabilities};
use naga_oil::compose::{
    ComposableModuleDescriptor, Composer, NagaModuleDescriptor, ShaderDefValue,
};

use super::sources::Sources;

/// The error has the user's file and line.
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
    let main = || NagaModuleDescriptor {
        shader_defs: shader_defs.clone().collect(),
        ..(&sources.main).into()
    };
    let error = match composer.make_naga_module(main()) {
        Ok(module) => return reject_unsupported(&module).map(|()| module),
        Err(error) => error.emit_to_string(&composer),
    };
    // What the composer mangles often fails validation, with a message that says nothing of why.
    composer.validate = false;
    composer
        .make_naga_module(main())
        .iter()
        .try_for_each(reject_unsupported)?;
    Err(error)
}

/// A name as the user wrote it, without the suffix that the composer gives imported items.
pub(super) fn undecorated(name: Option<&str>) -> &str {
    let name = name.unwrap_or("_");
    name.split_once("X_naga_oil_mod_X")
        .map_or(name, |(plain, _)| plain)
}

/// Whether it is where the library's functions leave what is printed.
pub(super) fn is_report(variable: &naga::GlobalVariable) -> bool {
    variable.name == Some(library_name("report"))
}

/// The name that an item of `bevy_compute`'s own library has in a composed module.
pub(super) fn library_name(item: &str) -> String {
    Composer::decorated_name(Some("bevy_compute"), item)
}

/// What naga_oil does not carry over intact when it copies a module.
fn reject_unsupported(module: &Module) -> Result<(), String> {
    let has_type = |test: fn(&Type) -> bool| module.types.iter().any(|(_, ty)| test(ty));
    if module
        .entry_points
        .iter()
        .any(|entry| entry.workgroup_size_overrides.is_some())
        || has_type(|ty| {
            matches!(
                ty.inner,
                TypeInner::Array {
                    size: ArraySize::Pending(_),
                    ..
                }
            )
        })
    {
        return Err("an `override` cannot set `@workgroup_size` or an array's length; use a `const` or a shader def".into());
    }
    if has_type(|ty| matches!(ty.inner, TypeInner::CooperativeMatrix { .. })) {
        return Err("cooperative matrices are not supported".into());
    }
    Ok(())
}
