//! Entities on surfaces, and what rendering them out of turn must leave alone.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use bevy::{
    camera::{CameraOutputMode, RenderTarget, visibility::RenderLayers},
    core_pipeline::tonemapping::Tonemapping,
    render::{
        RenderApp,
        gpu_readback::{Readback, ReadbackComplete},
        render_resource::{TextureFormat, TextureUsages},
        renderer::RenderGraph,
    },
    window::WindowRef,
};

use super::*;
use crate::support::{Add, add};

#[test]
fn meshes_text_and_children_are_drawn_from_the_first_frame_and_then_gone() {
    in_each_studio(|mut studio| {
        studio.frame(|world| {
            let surface = begin(world, 4, 1)?;
            let mesh = Mesh2d(world.add_asset(Rectangle::new(2.0, 1.0)));
            let material = MeshMaterial2d::<ColorMaterial>(
                world.add_asset(ColorMaterial::from_color(argb(0xFF40_80C0))),
            );
            let child = (
                Sprite::from_color(argb(GREEN), Vec2::ONE),
                Transform::from_xyz(2.5, 0.0, 0.0),
            );
            world.surface(surface)?.draw((
                mesh,
                material,
                Transform::from_xyz(-1.0, 0.0, 0.0),
                children![child],
            ))?;
            assert_close(
                &load(world, surface)?,
                &[0xFF40_80C0, 0xFF40_80C0, 0, GREEN],
            );
            assert_eq!(world.query::<&Sprite>().iter(world).count(), 0);

            let page = begin(world, 40, 40)?;
            world.surface(page)?.draw(Text2d::new("H"))?;
            let inked = load(world, page)?
                .into_iter()
                .filter(|pixel| pixel >> 24 > 0x80)
                .count();
            assert!((30..200).contains(&inked), "{inked} pixels have ink");
            Ok(())
        });
    });
}

#[test]
fn a_3d_camera_draws_meshes() {
    with_and_without_pipelining(|pipelining| {
        let mut studio = Studio::new(|app| {
            pipelining(app.add_plugins((bevy::light::LightPlugin, bevy::pbr::PbrPlugin::default())))
        });
        let surface = studio
            .world()
            .spawn((
                Surface::new(9, 9),
                Camera3d::default(),
                Tonemapping::None,
                Transform::from_xyz(0.0, 0.0, 5.0),
            ))
            .id();
        for color in [0xFF40_80C0, RED] {
            let pixels = studio.frame(move |world| {
                let material = StandardMaterial {
                    base_color: argb(color),
                    unlit: true,
                    ..default()
                };
                let cube = (
                    Mesh3d(world.add_asset(Cuboid::default())),
                    MeshMaterial3d::<StandardMaterial>(world.add_asset(material)),
                );
                let mut canvas = world.surface(surface)?;
                canvas.begin_draw()?;
                canvas.draw(cube)?;
                canvas.end_draw()?;
                load(world, surface)
            });
            assert_close(&[pixels[0], pixels[40]], &[0, color]);
        }

        let [dark, lit] = [0.0, 3000.0].map(|illuminance| {
            studio.frame(move |world| {
                let cube = (
                    Mesh3d(world.add_asset(Cuboid::default())),
                    MeshMaterial3d::<StandardMaterial>(world.add_asset(Color::WHITE)),
                );
                let mut canvas = world.surface(surface)?;
                canvas.begin_draw()?;
                canvas.draw(cube)?;
                canvas.draw(DirectionalLight {
                    illuminance,
                    ..default()
                })?;
                canvas.end_draw()?;
                Ok(canvas.get(4, 4)? & 0xFF)
            })
        });
        assert!(dark < 100 && lit > 200, "{dark} and {lit}");
    });
}

#[test]
fn the_world_s_entities_are_drawn_as_they_are_at_the_call() {
    in_each_studio(|mut studio| {
        let surface = studio.frame(|world| {
            let surface = begin(world, 3, 1)?;
            world.spawn(Sprite::from_color(argb(WHITE), Vec2::splat(9.0)));
            let sprite = world.spawn(RenderLayers::layer(2)).id();
            for (x, color) in [(-1.0, RED), (1.0, BLUE)] {
                world.entity_mut(sprite).insert((
                    Sprite::from_color(argb(color), Vec2::ONE),
                    Transform::from_xyz(x, 0.0, 0.0),
                ));
                world.surface(surface)?.draw_world(RenderLayers::layer(2))?;
            }
            world.despawn(sprite);
            Ok(surface)
        });
        assert_eq!(studio.load(surface), [RED, 0, BLUE]);
    });
}

