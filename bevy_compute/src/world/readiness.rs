//! Whether everything that a command needs is there.

use std::sync::Arc;

use super::extract::Frame;
use crate::{
    ComputeError,
    commands::{JobId, SharedPlan},
    declare::{binding_set::BindingSet, field::AnyField, plan::Inputs},
    executor::group::{Outside, SourceField},
};

impl Frame<'_, '_> {
    /// `None` while something is still to come.
    pub fn readiness(
        &mut self,
        job: JobId,
        plan: Option<&SharedPlan>,
        inputs: &Inputs,
    ) -> Option<Result<Option<Box<Outside>>, Arc<ComputeError>>> {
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
        let (world, layout) = (self.viewer.world, &*self.tables.table(job).layout);
        let (Some(renderer), Ok(executor)) = (&mut self.renderer, &mut self.backend.executor)
        else {
            return Err(ComputeError::NoRenderer);
        };
        if inputs.vecs.iter().any(|(_, vec)| vec.state().lost) {
            return Err(ComputeError::StateLost {
                job: layout.name.clone(),
            });
        }

        // Its sources may have been sent already, as if nothing depended on them.
        if !inputs.sources.is_empty() && !self.jobs_copy_from_others {
            return Ok(None);
        }

        let storage = plan.map_or(BindingSet::EMPTY, |plan| plan.plan.storage_images(layout));
        let mut ready = true;
        for &(binding, image) in &inputs.images {
            let found = renderer.image(
                image,
                storage.contains(binding),
                world,
                &mut executor.memory.textures,
                &executor.device,
            );
            ready &= found.map_err(|unusable| unusable.of(&layout.bindings[binding].name))?;
        }
        let sizes = inputs
            .meshes
            .iter()
            .map(|&mesh| renderer.vertex_bytes(mesh, world));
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
