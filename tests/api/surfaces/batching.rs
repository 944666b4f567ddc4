//! What goes to the GPU, and when.

use bevy::{camera::CameraOutputMode, diagnostic::FrameCount};

use super::*;

#[test]
fn a_load_flushes_only_what_it_depends_on_and_the_rest_shares_one_submit() {
    with_each_brush(|mut studio, brush| {
        studio.warm_up();
        let c = studio.frame(move |world| {
            let [a, b, c] = [
                begin(world, 1, 1)?,
                begin(world, 1, 1)?,
                begin(world, 1, 1)?,
            ];
            brush.fill(world, c, BLUE)?;
            world.surface(c)?.end_draw()?;
            brush.fill(world, a, RED)?;
            world.surface(b)?.draw_surface(a, Vec2::ZERO)?;

            let before = stats(world);
            assert_eq!(load(world, b)?, [RED]);
            let after = stats(world);
            assert_eq!(
                (after.submits - before.submits, after.runs - before.runs),
                (1, 2),
                "{brush:?}"
            );
            assert_eq!(
                [a, b, c].map(|surface| world.surface(surface).unwrap().is_pending()),
                [Ok(false), Ok(false), Ok(true)]
            );
            assert_eq!(load(world, b)?, [RED]);
            assert_eq!(stats(world), after);
            Ok(c)
        });
        assert_eq!(studio.load(c), [BLUE]);

        let before = studio.stats();
        let eight = studio.frame(move |world| {
            let draw = |color| {
                let surface = begin(world, 1, 1)?;
                brush.fill(world, surface, color)?;
                world.surface(surface)?.end_draw()?;
                Ok(surface)
            };
            (RED..RED + 8).map(draw).collect::<Result<Vec<_>>>()
        });
        let after = studio.stats();
        let renders = after.renders_out_of_turn - before.renders_out_of_turn;
        assert_eq!(
            (
                after.submits - before.submits,
                after.flushes - before.flushes,
                renders
            ),
            (1, 0, u64::from(brush == Brush::Sprites))
        );
        for (surface, color) in eight.into_iter().zip(RED..) {
            assert_eq!(studio.frame(move |world| shown(world, surface)), [color]);
        }
    });
}

#[test]
fn a_whole_drawing_fits_in_one_system_and_shows_only_at_its_end() {
    #[derive(Resource, Default)]
    struct Calls(u32);

    with_each_brush(|mut studio, brush| {
        let count = |mut calls: ResMut<Calls>| calls.0 += 1;
        studio
            .app
            .init_resource::<Calls>()
            .add_systems(PreUpdate, count)
            .add_systems(PostUpdate, count)
            .add_systems(Last, count);
        let surface = studio.world().spawn(Surface::new(1, 1)).id();
        studio.frames(3);
        for (old, new) in [(0, RED), (RED, BLUE)] {
            studio.frame(move |world| {
                let clocks = |world: &World| {
                    (
                        world.resource::<Time>().elapsed(),
                        *world.resource::<FrameCount>(),
                        world.resource::<Calls>().0,
                    )
                };
                let writes = |world: &World| {
                    matches!(
                        world.get::<Camera>(surface).unwrap().output_mode,
                        CameraOutputMode::Write { .. }
                    )
                };
                let before = clocks(world);
                assert!(!writes(world));
                world.surface(surface)?.begin_draw()?;
                for _ in 0..4 {
                    brush.fill(world, surface, new)?;
                    world.surface(surface)?.flush()?;
                    assert!(!world.surface(surface)?.is_pending()?);
                }
                assert_eq!(
                    (load(world, surface)?, shown(world, surface)?, writes(world)),
                    (vec![new], vec![old], false),
                    "{brush:?}"
                );
                world.surface(surface)?.end_draw()?;
                assert_eq!(
                    (shown(world, surface)?, writes(world), clocks(world)),
                    (vec![new], true, before)
                );
                Ok(())
            });
        }
    });
}

#[test]
fn a_despawned_surface_frees_its_memory() {
    let mut studio = Studio::new(|_| {});
    let images = |studio: &mut Studio| studio.world().resource::<Assets<Image>>().len();
    studio.frames(2);
    let before = images(&mut studio);
    studio.frame(|world| {
        let surface = begin(world, 512, 512)?;
        Brush::Sprites.fill(world, surface, RED)?;
        world.surface(surface)?.filter(Invert)?;
        world.surface(surface)?.end_draw()?;
        load(world, surface)?;
        Ok(world.despawn(surface))
    });
    studio.frames(130);
    assert_eq!(
        (studio.stats().bytes_held, images(&mut studio)),
        (0, before)
    );
}
