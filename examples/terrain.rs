//! Hundreds of chunks, each an entity that is meshed on the GPU by marching tetrahedra. They share
//! one table, and each gets back only the triangles that it has. A click digs a crater, which
//! remeshes that chunk and no other.

mod common;

use bevy::{
    asset::RenderAssetUsages,
    core_pipeline::tonemapping::Tonemapping,
    mesh::PrimitiveTopology,
    prelude::*,
    render::render_resource::ShaderType,
    shader::{ShaderDefVal, ShaderRef},
};
use bevy_compute::prelude::*;

/// Chunks along each side of the world.
const CHUNKS: u32 = 18;
const CELLS: UVec3 = UVec3::new(16, 32, 16);
/// Six tetrahedra a cell, with two triangles each. A chunk uses a few in a hundred of these.
const MAX_TRIANGLES: u32 = 12 * CELLS.x * CELLS.y * CELLS.z;

#[derive(ShaderType)]
struct Triangle {
    corners: [Vec3; 3],
    normals: [Vec3; 3],
}

#[derive(Component, AsComputeBindGroup)]
struct Chunk {
    #[uniform(0)]
    origin: Vec3,
    /// The radius of the crater in its middle.
    #[uniform(0)]
    crater: f32,
    #[storage(1, read_only)]
    cases: GpuVec<Case>,
    #[storage(2, append = count)]
    triangles: AppendVec<Triangle>,
    #[storage(3)]
    count: u32,
}

impl Compute for Chunk {
    fn compute_shader() -> ShaderRef {
        "shaders/terrain.wgsl".into()
    }

    fn shader_defs() -> Vec<ShaderDefVal> {
        vec![ShaderDefVal::UInt("WIDTH".into(), CELLS.x)]
    }

    fn passes(&self, passes: &mut Passes) {
        passes.run_main().over(CELLS);
    }
}

/// The triangles of a tetrahedron, for one choice of which of its corners are underground.
#[derive(ShaderType, Default)]
struct Case {
    /// For each corner of a triangle, the edge that it is on.
    edges: [UVec2; 6],
    triangles: u32,
}

fn case(underground: u32) -> Case {
    let (below, above): (Vec<u32>, Vec<u32>) =
        (0..4).partition(|corner| underground >> corner & 1 == 1);
    let crossed: Vec<_> = below
        .iter()
        .flat_map(|&a| above.iter().map(move |&b| UVec2::new(a, b)))
        .collect();
    match crossed[..] {
        [a, b, c] => Case {
            edges: [a, b, c, a, a, a],
            triangles: 1,
        },
        [a, b, c, d] => Case {
            edges: [a, b, c, b, c, d],
            triangles: 2,
        },
        _ => Case::default(),
    }
}

/// Every meshing so far, with its number of triangles.
#[derive(Resource, Default)]
struct Meshed(Vec<u32>);

fn main() -> std::process::ExitCode {
    common::run("terrain", |app| {
        app.add_plugins(ComputePlugin::<Chunk>::default())
            .insert_resource(ClearColor(Color::srgb(0.6, 0.75, 0.9)))
            .init_resource::<Meshed>()
            .add_systems(Startup, setup)
            .add_systems(Update, (dig_at_click, dig_once_and_report))
            .add_observer(build_mesh);
    })
}

fn setup(mut commands: Commands, mut materials: ResMut<Assets<StandardMaterial>>) {
    let cases: GpuVec<Case> = (0..16).map(case).collect();
    let material = materials.add(StandardMaterial {
        perceptual_roughness: 1.0,
        reflectance: 0.0,
        ..default()
    });
    for index in 0..CHUNKS * CHUNKS {
        let place = UVec3::new(index % CHUNKS, 0, index / CHUNKS).as_vec3()
            - Vec3::new(0.5, 0.0, 0.5) * CHUNKS as f32;
        let origin = place * CELLS.as_vec3();
        let triangles = AppendVec::with_capacity(MAX_TRIANGLES as usize);
        commands.spawn((
            Chunk {
                origin,
                crater: 0.0,
                cases: cases.share(),
                triangles,
                count: 0,
            },
            MeshMaterial3d(material.clone()),
        ));
    }
    commands.spawn((
        Camera3d::default(),
        Tonemapping::None,
        Transform::from_xyz(8.0, 105.0, 175.0).looking_at(Vec3::new(8.0, 0.0, 30.0), Vec3::Y),
    ));
    commands.spawn((
        DirectionalLight {
            illuminance: 3500.0,
            ..default()
        },
        Transform::from_xyz(-1.0, 1.0, 0.4).looking_at(Vec3::ZERO, Vec3::Y),
    ));
}

