//! Textures for work in the middle of a frame.
//!
//! The render world is out of reach then, and the last frame may still be drawing an image. So an
//! image that is new, edited or about to be written gets a *draft*: a texture that only jobs see.
//! At the next extract the image is claimed as usual, and a draft that was written is copied to it.

use bevy::{
    image::{ImageSampler, ImageSamplerDescriptor},
    platform::collections::{HashMap, HashSet},
    prelude::*,
};
use wgpu::TextureUsages;

use super::{find_asset, prepare};
use crate::{
    declare::plan::Shared,
    executor::{
        device::Device,
        textures::{Texture, Textures, fingerprint},
    },
    world::renderer::{AssetAccess, ImageUse, Unusable},
};

/// A resource of the Compute World.
#[derive(Resource, Default)]
pub(super) struct Drafts {
    open: HashMap<AssetId<Image>, Draft>,
    /// Last frame's, to be used again.
    spares: HashMap<AssetId<Image>, Texture>,
    /// Why the last extract could not claim an image.
    refusals: HashMap<AssetId<Image>, Unusable>,
    /// That of the device which the textures here belong to.
    epoch: u64,
    /// The images that the renderer has had, and so may have drawn to.
    pub rendered: HashSet<AssetId<Image>>,
    pub default_sampler: ImageSamplerDescriptor,
}

#[derive(Default)]
pub(super) struct Draft {
    /// The texture that it stands in for.
    original: Option<Texture>,
    written: bool,
    /// Whether it was made from the asset, and so has any edit of this frame that came before.
    has_edit: bool,
    /// Whether it is claimed as a storage texture.
    storage: bool,
}

/// Has an image that jobs will write claimed before the first does.
#[cfg(feature = "surfaces")]
pub(crate) fn claim_early(own_world: &mut World, id: AssetId<Image>) {
    let draft = Draft {
        storage: true,
        ..default()
    };
    own_world
        .get_resource_or_init::<Drafts>()
        .open
        .insert(id, draft);
}

struct Drafter<'a> {
    images: Option<&'a Assets<Image>>,
    server: Option<&'a AssetServer>,
    own_world: &'a mut World,
    renderer_is_behind: bool,
}

pub(crate) fn drafter<'a>(
    images: Option<&'a Assets<Image>>,
    server: Option<&'a AssetServer>,
    own_world: &'a mut World,
    renderer_is_behind: bool,
) -> Box<dyn AssetAccess + 'a> {
    Box::new(Drafter {
        images,
        server,
        own_world,
        renderer_is_behind,
    })
}

impl AssetAccess for Drafter<'_> {
    fn image(
        &mut self,
        id: AssetId<Image>,
        usage: ImageUse,
        textures: &mut Textures,
        device: &Device,
    ) -> Result<bool, Unusable> {
        let drafts = self.own_world.get_resource_or_init::<Drafts>().into_inner();
        drafts.follow(device);
        let current = textures.get(&id);
        let image = self.images.and_then(|images| images.get(id));
        let unedited = current.filter(|texture| image.is_none_or(|image| texture.matches(image)));

        let on_show = self.renderer_is_behind && image.is_some() && !drafts.open.contains_key(&id);

        if !unedited.is_some_and(|texture| {
            (!usage.storage || texture.is_storage()) && !(usage.written && on_show)
        }) {
            let Some(image) = find_asset(id, self.images, self.server)? else {
                return Ok(false);
            };
            let gpu_writable = TextureUsages::RENDER_ATTACHMENT | TextureUsages::STORAGE_BINDING;
            let may_differ =
                image.data.is_none() || image.texture_descriptor.usage.intersects(gpu_writable);
            if current.is_none() && may_differ && drafts.rendered.contains(&id) {
                // Only the renderer has its texels. This has it claimed at the next extract.
                drafts.open.entry(id).or_default().storage |= usage.storage;
                return drafts.refusals.get(&id).cloned().map_or(Ok(false), Err);
            }
            let storage = usage.storage || current.is_some_and(Texture::is_storage);
            let draft = device
                .checked(|| drafts.make(id, image, current, unedited.is_none(), storage, device));
            let draft = draft
                .unwrap_or_else(|error| Err(error.to_string()))
                .map_err(Unusable::Unfit)?;
            let (has_edit, original) = (unedited.is_none(), textures.insert(id, draft));
            let open = drafts.open.entry(id).or_insert(Draft {
                original,
                storage,
                ..default()
            });
            open.has_edit |= has_edit;
        }
        drafts.open.get_mut(&id).into_iter().for_each(|draft| {
            draft.written |= usage.written;
            draft.storage |= usage.storage;
        });
        Ok(true)
    }

    fn vertex_bytes(&self, _: AssetId<Mesh>) -> Result<Option<u64>, Unusable> {
        Ok(None)
    }
}

