//! The two places in Bevy's render graph where work is submitted.

use bevy::{
    app::SubApp,
    platform::collections::HashMap,
    prelude::*,
    render::{
        mesh::{RenderMesh, allocator::MeshAllocator},
        render_asset::RenderAssets,
        renderer::{RenderDevice, RenderGraph, RenderGraphSystems, RenderQueue},
    },
};

use crate::{
    ComputePlacement, ComputeSystems,
    executor::{meshes::MeshWrite, submission::GraphSubmits},
};

#[derive(Resource, Default)]
struct GraphWork {
    submits: GraphSubmits,
    /// In order. Each waits here until Bevy has made room for its mesh.
    mesh_writes: Vec<MeshWrite>,
}

pub(super) fn install(render_app: &mut SubApp) {
    render_app.init_resource::<GraphWork>().add_systems(
        RenderGraph,
        (
            submit::<false>
                .in_set(ComputeSystems::BeforeCameras)
                .in_set(RenderGraphSystems::Begin),
            submit::<true>
                .in_set(ComputeSystems::AfterCameras)
                .in_set(RenderGraphSystems::Finish),
        ),
    );
}

/// `work` is `None` if there is no device, and then what was waiting is of no use.
pub(super) fn hand_over(
    work: Option<(GraphSubmits, Vec<MeshWrite>)>,
    main: &World,
    render: &mut World,
) {
    let mut own = render.resource_mut::<GraphWork>();
    let Some((submits, mesh_writes)) = work else {
        return *own = GraphWork::default();
    };
    own.submits = submits;
    own.mesh_writes.retain_mut(|write| {
        write.placement = ComputePlacement::AheadOfFrame;
        main.resource::<Assets<Mesh>>().contains(write.mesh)
    });
    own.mesh_writes.extend(mesh_writes);
    drop_covered(&mut own.mesh_writes);
}

/// Leaves out the writes that a later one goes over whole, before anything can see them.
fn drop_covered(writes: &mut Vec<MeshWrite>) {
    let mut covered = HashMap::new();
    writes.reverse();
    writes.retain(|write| {
        let bytes = covered.entry((write.mesh, write.placement)).or_insert(0);
        write.bytes > std::mem::replace(bytes, write.bytes.max(*bytes))
    });
    writes.reverse();
}

fn submit<const AFTER_CAMERAS: bool>(
    mut work: ResMut<GraphWork>,
    allocator: Res<MeshAllocator>,
    meshes: Res<RenderAssets<RenderMesh>>,
    device: Res<RenderDevice>,
    queue: Res<RenderQueue>,
) {
    let placement = if AFTER_CAMERAS {
        ComputePlacement::AfterCameras
    } else {
        ComputePlacement::BeforeCameras
    };
    work.submits.submit_through(placement);

    let mut encoder = None;
    work.mesh_writes.retain(|write| {
        let place = allocator
            .mesh_vertex_slice(&write.mesh)
            .zip(meshes.get(write.mesh))
            .filter(|_| write.placement <= placement);
        let Some((slice, mesh)) = place else {
            return true;
        };
        // The mesh may have shrunk since the job was checked against it.
        let stride = mesh.layout.0.layout().array_stride;
        let bytes = write.bytes.min(slice.range.len() as u64 * stride) & !3;
        let encoder = encoder.get_or_insert_with(|| device.create_command_encoder(&default()));
        encoder.copy_buffer_to_buffer(
            write.buffer.raw(),
            0,
            slice.buffer,
            u64::from(slice.range.start) * stride,
            bytes,
        );
        false
    });
    if let Some(encoder) = encoder {
        queue.submit([encoder.finish()]);
    }
}
