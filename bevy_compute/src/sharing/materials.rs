//! Has materials bind a buffer or texture again after it was replaced. Left alone, Bevy keeps a
//! material's bind group until the material itself changes.

use std::{any::TypeId, marker::PhantomData};

use bevy::{
    asset::{ReflectAsset, UntypedAssetId},
    platform::collections::HashSet,
    prelude::*,
    reflect::ReflectRef,
    render::storage::ShaderBuffer,
};

/// Keeps materials of type `M` showing a job's image or [`GpuVec`](crate::GpuVec) when that changes
/// size, from that very frame.
///
/// Materials that are registered for reflection, as Bevy's own are, follow one frame later without
/// it. Sprites and UI nodes never need it.
pub struct ComputeMaterialPlugin<M: Asset>(PhantomData<M>);

impl<M: Asset> Default for ComputeMaterialPlugin<M> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<M: Asset> Plugin for ComputeMaterialPlugin<M> {
    fn build(&self, app: &mut App) {
        app.world_mut()
            .get_resource_or_init::<Rebinders>()
            .0
            .push((TypeId::of::<M>(), rebind_all::<M>));
    }
}

#[derive(Resource, Default, Clone)]
struct Rebinders(Vec<(TypeId, fn(&mut World))>);

/// There is no telling which handles they hold, and a replacement is rare.
fn rebind_all<M: Asset>(world: &mut World) {
    let ids: Vec<_> = world
        .get_resource::<Assets<M>>()
        .into_iter()
        .flat_map(Assets::ids)
        .collect();
    if !ids.is_empty() {
        world.write_message_batch(ids.into_iter().map(|id| AssetEvent::Modified { id }));
    }
}

pub(super) fn rebind(world: &mut World, replaced: &HashSet<UntypedAssetId>) {
    if replaced.is_empty() {
        return;
    }
    let Rebinders(typed) = world.get_resource().cloned().unwrap_or_default();
    typed.iter().for_each(|(_, rebind)| rebind(world));

    let registry = world.resource::<AppTypeRegistry>().clone();
    for (registration, assets) in registry.read().iter_with_data::<ReflectAsset>() {
        if typed.iter().any(|(id, _)| *id == registration.type_id()) {
            continue;
        }
        let uses = |id: &UntypedAssetId| {
            assets
                .get(world, *id)
                .is_some_and(|asset| holds(asset.as_partial_reflect(), replaced))
        };
        for id in assets.ids(world).filter(uses).collect::<Vec<_>>() {
            // Borrowing it mutably is what marks it.
            assets.get_mut(world, id);
        }
    }
}

/// Whether `value`, or a struct or option within it, is one of the handles.
fn holds(value: &dyn PartialReflect, ids: &HashSet<UntypedAssetId>) -> bool {
    let image = value
        .try_downcast_ref::<Handle<Image>>()
        .map(|handle| handle.id().untyped());
    let buffer = value
        .try_downcast_ref::<Handle<ShaderBuffer>>()
        .map(|handle| handle.id().untyped());
    match (image.or(buffer), value.reflect_ref()) {
        (Some(id), _) => ids.contains(&id),
        (None, ReflectRef::Struct(value)) => (0..value.field_len())
            .filter_map(|i| value.field_at(i))
            .any(|field| holds(field, ids)),
        (None, ReflectRef::TupleStruct(value)) => {
            value.iter_fields().any(|field| holds(field, ids))
        }
        (None, ReflectRef::Enum(value)) => {
            value.iter_fields().any(|field| holds(field.value(), ids))
        }
        _ => false,
    }
}
