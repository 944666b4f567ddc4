//! A job's passes, split into a plan that many jobs can share and the inputs that are its own.

use std::{any::TypeId, sync::Arc};

use bevy::{asset::AssetId, ecs::entity::Entity, image::Image, math::UVec3, mesh::Mesh};

use super::{
    binding_set::BindingSet,
    codec::Backing,
    custom::CustomPass,
    field::AnyField,
    gpu_vec::SharedVec,
    job::Kind,
    layout::{JobData, JobLayout},
    passes::KernelKey,
};
use crate::ComputeError;

/// Fields are binding indices here. Other numbers index the lists of the job's [`Inputs`].
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Plan {
    pub ops: Vec<Op>,
    /// One for each `Op::Dispatch`, which holds its index.
    pub kernels: Vec<KernelKey>,
    /// The shader and entry point of each `once` dispatch.
    pub once: Vec<KernelKey>,
    /// What it changes other than through a shader.
    pub overwritten: BindingSet,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    Dispatch(Dispatch),
    Repeat(u32, Vec<Op>),
    Swap(usize, usize),
    Copy { from: usize, to: usize },
    CopyFrom { source: usize, to: usize },
    Clear(usize),
    WriteMesh { from: usize, mesh: usize },
    Custom(usize),
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Dispatch {
    pub kernel: usize,
    pub once: bool,
    pub extent: Extent,
    pub mips: Vec<(usize, u32)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) enum Extent {
    #[default]
    Implied,
    Field(usize),
    Items(usize),
    Workgroups(usize),
    Indirect(usize),
}

/// Something that more than one job can read or write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Shared {
    Vec(u64),
    Image(AssetId<Image>),
    Mesh(AssetId<Mesh>),
    /// All the plain fields of a job.
    Job(Entity, TypeId),
}

/// How a command bears on what entities look like. Those of one kind need no order among themselves.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SceneUse {
    /// It writes something that a sprite or a material could show.
    Changes,
    /// It draws entities.
    #[cfg_attr(
        not(feature = "surfaces"),
        expect(dead_code, reason = "only surfaces do")
    )]
    Draws,
}

/// The high half of the ids of images that have a texture and no asset.
pub(crate) const PRIVATE_IMAGES: u64 = 0x6270_7269_7661_7465;

/// What a run takes besides its plain fields.
#[derive(Default)]
pub(crate) struct Inputs {
    pub vecs: Vec<(usize, Arc<SharedVec>)>,
    pub images: Vec<(usize, AssetId<Image>)>,
    pub counts: Vec<UVec3>,
    pub sources: Vec<(Entity, AnyField)>,
    pub meshes: Vec<AssetId<Mesh>>,
    pub customs: Vec<CustomPass>,
    pub reads: Vec<Shared>,
    pub writes: Vec<Shared>,
    pub scene: Option<SceneUse>,
}

impl Dispatch {
    pub fn mip(&self, binding: usize) -> Option<u32> {
        self.mips
            .iter()
            .rfind(|(of, _)| *of == binding)
            .map(|&(_, level)| level)
    }
}

impl Inputs {
    pub const NONE: &Self = &Self {
        vecs: Vec::new(),
        images: Vec::new(),
        counts: Vec::new(),
        sources: Vec::new(),
        meshes: Vec::new(),
        customs: Vec::new(),
        reads: Vec::new(),
        writes: Vec::new(),
        scene: None,
    };

    /// Those of a read of a binding that holds one of these.
    pub fn reading(
        binding: usize,
        vec: Option<&Arc<SharedVec>>,
        image: Option<AssetId<Image>>,
    ) -> Self {
        Self {
            vecs: Vec::from_iter(vec.map(|vec| (binding, vec.clone()))),
            images: Vec::from_iter(image.map(|image| (binding, image))),
            reads: Vec::from_iter(
                vec.map(|vec| Shared::Vec(vec.id))
                    .or(image.map(Shared::Image)),
            ),
            ..Self::default()
        }
    }

