//! What each draw call does, and in what order.

use bevy::render::render_resource::{Extent3d, TextureDimension, TextureFormat};

use super::*;

#[test]
fn the_very_first_frame_draws_and_loads() {
    with_each_brush(|mut studio, brush| {
        let pixels = studio.frame(move |world| {
            let surface = begin(world, 67, 3)?;
            brush.fill(world, surface, 0xFF12_34F6)?;
            load(world, surface)
        });
        assert_eq!(pixels, [0xFF12_34F6; 201], "{brush:?}");
    });
}

#[test]
fn pixels_stay_over_idle_frames() {
    with_each_brush(|mut studio, brush| {
        let surface = studio.frame(move |world| {
            let surface = begin(world, 3, 1)?;
            brush.paint(world, surface, (1, 2), GREEN)?;
            world.surface(surface)?.end_draw()?;
            Ok(surface)
        });
        studio.frames(10);
        assert_eq!(studio.load(surface), [0, GREEN, 0], "{brush:?}");
        assert_eq!(
            studio.frame(move |world| shown(world, surface)),
            [0, GREEN, 0],
            "{brush:?}"
        );
    });
}

#[test]
fn surfaces_of_one_size_each_keep_their_own() {
    with_each_brush(|mut studio, brush| {
        let [a, b] = studio.frame(|world| Ok([begin(world, 2, 1)?, begin(world, 2, 1)?]));
        studio.frame(move |world| {
            brush
                .paint(world, a, (0, 1), RED)
                .and(brush.paint(world, b, (1, 2), BLUE))
        });
        studio.frames(5);
        studio.frame(move |world| brush.paint(world, b, (0, 1), GREEN));
        assert_eq!(
            [studio.load(a), studio.load(b)],
            [[RED, 0], [GREEN, BLUE]],
            "{brush:?}"
        );
    });
}

#[test]
fn a_surface_is_drawn_with_the_pixels_that_it_had_at_the_call() {
    with_each_brush(|mut studio, brush| {
        for loads_at_once in [true, false] {
            let b = studio.frame(move |world| {
                let (a, b) = (begin(world, 1, 1)?, begin(world, 2, 1)?);
                for (x, color) in [(0.0, RED), (1.0, BLUE)] {
                    brush.fill(world, a, color)?;
                    world.surface(b)?.draw_surface(a, Vec2::new(x, 0.0))?;
                }
                if loads_at_once {
                    assert_eq!(load(world, b)?, [RED, BLUE], "{brush:?}");
                }
                world.despawn(a);
                Ok(b)
            });
            assert_eq!(studio.load(b), [RED, BLUE], "{brush:?}");
        }
    });
}

#[test]
fn a_surface_can_be_drawn_on_itself_and_on_what_is_drawn_on_it() {
    in_each_studio(|mut studio| {
        studio.frame(|world| {
            let (a, b) = (begin(world, 4, 1)?, begin(world, 4, 1)?);
            let mut canvas = world.surface(a)?;
            canvas.write_region(IRect::new(0, 0, 4, 1), &[RED, GREEN, BLUE, WHITE])?;
            canvas.draw_surface(a, Vec2::X)?;
            assert_eq!(canvas.load_pixels()?, [RED, RED, GREEN, BLUE]);

            world.surface(b)?.draw_surface(a, -2.0 * Vec2::X)?;
            world.surface(a)?.draw_surface(b, Vec2::ZERO)?;
            world.surface(b)?.draw_surface(a, Vec2::X)?;
            assert_eq!(
                [load(world, a)?, load(world, b)?],
                [[GREEN, BLUE, GREEN, BLUE], [GREEN, GREEN, BLUE, GREEN]]
            );
            Ok(())
        });
    });
}

#[test]
fn blending_is_in_gamma_space_with_straight_alpha() {
    with_each_brush(|mut studio, brush| {
        let pixels = studio.frame(move |world| {
            let surface = begin(world, 2, 1)?;
            brush.paint(world, surface, (0, 1), WHITE)?;
            brush.fill(world, surface, 0x80FF_0000)?;
            load(world, surface)
        });
        assert_close(&pixels, &[0xFFFF_7F7F, 0x80FF_0000]);
    });
}

#[test]
fn each_blend_mode_mixes_as_it_says() {
    use Blend::*;
    Studio::new(|_| {}).frame(|world| {
        let surface = begin(world, 1, 1)?;
        let mut canvas = world.surface(surface)?;
        for (blend, top, expected) in [
            (Replace, 0x0012_3456, 0x0012_3456),
            (Add, 0xFF80_8080, 0xFFC0_FFFF),
            (Subtract, 0xFF80_8080, 0xFF00_0040),
            (Multiply, 0xFF80_8080, 0xFF20_4060),
            (Screen, 0xFF80_8080, 0xFFA0_C0E0),
            (Lightest, 0xFF80_8080, 0xFF80_80C0),
            (Darkest, 0xFF80_8080, 0xFF40_8080),
            (Difference, 0xFF80_8080, 0xFF40_0040),
        ] {
            canvas.clear(argb(0xFF40_80C0))?;
            canvas.blend_rect(Rect::new(0.0, 0.0, 1.0, 1.0), argb(top), blend)?;
            assert_eq!(canvas.load_pixels()?, [expected], "{blend:?}");
        }
        Ok(())
    });
}

