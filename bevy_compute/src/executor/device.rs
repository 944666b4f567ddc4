//! Bevy's device, used so that errors come back as values. An uncaught one would quit the app.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bevy::{
    platform::time::Instant,
    render::renderer::{RenderAdapter, RenderDevice, RenderQueue},
    tasks::{AsyncComputeTaskPool, futures::now_or_never},
};
use naga::valid::Capabilities;
use wgpu::{
    BufferDescriptor, BufferUsages, ErrorFilter, TextureFormat, TextureFormatFeatures, WasmNotSend,
};

use crate::{
    ComputeError, IS_WEB,
    declare::{job::Kind, layout::Binding, shape::MAX_FIELD_BYTES},
    panics::caught,
};

#[derive(Clone)]
pub(crate) struct Device {
    pub raw: wgpu::Device,
    pub queue: RenderQueue,
    adapter: RenderAdapter,
    pub limits: wgpu::Limits,
    pub capabilities: Capabilities,
    /// Differs from that of any device before it.
    pub epoch: u64,
    /// There once passes are timed.
    pub queries: Option<wgpu::QuerySet>,
    meter: Arc<Meter>,
}

/// Counts GPU objects, across devices.
#[derive(Default)]
pub(crate) struct Meter {
    pub objects_created: AtomicU64,
    pub bytes_held: AtomicU64,
    devices: AtomicU64,
}

impl Device {
    pub fn new(
        device: &RenderDevice,
        queue: &RenderQueue,
        adapter: &RenderAdapter,
        meter: Arc<Meter>,
    ) -> Self {
        let downlevel = adapter.get_downlevel_capabilities().flags;
        Self {
            raw: device.wgpu_device().clone(),
            queue: queue.clone(),
            adapter: adapter.clone(),
            limits: device.limits(),
            capabilities: wgpu_naga_bridge::features_to_naga_capabilities(
                device.features(),
                downlevel,
            ),
            epoch: meter.devices.fetch_add(1, Relaxed),
            queries: None,
            meter,
        }
    }

    /// Runs `work`, and returns the first error that wgpu raised on this thread meanwhile. A browser
    /// tells too late for that, and refuses the submit that uses what was made instead.
    pub fn checked<T>(&self, work: impl FnOnce() -> T) -> Result<T, wgpu::Error> {
        let (value, error) = self.scoped(work);
        now_or_never(error).flatten().map_or(Ok(value), Err)
    }

    /// As [`checked`](Self::checked), and tells `hear` of the outcome: at once, or in a browser later.
    pub fn checked_then<T>(
        &self,
        work: impl FnOnce() -> T,
        hear: impl FnOnce(Option<wgpu::Error>) + Send + 'static,
    ) -> T {
        let (value, error) = self.scoped(work);
        let heard = async { hear(error.await) };
        if IS_WEB {
            AsyncComputeTaskPool::get().spawn(heard).detach()
        } else {
            _ = now_or_never(heard)
        }
        value
    }

    fn scoped<T, F: FnOnce() -> T>(
        &self,
        work: F,
    ) -> (
        T,
        impl Future<Output = Option<wgpu::Error>> + WasmNotSend + 'static + use<T, F>,
    ) {
        let filters = [
            ErrorFilter::Internal,
            ErrorFilter::OutOfMemory,
            ErrorFilter::Validation,
        ];
        let [outer, middle, inner] = filters.map(|filter| self.raw.push_error_scope(filter));
        let value = work();
        let [first, second, third] = [inner, middle, outer].map(wgpu::ErrorScopeGuard::pop);
        (value, async {
            first.await.or(second.await).or(third.await)
        })
    }

    /// Fires the callbacks of work that is done. False if it finds the device lost.
    ///
    /// It does not wait: wgpu would hold up the render thread's submits meanwhile.
    pub fn poll(&self) -> bool {
        if IS_WEB {
            return true;
        }
        if cfg!(panic = "abort") {
            // Empty submits that came faster than the GPU takes them would delay the next real one.
            let start = Instant::now();
            self.poll_by_submitting();
            while start.elapsed() < Duration::from_micros(40) {
                std::hint::spin_loop();
            }
            return true;
        }
        // wgpu panics if this is the call that finds the loss.
        caught(|| self.raw.poll(wgpu::PollType::Poll)).is_ok()
    }

