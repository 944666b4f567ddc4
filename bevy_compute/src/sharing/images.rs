//! Takes over the images that jobs bind.
//!
//! Bevy uploads an image after extract, and without the usages that jobs need. So once a job has
//! bound one, it is prepared here instead, and the renderer is given the same texture.

use std::sync::OnceLock;

use bevy::{
    asset::{RenderAssetUsages, UntypedAssetId},
    ecs::message::MessageCursor,
    image::ImageSampler,
    platform::collections::{HashMap, HashSet},
    prelude::*,
    render::{
        render_asset::{ExtractedAssets, RenderAssets},
        render_resource::DefaultImageSampler,
        texture::GpuImage,
    },
};
use wgpu::TextureUsages;

use super::{drafts::Drafts, find_asset, prepare::Preparation};
use crate::{
    declare::plan::Shared,
    executor::{
        device::Device,
        textures::{Texture, Textures, fingerprint},
    },
    world::renderer::{AssetNews, Unusable},
};

#[derive(Default)]
pub(super) struct Images {
    events: MessageCursor<AssetEvent<Image>>,
    /// The sampler that each claimed image had when it was last prepared.
    samplers: HashMap<AssetId<Image>, ImageSampler>,
    /// With a new device the render world's assets are not there yet, or are of the old one.
    renderer_is_starting: bool,
    /// This frame's: added or modified, prepared here, and given another texture or sampler.
    changed: HashSet<AssetId<Image>>,
    prepared: HashSet<AssetId<Image>>,
    replaced: HashSet<AssetId<Image>>,
}

impl Images {
    pub fn begin_frame(&mut self, renderer_is_starting: bool) {
        self.renderer_is_starting = renderer_is_starting;
        [&mut self.changed, &mut self.prepared, &mut self.replaced]
            .into_iter()
            .for_each(HashSet::clear);
    }

    pub fn refresh(
        &mut self,
        main: &World,
        render: &mut World,
        drafts: &mut Drafts,
        textures: &mut Textures,
        device: &Device,
    ) -> AssetNews {
        let drafted = drafts.set_aside(textures, device);
        let mut news = AssetNews::default();
        let events = main.get_resource().map(|events| self.events.read(events));
        for &event in events.into_iter().flatten() {
            match event {
                AssetEvent::Added { id } | AssetEvent::Modified { id } => {
                    self.changed.insert(id);
                    drafts
                        .rendered
                        .extend((!drafted.contains_key(&id)).then_some(id));
                    if event.is_added(id) {
                        &mut news.arrived
                    } else {
                        &mut news.edited
                    }
                    .insert(Shared::Image(id));
                }
                AssetEvent::Unused { id } => {
                    textures.remove(&id);
                    self.samplers.remove(&id);
                    drafts.rendered.remove(&id);
                }
                _ => {}
            }
        }

        let claimed: Vec<_> = self
            .changed
            .iter()
            .filter_map(|id| Some((*id, textures.get(id)?.raw.usage())))
            .collect();
        for (id, usage) in claimed {
            let image = main.resource::<Assets<Image>>().get(id);
            let storage = usage.contains(TextureUsages::STORAGE_BINDING);
            // On failure it is Bevy's again, until a job claims it and is told why that fails.
            if !image.is_some_and(|image| {
                self.prepare(id, image, storage, render, textures, device)
                    .is_ok_and(|done| done)
            }) {
                textures.remove(&id);
            }
        }

        drafts.merge(
            drafted,
            (main.get_resource(), &news.edited),
            textures,
            device,
            |id, storage, textures| self.claim(id, storage, (main, render), textures, device),
        );
        news
    }

