//! The three job types that the programs use, and what a run of each does on the CPU.

use bevy::{ecs::world::DeferredWorld, prelude::*, shader::ShaderRef};
use bevy_compute::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// It shares nothing. Others can copy its `seed`.
    Plain,
    /// It writes its table.
    Writer,
    /// It reads its table, and can have copies among its passes.
    Reader,
}

/// What Rust holds of a job, its table aside.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Values {
    pub step: u32,
    /// It is read back.
    pub data: Vec<u32>,
    /// What the shader writes in these stays on the GPU.
    pub hidden: Vec<u32>,
    pub seed: u32,
    /// Whether a run first copies `hidden` over `data`, which fails if it is longer.
    pub copies_hidden: bool,
    /// The job whose `seed` a run first copies.
    pub source: Option<Entity>,
}

const SHADER: &str = "
    @group(0) @binding(0) var<uniform> step: u32;
    @group(0) @binding(1) var<storage, read_write> data: array<u32>;
    @group(0) @binding(2) var<storage, read_write> hidden: array<u32>;
    @group(0) @binding(3) var<storage, read_write> seed: atomic<u32>;
    #ifdef Writer
        @group(0) @binding(4) var<storage, read_write> table: array<u32>;
    #else ifdef Reader
        @group(0) @binding(4) var<storage, read> table: array<u32>;
    #endif

    @compute @workgroup_size(16)
    fn main(@builtin(global_invocation_id) id: vec3u) {
        var value = data[id.x] * 3u + step + hidden[id.x] + arrayLength(&hidden);
        #ifndef Plain
            value += table[id.x] + arrayLength(&table);
        #endif
        if id.x == 0u {
            value += atomicAdd(&seed, step);
        }
        data[id.x] = value;
        hidden[id.x] ^= value;
        #ifdef Writer
            table[id.x] += value;
        #endif
    }";

/// What the shader does.
pub fn twin(kind: Kind, job: &mut Values, table: &mut [u32]) {
    let table = if kind == Kind::Plain { &mut [] } else { table };
    for (i, item) in job.data.iter_mut().enumerate() {
        let [hidden, entry] =
            [&job.hidden[..], &*table].map(|array| array.get(i).copied().unwrap_or(0));
        let seed = if i == 0 { job.seed } else { 0 };
        let terms = [
            job.step,
            hidden,
            job.hidden.len() as u32,
            entry,
            table.len() as u32,
            seed,
        ];
        *item = terms
            .into_iter()
            .fold(item.wrapping_mul(3), u32::wrapping_add);
        job.hidden
            .get_mut(i)
            .into_iter()
            .for_each(|hidden| *hidden ^= *item);
        table
            .get_mut(i)
            .filter(|_| kind == Kind::Writer)
            .into_iter()
            .for_each(|entry| *entry = entry.wrapping_add(*item));
    }
    job.seed = job
        .seed
        .wrapping_add(if job.data.is_empty() { 0 } else { job.step });
}

macro_rules! jobs {
    ($($name:ident $(#[$table:meta])?),*) => {
        $(
            #[derive(Component, AsComputeBindGroup)]
            pub struct $name {
                #[uniform(0)]
                step: u32,
                #[storage(1, staging, dispatch)]
                data: Vec<u32>,
                #[storage(2, copy_src)]
                hidden: Vec<u32>,
                #[storage(3, copy_src)]
                seed: u32,
                $(#[$table])?
                table: GpuVec<u32>,
                copies_hidden: bool,
                source: Option<Entity>,
            }

            impl Compute for $name {
                fn compute_shader() -> ShaderRef {
                    wgsl!(SHADER)
                }

                fn shader_defs() -> Vec<bevy::shader::ShaderDefVal> {
                    vec![stringify!($name).into()]
                }

                fn passes(&self, passes: &mut Passes) {
                    if self.copies_hidden {
                        passes.copy(Self::HIDDEN, Self::DATA);
                    }
                    if let Some(source) = self.source {
                        passes.copy_from(source, Plain::SEED, Self::SEED);
                    }
                    passes.run_main();
                }
            }
        )*

        impl Kind {
            pub fn insert(self, entity: &mut EntityWorldMut, values: Values, table: GpuVec<u32>) {
                let Values { step, data, hidden, seed, copies_hidden, source } = values;
                match self {
                    $(Self::$name => entity.insert($name { step, data, hidden, seed, table, copies_hidden, source }),)*
                };
            }

            pub fn get(self, world: &World, entity: Entity) -> Values {
                match self {
                    $(Self::$name => {
                        let &$name { step, ref data, ref hidden, seed, copies_hidden, source, .. } = world.get(entity).unwrap();
                        Values { step, data: data.clone(), hidden: hidden.clone(), seed, copies_hidden, source }
                    })*
                }
            }

            pub fn edit(self, world: &mut DeferredWorld, entity: Entity, edit: impl FnOnce(&mut Values, &mut GpuVec<u32>)) {
                let mut values = self.get(world, entity);
                match self {
                    $(Self::$name => {
                        let job = world.get_mut::<$name>(entity).unwrap().into_inner();
                        edit(&mut values, &mut job.table);
                        Values { step: job.step, data: job.data, hidden: job.hidden, seed: job.seed, copies_hidden: job.copies_hidden, source: job.source } = values;
                    })*
                }
            }

            pub fn request(self, world: &mut World, entity: Entity) {
                match self {
                    $(Self::$name => _ = world.entity_mut(entity).request_run::<$name>(),)*
                }
            }

            pub fn run_now(self, world: &mut World, entity: Entity) -> Result<(), ComputeError> {
                match self {
                    $(Self::$name => world.run_now_on::<$name>(entity),)*
                }
            }

            pub fn read_hidden_now(self, world: &mut World, entity: Entity) -> Result<Vec<u32>, ComputeError> {
                match self {
                    $(Self::$name => world.with_gpu(|gpu| gpu.read_now(entity, $name::HIDDEN)),)*
                }
            }
        }

        /// Has `hear` told of each result: its entity, whether it is outdated, and its `data`.
        pub fn add_plugins(app: &mut App, hear: fn(DeferredWorld, Entity, Option<(bool, Vec<u32>)>)) {
            $(app.add_plugins(ComputePlugin::<$name>::default()).add_observer(move |run: On<Computed<$name>>, world: DeferredWorld| {
                let data = run.result(world.get(run.entity).unwrap(), $name::DATA).clone();
                hear(world, run.entity, Some((run.outdated, data)));
            });)*
        }
    };
}

jobs!(Plain, Writer #[storage(4)], Reader #[storage(4, read_only)]);