#[test]
fn a_sprite_shows_another_surface_as_of_its_last_end() {
    in_each_studio(|mut studio| {
        for loads_at_once in [true, false] {
            let b = studio.frame(move |world| {
                let (b, a) = (begin(world, 2, 1)?, world.spawn(Surface::new(1, 1)).id());
                for (x, color) in [(-0.5, RED), (0.5, BLUE)] {
                    world.surface(a)?.begin_draw()?;
                    Brush::Sprites.fill(world, a, color)?;
                    world.surface(a)?.end_draw()?;
                    let sprite = Sprite::from_image(world.surface(a)?.image()?);
                    world
                        .surface(b)?
                        .draw((sprite, Transform::from_xyz(x, 0.0, 0.0)))?;
                }
                if loads_at_once {
                    load(world, b)?;
                }
                Ok(b)
            });
            assert_eq!(studio.load(b), [RED, BLUE]);
        }
    });
}

#[test]
fn without_the_world_a_load_of_entities_is_an_error_and_never_stale() {
    in_each_studio(|mut studio| {
        let surface = studio.frame(|world| {
            let (a, b) = (begin(world, 1, 1)?, begin(world, 1, 1)?);
            world.with_gpu(|gpu| {
                gpu.surface(a)?
                    .draw(Sprite::from_color(argb(RED), Vec2::ONE))?;
                let mut canvas = gpu.surface(b)?;
                assert_eq!(canvas.load_pixels()?, [0]);
                canvas.draw_surface(a, Vec2::ZERO)?;
                assert_eq!(canvas.load_pixels(), Err(ComputeError::NeedsWorld));
                assert_eq!(
                    (canvas.get(0, 0), canvas.flush()),
                    (Err(ComputeError::NeedsWorld), Err(ComputeError::NeedsWorld))
                );
                Ok(())
            })?;
            Ok(b)
        });
        assert_eq!(
            studio.frame(move |world| Ok(world.with_gpu(|gpu| gpu.surface(surface)?.get(0, 0))?)),
            RED
        );
    });
}

#[test]
fn entities_can_be_drawn_and_loaded_in_any_schedule_but_post_update() {
    fn check(world: &mut World) -> Result {
        let surface = begin(world, 1, 1)?;
        Brush::Sprites.fill(world, surface, RED)?;
        assert_eq!(load(world, surface)?, [RED]);
        Ok(())
    }
    #[derive(Resource)]
    struct Late(Entity);
    fn in_post_update(world: &mut World) -> Result {
        let surface = begin(world, 1, 1)?;
        Brush::Sprites.fill(world, surface, GREEN)?;
        assert!(matches!(
            world.surface(surface)?.load_pixels(),
            Err(ComputeError::CannotRender { .. })
        ));
        world.insert_resource(Late(surface));
        Ok(())
    }

    in_each_studio(|mut studio| {
        studio
            .app
            .add_systems(Startup, check)
            .add_systems(First, check)
            .add_systems(Last, check)
            .add_systems(PostUpdate, in_post_update);
        studio.frames(2);
        let Late(surface) = *studio.world().resource();
        assert_eq!(studio.load(surface), [GREEN]);
    });
}

