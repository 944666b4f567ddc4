//! How a surface's camera sees.

use bevy::{core_pipeline::tonemapping::Tonemapping, prelude::*};

/// What decides how a camera sees, for a stand-in once its surface is gone.
#[derive(Clone)]
pub(super) struct Lens {
    always: (Transform, Projection, Msaa),
    three_d: Option<Camera3d>,
    tonemapping: Option<Tonemapping>,
    space: Option<CompositingSpace>,
}

impl Lens {
    pub fn of(camera: EntityRef) -> Option<Self> {
        let (local, global) = (
            *camera.get::<Transform>()?,
            camera.get::<GlobalTransform>()?,
        );
        let transform = if camera.contains::<ChildOf>() {
            global.compute_transform()
        } else {
            local
        };
        Some(Self {
            always: (
                transform,
                camera.get::<Projection>()?.clone(),
                *camera.get()?,
            ),
            three_d: camera.get().cloned(),
            tonemapping: camera.get().copied(),
            space: camera.get().copied(),
        })
    }

    pub fn spawn(self, world: &mut World) -> EntityWorldMut<'_> {
        let mut camera = world.spawn(self.always);
        self.three_d
            .into_iter()
            .for_each(|own| _ = camera.insert(own));
        self.tonemapping
            .into_iter()
            .for_each(|own| _ = camera.insert(own));
        self.space
            .into_iter()
            .for_each(|own| _ = camera.insert(own));
        camera
    }
}
