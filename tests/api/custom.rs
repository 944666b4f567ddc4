//! Users' own resources, systems and wgpu code in the Compute World.

use bevy::{prelude::*, shader::ShaderRef};
use bevy_compute::{AppWorld, ComputeExtract, ComputeInject, PassContext, prelude::*};

use crate::support::{ADD, Bench, assert_mentions};

/// Adds one, reverses with foreign code, and adds one again.
#[derive(Component, AsComputeBindGroup, Debug)]
struct Foreign {
    #[uniform(0)]
    step: u32,
    #[storage(1, staging)]
    data: GpuVec<u32>,
    pass: fn(&mut PassContext) -> Result,
}

impl Compute for Foreign {
    fn compute_shader() -> ShaderRef {
        wgsl!(ADD)
    }

    fn passes(&self, passes: &mut Passes) {
        passes.run_main();
        passes.custom(self.pass);
        passes.run_main().over(1);
    }
}

#[derive(Resource)]
struct Reverser(wgpu::ComputePipeline);

fn reverse(context: &mut PassContext) -> Result {
    let (data, device) = (context.buffer(Foreign::DATA)?, context.device);
    let Reverser(pipeline) = &*context.world.get_resource_or_insert_with(|| {
        let source = "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
            @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {
                let other = arrayLength(&data) - 1u - id.x;
                let kept = data[id.x];
                data[id.x] = data[other];
                data[other] = kept;
            }";
        Reverser(crate::support::bare_pipeline(device, source))
    });
    let group = device.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout: &pipeline.get_bind_group_layout(0),
        entries: &[wgpu::BindGroupEntry {
            binding: 0,
            resource: data.buffer.slice(..data.bytes).into(),
        }],
    });
    let mut pass = context.encoder.begin_compute_pass(&default());
    pass.set_pipeline(pipeline);
    pass.set_bind_group(0, &group, &[]);
    pass.dispatch_workgroups(data.len as u32 / 2, 1, 1);
    Ok(())
}

fn foreign(pass: fn(&mut PassContext) -> Result) -> Foreign {
    Foreign {
        step: 1,
        data: vec![10, 20, 30].into(),
        pass,
    }
}

#[test]
fn wgpu_code_runs_between_two_passes() {
    let done = Bench::new()
        .run_all([foreign(reverse), foreign(|_| Ok(()))])
        .unwrap();
    assert_eq!(
        [done[0].data.mirror(), done[1].data.mirror()],
        [[32, 21, 11], [12, 21, 31]]
    );
}

#[test]
fn a_custom_pass_that_goes_wrong_fails_its_own_run_and_no_other() {
    let mut bench = Bench::with(default(), |app| {
        _ = app.add_plugins(ComputePlugin::<Foreign>::default())
    });
    let out_of_bounds = |context: &mut PassContext| {
        context
            .encoder
            .clear_buffer(&context.buffer(Foreign::DATA)?.buffer, 1 << 20, Some(4));
        Ok(())
    };
    let jobs = [
        foreign(|_| Err("no luck".into())),
        foreign(reverse),
        foreign(out_of_bounds),
    ]
    .map(|job| bench.world().spawn(job).id());
    bench
        .update_until(|world| {
            (world.get::<Foreign>(jobs[1])?.data.mirror() == [32, 21, 11]).then_some(())
        })
        .unwrap();
    let failures = bench.failures_after(3);
    assert_eq!(
        failures
            .iter()
            .map(|(entity, _)| *entity)
            .collect::<Vec<_>>(),
        [jobs[0], jobs[2]]
    );
    assert_mentions(&failures[0].1.to_string(), &["custom pass", "no luck"]);
    assert_mentions(&failures[1].1.to_string(), &["refused", "1048576"]);

    bench.edit::<Foreign>(jobs[2]).pass = reverse;
    bench.until(jobs[2], |job: &Foreign| job.data.mirror() == [32, 21, 11]);
}

#[test]
fn users_systems_run_in_the_compute_world() {
    #[derive(Resource, Default)]
    struct Total(u32);
    #[derive(Resource)]
    struct Step(u32);

    let mut bench = Bench::with(default(), |app| {
        app.compute_world_mut().init_resource::<Total>();
        let extract = |app: Res<AppWorld>,
                       mut total: ResMut<Total>,
                       _: Res<bevy::render::renderer::RenderDevice>| {
            total.0 += app.resource::<Step>().0;
        };
        let inject = |mut app: ResMut<AppWorld>, total: Res<Total>| {
            let total = total.0;
            app.queue(move |world| world.insert_resource(Total(total)));
        };
        app.insert_resource(Step(5))
            .add_compute_systems(ComputeExtract, extract)
            .add_compute_systems(ComputeInject, inject);
    });
    bench.frames(4);
    assert_eq!(bench.world().resource::<Total>().0, 15);
}
