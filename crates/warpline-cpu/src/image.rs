//! Textures and surfaces, as kernels know them. Such an object is the address of an [`Image`].

use std::collections::BTreeMap;

use warpline_sys::sync::Mutex;

/// Packed texels in plain memory. `textures.h` has the same fields up to `border`, and formats and address modes
/// have CUDA's numbers.
#[derive(Clone, Copy)]
#[repr(C)]
#[allow(missing_docs, reason = "the others are those of an array's descriptor and of its sampling")]
pub struct Image {
    /// Where the first level starts.
    pub texels: usize,
    /// The pitch of linear memory, or 0 for packed rows.
    pub row: usize,
    pub size: [u32; 3],
    pub levels: u32,
    pub format: u8,
    pub channel_bytes: u8,
    pub channels: u8,
    pub address_modes: [u8; 3],
    pub is_3d: bool,
    pub is_surface: bool,
    pub blends_texels: bool,
    pub blends_levels: bool,
    pub normalized_coordinates: bool,
    pub normalized_reads: bool,
    /// The bits of what lies outside, in the address mode for that.
    pub border: [u32; 4],
    /// What is added to a level of detail, and the least and the greatest result.
    pub detail: [f32; 3],
}

/// The interpreter trusts no object that is not here.
static OBJECTS: Mutex<BTreeMap<u64, Image>> = Mutex::new(BTreeMap::new());

/// A texture or surface, which kernels can use until it is dropped.
pub struct Object(Box<Image>);

impl Object {
    /// # Safety
    /// The image describes memory that stays valid as long as a kernel uses the object.
    pub unsafe fn new(image: Image) -> Self {
        let object = Self(Box::new(image));
        OBJECTS.lock().insert(object.value(), image);
        object
    }

    /// What a kernel is given.
    pub fn value(&self) -> u64 {
        std::ptr::from_ref(&*self.0).expose_provenance() as u64
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        OBJECTS.lock().remove(&self.value());
    }
}

impl Image {
    pub(crate) fn of(object: u64) -> Option<Self> {
        OBJECTS.lock().get(&object).copied()
    }

    pub(crate) fn texel_bytes(&self) -> usize {
        usize::from(self.channel_bytes * self.channels)
    }
}