#[test]
fn edges_are_antialiased_and_what_is_outside_is_dropped() {
    Studio::new(|_| {}).frame(|world| {
        let surface = begin(world, 4, 1)?;
        let mut canvas = world.surface(surface)?;
        canvas.rect(Rect::new(-1e30, -5.0, 1.5, f32::INFINITY), argb(RED))?;
        canvas.rect(Rect::new(3.75, 0.0, 9.0, 1.0), argb(BLUE))?;
        canvas.rect(
            Rect {
                min: Vec2::NAN,
                max: Vec2::splat(9.0),
            },
            argb(WHITE),
        )?;
        canvas.draw_surface(surface, Vec2::NAN)?;
        canvas.draw_surface(surface, Vec2::splat(50.0))?;
        assert_eq!(canvas.load_pixels()?, [RED, 0x80FF_0000, 0, 0x4000_00FF]);
        Ok(())
    });
}

#[test]
fn more_rectangles_than_one_run_takes_are_drawn_in_order() {
    Studio::new(|_| {}).frame(|world| {
        let surface = begin(world, 200, 100)?;
        let mut canvas = world.surface(surface)?;
        for i in 0..40_000 {
            let corner = UVec2::new(i % 200, i / 200 % 100).as_vec2();
            canvas.rect(
                Rect::from_corners(corner, corner + 1.0),
                argb(0xFF00_0000 | i),
            )?;
        }
        assert!(
            canvas
                .load_pixels()?
                .iter()
                .copied()
                .eq(0xFF00_0000 + 20_000..0xFF00_0000 + 40_000)
        );
        Ok(())
    });
}

#[test]
fn an_image_is_placed_scaled_cut_and_tinted() {
    let row = |bytes: &[u8], format| {
        let size = Extent3d {
            width: bytes.len() as u32 / 4,
            height: 1,
            depth_or_array_layers: 1,
        };
        Image::new(
            size,
            TextureDimension::D2,
            bytes.to_vec(),
            format,
            default(),
        )
    };
    in_each_studio(|mut studio| {
        let srgb = studio.world().add_asset(row(
            &[255, 0, 0, 255, 0, 0, 255, 255],
            TextureFormat::Rgba8UnormSrgb,
        ));
        let linear = studio
            .world()
            .add_asset(row(&[55, 0, 255, 255], TextureFormat::Rgba8Unorm));
        studio.frame(move |world| {
            let surface = begin(world, 4, 1)?;
            let (mut canvas, all) = (
                world.surface(surface)?,
                Placement::filling(Rect::new(0.0, 0.0, 4.0, 1.0)),
            );
            for (image, placement, expected) in [
                (&srgb, Placement::at(Vec2::X), [0, RED, BLUE, 0]),
                (&srgb, all.nearest(), [RED, RED, BLUE, BLUE]),
                (&srgb, all, [RED, 0xFFBF_0040, 0xFF40_00BF, BLUE]),
                (&srgb, all.part(URect::new(1, 0, 3, 1)), [BLUE, BLUE, 0, 0]),
                (
                    &srgb,
                    Placement::at(Vec2::ZERO).tint(argb(0x8080_FFFF)),
                    [0x8080_0000, 0x8000_00FF, 0, 0],
                ),
                (&linear, Placement::at(Vec2::ZERO), [0xFF80_00FF, 0, 0, 0]),
            ] {
                canvas.clear(Color::NONE)?;
                canvas.draw_image(image, placement)?;
                assert_eq!(canvas.load_pixels()?, expected, "{placement:?}");
            }
            Ok(())
        });
    });
}

#[test]
fn a_filter_sees_the_stored_values_and_gives_its_job_back() {
    #[derive(Component, AsComputeBindGroup)]
    struct SumReds(
        #[texture(0, dispatch)] Handle<Image>,
        #[storage(1, staging, clear)] u32,
    );
    shader!(
        SumReds,
        "@group(0) @binding(0) var input: texture_2d<f32>;
         @group(0) @binding(1) var<storage, read_write> sum: atomic<u32>;
         @compute @workgroup_size(8, 8)
         fn main(@builtin(global_invocation_id) id: vec3u) { atomicAdd(&sum, u32(round(textureLoad(input, id.xy, 0).r * 255.0))); }"
    );
    Studio::new(|app| _ = app.add_plugins(ComputePlugin::<SumReds>::default())).frame(|world| {
        let surface = begin(world, 2, 1)?;
        let mut canvas = world.surface(surface)?;
        canvas.write_region(IRect::new(0, 0, 2, 1), &[0x8010_2030, 0x0040_5060])?;
        let mut summed = canvas.filter(|input, _| SumReds(input, 0))?;
        canvas.filter(Invert)?;
        assert_eq!(canvas.load_pixels()?, [0x00BF_AF9F, 0x80EF_DFCF]);
        assert_eq!(summed.try_take().ok_or("no answer")??.1, 0x50);
        Ok(())
    });
}
