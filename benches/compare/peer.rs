//! The work on `bevy_compute_readback`, which has one job of each type, as a resource.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use bevy::{
    asset::{AssetEventSystems, uuid_handle},
    diagnostic::FrameCount,
    ecs::world::DeferredWorld,
    prelude::*,
    render::{
        extract_resource::ExtractResource,
        gpu_readback::{Readback, ReadbackComplete},
        render_resource::AsBindGroup,
        storage::ShaderBuffer,
    },
    shader::ShaderRef,
    state::app::StatesPlugin,
};
use bevy_compute_readback::{ComputeShader, ComputeShaderPlugin};

use crate::{
    app,
    arrays::{
        play::{self, Kind},
        stock::{LAG, Stock},
        workload::{self, Workload},
    },
    chores::{Received, texture},
    meter::{Figures, Meter},
};

const SHADER: Handle<Shader> = uuid_handle!("0f1b5d52-7c0e-4a53-9a44-5f6de0c1a9b7");

fn start<S: ComputeShader>(pipelined: bool, source: String) -> (App, Meter) {
    app::start(pipelined, |app| {
        let mut shaders = app.world_mut().resource_mut::<Assets<Shader>>();
        shaders
            .insert(&SHADER, Shader::from_wgsl(source, "peer"))
            .unwrap();
        app.add_plugins((StatesPlugin, ComputeShaderPlugin::<S>::default()));
    })
}

#[derive(Resource, ExtractResource, AsBindGroup, Clone, Debug, Default)]
struct Array {
    #[storage(0, visibility(compute))]
    buffer: Handle<ShaderBuffer>,
}

/// The crate asks the type for this, and not the value.
static WORKGROUPS: AtomicU32 = AtomicU32::new(0);

impl ComputeShader for Array {
    fn compute_shader() -> ShaderRef {
        SHADER.into()
    }

    fn workgroup_size() -> UVec3 {
        let count = WORKGROUPS.load(Relaxed);
        let rows = count.div_ceil(65_535);
        UVec3::new(count.div_ceil(rows), rows, 1)
    }

    fn readback(&self) -> Option<Readback> {
        Some(Readback::buffer(self.buffer.clone()))
    }

    fn on_readback(read: On<ReadbackComplete>, mut world: DeferredWorld) {
        let entity = world.resource::<Holder>().0;
        world
            .get_mut::<Stock<u32>>(entity)
            .unwrap()
            .receive(&read.data);
    }
}

#[derive(Resource)]
struct Holder(Entity);

/// It dispatches in every frame, so the input must go up in every frame.
pub fn array(work: Workload, pipelined: bool) -> (App, Meter) {
    WORKGROUPS.store(work.len.div_ceil(256) as u32, Relaxed);
    let (mut app, meter) = start::<Array>(pipelined, workload::hand_written::<u32>());
    play::spawn::<u32, Stock<u32>>(&mut app, work, &[Kind::of::<Stock<u32>>()], LAG);
    let world = app.world_mut();
    let (entity, job) = world
        .query::<(Entity, &Stock<u32>)>()
        .single(world)
        .unwrap();
    let buffer = job.buffer.clone();
    let upload = |job: Single<&Stock<u32>>, mut buffers: ResMut<Assets<ShaderBuffer>>| {
        job.upload(&mut buffers)
    };
    app.insert_resource(Array { buffer })
        .insert_resource(Holder(entity))
        .add_systems(PostUpdate, upload.before(AssetEventSystems));
    (app, meter)
}

#[derive(Resource, ExtractResource, AsBindGroup, Clone, Debug, Default)]
struct Paint {
    #[uniform(0, visibility(compute))]
    frame: u32,
    #[storage_texture(1, image_format = R32Uint, access = WriteOnly)]
    image: Handle<Image>,
}

impl ComputeShader for Paint {
    fn compute_shader() -> ShaderRef {
        SHADER.into()
    }

    fn workgroup_size() -> UVec3 {
        texture::WORKGROUPS
    }

    fn readback(&self) -> Option<Readback> {
        Some(Readback::texture(self.image.clone()))
    }

    fn on_readback(read: On<ReadbackComplete>, mut world: DeferredWorld) {
        world.resource_mut::<Received>().add(read);
    }
}

pub fn texture(pipelined: bool) -> Figures {
    let (mut app, meter) = start::<Paint>(pipelined, texture::SHADER.into());
    let image = app.world_mut().add_asset(texture::image());
    // An edit starts the crate's states afresh, so edits begin once it has begun to read back.
    let change = |mut job: ResMut<Paint>, frame: Res<FrameCount>| job.frame = frame.0;
    app.insert_resource(Paint { frame: 0, image })
        .init_resource::<Received>()
        .add_systems(Update, change.run_if(any_with_component::<Readback>));
    Received::measure(app, meter, &texture::Texture)
}
