//! What jobs write shows in the same frame, and each placement is where it says. Frames are read
//! with Bevy's own `Readback`.

use bevy::{
    asset::{RenderAssetUsages, uuid_handle},
    camera::RenderTarget,
    core_pipeline::{
        CorePipelinePlugin,
        tonemapping::{DebandDither, Tonemapping},
    },
    diagnostic::FrameCount,
    mesh::PrimitiveTopology,
    prelude::*,
    render::{
        Render, RenderApp, RenderSystems,
        gpu_readback::{Readback, ReadbackComplete},
        render_asset::RenderAssets,
        render_resource::{AsBindGroup, Extent3d, TextureDimension, TextureFormat, TextureUsages},
        renderer::RenderQueue,
        storage::ShaderBuffer,
        texture::GpuImage,
    },
    shader::ShaderRef,
    sprite_render::{Material2d, Material2dPlugin},
};
use bevy_compute::prelude::*;

use crate::support::{Bench, shader, with_and_without_pipelining};

/// The target is this many pixels wide and high. The right half is a reference that the CPU draws.
const SIDE: u32 = 64;
const LEFT: Transform = Transform::from_xyz(-16.0, 0.0, 0.0);
const HALF: Vec2 = Vec2::new(32.0, 64.0);

/// The left and right halves of each frame so far.
#[derive(Resource, Default)]
struct Frames(Vec<[[u8; 4]; 2]>);

#[derive(Component)]
struct Reference;

/// Fills an image with a red that counts frames.
#[derive(Component, AsComputeBindGroup)]
struct Fill {
    #[uniform(0)]
    red: u32,
    #[storage_texture(1)]
    image: Handle<Image>,
}

shader!(
    Fill,
    "@group(0) @binding(0) var<uniform> red: u32;
     @group(0) @binding(1) var image: texture_storage_2d<rgba8unorm, write>;
     @compute @workgroup_size(8, 8)
     fn main(@builtin(global_invocation_id) id: vec3u) {
         textureStore(image, id.xy, vec4(f32(red) / 255.0, 0.0, f32(textureDimensions(image).x) / 255.0, 1.0));
     }"
);

fn red(frame: &FrameCount) -> u8 {
    (frame.0 % 20 * 10 + 50) as u8
}

/// A camera that draws to an image, and a reference whose red is the frame's.
fn scene(setup: impl FnOnce(&mut App)) -> (Bench, Entity, Handle<Image>) {
    let mut bench = Bench::with(default(), |app| {
        app.add_plugins((
            (
                bevy::input::InputPlugin,
                bevy::a11y::AccessibilityPlugin,
                CorePipelinePlugin,
            ),
            (
                bevy::sprite::SpritePlugin,
                bevy::sprite_render::SpriteRenderPlugin,
                bevy::text::TextPlugin,
            ),
            (
                bevy::ui::UiPlugin,
                bevy::ui_render::UiRenderPlugin,
                ComputePlugin::<Fill>::default(),
            ),
        ));
        let paint = |frame: Res<FrameCount>,
                     mut reference: Single<&mut Sprite, With<Reference>>,
                     mut jobs: Query<&mut Fill>| {
            reference.color = Color::srgb_u8(red(&frame), 0, 0);
            jobs.iter_mut()
                .for_each(|mut job| job.red = red(&frame).into());
        };
        setup(app.init_resource::<Frames>().add_systems(Update, paint));
    });
    let world = bench.world();
    let mut target = Image::new_target_texture(SIDE, SIDE, TextureFormat::Rgba8UnormSrgb, None);
    target.texture_descriptor.usage |= TextureUsages::COPY_SRC;
    let target = world.add_asset(target);
    let camera = world
        .spawn((
            Camera2d,
            RenderTarget::from(target.clone()),
            Msaa::Off,
            Tonemapping::None,
            DebandDither::Disabled,
        ))
        .id();
    world.spawn((
        Reference,
        Sprite::from_color(Color::BLACK, HALF),
        Transform::from_xyz(16.0, 0.0, 0.0),
    ));
    world.spawn(Readback::texture(target.clone())).observe(
        |read: On<ReadbackComplete>, mut frames: ResMut<Frames>| {
            let pixel = |x: u32| {
                read.data[4 * (SIDE * SIDE / 2 + x) as usize..][..4]
                    .try_into()
                    .unwrap()
            };
            frames.0.push([pixel(16), pixel(48)]);
        },
    );
    (bench, camera, target)
}

