//! Misuse is an error that names its cause, and costs no pixels.

use bevy::shader::ShaderRef;

use super::*;
use crate::support::{Failures, assert_mentions};

#[test]
fn a_size_that_cannot_be_is_refused() {
    let mut studio = Studio::new(|_| {});
    for size in [UVec2::new(0, 5), UVec2::new(5, 1 << 20), UVec2::MAX] {
        let surface = studio.world().spawn(Surface::new(size.x, size.y)).id();
        let error = studio.world().surface(surface).err().unwrap();
        assert_mentions(
            &error.to_string(),
            &[&format!("{}x{}", size.x, size.y), "each side must be 1 to"],
        );
        assert_eq!(studio.failures_after(2), [(surface, error.clone())]);
        studio.frame(move |world| {
            let surface = begin(world, 1, 1)?;
            let mut canvas = world.surface(surface)?;
            canvas.clear(argb(RED))?;
            assert_eq!(canvas.resize(size), Err(error));
            assert_eq!(canvas.load_pixels()?, [RED]);
            Ok(())
        });
    }
}

#[test]
fn calls_out_of_order_and_bad_arguments_change_nothing() {
    Studio::new(|_| {}).frame(|world| {
        let (surface, gone) = (begin(world, 2, 1)?, begin(world, 1, 1)?);
        world.despawn(gone);
        assert_eq!(
            world.surface(gone).err(),
            Some(ComputeError::NotASurface { entity: gone })
        );

        let mut canvas = world.surface(surface)?;
        let message = |result: Result<(), ComputeError>| result.unwrap_err().to_string();
        canvas.clear(argb(RED))?;
        assert_eq!(
            message(canvas.begin_draw()),
            "`begin_draw` needs `end_draw` first"
        );
        assert_eq!(
            message(canvas.update_pixels()),
            "`update_pixels` needs `load_pixels` first"
        );
        assert_eq!(
            message(canvas.write_region(IRect::new(0, 0, 2, 1), &[0; 3])),
            "3 pixels do not fill a region of 2x1"
        );
        assert_mentions(
            &message(canvas.draw_surface(gone, Vec2::ZERO)),
            &["has no `Surface`"],
        );
        assert_mentions(
            &message(canvas.draw_image(&bevy::asset::uuid::Uuid::max().into(), Vec2::ZERO)),
            &["does not hold it"],
        );
        assert_mentions(
            &message(
                canvas
                    .read_region(IRect {
                        min: IVec2::MIN,
                        max: IVec2::MAX,
                    })
                    .map(drop),
            ),
            &["4294967295x"],
        );
        canvas.end_draw()?;
        for result in [
            canvas.end_draw(),
            canvas.flush(),
            canvas.clear(argb(BLUE)),
            canvas.draw(Sprite::default()),
            canvas.filter(Invert).map(drop),
        ] {
            assert_mentions(&message(result), &["needs `begin_draw` first"]);
        }
        assert_eq!(canvas.load_pixels()?, [RED; 2]);
        Ok(())
    });
}

#[test]
fn a_filter_that_fails_is_reported_once_and_the_other_draws_stand() {
    #[derive(Component, AsComputeBindGroup)]
    struct Missing(#[storage_texture(0)] Handle<Image>);
    impl Compute for Missing {
        fn compute_shader() -> ShaderRef {
            "no/such/filter.wgsl".into()
        }
    }
    fn draw(world: &mut World) -> Result<Entity> {
        let surface = begin(world, 2, 1)?;
        world.surface(surface)?.clear(argb(RED))?;
        world
            .surface(surface)?
            .filter(|_, output| Missing(output))?;
        Brush::Sprites.paint(world, surface, (1, 2), BLUE)?;
        Ok(surface)
    }

    let mut studio = Studio::new(|app| _ = app.add_plugins(ComputePlugin::<Missing>::default()));
    let surface = draw(studio.world()).unwrap();
    assert!(matches!(
        studio.world().surface(surface).unwrap().load_pixels(),
        Err(ComputeError::NotReady { .. })
    ));
    let (entity, error) = studio
        .update_until(|world| world.resource_mut::<Failures>().0.pop())
        .unwrap();
    assert_mentions(&error.to_string(), &["no/such/filter.wgsl"]);
    assert_eq!((entity, studio.load(surface)), (surface, vec![RED, BLUE]));

    studio.frame(move |world| {
        let surface = draw(world)?;
        assert_eq!(world.surface(surface)?.load_pixels(), Err(error));
        assert_eq!(load(world, surface)?, [RED, BLUE]);
        Ok(())
    });
    studio.frames(2);
}

#[test]
fn a_missing_plugin_is_named() {
    let mut bench = crate::support::Bench::new();
    let surface = bench.world().spawn(Surface::new(1, 1)).id();
    bench.frames(1);
    let from_gpu = bench.world().with_gpu(|gpu| gpu.surface(surface).map(drop));
    for error in [from_gpu.err(), bench.world().surface(surface).err()] {
        assert_mentions(&error.unwrap().to_string(), &["add `SurfacePlugin`"]);
    }
}