#[test]
fn other_cameras_jobs_and_systems_do_not_notice() {
    #[derive(Resource, Default)]
    struct Frames(Vec<[u8; 4]>);

    with_and_without_pipelining(|pipelining| {
        let graph_runs = Arc::new(AtomicU32::new(0));
        let mut studio = Studio::new(|app| {
            let graph_runs = graph_runs.clone();
            app.sub_app_mut(RenderApp)
                .add_systems(RenderGraph, move || _ = graph_runs.fetch_add(1, Relaxed));
            pipelining(app.init_resource::<Frames>());
        });
        // It never clears, so each time that it draws, its picture gets redder.
        let world = studio.world();
        let mut target = Image::new_target_texture(1, 1, TextureFormat::Rgba8UnormSrgb, None);
        target.texture_descriptor.usage |= TextureUsages::COPY_SRC;
        let target = world.add_asset(target);
        let camera = Camera {
            clear_color: ClearColorConfig::None,
            ..default()
        };
        world.spawn((
            Camera2d,
            camera,
            RenderTarget::from(target.clone()),
            Msaa::Off,
            CompositingSpace::Srgb,
        ));
        world.spawn(Readback::texture(target)).observe(
            |read: On<ReadbackComplete>, mut frames: ResMut<Frames>| {
                frames.0.push(read.data[..4].try_into().unwrap());
            },
        );
        let surface = studio.frame(|world| {
            let surface = begin(world, 1, 1)?;
            Brush::Sprites.fill(world, surface, GREEN)?;
            Ok(surface)
        });
        let job = studio.spawn(add(1, [0]), ComputeMode::EveryFrame);
        studio.frames(5);
        let (runs_before, graph_runs_before) =
            (studio.get::<Add>(job).data[0], graph_runs.load(Relaxed));

        // The sprite appears in a frame that is rendered out of turn before the camera has seen it.
        for frame in 0..8 {
            studio.frame(move |world| {
                if frame == 0 {
                    world.spawn(Sprite::from_color(argb(0x40FF_0000), Vec2::ONE));
                }
                for _ in 0..4 {
                    Brush::Sprites.fill(world, surface, GREEN)?;
                    assert_eq!(load(world, surface)?, [GREEN]);
                }
                Ok(())
            });
        }
        assert_eq!(studio.get::<Add>(job).data[0], runs_before + 8);
        // With pipelining, the render thread may be a frame behind at either end.
        assert!((graph_runs.load(Relaxed) - graph_runs_before).abs_diff(8) <= 1);

        let drawn = |world: &World| {
            world
                .resource::<Frames>()
                .0
                .iter()
                .filter(|pixel| pixel[0] > 0)
                .copied()
                .collect::<Vec<_>>()
        };
        let frames = studio
            .update_until(|world| Some(drawn(world)).filter(|frames| frames.len() >= 8))
            .unwrap();
        let mut expected = 0.0;
        for pixel in &frames[..8] {
            expected += (255.0 - expected) * 64.0 / 255.0;
            assert!(
                (f32::from(pixel[0]) - expected).abs() < 3.0 && pixel[1] == 0,
                "{frames:?}"
            );
        }
    });
}

#[test]
fn entities_go_by_their_z_and_then_by_their_calls() {
    Studio::new(|_| {}).frame(|world| {
        let surface = begin(world, 2, 1)?;
        let mut canvas = world.surface(surface)?;
        canvas.draw((
            Sprite::from_color(argb(RED), Vec2::ONE),
            Transform::from_xyz(-0.5, 0.0, 0.01),
        ))?;
        for color in [BLUE; 2000].into_iter().chain([GREEN]) {
            canvas.draw(Sprite::from_color(argb(color), Vec2::splat(2.0)))?;
        }
        assert_eq!(canvas.load_pixels()?, [RED, GREEN]);
        Ok(())
    });
}

#[test]
fn what_a_despawned_surface_drew_still_reaches_those_that_use_it() {
    in_each_studio(|mut studio| {
        studio.frame(|world| {
            let b = begin(world, 2, 1)?;
            let a = world
                .spawn((Surface::new(1, 1), Transform::from_xyz(100.0, 0.0, 0.0)))
                .id();
            let mut canvas = world.surface(a)?;
            canvas.begin_draw()?;
            canvas.draw((
                Sprite::from_color(argb(RED), Vec2::ONE),
                Transform::from_xyz(100.0, 0.0, 0.0),
            ))?;
            canvas.end_draw()?;
            let image = canvas.image()?;
            world.despawn(a);
            world.surface(b)?.draw((
                Sprite::from_image(image),
                Transform::from_xyz(0.5, 0.0, 0.0),
            ))?;
            assert_eq!(load(world, b)?, [0, RED]);
            Ok(())
        });
    });
}

#[test]
fn a_window_s_camera_writes_only_after_an_end_and_knows_the_window_s_size() {
    in_each_studio(|mut studio| {
        let window = studio
            .world()
            .spawn(Window {
                resolution: (30, 20).into(),
                ..default()
            })
            .id();
        let state = |studio: &Studio, surface| {
            let camera = studio.get::<Camera>(surface);
            (
                camera.is_active,
                matches!(camera.output_mode, CameraOutputMode::Write { .. }),
                camera.physical_target_size(),
            )
        };
        let surface = studio.frame(move |world| {
            let surface = world
                .spawn(Surface::new(2, 1).in_window(WindowRef::Entity(window)))
                .id();
            world.surface(surface)?.begin_draw()?;
            Brush::Sprites.fill(world, surface, RED)?;
            assert_eq!(load(world, surface)?, [RED; 2]);
            Ok(surface)
        });
        assert_eq!(
            state(&studio, surface),
            (false, false, Some(UVec2::new(30, 20)))
        );
        studio.frame(move |world| Ok(world.surface(surface)?.end_draw()?));
        assert_eq!(
            state(&studio, surface),
            (true, true, Some(UVec2::new(30, 20)))
        );
    });
}