/// Waits until the left half passes `started` and the reference is drawn, and drops the frames so
/// far: Bevy skips draws while their pipelines compile.
fn warm_up(bench: &mut Bench, started: impl Fn([u8; 4]) -> bool) {
    let drawn = |&[left, right]: &[[u8; 4]; 2]| started(left) && right[0] >= 50 && right[1] == 0;
    bench
        .update_until(|world| {
            world
                .resource_mut::<Frames>()
                .0
                .drain(..)
                .next_back()
                .filter(drawn)
        })
        .unwrap();
}

/// At least `count` more frames.
fn frames(bench: &mut Bench, count: usize) -> Vec<[[u8; 4]; 2]> {
    bench
        .update_until(|world| (world.resource::<Frames>().0.len() >= count).then_some(()))
        .unwrap();
    bench.frames(0);
    std::mem::take(&mut bench.world().resource_mut::<Frames>().0)
}

/// How many frames the left half is behind the right. Colours pass through a conversion or two.
fn lag([left, right]: [[u8; 4]; 2]) -> i32 {
    ((i32::from(right[0]) - i32::from(left[0]) + 205) / 10) % 20
}

fn canvas(bench: &mut Bench, width: u32) -> Handle<Image> {
    let size = Extent3d {
        width,
        height: 4,
        depth_or_array_layers: 1,
    };
    bench.world().add_asset(Image::new_fill(
        size,
        TextureDimension::D2,
        &[0, 255, 0, 255],
        TextureFormat::Rgba8UnormSrgb,
        default(),
    ))
}

fn sprite(image: &Handle<Image>) -> impl Bundle {
    (
        Sprite {
            image: image.clone(),
            custom_size: Some(HALF),
            ..default()
        },
        LEFT,
    )
}

#[test]
fn each_placement_shows_in_the_frame_that_it_should() {
    /// Paints the canvas green while the renderer prepares the frame.
    #[derive(Resource, Clone, Default)]
    struct Overpaint(std::sync::Arc<std::sync::OnceLock<AssetId<Image>>>);
    fn overpaint(
        wanted: Res<Overpaint>,
        images: Res<RenderAssets<GpuImage>>,
        queue: Res<RenderQueue>,
    ) {
        if let Some(image) = wanted.0.get().and_then(|id| images.get(*id)) {
            let layout = wgpu::TexelCopyBufferLayout {
                bytes_per_row: Some(16),
                ..default()
            };
            queue.write_texture(
                image.texture.as_image_copy(),
                &[0, 255, 0, 255].repeat(16),
                layout,
                image.texture.size(),
            );
        }
    }

    with_and_without_pipelining(|pipelining| {
        use ComputePlacement::*;
        for (placement, behind, overpainted) in [
            (AheadOfFrame, 0, true),
            (BeforeCameras, 0, false),
            (AfterCameras, 1, true),
        ] {
            let wanted = Overpaint::default();
            let (mut bench, ..) = scene(|app| {
                app.sub_app_mut(RenderApp)
                    .insert_resource(wanted.clone())
                    .add_systems(Render, overpaint.in_set(RenderSystems::Prepare));
                pipelining(app);
            });
            let image = canvas(&mut bench, 4);
            bench.world().spawn((
                sprite(&image),
                Fill {
                    red: 0,
                    image: image.clone(),
                },
                placement,
            ));
            warm_up(&mut bench, |left| left[2] == 4);
            let seen = frames(&mut bench, 10);
            assert!(
                seen.iter().all(|&frame| lag(frame) == behind),
                "{placement:?}: {seen:?}"
            );

            wanted.0.set(image.id()).unwrap();
            let last = *frames(&mut bench, 10).last().unwrap();
            assert_eq!(
                last[0] == [0, 255, 0, 255],
                overpainted,
                "{placement:?}: {last:?}"
            );
        }
    });
}

