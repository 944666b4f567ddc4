//! Rewrites a user's kernel so that its data can be a range of a shared buffer.
//!
//! The entry point becomes an ordinary function, and every function gains a *job* argument that
//! says where that job's data is. `accesses` sends each buffer access through it. A new entry
//! point from `wrapper` finds the job in the [`table`], rebuilds the id builtins and calls the old
//! one. That gives exact item counts and lengths, and lets many jobs share one dispatch.

mod accesses;
pub(crate) mod table;
mod wrapper;

use naga::{
    AddressSpace, ArraySize, Expression, Function, FunctionArgument, GlobalVariable, Handle,
    Module, Scalar, Span, Statement, StorageAccess, Type, TypeInner,
    compact::{KeepUnused, compact},
    valid::Capabilities,
};
use naga_oil::derive::DerivedModule;

use self::accesses::{Accesses, Column, Columns};
use super::{
    compose::library_name,
    interface::Interface,
    kernel::{Kernel, validate},
    matching::stride_of,
};

/// The function that the wrapper calls. It is linked by name.
const KERNEL: &str = "bevy_compute_kernel";

/// How many jobs one dispatch of a rewritten shader runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Packing {
    /// One. Its uniforms and the table are uniform buffers.
    Alone,
    /// One, with the workgroups counted on the GPU.
    Indirect,
    /// Any number. Every binding is a storage buffer.
    Fused,
}

pub(super) fn rewrite(
    kernel: &Kernel,
    interface: &Interface,
    packing: Packing,
    capabilities: Capabilities,
    has_robust_buffers: bool,
) -> Result<Module, String> {
    let mut module = kernel.module.clone();
    make_way_for_wrapper(&mut module);
    let columns = share_buffers(&mut module, interface, packing);
    let word = insert_type(&mut module, TypeInner::Scalar(Scalar::U32));
    let job_type = array_type(&mut module, word, table::job_words(interface));

    let entry = std::mem::take(&mut module.entry_points).remove(0).function;
    let entry = module.functions.append(entry, Span::UNDEFINED);
    for (handle, function) in module.functions.iter_mut() {
        let info = if handle == entry {
            kernel.info.get_entry_point(0)
        } else {
            &kernel.info[handle]
        };
        for argument in &mut function.arguments {
            argument.binding = None;
        }
        Accesses::new(
            function,
            info,
            &kernel.module,
            &columns,
            job_type,
            has_robust_buffers,
        )
        .rewrite();
        if function.name == Some(library_name("item_count")) {
            return_job_words(function, &[0, 1, 2]);
        } else if function.name == Some(library_name("origin")) {
            return_job_words(function, &table::origin_words(interface));
        }
    }
    let adapter = adapter(kernel, entry, job_type);
    module.functions.append(adapter, Span::UNDEFINED);

    let internal = |error| format!("bevy_compute could not rewrite it, which is a bug: {error}");
    let wrapper = naga::front::wgsl::parse_str(&wrapper::source(kernel, interface, packing))
        .map_err(|error| internal(error.to_string()))?;

    // The edits above append operands after their users. Importing puts them back in order.
    let mut linked = DerivedModule::default();
    linked.set_shader_source(&module, 0);
    for (_, function) in module.functions.iter() {
        linked.import_function(function, Span::UNDEFINED);
    }
    linked.set_shader_source(&wrapper, 0);
    let mut linked = linked.into_module_with_entrypoints();
    validate(&linked, capabilities).map_err(internal)?;
    compact(&mut linked, KeepUnused::No);
    Ok(linked)
}

/// Linking goes by name, so what the user has named as the wrapper does is renamed.
fn make_way_for_wrapper(module: &mut Module) {
    let variables = module
        .global_variables
        .iter_mut()
        .map(|(_, variable)| &mut variable.name);
    let functions = module
        .functions
        .iter_mut()
        .map(|(_, function)| &mut function.name);
    let constants = module
        .constants
        .iter_mut()
        .map(|(_, constant)| &mut constant.name);
    for name in variables.chain(functions).chain(constants).flatten() {
        if name.starts_with("bevy_compute_") || name == "SIZE" {
            // No name in WGSL has a space. Back ends replace it.
            name.insert_str(0, "own ");
        }
    }
}

