//! What the arrays hold.

use bevy::{prelude::*, render::render_resource::ShaderType};
use bevy_compute::ShaderValue;
use bytemuck::{Pod, Zeroable};

pub trait Element: ShaderValue + Copy + PartialEq {
    /// As the GPU has it. Code that is written by hand converts to this.
    type Gpu: Pod;
    /// Declares `Element`, and `next`, which does what [`next`](Self::next) does.
    const WGSL: &str;

    fn from_seed(seed: u32) -> Self;
    /// `x * 3 + 1` on each number.
    fn next(self) -> Self;
    fn to_gpu(self) -> Self::Gpu;
    fn from_gpu(gpu: Self::Gpu) -> Self;

    fn bytes_of<'a>(elements: &'a [Self], scratch: &'a mut Vec<Self::Gpu>) -> &'a [u8] {
        scratch.clear();
        scratch.extend(elements.iter().map(|element| element.to_gpu()));
        bytemuck::cast_slice(scratch)
    }
}

/// The rest of an [`Element`] that needs no converting.
macro_rules! as_it_is {
    () => {
        type Gpu = Self;

        fn to_gpu(self) -> Self {
            self
        }

        fn from_gpu(gpu: Self) -> Self {
            gpu
        }

        fn bytes_of<'a>(elements: &'a [Self], _: &'a mut Vec<Self>) -> &'a [u8] {
            bytemuck::cast_slice(elements)
        }
    };
}

impl Element for u32 {
    const WGSL: &str = "alias Element = u32; fn next(x: u32) -> u32 { return x * 3u + 1u; }";

    fn from_seed(seed: u32) -> Self {
        seed
    }

    fn next(self) -> Self {
        self.wrapping_mul(3).wrapping_add(1)
    }

    as_it_is!();
}

impl Element for Vec3 {
    type Gpu = [f32; 4];
    const WGSL: &str =
        "alias Element = vec3f; fn next(x: vec3f) -> vec3f { return x * 3.0 + 1.0; }";

    /// Whole numbers, so that the arithmetic is exact.
    fn from_seed(seed: u32) -> Self {
        UVec3::new(seed & 0xf_ffff, seed >> 12, seed % 1001).as_vec3()
    }

    fn next(self) -> Self {
        self * 3.0 + 1.0
    }

    fn to_gpu(self) -> [f32; 4] {
        self.extend(0.0).to_array()
    }

    fn from_gpu(gpu: [f32; 4]) -> Self {
        Self::from_slice(&gpu)
    }
}

#[derive(ShaderType, Pod, Zeroable, Clone, Copy, PartialEq)]
#[repr(C)]
pub struct Packed {
    first: UVec4,
    second: UVec4,
}

impl Element for Packed {
    const WGSL: &str = "
        struct Element { first: vec4u, second: vec4u }
        fn next(x: Element) -> Element { return Element(x.first * 3u + 1u, x.second * 3u + 1u); }";

    fn from_seed(seed: u32) -> Self {
        bytemuck::cast([0, 1, 2, 3, 4, 5, 6, 7].map(|turn| seed.rotate_left(turn)))
    }

    fn next(self) -> Self {
        bytemuck::cast(bytemuck::cast::<_, [u32; 8]>(self).map(u32::next))
    }

    as_it_is!();
}

/// Not `Pod`, and 24 bytes in Rust to the GPU's 32.
#[derive(ShaderType, Clone, Copy, PartialEq)]
pub struct Padded {
    cell: UVec3,
    id: u32,
    pair: UVec2,
}

impl Element for Padded {
    type Gpu = [u32; 8];
    const WGSL: &str = "
        struct Element { cell: vec3u, id: u32, pair: vec2u }
        fn next(x: Element) -> Element {
            return Element(x.cell * 3u + 1u, x.id * 3u + 1u, x.pair * 3u + 1u);
        }";

    fn from_seed(seed: u32) -> Self {
        Self::from_gpu(bytemuck::cast(Packed::from_seed(seed)))
    }

    fn next(self) -> Self {
        Self::from_gpu(self.to_gpu().map(u32::next))
    }

    fn to_gpu(self) -> [u32; 8] {
        let Self { cell, id, pair } = self;
        [cell.x, cell.y, cell.z, id, pair.x, pair.y, 0, 0]
    }

    fn from_gpu(gpu: [u32; 8]) -> Self {
        Self {
            cell: UVec3::from_slice(&gpu),
            id: gpu[3],
            pair: UVec2::from_slice(&gpu[4..]),
        }
    }
}
