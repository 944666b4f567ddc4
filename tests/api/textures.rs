//! Images as inputs and outputs.

use bevy::{
    asset::RenderAssetUsages,
    image::ImageSampler,
    prelude::*,
    render::render_resource::{Extent3d, TextureDimension, TextureFormat},
    shader::ShaderRef,
};
use bevy_compute::prelude::*;

use crate::support::{Bench, assert_mentions, assets_in, limits, shader};

fn extent(size: UVec3) -> Extent3d {
    Extent3d {
        width: size.x,
        height: size.y,
        depth_or_array_layers: size.z,
    }
}

fn uninit(size: UVec3, format: TextureFormat) -> Image {
    Image::new_uninit(
        extent(size),
        TextureDimension::D2,
        format,
        RenderAssetUsages::default(),
    )
}

pub fn blank(bench: &mut Bench, size: UVec3, format: TextureFormat) -> Handle<Image> {
    bench.world().add_asset(uninit(size, format))
}

pub fn data<'a>(bench: &'a Bench, image: &Handle<Image>) -> &'a [u8] {
    bench
        .app
        .world()
        .resource::<Assets<Image>>()
        .get(image)
        .unwrap()
        .data
        .as_ref()
        .unwrap()
}

fn edit<'a>(bench: &'a mut Bench, image: &Handle<Image>) -> &'a mut Image {
    bench
        .world()
        .resource_mut::<Assets<Image>>()
        .into_inner()
        .get_mut(image)
        .unwrap()
        .into_inner()
}

/// Writes each texel's coordinates into it. `KIND` is 2D, an array or 3D.
#[derive(Component, AsComputeBindGroup, Debug)]
struct Coordinates<const KIND: usize>(
    #[storage_texture(0, staging, image_format = Rgba8Unorm)] Handle<Image>,
);

impl<const KIND: usize> Compute for Coordinates<KIND> {
    fn compute_shader() -> ShaderRef {
        let (ty, at) = [("2d", "id.xy"), ("2d_array", "id.xy, id.z"), ("3d", "id")][KIND];
        wgsl!(format!(
            "@group(0) @binding(0) var out: texture_storage_{ty}<rgba8unorm, write>;
             @compute @workgroup_size(8, 8)
             fn main(@builtin(global_invocation_id) id: vec3u) {{ textureStore(out, {at}, vec4(vec3f(id) / 255.0, 1.0)); }}"
        ).leak())
    }
}

fn coordinates(origin: UVec3, size: UVec3) -> Vec<u8> {
    let texel = |i: u32| {
        (origin + UVec3::new(i % size.x, i / size.x % size.y, i / size.x / size.y))
            .extend(255)
            .to_array()
            .map(|c| c as u8)
    };
    (0..size.element_product()).flat_map(texel).collect()
}

#[test]
fn a_small_image_comes_back_next_frame_with_no_row_padding() {
    let mut bench = Bench::new();
    bench.prepare::<Coordinates<0>>().unwrap();
    let size = UVec3::new(3, 2, 1);
    let image = blank(&mut bench, size, TextureFormat::Rgba8Unorm);
    bench.world().spawn(Coordinates::<0>(image.clone()));
    bench.frames(2);
    assert_eq!(
        (data(&bench, &image).len(), data(&bench, &image)),
        (24, &coordinates(UVec3::ZERO, size)[..])
    );
    bench.frames(5);
    assert_eq!(bench.stats().runs, 1);
}

#[test]
fn every_layer_of_an_array_and_of_a_3d_image_is_right_and_so_is_a_region() {
    let mut bench = Bench::new();
    let size = UVec3::new(256, 256, 10);
    let array = blank(&mut bench, size, TextureFormat::Rgba8Unorm);
    bench.run(Coordinates::<1>(array.clone())).unwrap();
    assert!(data(&bench, &array) == coordinates(UVec3::ZERO, size));

    let size = UVec3::new(19, 7, 5);
    let mut volume = uninit(size, TextureFormat::Rgba8UnormSrgb);
    volume.texture_descriptor.dimension = TextureDimension::D3;
    let volume = bench.world().add_asset(volume);
    let job = bench.spawn(Coordinates::<2>(volume.clone()), ());
    let mut read = |origin, size| {
        let ask = move |gpu: &mut Gpu| {
            gpu.read_image(
                job,
                Coordinates::<2>::FIELD_0,
                ImageRegion {
                    mip: 0,
                    origin,
                    size,
                },
            )
        };
        bench.read(ask, |read| read.image(Coordinates::<2>::FIELD_0).cloned())
    };
    let (origin, part) = (UVec3::new(3, 2, 1), UVec3::new(5, 4, 2));
    let region = read(origin, Some(part)).unwrap();
    assert_eq!(
        (region.texture_descriptor.size, region.data),
        (extent(part), Some(coordinates(origin, part)))
    );
    assert_mentions(
        &read(origin, Some(size)).unwrap_err().to_string(),
        &["[19, 7, 5]", "outside level 0"],
    );
    assert!(data(&bench, &volume) == coordinates(UVec3::ZERO, size));
}