/// Turns each variable of fixed size into an array with an element for each job.
fn share_buffers(module: &mut Module, interface: &Interface, packing: Packing) -> Columns {
    let column_of = |variable: &GlobalVariable| {
        let index = variable.binding?.binding;
        interface
            .buffers
            .iter()
            .position(|used| used.index == index)
    };
    let bound: Vec<_> = (module.global_variables.iter())
        .filter_map(|(handle, variable)| Some((handle, column_of(variable)?)))
        .collect();

    let mut columns = Columns::default();
    for (handle, position) in bound {
        let GlobalVariable { ty, space, .. } = module.global_variables[handle];
        let stays_uniform = space == AddressSpace::Uniform && packing != Packing::Fused;
        let arrayed = !stays_uniform && !module.types[ty].inner.is_dynamically_sized(&module.types);
        if arrayed {
            module.global_variables[handle].ty = array_type(module, ty, 0);
            if space == AddressSpace::Uniform {
                let access = StorageAccess::LOAD;
                module.global_variables[handle].space = AddressSpace::Storage { access };
            }
        }
        columns.insert(handle, Column { position, arrayed });
    }
    columns
}

/// A function that takes the job and then each builtin, and calls the user's entry point with them
/// in the structs that it expects.
fn adapter(kernel: &Kernel, entry: Handle<Function>, job_type: Handle<Type>) -> Function {
    let types = kernel.builtins().into_iter().map(|(_, ty)| ty);
    let mut function = Function {
        name: Some(KERNEL.to_owned()),
        arguments: [job_type].into_iter().chain(types).map(argument).collect(),
        ..Function::default()
    };
    let inputs: Vec<_> = (0..function.arguments.len() as u32)
        .map(|i| {
            function
                .expressions
                .append(Expression::FunctionArgument(i), Span::UNDEFINED)
        })
        .collect();
    let mut builtins = inputs[1..].iter().copied();

    let mut arguments = Vec::new();
    for &FunctionArgument { ty, .. } in &kernel.entry().function.arguments {
        if let TypeInner::Struct { members, .. } = &kernel.module.types[ty].inner {
            let components = builtins.by_ref().take(members.len()).collect();
            let compose = Expression::Compose { ty, components };
            arguments.push(function.expressions.append(compose, Span::UNDEFINED));
        } else {
            arguments.extend(builtins.next());
        }
    }
    arguments.push(inputs[0]);

    let composed = function.expressions.range_from(inputs.len());
    let call = Statement::Call {
        function: entry,
        arguments,
        result: None,
    };
    function.body = vec![Statement::Emit(composed), call].into();
    function
}

/// Has a function return a vector of those words of the job, which is its only argument.
fn return_job_words(function: &mut Function, words: &[u32]) {
    let Some(ty) = function.result.as_ref().map(|result| result.ty) else {
        return;
    };
    let mut add = |expression| function.expressions.append(expression, Span::UNDEFINED);
    let base = add(Expression::FunctionArgument(0));
    let components = words
        .iter()
        .map(|&index| add(Expression::AccessIndex { base, index }))
        .collect();
    let count = add(Expression::Compose { ty, components });
    function.body = vec![
        accesses::emit(count),
        Statement::Return { value: Some(count) },
    ]
    .into();
}

fn argument(ty: Handle<Type>) -> FunctionArgument {
    FunctionArgument {
        name: None,
        ty,
        binding: None,
    }
}

/// An array of `len` elements, or a runtime-sized one if that is 0.
fn array_type(module: &mut Module, base: Handle<Type>, len: usize) -> Handle<Type> {
    let size =
        std::num::NonZeroU32::new(len as u32).map_or(ArraySize::Dynamic, ArraySize::Constant);
    let stride = stride_of(base, module);
    insert_type(module, TypeInner::Array { base, size, stride })
}

fn insert_type(module: &mut Module, inner: TypeInner) -> Handle<Type> {
    module
        .types
        .insert(Type { name: None, inner }, Span::UNDEFINED)
}