#[test]
fn a_job_on_a_camera_s_target_runs_after_the_camera_and_so_does_what_depends_on_it() {
    /// Notes the red of the right half of the target.
    #[derive(Component, AsComputeBindGroup)]
    struct Look(
        #[texture(0)] Handle<Image>,
        #[storage(1, dispatch)] GpuVec<u32>,
    );
    shader!(
        Look,
        "@group(0) @binding(0) var screen: texture_2d<f32>;
         @group(0) @binding(1) var<storage, read_write> seen: array<u32>;
         @compute @workgroup_size(1) fn main() { seen[0] = u32(round(textureLoad(screen, vec2(48, 32), 0).r * 255.0)); }"
    );
    #[derive(Component, AsComputeBindGroup)]
    struct Report(
        #[storage(0, read_only)] GpuVec<u32>,
        #[storage(1, staging, dispatch)] [u32; 1],
    );
    shader!(
        Report,
        "@group(0) @binding(0) var<storage, read> seen: array<u32>;
         @group(0) @binding(1) var<storage, read_write> report: array<u32, 1>;
         @compute @workgroup_size(1) fn main() { report[0] = seen[0]; }"
    );

    with_and_without_pipelining(|pipelining| {
        let (mut bench, _, target) = scene(pipelining);
        warm_up(&mut bench, |_| true);
        let seen = GpuVec::zeroed(1);
        let report = bench.spawn(Report(seen.share(), [0]), ComputeMode::EveryFrame);
        bench.spawn(Look(target.clone(), seen), ComputeMode::EveryFrame);
        bench.frames(4);
        for _ in 0..10 {
            // Drawn in this frame, and there two frames on.
            let drawn = red(bench.world().resource());
            bench.frames(3);
            assert!(
                bench.get::<Report>(report).1[0].abs_diff(drawn.into()) <= 1,
                "{:?} for {drawn}",
                bench.get::<Report>(report).1
            );
        }

        // A job that writes the target has the last word on it.
        frames(&mut bench, 0);
        bench.world().spawn((
            Fill {
                red: 0,
                image: target,
            },
            ComputeMode::EveryFrame,
        ));
        assert!(
            frames(&mut bench, 10)
                .last()
                .unwrap()
                .iter()
                .all(|pixel| pixel[2] == SIDE as u8)
        );
    });
}

#[derive(Asset, TypePath, AsBindGroup, Clone)]
struct ShowImage {
    #[texture(0)]
    image: Handle<Image>,
}

#[derive(Asset, TypePath, AsBindGroup, Clone)]
struct ShowBuffer {
    #[storage(0, read_only)]
    buffer: Handle<ShaderBuffer>,
}

const SHOW_IMAGE: Handle<Shader> = uuid_handle!("5d1c2f0a-77b1-4f0e-b1de-3a9c8e6f4d01");
const SHOW_BUFFER: Handle<Shader> = uuid_handle!("5d1c2f0a-77b1-4f0e-b1de-3a9c8e6f4d02");

impl Material2d for ShowImage {
    fn fragment_shader() -> ShaderRef {
        SHOW_IMAGE.into()
    }
}

impl Material2d for ShowBuffer {
    fn fragment_shader() -> ShaderRef {
        SHOW_BUFFER.into()
    }
}