/// Sums 2x2 blocks of each level into the next.
#[derive(Component, AsComputeBindGroup, Debug)]
struct Mips {
    #[texture(0)]
    larger: Handle<Image>,
    #[storage_texture(1, staging)]
    smaller: Handle<Image>,
}

impl Compute for Mips {
    fn compute_shader() -> ShaderRef {
        wgsl!(
            "@group(0) @binding(0) var larger: texture_2d_array<u32>;
             @group(0) @binding(1) var smaller: texture_storage_2d_array<r32uint, write>;
             @compute @workgroup_size(8, 8)
             fn main(@builtin(global_invocation_id) id: vec3u) {
                 var sum = vec4(0u);
                 for (var i = 0u; i < 4u; i++) { sum += textureLoad(larger, id.xy * 2u + vec2(i % 2u, i / 2u), id.z, 0); }
                 textureStore(smaller, id.xy, id.z, sum);
             }"
        )
    }

    fn passes(&self, passes: &mut Passes) {
        for level in 1..3 {
            passes
                .run_main()
                .over(Self::SMALLER)
                .mip(Self::LARGER, level - 1)
                .mip(Self::SMALLER, level);
        }
    }
}

#[test]
fn mip_levels_are_written_and_read_one_by_one() {
    let mut bench = Bench::new();
    let levels = |layer: u32, second: u32, third: u32| {
        [vec![layer; 16], vec![second; 4], vec![third]].concat()
    };
    let mut image = uninit(UVec3::new(4, 4, 2), TextureFormat::R32Uint);
    image.texture_descriptor.mip_level_count = 3;
    image.data = Some(bytemuck::cast_slice(&[levels(1, 0, 0), levels(3, 0, 0)].concat()).to_vec());
    let image = bench.world().add_asset(image);

    let job = bench.spawn(
        Mips {
            larger: image.clone(),
            smaller: image.clone(),
        },
        (),
    );
    let ask = move |gpu: &mut Gpu| {
        gpu.read_image(
            job,
            Mips::SMALLER,
            ImageRegion {
                mip: 2,
                ..default()
            },
        )
    };
    assert_eq!(
        bench.read(ask, |read| read.image(Mips::SMALLER)?.data.clone()),
        Ok(vec![16, 0, 0, 0, 48, 0, 0, 0])
    );
    assert_eq!(
        data(&bench, &image),
        bytemuck::cast_slice::<u32, u8>(&[levels(1, 4, 16), levels(3, 12, 48)].concat())
    );
}

/// Samples between each texel and the one to its right.
#[derive(Component, AsComputeBindGroup, Debug)]
struct Sample {
    #[texture(0)]
    #[sampler(1)]
    input: Option<Handle<Image>>,
    #[storage_texture(2, staging, dispatch)]
    output: Handle<Image>,
    #[uniform(3)]
    shift: f32,
}

shader!(
    Sample,
    "@group(0) @binding(0) var input: texture_2d<f32>;
     @group(0) @binding(1) var input_sampler: sampler;
     @group(0) @binding(2) var output: texture_storage_2d<rgba8unorm, write>;
     @group(0) @binding(3) var<uniform> shift: f32;
     @compute @workgroup_size(8, 8)
     fn main(@builtin(global_invocation_id) id: vec3u) {
         let uv = (vec2f(id.xy) + vec2(0.5 + shift, 0.5)) / vec2f(textureDimensions(output));
         textureStore(output, id.xy, textureSampleLevel(input, input_sampler, uv, 0.0));
     }"
);

fn srgb(width: u32, bytes: &[u8]) -> Image {
    Image {
        data: Some(bytes.to_vec()),
        ..uninit(UVec3::new(width, 1, 1), TextureFormat::Rgba8UnormSrgb)
    }
}

