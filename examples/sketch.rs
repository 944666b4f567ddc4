//! A feedback sketch over two surfaces. Each frame the last picture is zoomed, swirled and faded,
//! and pens draw on it. Then its pixels are read: a pen turns away from the ink ahead of it, and
//! sparks are written in where it does.

mod common;

use bevy::{prelude::*, shader::ShaderRef, window::WindowRef};
use bevy_compute::prelude::*;

const SIZE: Vec2 = Vec2::new(640.0, 360.0);
const HEADLESS_FRAMES: u32 = 240;

#[derive(Component, AsComputeBindGroup)]
struct Swirl {
    #[uniform(0)]
    angle: f32,
    #[texture(1)]
    #[sampler(2)]
    input: Handle<Image>,
    #[storage_texture(3, dispatch)]
    output: Handle<Image>,
}

impl Compute for Swirl {
    fn compute_shader() -> ShaderRef {
        "shaders/swirl.wgsl".into()
    }
}

#[derive(Resource)]
struct Sketch {
    screen: Entity,
    echo: Entity,
    pens: Vec<Pen>,
    frame: u32,
    turns: u32,
}

struct Pen {
    position: Vec2,
    heading: Vec2,
    color: Color,
}

fn main() -> std::process::ExitCode {
    common::run("sketch", |app| {
        app.add_plugins((SurfacePlugin, ComputePlugin::<Swirl>::default()))
            .add_systems(Startup, setup)
            .add_systems(Update, (draw.run_if(is_drawing), report).chain());
    })
}

fn setup(world: &mut World) -> Result {
    let surface = Surface::new(SIZE.x as u32, SIZE.y as u32);
    let echo = world.spawn(surface).id();
    let screen = if world.contains_resource::<common::Headless>() {
        let screen = world.spawn(surface).id();
        let image = world.surface(screen)?.image()?;
        world.spawn(Camera2d);
        world.spawn(Sprite {
            image,
            custom_size: Some(2.0 * SIZE),
            ..default()
        });
        screen
    } else {
        world.spawn(surface.in_window(WindowRef::Primary)).id()
    };
    let pens = (0..12).map(|i| {
        let heading = Vec2::from_angle(i as f32 * 0.52);
        Pen {
            position: SIZE / 2.0 + heading.perp() * 110.0,
            heading,
            color: Color::hsl(i as f32 * 30.0, 0.9, 0.6),
        }
    });
    world.insert_resource(Sketch {
        screen,
        echo,
        pens: pens.collect(),
        frame: 0,
        turns: 0,
    });
    Ok(())
}

fn is_drawing(
    compute: Res<bevy_compute::ComputeWorld>,
    headless: Option<Res<common::Headless>>,
) -> bool {
    // A shader that is broken is reported by the filter.
    compute.is_ready::<Swirl>() != Ok(false) && headless.is_none_or(|headless| !headless.done)
}

fn draw(world: &mut World) -> Result {
    world.resource_scope(|world, mut sketch: Mut<Sketch>| {
        let Sketch {
            screen,
            echo,
            pens,
            frame,
            turns,
        } = &mut *sketch;
        *frame += 1;

        let mut canvas = world.surface(*echo)?;
        canvas.begin_draw()?;
        canvas.draw_surface(*screen, Rect::from_corners(Vec2::ZERO, SIZE).inflate(0.6))?;
        let angle = 0.012 * (*frame as f32 / 70.0).sin();
        canvas.filter(|input, output| Swirl {
            angle,
            input,
            output,
        })?;
        canvas.end_draw()?;

        let mut canvas = world.surface(*screen)?;
        canvas.begin_draw()?;
        canvas.clear(Color::BLACK)?;
        canvas.draw_surface(
            *echo,
            Placement::at(Vec2::ZERO).tint(Color::WHITE.with_alpha(0.99)),
        )?;
        for pen in &*pens {
            canvas.rect(
                Rect::from_center_size(pen.position, Vec2::splat(5.0)),
                pen.color,
            )?;
        }
        if *frame % 40 == 0 {
            canvas.draw((
                Text2d::new(frame.to_string()),
                TextFont::from_font_size(48.0),
            ))?;
        }

        canvas.load_pixels()?;
        for pen in pens {
            *turns += u32::from(pen.steer(&mut canvas)?);
        }
        canvas.update_pixels()?;
        Ok(canvas.end_draw()?)
    })
}

impl Pen {
    /// Returns whether it met ink.
    fn steer(&mut self, canvas: &mut Canvas) -> Result<bool> {
        let ahead = (self.position + 12.0 * self.heading).as_ivec2();
        let meets_ink = argb(canvas.get(ahead.x, ahead.y)?).luminance() > 0.03;
        if meets_ink {
            for reach in -4..=4 {
                canvas.set(ahead.x + reach, ahead.y, u32::MAX)?;
                canvas.set(ahead.x, ahead.y + reach, u32::MAX)?;
            }
        }
        self.heading = Vec2::from_angle(if meets_ink { 0.5 } else { -0.045 }).rotate(self.heading);
        self.position = (self.position + 2.5 * self.heading).rem_euclid(SIZE);
        Ok(meets_ink)
    }
}

fn report(sketch: Res<Sketch>, mut headless: If<ResMut<common::Headless>>) {
    if sketch.frame == HEADLESS_FRAMES && !std::mem::replace(&mut headless.done, true) {
        println!(
            "{HEADLESS_FRAMES} frames, in which pens turned from ink {} times",
            sketch.turns
        );
    }
}