fn add_materials(app: &mut App) {
    app.add_plugins((
        Material2dPlugin::<ShowImage>::default(),
        ComputeMaterialPlugin::<ShowImage>::default(),
    ))
    .add_plugins((
        Material2dPlugin::<ShowBuffer>::default(),
        ComputeMaterialPlugin::<ShowBuffer>::default(),
    ));
    let image = "@group(#{MATERIAL_BIND_GROUP}) @binding(0) var image: texture_2d<f32>;
        @fragment fn fragment() -> @location(0) vec4f { return textureLoad(image, vec2(0), 0); }";
    let buffer = "@group(#{MATERIAL_BIND_GROUP}) @binding(0) var<storage, read> reds: array<u32>;
        @fragment fn fragment() -> @location(0) vec4f {
            let stored = vec3(f32(reds[arrayLength(&reds) - 1u]), 0.0, f32(arrayLength(&reds))) / 255.0;
            return vec4(select(pow((stored + 0.055) / 1.055, vec3(2.4)), stored / 12.92, stored < vec3(0.04045)), 1.0);
        }";
    let mut shaders = app.world_mut().resource_mut::<Assets<Shader>>();
    shaders
        .insert(&SHOW_IMAGE, Shader::from_wgsl(image, "show_image"))
        .unwrap();
    shaders
        .insert(&SHOW_BUFFER, Shader::from_wgsl(buffer, "show_buffer"))
        .unwrap();
}

fn quad<M: Material2d>(bench: &mut Bench, material: M) -> impl Bundle + use<M> {
    (
        Mesh2d(bench.world().add_asset(Rectangle::from_size(HALF))),
        MeshMaterial2d::<M>(bench.world().add_asset(material)),
        LEFT,
    )
}

/// Checks the frames from a resize to `size` on: at most `stale` are behind, and the last has it.
#[track_caller]
fn assert_follows(bench: &mut Bench, size: u8, stale: usize, what: &str) {
    let seen = frames(bench, 12);
    let behind = seen.iter().filter(|&&frame| lag(frame) != 0).count();
    assert!(
        behind <= stale && seen.last().unwrap()[0][2].abs_diff(size) <= 1,
        "{what}: {seen:?}"
    );
}

#[test]
fn an_image_shows_wherever_it_is_used_before_and_after_a_resize() {
    type Show = fn(&mut Bench, &Handle<Image>, Entity);
    let users: [(&str, usize, Show); 4] = [
        ("sprite", 0, |bench, image, _| {
            _ = bench.world().spawn(sprite(image))
        }),
        ("UI", 0, |bench, image, camera| {
            let node = Node {
                width: px(HALF.x),
                height: px(HALF.y),
                ..default()
            };
            bench.world().spawn((
                ImageNode::new(image.clone()).with_mode(NodeImageMode::Stretch),
                node,
                UiTargetCamera(camera),
            ));
        }),
        ("material", 0, |bench, image, _| {
            let quad = quad(
                bench,
                ShowImage {
                    image: image.clone(),
                },
            );
            bench.world().spawn(quad);
        }),
        ("Bevy's material", 1, |bench, image, _| {
            let quad = quad(bench, ColorMaterial::from(image.clone()));
            bench.world().spawn(quad);
        }),
    ];
    with_and_without_pipelining(|pipelining| {
        for (what, stale, show) in users {
            let (mut bench, camera, _) = scene(|app| {
                add_materials(app);
                pipelining(app);
            });
            // It is on show, in a texture of Bevy's making, before a job has it.
            let image = canvas(&mut bench, 20);
            show(&mut bench, &image, camera);
            warm_up(&mut bench, |left| left == [0, 255, 0, 255]);
            bench.world().spawn(Fill {
                red: 0,
                image: image.clone(),
            });
            warm_up(&mut bench, |left| left[1] == 0);
            assert_follows(&mut bench, 20, 0, what);

            let size = Extent3d {
                width: 90,
                height: 9,
                depth_or_array_layers: 1,
            };
            bench
                .world()
                .resource_mut::<Assets<Image>>()
                .get_mut(&image)
                .unwrap()
                .resize(size);
            assert_follows(&mut bench, 90, stale, what);
            assert_eq!(bench.stats().bytes_downloaded, 0);
        }
    });
}