#[test]
fn a_png_goes_in_and_comes_out_with_its_colours() {
    let folder = tempfile::TempDir::new().unwrap();
    let colours = [200, 100, 50, 255, 1, 2, 3, 128, 90, 0, 255, 0];
    save_png(&srgb(3, &colours), folder.path().join("in.png")).unwrap();

    let mut bench = Bench::with(assets_in(folder.path()), |_| {});
    let input = bench.world().load_asset("in.png");
    let output = blank(
        &mut bench,
        UVec3::new(3, 1, 1),
        TextureFormat::Rgba8UnormSrgb,
    );
    bench
        .run(Sample {
            input: Some(input),
            output: output.clone(),
            shift: 0.0,
        })
        .unwrap();
    assert_eq!(data(&bench, &output), colours);

    // A linear image is saved as a sprite would show it.
    let linear = Image {
        data: Some(vec![128, 0, 255, 128]),
        ..uninit(UVec3::ONE, TextureFormat::Rgba8Unorm)
    };
    save_png(&linear, folder.path().join("linear.png")).unwrap();
    let saved = bench.world().load_asset("linear.png");
    bench
        .update_until(|world| {
            world
                .resource::<Assets<Image>>()
                .contains(&saved)
                .then_some(())
        })
        .unwrap();
    assert_eq!(data(&bench, &saved), [188, 0, 255, 128]);

    assert_mentions(
        &save_png(&linear, folder.path().join("no/such.png"))
            .unwrap_err()
            .to_string(),
        &["no/such.png"],
    );
    let input = Some(bench.world().load_asset("absent.png"));
    assert_mentions(
        &bench.error_of(Sample {
            input,
            output,
            shift: 0.0,
        }),
        &["`Sample::input`", "absent.png"],
    );
}

#[test]
fn the_image_s_own_sampler_is_used_and_an_edit_of_the_image_reruns_the_job() {
    let mut bench = Bench::new();
    let input = bench
        .world()
        .add_asset(srgb(2, &[0, 0, 0, 0, 200, 200, 200, 200]));
    let output = blank(&mut bench, UVec3::new(2, 1, 1), TextureFormat::Rgba8Unorm);
    // Bevy has prepared both before any job names them.
    bench.frames(3);
    let job = bench.spawn(
        Sample {
            input: Some(input.clone()),
            output: output.clone(),
            shift: 0.25,
        },
        (),
    );
    bench.frames(2);
    assert_eq!(data(&bench, &output)[0], 50);

    edit(&mut bench, &input).sampler = ImageSampler::nearest();
    edit(&mut bench, &input).data.as_mut().unwrap()[0] = 9;
    bench.frames(2);
    assert_eq!(data(&bench, &output)[0], 9);

    bench.edit::<Sample>(job).input = None;
    bench.frames(2);
    assert_eq!(
        (data(&bench, &output), bench.stats().runs),
        (&[255; 8][..], 3)
    );
}

/// Adds one to each texel.
#[derive(Component, AsComputeBindGroup, Debug)]
struct Count {
    #[storage_texture(0)]
    image: Handle<Image>,
}

const COUNT: &str = "
    @group(0) @binding(0) var image: texture_storage_2d<r32uint, read_write>;
    @compute @workgroup_size(8, 8)
    fn main(@builtin(global_invocation_id) id: vec3u) { textureStore(image, id.xy, textureLoad(image, id.xy) + 1u); }";
shader!(Count, COUNT);

#[test]
fn a_gpu_only_image_that_grows_keeps_what_was_there() {
    for usage in [
        RenderAssetUsages::default(),
        RenderAssetUsages::RENDER_WORLD,
        RenderAssetUsages::MAIN_WORLD,
    ] {
        let mut bench = Bench::new();
        let image = bench.world().add_asset(Image {
            asset_usage: usage,
            ..uninit(UVec3::new(2, 1, 1), TextureFormat::R32Uint)
        });
        let job = bench.spawn(
            Count {
                image: image.clone(),
            },
            (),
        );
        bench.frames(3);
        edit(&mut bench, &image).resize(extent(UVec3::new(3, 2, 1)));
        let texels = bench.read(
            move |gpu| gpu.read(job, Count::IMAGE),
            |read| read.image(Count::IMAGE)?.data.clone(),
        );
        assert_eq!(
            texels.unwrap().into_iter().step_by(4).collect::<Vec<_>>(),
            [2, 2, 1, 1, 1, 1]
        );
    }
}