    pub fn vec(&self, binding: usize) -> Option<&Arc<SharedVec>> {
        self.vecs
            .iter()
            .find(|(b, _)| *b == binding)
            .map(|(_, vec)| vec)
    }

    pub fn image(&self, binding: usize) -> Option<AssetId<Image>> {
        self.images
            .iter()
            .find(|(b, _)| *b == binding)
            .map(|(_, id)| *id)
    }

    pub fn binds_the_same_as(&self, other: &Self) -> bool {
        let id = |(binding, vec): &(usize, Arc<SharedVec>)| (*binding, vec.id);
        self.vecs.iter().map(id).eq(other.vecs.iter().map(id))
            && self.images == other.images
            && self.counts == other.counts
    }

    pub fn touches(&self) -> impl Iterator<Item = &Shared> {
        self.reads.iter().chain(&self.writes)
    }

    /// Adds the job's `GpuVec`s and images.
    pub fn bind(
        &mut self,
        data: &JobData,
        layout: &JobLayout,
        plan: &Plan,
    ) -> Result<(), ComputeError> {
        let written = layout.writable | plan.overwritten;
        for index in layout.shared.iter() {
            let binding = &layout.bindings[index];
            let value = data.field(binding.field().position);
            let key = match binding.backing {
                Backing::Shared(get) => get(value).map(|vec| {
                    self.vecs.push((index, vec.clone()));
                    Shared::Vec(vec.id)
                }),
                Backing::Image(get) => {
                    let fallback = (!written.contains(index)).then(AssetId::default);
                    let id = get(value)
                        .or(fallback)
                        .ok_or_else(|| ComputeError::AssetMissing {
                            field: binding.name.clone(),
                            reason: "it is `None`, and the job writes it".into(),
                        })?;
                    self.images.push((index, id));
                    Some(Shared::Image(id))
                }
                Backing::Plain | Backing::Converted | Backing::Append => None,
            };
            if written.contains(index) {
                &mut self.writes
            } else {
                &mut self.reads
            }
            .extend(key);
        }
        self.reads.retain(|key| !self.writes.contains(key));
        let is_private =
            |id| matches!(id, AssetId::Uuid { uuid } if uuid.as_u64_pair().0 == PRIVATE_IMAGES);
        let on_show = |binding| {
            self.image(binding).is_some_and(|id| !is_private(id))
                || self.vec(binding).is_some_and(|vec| vec.state().has_handle)
        };
        self.scene = (written & layout.shared)
            .iter()
            .any(on_show)
            .then_some(SceneUse::Changes);
        Ok(())
    }
}

impl Plan {
    /// One dispatch of the job's own entry point.
    pub fn main() -> Self {
        Self {
            ops: vec![Op::Dispatch(Dispatch::default())],
            kernels: vec![KernelKey::default()],
            ..Self::default()
        }
    }

    /// Calls `visit` on each op once, however often it repeats.
    pub fn each_op<E>(&self, mut visit: impl FnMut(&Op) -> Result<(), E>) -> Result<(), E> {
        fn walk<E>(ops: &[Op], visit: &mut impl FnMut(&Op) -> Result<(), E>) -> Result<(), E> {
            ops.iter().try_for_each(|op| match op {
                Op::Repeat(_, body) => walk(body, visit),
                op => visit(op),
            })
        }
        walk(&self.ops, &mut visit)
    }

    /// The images that must work as storage textures: those bound so, and those swapped with one.
    pub fn storage_images(&self, layout: &JobLayout) -> BindingSet {
        let is_storage = |&b: &usize| layout.bindings[b].flags.kind == Kind::StorageTexture;
        let bound: BindingSet = layout.shared.iter().filter(is_storage).collect();
        if bound.intersects(self.overwritten) {
            bound | self.overwritten
        } else {
            bound
        }
    }
}
