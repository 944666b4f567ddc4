//! Whether everything that a command needs is there.

use std::sync::Arc;

use super::{
    backend::Backend,
    renderer::{AssetAccess, ImageUse},
    tables::Tables,
};
use crate::{
    ComputeError,
    commands::{JobId, SharedPlan},
    declare::{
        binding_set::BindingSet,
        field::AnyField,
        plan::{Inputs, Shared},
    },
    executor::group::{Outside, SourceField},
};

/// What a command names outside its job. The error is why it only goes in order to fail.
pub(super) type Findings = Result<Option<Box<Outside>>, Arc<ComputeError>>;

pub(super) struct Inspection<'a, 'b> {
    pub tables: &'a Tables,
    pub backend: &'a mut Backend,
    pub assets: Option<&'a mut (dyn AssetAccess + 'b)>,
    /// False if runs have been sent as if nothing copied from them.
    pub may_copy_from_others: bool,
}

impl Inspection<'_, '_> {
    /// `None` while something is still to come.
    pub fn readiness(
        &mut self,
        job: JobId,
        plan: Option<&SharedPlan>,
        inputs: &Inputs,
    ) -> Option<Findings> {
        if let Err(error) = &self.backend.executor {
            return Some(Err(error.clone()));
        }
        let shares = !(inputs.reads.is_empty() && inputs.writes.is_empty());
        let outside = match shares {
            true => self
                .outside(job, plan, inputs)
                .map_err(Arc::new)
                .transpose(),
            false => Some(Ok(None)),
        };
        match plan.map(|plan| self.tables.table(job).plans.status(plan)) {
            Some(Some(Err(error))) => Some(Err(error.clone())),
            Some(None) => outside.filter(Result::is_err),
            _ => outside,
        }
    }

    /// The outer `None` is for something that is still to come.
    fn outside(
        &mut self,
        job: JobId,
        plan: Option<&SharedPlan>,
        inputs: &Inputs,
    ) -> Result<Option<Option<Box<Outside>>>, ComputeError> {
        let layout = &*self.tables.table(job).layout;
        let (Some(assets), Ok(executor)) = (&mut self.assets, &mut self.backend.executor) else {
            return Err(ComputeError::NoRenderer);
        };
        if inputs.vecs.iter().any(|(_, vec)| vec.state().lost) {
            return Err(ComputeError::StateLost {
                job: layout.name.clone(),
            });
        }

        if !inputs.sources.is_empty() && !self.may_copy_from_others {
            return Ok(None);
        }

        let storage = plan.map_or(BindingSet::EMPTY, |plan| plan.plan.storage_images(layout));
        let mut ready = true;
        for &(binding, image) in &inputs.images {
            let found = assets.image(
                image,
                ImageUse {
                    storage: storage.contains(binding),
                    written: inputs.writes.contains(&Shared::Image(image)),
                },
                &mut executor.memory.textures,
                &executor.device,
            );
            ready &= found.map_err(|unusable| unusable.of(&layout.bindings[binding].name))?;
        }
        let sizes = inputs.meshes.iter().map(|&mesh| assets.vertex_bytes(mesh));
        let sizes = sizes
            .collect::<Result<Option<Vec<_>>, _>>()
            .map_err(|unusable| unusable.of(&format!("{}'s mesh", layout.name)))?;
        let sources = inputs.sources.iter().map(|&(entity, field)| {
            self.source(entity, field).map_err(|problem| {
                layout.invalid_passes(format!("they copy from entity {entity}, {problem}"))
            })
        });
        let sources: Vec<_> = sources.collect::<Result<_, _>>()?;

        Ok(sizes.filter(|_| ready).map(|mesh_bytes| {
            (!(sources.is_empty() && mesh_bytes.is_empty())).then(|| {
                Box::new(Outside {
                    sources,
                    mesh_bytes,
                })
            })
        }))
    }

    fn source(
        &self,
        entity: bevy::ecs::entity::Entity,
        field: AnyField,
    ) -> Result<SourceField, &'static str> {
        let job = self
            .tables
            .find(field.job, entity)
            .ok_or("which does not have that job")?
            .id;
        let layout = &self.tables.table(job).layout;
        let binding = layout
            .binding_of(field.position)
            .filter(|&binding| layout.plain.contains(binding));
        let binding = binding.ok_or("a field that is not plain; `share` a `GpuVec` instead")?;
        Ok(SourceField {
            job,
            binding,
            name: layout.bindings[binding].name.clone(),
        })
    }
}
