//! Runs an example in a window, or with `--headless [OUT.png]` until it is done.

use std::{path::PathBuf, process::ExitCode};

use bevy::{
    app::ScheduleRunnerPlugin,
    camera::RenderTarget,
    log::{Level, LogPlugin},
    prelude::*,
    render::{
        RenderPlugin,
        render_resource::TextureFormat,
        view::screenshot::{Screenshot, ScreenshotCaptured},
    },
    window::ExitCondition,
    winit::WinitPlugin,
};
use bevy_compute::prelude::*;

const SIZE: UVec2 = UVec2::new(1280, 720);

/// There while the example runs without a window.
#[derive(Resource)]
pub struct Headless {
    picture: PathBuf,
    target: Handle<Image>,
    /// The example sets this when it has printed its result and stopped changing.
    pub done: bool,
}

/// `setup` adds the example itself.
pub fn run(name: &str, setup: impl FnOnce(&mut App)) -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let mut app = App::new();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => {
            let window = Window {
                title: name.into(),
                resolution: SIZE.into(),
                ..default()
            };
            app.add_plugins(DefaultPlugins.set(WindowPlugin {
                primary_window: Some(window),
                ..default()
            }));
        }
        ["--headless"] => headless(&mut app, format!("{name}.png").into()),
        ["--headless", picture] if picture.to_lowercase().ends_with(".png") => {
            headless(&mut app, picture.into())
        }
        _ => {
            eprintln!("usage: {name} [--headless [OUT.png]]");
            return ExitCode::from(2);
        }
    }
    setup(&mut app);
    if app.run().is_success() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

fn headless(app: &mut App, picture: PathBuf) {
    let plugins = DefaultPlugins
        .set(WindowPlugin {
            primary_window: None,
            exit_condition: ExitCondition::DontExit,
            ..default()
        })
        .set(LogPlugin {
            level: Level::ERROR,
            ..default()
        })
        // Or the picture could be taken before Bevy can draw what is in it.
        .set(RenderPlugin {
            synchronous_pipeline_compilation: true,
            ..default()
        })
        .disable::<WinitPlugin>()
        .add(ScheduleRunnerPlugin::default());
    app.add_plugins(plugins);

    let target = Image::new_target_texture(SIZE.x, SIZE.y, TextureFormat::Rgba8UnormSrgb, None);
    let target = app.world_mut().add_asset(target);
    app.insert_resource(Headless {
        picture,
        target,
        done: false,
    })
    .add_systems(
        PostUpdate,
        (
            draw_only_when_done.before(bevy::camera::CameraUpdateSystems),
            take_picture,
        ),
    )
    .add_observer(|_: On<ComputeFailed>, mut exit: MessageWriter<AppExit>| {
        exit.write(AppExit::error());
    });
}

fn draw_only_when_done(
    mut cameras: Query<(&mut Camera, &mut RenderTarget), Without<Surface>>,
    headless: Res<Headless>,
) {
    for (mut camera, mut target) in &mut cameras {
        camera.is_active = headless.done;
        *target = headless.target.clone().into();
    }
}

fn take_picture(mut commands: Commands, headless: Res<Headless>, mut frames_done: Local<u32>) {
    *frames_done += u32::from(headless.done);
    // Bevy takes a few frames to load and prepare what it draws.
    if *frames_done == 4 {
        commands
            .spawn(Screenshot::image(headless.target.clone()))
            .observe(save_picture);
    }
}

fn save_picture(
    shot: On<ScreenshotCaptured>,
    headless: Res<Headless>,
    mut exit: MessageWriter<AppExit>,
) {
    exit.write(match save_png(&shot.image, &headless.picture) {
        Ok(()) => {
            println!("saved {}", headless.picture.display());
            AppExit::Success
        }
        Err(error) => {
            eprintln!("{error}");
            AppExit::error()
        }
    });
}