/// Drafts that were taken out of use, each with its texture if it has one.
type SetAside = HashMap<AssetId<Image>, (Draft, Option<Texture>)>;

impl Drafts {
    /// Drops the textures of a device that is gone.
    fn follow(&mut self, device: &Device) {
        if std::mem::replace(&mut self.epoch, device.epoch) != device.epoch {
            self.spares.clear();
            self.open
                .values_mut()
                .for_each(|draft| draft.original = None);
        }
    }

    /// Puts the originals back in `textures`.
    pub fn set_aside(&mut self, textures: &mut Textures, device: &Device) -> SetAside {
        self.follow(device);
        let set_aside = self.open.drain().map(|(id, mut draft)| {
            let texture = textures.remove(&id);
            textures.extend(draft.original.take().map(|original| (id, original)));
            (id, (draft, texture))
        });
        set_aside.collect()
    }

    /// Has each image claimed, and brings it up to date with its draft. A draft whose image cannot be
    /// claimed yet goes back into use.
    pub fn merge(
        &mut self,
        drafts: SetAside,
        (images, edited): (Option<&Assets<Image>>, &HashSet<Shared>),
        textures: &mut Textures,
        device: &Device,
        mut claim: impl FnMut(AssetId<Image>, bool, &mut Textures) -> Result<bool, Unusable>,
    ) {
        self.spares.clear();
        self.refusals.clear();
        for (id, (draft, drafted)) in drafts {
            match (claim(id, draft.storage, textures), drafted) {
                (Ok(true), Some(drafted)) => {
                    // An edit that the draft has not seen wins.
                    let unedited = (draft.has_edit || !edited.contains(&Shared::Image(id)))
                        && images
                            .and_then(|images| images.get(id))
                            .is_none_or(|image| drafted.matches(image));
                    if let Some(texture) = textures
                        .get_mut(&id)
                        .filter(|texture| unedited && texture.is_like(&drafted))
                    {
                        if draft.written {
                            prepare::copy_now(&drafted.raw, &texture.raw, device);
                        }
                        (texture.version, texture.fingerprint) =
                            (drafted.version, drafted.fingerprint);
                    }
                    self.spares.insert(id, drafted);
                }
                (Ok(false), drafted) => {
                    let original = drafted.and_then(|drafted| textures.insert(id, drafted));
                    // This frame's jobs may write it.
                    self.open.insert(
                        id,
                        Draft {
                            original,
                            written: true,
                            ..draft
                        },
                    );
                }
                (Err(refusal), _) => _ = self.refusals.insert(id, refusal),
                (Ok(true), None) => {}
            }
        }
    }

    fn make(
        &mut self,
        id: AssetId<Image>,
        image: &Image,
        current: Option<&Texture>,
        edited: bool,
        storage: bool,
        device: &Device,
    ) -> Result<Texture, String> {
        let descriptor = prepare::descriptor(image, storage, device)?;
        let data = image.data.as_deref().filter(|_| edited);
        let source = current.map(|texture| &texture.raw).filter(|raw| {
            (raw.format(), raw.dimension()) == (descriptor.format, descriptor.dimension)
        });
        let spare = self.spares.remove(&id).filter(|spare| {
            !edited
                && spare.raw.usage() == descriptor.usage
                && current.is_some_and(|texture| texture.is_like(spare))
        });
        let (texture_id, raw) = match spare.zip(source) {
            Some((spare, source)) => {
                prepare::copy_now(source, &spare.raw, device);
                (spare.id, spare.raw)
            }
            None => (
                device.count_object(),
                prepare::create(
                    &descriptor,
                    data.map(|data| (data, image.data_order)),
                    source,
                    device,
                )?,
            ),
        };
        let kept = current.filter(|_| !edited);
        let sampler = kept.map_or_else(
            || match &image.sampler {
                ImageSampler::Default => device.raw.create_sampler(&self.default_sampler.as_wgpu()),
                ImageSampler::Descriptor(descriptor) => {
                    device.raw.create_sampler(&descriptor.as_wgpu())
                }
            },
            |texture| texture.sampler.clone(),
        );
        Ok(Texture {
            id: texture_id,
            raw,
            sampler,
            format: image.texture_descriptor.format,
            version: kept.map_or_else(Texture::next_version, |texture| texture.version),
            fingerprint: kept.map_or_else(|| fingerprint(image), |texture| texture.fingerprint),
            spare: default(),
        })
    }
}
