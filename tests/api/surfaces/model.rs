//! Random programs on several surfaces give what a CPU model does that makes each call at once.

use fastrand::Rng;

use super::*;

const PROGRAMS: u64 = 40;
const FRAMES: usize = 4;
const CALLS: usize = 25;

#[derive(Clone)]
struct Model {
    entity: Entity,
    size: IVec2,
    pixels: Vec<u32>,
    /// As of the last `end_draw`.
    shown: Vec<u32>,
    copy: Vec<u32>,
}

impl Model {
    fn put(&mut self, at: IVec2, top: u32, blend: Blend) {
        if at.cmpge(IVec2::ZERO).all() && at.cmplt(self.size).all() {
            let pixel = &mut self.pixels[(at.y * self.size.x + at.x) as usize];
            *pixel = blended(top, *pixel, blend);
        }
    }

    /// Draws rows of `width` pixels, each as a square of `scale`.
    fn stamp(&mut self, pixels: &[u32], width: i32, corner: IVec2, scale: i32, blend: Blend) {
        for (index, &pixel) in (0..).zip(pixels) {
            let first = corner + IVec2::new(index % width, index / width) * scale;
            (0..scale * scale)
                .for_each(|i| self.put(first + IVec2::new(i % scale, i / scale), pixel, blend));
        }
    }
}

/// Source-over compositing with a separable blend function, rounded to 8 bits at each stage.
fn blended(top: u32, under: u32, blend: Blend) -> u32 {
    let [t, u] = [top, under].map(|pixel| pixel.to_be_bytes().map(f64::from));
    let alpha = t[0] * 255.0 + u[0] * (255.0 - t[0]);
    let channel = |i: usize| {
        let mixed = match blend {
            Blend::Add => (t[i] + u[i]).min(255.0),
            Blend::Multiply => (t[i] * u[i] / 255.0).round(),
            Blend::Difference => (t[i] - u[i]).abs(),
            _ => t[i],
        };
        let color = ((t[i] * (255.0 - u[0]) + mixed * u[0]) / 255.0).round();
        ((color * t[0] * 255.0 + u[i] * u[0] * (255.0 - t[0])) / alpha).round() as u8
    };
    match blend {
        Blend::Replace => top,
        _ if t[0] == 0.0 => under,
        _ => u32::from_be_bytes([
            (alpha / 255.0).round() as u8,
            channel(1),
            channel(2),
            channel(3),
        ]),
    }
}

fn call(world: &mut World, models: &mut [Model], rng: &mut Rng) -> Result {
    let source = models[rng.usize(..models.len())].clone();
    let model = &mut models[rng.usize(..models.len())];
    let corner = IVec2::new(rng.i32(-4..model.size.x), rng.i32(-4..model.size.y));
    let size = IVec2::new(rng.i32(1..24), rng.i32(1..24));
    let area = size.element_product() as usize;
    let region = IRect::from_corners(corner, corner + size);
    let color = rng.u32(..) | if rng.bool() { 0xFF00_0000 } else { 0 };
    let blend = [
        Blend::Over,
        Blend::Over,
        Blend::Replace,
        Blend::Add,
        Blend::Multiply,
        Blend::Difference,
    ][rng.usize(..6)];

    let source_image = world.surface(source.entity)?.image()?;
    let mut canvas = world.surface(model.entity)?;
    match rng.u32(..14) {
        0 => {
            canvas.clear(argb(color))?;
            model.pixels.fill(color);
        }
        1..=3 => {
            canvas.blend_rect(region.as_rect(), argb(color), blend)?;
            model.stamp(&vec![color; area], size.x, corner, 1, blend);
        }
        4 | 5 => {
            let scale = rng.i32(1..=2);
            let to = IRect::from_corners(corner, corner + source.size * scale);
            canvas.draw_surface(
                source.entity,
                Placement::filling(to.as_rect()).nearest().blend(blend),
            )?;
            model.stamp(&source.pixels, source.size.x, corner, scale, blend);
        }
        6 => {
            canvas.draw_image(&source_image, Placement::at(corner.as_vec2()).blend(blend))?;
            model.stamp(&source.shown, source.size.x, corner, 1, blend);
        }
        7 => {
            canvas.filter(Invert)?;
            model
                .pixels
                .chunks_mut(model.size.x as usize)
                .for_each(|row| row.rotate_left(1));
            model
                .pixels
                .iter_mut()
                .for_each(|pixel| *pixel ^= 0x00FF_FFFF);
        }
        8 => {
            // A sprite's colour goes through floats, in which only these are exact.
            let color = [RED, GREEN, BLUE, WHITE][rng.usize(..4)];
            let center =
                (region.as_rect().center() - model.size.as_vec2() / 2.0) * Vec2::new(1.0, -1.0);
            canvas.draw((
                Sprite::from_color(argb(color), size.as_vec2()),
                Transform::from_translation(center.extend(0.0)),
            ))?;
            model.stamp(&vec![color; area], size.x, corner, 1, Blend::Over);
        }
        9 => {
            let pixels: Vec<_> = (0..area).map(|_| rng.u32(..)).collect();
            canvas.write_region(region, &pixels)?;
            model.stamp(&pixels, size.x, corner, 1, Blend::Replace);
        }
        10 => {
            if canvas.load_pixels()? != model.pixels {
                return Err("a load differs from the model".into());
            }
            model.copy.clone_from(&model.pixels);
            let index = rng.usize(..model.copy.len());
            (canvas.pixels_mut()?[index], model.copy[index]) = (color, color);
        }
        11 if !model.copy.is_empty() => {
            canvas.update_pixels()?;
            model.pixels.clone_from(&model.copy);
        }
        12 => {
            canvas.end_draw()?;
            canvas.begin_draw()?;
            model.shown.clone_from(&model.pixels);
        }
        _ => canvas.flush()?,
    }
    Ok(())
}

#[test]
fn random_programs_match_the_model() {
    in_each_studio(|mut studio| {
        for seed in 0..PROGRAMS {
            let mut rng = Rng::with_seed(seed);
            let mut models = Vec::new();
            for _ in 0..3 {
                let size = IVec2::new(rng.i32(1..40), rng.i32(1..20));
                let (entity, pixels) = (
                    begin(studio.world(), size.x as u32, size.y as u32).unwrap(),
                    vec![0; size.element_product() as usize],
                );
                models.push(Model {
                    entity,
                    size,
                    shown: pixels.clone(),
                    pixels,
                    copy: Vec::new(),
                });
            }
            for _ in 0..FRAMES {
                (models, rng) = studio.frame(move |world| {
                    for step in 0..CALLS {
                        call(world, &mut models, &mut rng)
                            .map_err(|error| format!("seed {seed}, call {step}: {error}"))?;
                    }
                    Ok((models, rng))
                });
            }
            studio.frame(move |world| {
                for model in models {
                    assert_eq!(
                        (load(world, model.entity)?, shown(world, model.entity)?),
                        (model.pixels, model.shown),
                        "seed {seed}"
                    );
                    world.despawn(model.entity);
                }
                Ok(())
            });
        }
    });
}