fn build_mesh(
    done: On<Computed<Chunk>>,
    mut chunks: Query<&mut Chunk>,
    mut commands: Commands,
    mut meshes: ResMut<Assets<Mesh>>,
    mut meshed: ResMut<Meshed>,
) -> Result {
    // Taking the result is no edit of the chunk, so it must not look like one.
    let triangles = chunks
        .get_mut(done.entity)?
        .bypass_change_detection()
        .triangles
        .take();
    meshed.0.push(triangles.len() as u32);

    let positions: Vec<_> = triangles
        .iter()
        .flat_map(|triangle| triangle.corners)
        .collect();
    let normals: Vec<_> = triangles
        .iter()
        .flat_map(|triangle| triangle.normals)
        .collect();
    let colours: Vec<_> = positions
        .iter()
        .zip(&normals)
        .map(|(at, normal)| colour(at.y, normal.y))
        .collect();
    let mesh = Mesh::new(
        PrimitiveTopology::TriangleList,
        RenderAssetUsages::RENDER_WORLD,
    )
    .with_inserted_attribute(Mesh::ATTRIBUTE_POSITION, positions)
    .with_inserted_attribute(Mesh::ATTRIBUTE_NORMAL, normals)
    .with_inserted_attribute(Mesh::ATTRIBUTE_COLOR, colours);
    commands
        .entity(done.entity)
        .insert(Mesh3d(meshes.add(mesh)));
    Ok(())
}

fn colour(height: f32, flatness: f32) -> Vec4 {
    let ramp = |from: f32, to: f32, x: f32| ((x - from) / (to - from)).clamp(0.0, 1.0);
    let (sand, grass, snow) = (
        Vec3::new(0.6, 0.5, 0.25),
        Vec3::new(0.1, 0.3, 0.06),
        Vec3::splat(0.85),
    );
    let cover = sand
        .lerp(grass, ramp(8.0, 11.0, height))
        .lerp(snow, ramp(22.0, 24.0, height));
    Vec3::new(0.25, 0.2, 0.17)
        .lerp(cover, ramp(0.55, 0.75, flatness))
        .extend(1.0)
}

/// The crater stays within its chunk, so that the neighbours' edges still meet it.
fn dig(at: Vec3, chunks: &mut Query<&mut Chunk>) {
    let holds = |chunk: &Mut<Chunk>| {
        Rect::from_corners(chunk.origin.xz(), chunk.origin.xz() + CELLS.xz().as_vec2())
            .contains(at.xz())
    };
    if let Some(mut chunk) = chunks.iter_mut().find(holds) {
        chunk.crater = if chunk.crater == 0.0 { 6.5 } else { 0.0 };
    }
}

fn dig_at_click(
    buttons: Res<ButtonInput<MouseButton>>,
    window: Single<&Window>,
    camera: Single<(&Camera, &GlobalTransform)>,
    mut chunks: Query<&mut Chunk>,
) {
    let cursor = window
        .cursor_position()
        .filter(|_| buttons.just_pressed(MouseButton::Left));
    let ray = cursor.and_then(|cursor| camera.0.viewport_to_world(camera.1, cursor).ok());
    let middle_height = Vec3::Y * CELLS.y as f32 / 2.0;
    if let Some(at) = ray
        .and_then(|ray| ray.plane_intersection_point(middle_height, InfinitePlane3d::new(Vec3::Y)))
    {
        dig(at, &mut chunks);
    }
}

fn dig_once_and_report(
    meshed: Res<Meshed>,
    mut chunks: Query<&mut Chunk>,
    stats: Res<ComputeStats>,
    mut headless: If<ResMut<common::Headless>>,
    mut frames_since_digging: Local<u32>,
) {
    let Some((at_first, since)) = meshed.0.split_at_checked(chunks.count()) else {
        return;
    };
    if *frames_since_digging == 0 {
        let (triangles, megabytes) = (at_first.iter().sum::<u32>(), stats.bytes_downloaded >> 20);
        println!(
            "{} chunks, {triangles} triangles, {megabytes} MiB read back",
            at_first.len()
        );
        dig(Vec3::new(8.0, 0.0, 88.0), &mut chunks);
    } else if *frames_since_digging == 5 {
        println!("digging a crater remeshed {} of them", since.len());
        headless.done = true;
    }
    *frames_since_digging += 1;
}