#[test]
fn a_gpu_vec_shows_in_a_material_across_growth_and_swaps() {
    #[derive(Component, AsComputeBindGroup)]
    struct Swapping(
        #[uniform(0)] u32,
        #[storage(1, dispatch)] GpuVec<u32>,
        #[storage(2)] GpuVec<u32>,
    );
    impl Compute for Swapping {
        fn compute_shader() -> ShaderRef {
            wgsl!(
                "@group(0) @binding(0) var<uniform> red: u32;
                 @group(0) @binding(2) var<storage, read_write> next: array<u32>;
                 @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) { next[id.x] = red; }"
            )
        }

        fn passes(&self, passes: &mut Passes) {
            passes.run_main();
            passes.swap(Self::FIELD_1, Self::FIELD_2);
        }
    }

    with_and_without_pipelining(|pipelining| {
        for frames_before_the_handle in [0, 5] {
            let (mut bench, ..) = scene(|app| {
                add_materials(app.add_plugins(ComputePlugin::<Swapping>::default()));
                pipelining(app.add_systems(
                    Update,
                    |frame: Res<FrameCount>, mut job: Single<&mut Swapping>| {
                        job.0 = red(&frame).into()
                    },
                ));
            });
            let job = bench
                .world()
                .spawn(Swapping(0, GpuVec::zeroed(20), GpuVec::zeroed(20)))
                .id();
            bench.frames(frames_before_the_handle);
            let buffer = bench.get::<Swapping>(job).1.handle();
            let quad = quad(&mut bench, ShowBuffer { buffer });
            bench.world().spawn(quad);
            warm_up(&mut bench, |left| left[0] >= 50 && left[1] == 0);
            assert_follows(&mut bench, 20, 0, "at first");

            for len in [90, 70] {
                let mut job = bench.edit::<Swapping>(job);
                job.1.resize(len);
                job.2.resize(len);
                assert_follows(&mut bench, len as u8, 0, "resized");
            }
            assert_eq!(bench.stats().bytes_downloaded, 0);
        }
    });
}

#[test]
fn a_job_writes_a_mesh_s_vertices_in_time_for_its_frame() {
    /// A triangle that covers the left half when `red` is high, and nothing otherwise.
    #[derive(Component, AsComputeBindGroup)]
    struct Vertices(
        #[uniform(0)] u32,
        #[storage(1, copy_src, dispatch)] Vec<[f32; 3]>,
        Handle<Mesh>,
        /// The first corner's `x`, which is written over the rest and must leave that as it is.
        #[storage(2, copy_src)]
        f32,
    );
    impl Compute for Vertices {
        fn compute_shader() -> ShaderRef {
            wgsl!(
                "@group(0) @binding(0) var<uniform> red: u32;
                 @group(0) @binding(1) var<storage, read_write> positions: array<array<f32, 3>>;
                 @compute @workgroup_size(64)
                 fn main(@builtin(global_invocation_id) id: vec3u) {
                     let corner = array(vec2(0.0, -200.0), vec2(0.0, 200.0), vec2(-200.0, 0.0))[id.x] * f32(red / 10u % 2u);
                     positions[id.x] = array(corner.x, corner.y, 0.0);
                 }"
            )
        }

        fn passes(&self, passes: &mut Passes) {
            passes.run_main();
            passes.write_mesh(Self::FIELD_1, &self.2);
            passes.write_mesh(Self::FIELD_3, &self.2);
        }
    }

    with_and_without_pipelining(|pipelining| {
        let (mut bench, ..) = scene(|app| {
            pipelining(app.add_systems(
                Update,
                |frame: Res<FrameCount>, mut job: Single<&mut Vertices, With<Mesh2d>>| {
                    job.0 = red(&frame).into()
                },
            ));
        });
        // Another mesh comes first in Bevy's buffer.
        let [_other, mesh] = [(); 2].map(|()| {
            let mesh = Mesh::new(
                PrimitiveTopology::TriangleList,
                RenderAssetUsages::RENDER_WORLD,
            );
            bench.world().add_asset(
                mesh.with_inserted_attribute(Mesh::ATTRIBUTE_POSITION, vec![[0.0_f32; 3]; 3]),
            )
        });
        let blue = bench
            .world()
            .add_asset(ColorMaterial::from_color(Color::srgb_u8(0, 0, 255)));
        let shown = (
            Mesh2d(mesh.clone()),
            MeshMaterial2d::<ColorMaterial>(blue),
            bevy::camera::visibility::NoFrustumCulling,
        );
        let vertices = || Vertices(0, vec![[0.0; 3]; 3], mesh.clone(), 0.0);
        let job = bench.spawn(vertices(), shown);
        // It flattens the triangle, but only once the cameras are done.
        bench.world().spawn((
            vertices(),
            ComputeMode::EveryFrame,
            ComputePlacement::AfterCameras,
        ));
        warm_up(&mut bench, |left| left[2] == 255);
        let seen = frames(&mut bench, 10);
        assert!(
            seen.iter()
                .all(|[left, right]| (left[2] == 255) == ((right[0] + 5) / 10 % 2 == 1)),
            "{seen:?}"
        );

        bench.edit::<Vertices>(job).1.push([0.0; 3]);
        assert!(matches!(
            bench.failures_after(2)[0].1,
            ComputeError::CopyDoesNotFit {
                from_bytes: 48,
                to_bytes: 36,
                ..
            }
        ));
    });
}

