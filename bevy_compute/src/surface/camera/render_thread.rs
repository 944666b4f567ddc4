//! Reaches the render app when rendering is pipelined. A browser has no such thread.

use bevy::{
    app::SubApp,
    ecs::schedule::MainThreadExecutor,
    prelude::*,
    render::pipelined_rendering::{RenderAppChannels, RenderExtractApp},
    tasks::ComputeTaskPool,
};

/// Has `end_frame` called before each extract. It returns the render app if that was fetched. False if
/// rendering is not pipelined.
pub(super) fn take_over(
    app: &mut App,
    end_frame: impl Fn(&mut World) -> Option<SubApp> + Send + 'static,
) -> bool {
    let Some(handover) = app.get_sub_app_mut(RenderExtractApp) else {
        return false;
    };
    let mut bevy_extract = handover.take_extract();
    handover.set_extract(
        move |world, own| match (end_frame(world), &mut bevy_extract) {
            (Some(mut render_app), _) => {
                render_app.extract(world);
                world
                    .resource_mut::<RenderAppChannels>()
                    .send_blocking(render_app);
            }
            (None, Some(bevy_extract)) => bevy_extract(world, own),
            (None, None) => {}
        },
    );
    true
}

/// The render thread may need this one meanwhile, so the wait runs what it is asked to.
pub(super) fn fetch(world: &mut World) -> Option<SubApp> {
    let executor = world.get_resource::<MainThreadExecutor>()?.0.clone();
    let channels = world.get_resource_mut::<RenderAppChannels>()?.into_inner();
    let received = ComputeTaskPool::get()
        .scope_with_executor(true, Some(&executor), |scope| scope.spawn(channels.recv()));
    received.into_iter().next()?
}
