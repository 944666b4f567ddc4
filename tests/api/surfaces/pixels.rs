//! The CPU's side of a surface.

use super::*;
use crate::futures::answer;

#[test]
fn draws_and_updates_take_effect_in_order() {
    with_each_brush(|mut studio, brush| {
        let pixels = studio.frame(move |world| {
            let surface = begin(world, 4, 1)?;
            brush.fill(world, surface, RED)?;
            let mut canvas = world.surface(surface)?;
            canvas.load_pixels()?;
            canvas.set(1, 0, GREEN)?;
            canvas.set(2, 0, GREEN)?;
            canvas.update_pixels()?;
            brush.paint(world, surface, (2, 3), BLUE)?;
            load(world, surface)
        });
        assert_eq!(pixels, [RED, GREEN, BLUE, RED], "{brush:?}");
    });
}

#[test]
fn a_translucent_pixel_survives_any_number_of_round_trips() {
    in_each_studio(|mut studio| {
        studio.frame(|world| {
            let surface = begin(world, 1, 1)?;
            world.surface(surface)?.clear(argb(0x80FF_0000))?;
            for _ in 0..100 {
                let mut canvas = world.surface(surface)?;
                // Asking to edit it is what makes each round go to the GPU and back.
                canvas.pixels_mut()?;
                canvas.update_pixels()?;
                canvas.pixels_mut()?;
                assert_eq!(canvas.load_pixels()?, [0x80FF_0000]);
            }
            assert_eq!(stats(world).flushes, 101);
            Ok(())
        });
    });
}

#[test]
fn get_set_and_regions_stop_at_the_edges() {
    Studio::new(|_| {}).frame(|world| {
        let surface = begin(world, 3, 2)?;
        let mut canvas = world.surface(surface)?;
        canvas.write_region(IRect::new(-1, 1, 2, 3), &[1, 2, 3, 4, 5, 6])?;
        for (x, y) in [(-1, 0), (3, 0), (0, 2), (i32::MIN, i32::MAX)] {
            canvas.set(x, y, WHITE)?;
            assert_eq!(canvas.get(x, y)?, 0);
        }
        assert_eq!(canvas.get(1, 1)?, 3);
        canvas.rect(Rect::new(2.0, 0.0, 3.0, 1.0), argb(RED))?;
        assert_eq!(canvas.get(2, 0)?, RED);
        assert_eq!(
            canvas.read_region(IRect::new(1, -1, 4, 2))?,
            [0, 0, 0, 0, RED, 0, 3, 0, 0]
        );
        assert_eq!(canvas.read_region(IRect::new(7, 7, 9, 8))?, [0, 0]);
        assert_eq!(canvas.load_pixels()?, [0, 0, RED, 2, 3, 0]);
        Ok(())
    });
}

#[test]
fn a_resize_keeps_the_top_left_and_reaches_the_image_at_the_end() {
    with_each_brush(|mut studio, brush| {
        let surface = studio.frame(move |world| {
            let surface = begin(world, 2, 1)?;
            brush.fill(world, surface, RED)?;
            world.surface(surface)?.end_draw()?;
            Ok(surface)
        });
        studio.frame(move |world| {
            world.surface(surface)?.begin_draw()?;
            brush.paint(world, surface, (1, 2), GREEN)?;
            world.surface(surface)?.resize(UVec2::new(3, 2))?;
            brush.paint(world, surface, (2, 3), BLUE)?;
            assert_eq!(
                load(world, surface)?,
                [RED, GREEN, BLUE, 0, 0, BLUE],
                "{brush:?}"
            );
            assert_eq!(shown(world, surface)?, [RED; 2]);
            world.surface(surface)?.resize(UVec2::new(1, 2))?;
            world.surface(surface)?.end_draw()?;
            assert_eq!(shown(world, surface)?, [RED, 0]);
            Ok(())
        });
        assert_eq!(studio.frame(move |world| shown(world, surface)), [RED, 0]);
    });
}

#[test]
fn a_load_as_a_future_needs_no_world_and_sees_no_later_draw() {
    in_each_studio(|mut studio| {
        let pending = studio.frame(|world| {
            let surface = begin(world, 2, 1)?;
            Ok(world.with_gpu(|gpu| {
                let mut canvas = gpu.surface(surface)?;
                canvas.draw(Sprite::from_color(argb(RED), Vec2::splat(2.0)))?;
                let pending = canvas.load_pixels_async();
                canvas.clear(argb(BLUE)).map(|()| pending)
            })?)
        });
        assert_eq!(answer(&mut studio, pending), Ok(vec![RED; 2]));
    });
}

#[test]
fn a_png_has_the_surface_s_pixels() {
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("surface.png");
    let saved = path.clone();
    Studio::new(|_| {}).frame(move |world| {
        let surface = begin(world, 2, 1)?;
        let mut canvas = world.surface(surface)?;
        canvas.write_region(IRect::new(0, 0, 2, 1), &[0x8001_7FFE, 0xFF0A_0B0C])?;
        Ok(canvas.save_png(saved)?)
    });
    let (bytes, kind) = (
        std::fs::read(path).unwrap(),
        bevy::image::ImageType::Extension("png"),
    );
    let image = Image::from_buffer(&bytes, kind, default(), true, default(), default()).unwrap();
    assert_eq!(
        image.data.unwrap(),
        [0x01, 0x7F, 0xFE, 0x80, 0x0A, 0x0B, 0x0C, 0xFF]
    );
}

#[test]
fn an_image_is_drawn_at_the_size_that_it_had_at_the_call() {
    in_each_studio(|mut studio| {
        studio.frames(2);
        let b = studio.frame(|world| {
            let (a, b) = (begin(world, 2, 1)?, begin(world, 2, 1)?);
            world.surface(a)?.clear(argb(RED))?;
            world.surface(a)?.end_draw()?;
            let image = world.surface(a)?.image()?;
            world.surface(b)?.draw_image(&image, Vec2::ZERO)?;
            let mut canvas = world.surface(a)?;
            canvas.resize(UVec2::ONE)?;
            canvas.begin_draw()?;
            canvas.end_draw()?;
            Ok(b)
        });
        assert_eq!(studio.load(b), [RED; 2]);
    });
}