#[test]
fn what_runs_at_once_shows_in_its_own_frame_and_not_in_the_one_before() {
    #[derive(Component, AsComputeBindGroup)]
    struct FillVec(#[uniform(0)] u32, #[storage(1)] GpuVec<u32>);
    shader!(
        FillVec,
        "@group(0) @binding(0) var<uniform> red: u32;
         @group(0) @binding(1) var<storage, read_write> reds: array<u32>;
         @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) { reds[id.x] = red; }"
    );
    /// Each frame is rendered only once the app has made its call of the next.
    fn hold_back(app: &mut App) -> std::sync::mpsc::SyncSender<()> {
        let (called, has_called) = std::sync::mpsc::sync_channel(0);
        let has_called = std::sync::Mutex::new(has_called);
        let wait = move |_: &mut World| {
            _ = has_called
                .lock()
                .unwrap()
                .recv_timeout(std::time::Duration::from_millis(50))
        };
        app.sub_app_mut(RenderApp)
            .add_systems(Render, wait.in_set(RenderSystems::PrepareBindGroups));
        called
    }

    with_and_without_pipelining(|pipelining| {
        for shows_a_buffer in [false, true] {
            let mut called = None;
            let (mut bench, ..) = scene(|app| {
                add_materials(app.add_plugins(ComputePlugin::<FillVec>::default()));
                called = Some(hold_back(app));
                pipelining(app);
            });
            let (image, reds) = (canvas(&mut bench, 20), GpuVec::zeroed(20));
            if shows_a_buffer {
                let quad = quad(
                    &mut bench,
                    ShowBuffer {
                        buffer: reds.handle(),
                    },
                );
                bench.world().spawn(quad);
            } else {
                bench.world().spawn(sprite(&image));
            }
            bench
                .app
                .add_systems(Update, move |mut gpu: Gpu, frame: Res<FrameCount>| {
                    let red = red(&frame).into();
                    gpu.run_now(&mut Fill {
                        red,
                        image: image.clone(),
                    })
                    .unwrap();
                    gpu.run_now(&mut FillVec(red, reds.share())).unwrap();
                    _ = called.as_ref().unwrap().try_send(());
                });
            warm_up(&mut bench, |left| left[0] >= 50 && left[1] == 0);
            assert_follows(&mut bench, 20, 0, "run now");
        }
    });
}