    pub fn claim(
        &mut self,
        id: AssetId<Image>,
        storage: bool,
        (main, render): (&World, &mut World),
        textures: &mut Textures,
        device: &Device,
    ) -> Result<bool, Unusable> {
        if textures
            .get(&id)
            .is_some_and(|texture| !storage || texture.is_storage())
        {
            return Ok(true);
        }
        let Some(image) = find_asset(id, main.get_resource(), main.get_resource())?
            .filter(|_| !self.renderer_is_starting)
        else {
            return Ok(false);
        };
        // Bevy has yet to hear of it or to upload it, and would do so over the job's results.
        let is_known = self.changed.contains(&id)
            || render
                .resource::<RenderAssets<GpuImage>>()
                .get(id)
                .is_some();
        if !is_known && image.asset_usage.contains(RenderAssetUsages::RENDER_WORLD) {
            return Ok(false);
        }
        self.prepare(id, image, storage, render, textures, device)
            .map_err(Unusable::Unfit)
    }

    /// False if the renderer has not started.
    fn prepare(
        &mut self,
        id: AssetId<Image>,
        image: &Image,
        storage: bool,
        render: &mut World,
        textures: &mut Textures,
        device: &Device,
    ) -> Result<bool, String> {
        let Some(default_sampler) = render
            .get_resource::<DefaultImageSampler>()
            .map(|sampler| (**sampler).clone())
        else {
            return Ok(false);
        };
        let mut assets = render.resource_mut::<RenderAssets<GpuImage>>();
        let previous = assets.get(id);
        let edited = self.changed.contains(&id) && !self.prepared.contains(&id);
        let same_sampler = !edited || self.samplers.get(&id) == Some(&image.sampler);
        let sampler = previous
            .filter(|_| same_sampler)
            .map(|previous| previous.sampler.clone());
        let preparation = Preparation {
            image,
            previous,
            edited,
            storage,
            sampler,
            default_sampler,
        };
        let prepared = device
            .checked(|| preparation.run(device))
            .map_err(|error| error.to_string())??;

        let kept = previous.is_some_and(|previous| {
            previous.texture.id() == prepared.texture.id()
                && previous.sampler.id() == prepared.sampler.id()
        });
        if previous.is_some() && !kept {
            self.replaced.insert(id);
        }
        let known = textures.remove(&id);
        let version = known
            .as_ref()
            .filter(|_| !edited)
            .map_or_else(Texture::next_version, |known| known.version);
        let (texture_id, spare) = known.filter(|_| kept).map_or_else(
            || (device.count_object(), OnceLock::new()),
            |known| (known.id, known.spare),
        );
        textures.insert(
            id,
            Texture {
                id: texture_id,
                raw: (*prepared.texture).clone(),
                sampler: (*prepared.sampler).clone(),
                format: image.texture_descriptor.format,
                version,
                fingerprint: fingerprint(image),
                spare,
            },
        );
        assets.insert(id, prepared);
        self.samplers.insert(id, image.sampler.clone());
        self.prepared.insert(id);
        Ok(true)
    }

    /// Sprites and UI drop their bind groups for an image on its `Modified` event. This sends one
    /// for each that has another texture without having been edited. Returns all that have another.
    pub fn announce_replacements(&mut self, main: &mut World) -> HashSet<UntypedAssetId> {
        if let Some(mut events) = main
            .get_resource_mut::<Messages<AssetEvent<Image>>>()
            .filter(|_| !self.replaced.is_empty())
        {
            events.write_batch(
                self.replaced
                    .difference(&self.changed)
                    .map(|&id| AssetEvent::Modified { id }),
            );
            self.events.clear(&events);
        }
        self.replaced.iter().map(|id| id.untyped()).collect()
    }

    /// Keeps Bevy from preparing again what was prepared here.
    pub fn withhold_from_bevy(&self, render: &mut World) {
        if let Some(mut assets) = render
            .get_resource_mut::<ExtractedAssets<GpuImage>>()
            .filter(|_| !self.prepared.is_empty())
        {
            assets
                .extracted
                .retain(|(id, _)| !self.prepared.contains(id));
        }
    }
}