    /// As [`poll`](Self::poll). It never panics, but takes the GPU some time.
    pub fn poll_by_submitting(&self) {
        self.queue.submit([]);
    }

    /// Bevy owns the only lost-device callback and acts on it a frame later, which is too late for
    /// code that waits. WebGPU has a lost device raise no errors, so this asks for one.
    pub fn is_lost(&self) -> bool {
        // There nothing waits, and a loss shows as a download that fails.
        if IS_WEB {
            return false;
        }
        let invalid = BufferDescriptor {
            label: None,
            size: 0,
            usage: BufferUsages::empty(),
            mapped_at_creation: false,
        };
        // One scope and not the three of `checked`, as every wait comes here.
        let scope = self.raw.push_error_scope(ErrorFilter::Validation);
        drop(self.raw.create_buffer(&invalid));
        now_or_never(scope.pop()).flatten().is_none()
    }

    pub fn has_robust_buffers(&self) -> bool {
        self.adapter.get_info().backend != wgpu::Backend::Gl
    }

    /// The largest storage buffer that can be bound whole.
    pub fn max_storage_bytes(&self) -> u64 {
        let limits = &self.limits;
        limits
            .max_storage_buffer_binding_size
            .min(limits.max_buffer_size)
            .min(MAX_FIELD_BYTES)
            & !15
    }

    /// The most bytes that one job can have in `binding`.
    pub fn max_bytes_of(&self, binding: &Binding) -> u64 {
        match binding.flags.kind {
            Kind::Uniform => self
                .max_storage_bytes()
                .min(self.limits.max_uniform_buffer_binding_size),
            _ => self.max_storage_bytes(),
        }
    }

    /// What the device can do with a texture format.
    pub fn format_features(&self, format: TextureFormat) -> TextureFormatFeatures {
        let features = self.raw.features();
        match features.contains(wgpu::Features::TEXTURE_ADAPTER_SPECIFIC_FORMAT_FEATURES) {
            true => self.adapter.get_texture_format_features(format),
            false => format.guaranteed_format_features(features),
        }
    }

    /// A number that no other GPU object has.
    pub fn count_object(&self) -> u64 {
        self.meter.objects_created.fetch_add(1, Relaxed)
    }

    /// A zeroed buffer, which is mapped if it is for uploads.
    pub fn create_buffer(
        &self,
        label: &str,
        size: u64,
        usage: BufferUsages,
    ) -> Result<GpuBuffer, ComputeError> {
        let descriptor = BufferDescriptor {
            label: Some(label),
            size,
            usage,
            mapped_at_creation: usage.contains(BufferUsages::MAP_WRITE),
        };
        let raw = self
            .checked(|| self.raw.create_buffer(&descriptor))
            .map_err(|error| match error {
                wgpu::Error::OutOfMemory { .. } => ComputeError::OutOfMemory { bytes: size },
                error => refused(error),
            })?;
        // A lost device hands out buffers that panic when their memory is touched.
        if self.is_lost() {
            return Err(ComputeError::DeviceLost);
        }
        self.meter.bytes_held.fetch_add(size, Relaxed);
        Ok(GpuBuffer(Arc::new(MeteredBuffer {
            raw,
            id: self.count_object(),
            meter: self.meter.clone(),
        })))
    }
}

#[derive(Clone)]
pub(crate) struct GpuBuffer(Arc<MeteredBuffer>);

pub(crate) struct MeteredBuffer {
    raw: wgpu::Buffer,
    id: u64,
    meter: Arc<Meter>,
}

impl GpuBuffer {
    pub fn raw(&self) -> &wgpu::Buffer {
        &self.0.raw
    }

    pub fn size(&self) -> u64 {
        self.0.raw.size()
    }

    pub fn id(&self) -> u64 {
        self.0.id
    }

    pub fn downgrade(&self) -> Weak<MeteredBuffer> {
        Arc::downgrade(&self.0)
    }
}

impl Drop for MeteredBuffer {
    fn drop(&mut self) {
        self.meter.bytes_held.fetch_sub(self.raw.size(), Relaxed);
    }
}

pub(crate) fn refused(error: impl ToString) -> ComputeError {
    ComputeError::Refused {
        message: error.to_string(),
    }
}