#[test]
fn an_edit_of_an_image_after_the_send_is_kept() {
    #[derive(Component, AsComputeBindGroup, Debug)]
    struct Staged(#[storage_texture(0, staging)] Handle<Image>);
    shader!(Staged, COUNT);

    let mut bench = Bench::new();
    let image = blank(&mut bench, UVec3::ONE, TextureFormat::R32Uint);
    bench.spawn(Staged(image.clone()), ());
    let (sender, displaced) = std::sync::mpsc::channel();
    bench
        .world()
        .add_observer(move |run: On<Computed<Staged>>| {
            sender
                .send((
                    run.outdated,
                    run.displaced_image(Staged::FIELD_0)
                        .and_then(|image| image.data.clone()),
                ))
                .unwrap();
        });
    bench.frames(1);
    edit(&mut bench, &image).data = Some(vec![50, 0, 0, 0]);
    bench.frames(4);
    assert_eq!(
        displaced.try_iter().collect::<Vec<_>>(),
        [(true, Some(vec![1, 0, 0, 0])), (false, None)]
    );
    assert_eq!(data(&bench, &image), [51, 0, 0, 0]);
}

#[test]
fn images_swap_for_odd_and_even_counts() {
    #[derive(Component, AsComputeBindGroup, Debug)]
    struct PingPong(
        #[texture(0, staging, dispatch)] Handle<Image>,
        #[storage_texture(1, staging)] Handle<Image>,
        u32,
    );
    impl Compute for PingPong {
        fn compute_shader() -> ShaderRef {
            wgsl!(
                "@group(0) @binding(0) var old: texture_2d<u32>;
                 @group(0) @binding(1) var next: texture_storage_2d<r32uint, write>;
                 @compute @workgroup_size(1) fn main() { textureStore(next, vec2(0), textureLoad(old, vec2(0), 0) + 1u); }"
            )
        }

        fn passes(&self, passes: &mut Passes) {
            passes.repeat(self.2, |passes| {
                passes.run_main();
                passes.swap(Self::FIELD_0, Self::FIELD_1);
            });
        }
    }
    let mut bench = Bench::new();
    let [a, b] = [(); 2].map(|()| blank(&mut bench, UVec3::ONE, TextureFormat::R32Uint));
    for (steps, total) in [(3, 3), (4, 7), (1, 8)] {
        bench.run(PingPong(a.clone(), b.clone(), steps)).unwrap();
        assert_eq!(
            [data(&bench, &a)[0], data(&bench, &b)[0]],
            [total, total - 1]
        );
    }
}

#[test]
fn a_format_that_the_adapter_cannot_read_and_write_is_an_error_with_a_way_out() {
    #[derive(Component, AsComputeBindGroup, Debug)]
    struct InPlace(#[storage_texture(0)] Handle<Image>);
    shader!(InPlace, COUNT.replace("r32uint", "rgba8uint").leak());

    let mut options = limits(|_| {});
    options.wgpu.features = wgpu::Features::empty();
    let mut bench = Bench::with(options, |_| {});
    let image = blank(&mut bench, UVec3::ONE, TextureFormat::Rgba8Uint);
    assert_mentions(
        &bench.error_of(InPlace(image)),
        &["`image`", "read_write", "Rgba8Uint", "`r32float`", "swap"],
    );
}

#[test]
fn an_image_that_does_not_suit_its_variable_is_an_error() {
    let mut bench = Bench::new();
    let floats = blank(&mut bench, UVec3::ONE, TextureFormat::Rgba16Float);
    assert_mentions(
        &bench.error_of(Coordinates::<0>(floats)),
        &["Coordinates<0>::0", "Rgba16Float", "`out`", "Rgba8Unorm"],
    );
    let layers = blank(&mut bench, UVec3::new(1, 1, 2), TextureFormat::Rgba8Unorm);
    assert_mentions(
        &bench.error_of(Coordinates::<0>(layers)),
        &["[1, 1, 2]", "`out` is a D2 texture"],
    );

    let output = blank(&mut bench, UVec3::ONE, TextureFormat::Rgba8Unorm);
    let integers = Some(blank(&mut bench, UVec3::ONE, TextureFormat::R32Uint));
    assert_mentions(
        &bench.error_of(Sample {
            input: integers,
            output: output.clone(),
            shift: 0.0,
        }),
        &["R32Uint", "`input`"],
    );
    assert_mentions(
        &bench.error_of(Sample {
            input: Some(output.clone()),
            output,
            shift: 0.0,
        }),
        &["the same memory"],
    );
}
