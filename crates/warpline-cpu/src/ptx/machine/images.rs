//! Texture fetches and surface accesses.

use std::ops::Range;

use warpline_ptx::Register;
use warpline_ptx::texture::{Level, Outside, Query, Request};
use warpline_types::FaultKind;

use super::access::Location;
use super::{Machine, Outcome};
use crate::image::Image;
use crate::ptx::sampler::Lookup;

/// The first operand of a surface's instruction that is a value to write.
const VALUES: usize = 5;

impl Machine<'_, '_> {
    pub(super) fn image(
        &mut self,
        request: &Request,
        inputs: &[Register],
        outputs: &[Register],
    ) -> Outcome {
        let mut recent = None;
        self.per_thread(inputs, outputs, &mut |machine, thread, operands, results| {
            let image = machine.object(request, thread, operands[0], &mut recent)?;
            let counts = [inputs.len(), outputs.len()];
            let place = machine.in_surface(request, thread, image, operands, counts)?;
            match *request {
                Request::Query(query) => {
                    results[0] = answer(image, query, operands[1] as u32).into()
                }
                Request::Fetch { .. } | Request::Gather(..) => {
                    // SAFETY: a texture keeps its texels, and the launch keeps the texture.
                    let texel = unsafe { fetch(image, request, operands) };
                    results[..4].copy_from_slice(&texel.map(u64::from));
                }
                Request::Load(size, _) => {
                    for (index, result) in results[..outputs.len()].iter_mut().enumerate() {
                        *result = place.as_ref().map_or(0, |it| {
                            machine.read_element(thread, location(it), index * size, size)
                        });
                    }
                }
                Request::Store(..) | Request::Reduce(..) => {
                    place
                        .iter()
                        .for_each(|it| machine.write_surface(request, thread, it, operands));
                }
            }
            Ok(())
        })
    }

    /// The texture or surface that a request needs. `recent` saves looking it up for each thread.
    pub(super) fn object<'r>(
        &self,
        request: &Request,
        thread: usize,
        object: u64,
        recent: &'r mut Option<(u64, Image)>,
    ) -> Outcome<&'r Image> {
        let wants_surface = !matches!(request, Request::Fetch { .. } | Request::Gather(..));
        let is_query = matches!(request, Request::Query(_));
        if recent.as_ref().is_none_or(|it| it.0 != object) {
            *recent = Image::of(object).map(|image| (object, image));
        }
        let fits = |image: &&Image| is_query || image.is_surface == wants_surface;
        recent.as_ref().map(|it| &it.1).filter(fits).ok_or_else(|| {
            let what = if wants_surface { "surface" } else { "texture" };
            self.fault(FaultKind::Assertion, thread, format!("the object is not a {what}"))
        })
    }

    pub(super) fn write_surface(
        &mut self,
        request: &Request,
        thread: usize,
        place: &Range<usize>,
        operands: &[u64],
    ) {
        match *request {
            Request::Store(size, _) => {
                for (index, &value) in operands[VALUES..][..place.len() / size].iter().enumerate() {
                    self.write_element(thread, location(place), index * size, size, value);
                }
            }
            Request::Reduce(ref atomic, _) => {
                self.update(thread, location(place), atomic, [operands[VALUES].into(); 2]);
            }
            _ => {}
        }
    }

    /// The bytes of a surface that a request reaches, unless it is dropped. Its x counts bytes.
    pub(super) fn in_surface(
        &self,
        request: &Request,
        thread: usize,
        image: &Image,
        operands: &[u64],
        [inputs, outputs]: [usize; 2],
    ) -> Outcome<Option<Range<usize>>> {
        let (bytes, outside) = match *request {
            Request::Load(size, outside) => (size * outputs, outside),
            Request::Store(size, outside) => (size * (inputs - VALUES), outside),
            Request::Reduce(ref atomic, outside) => (atomic.bytes, outside),
            _ => return Ok(None),
        };
        let [layer, x, y, z] = [1, 2, 3, 4].map(|index| i64::from(operands[index] as i32));
        let row = image.size[0] as usize * image.texel_bytes();
        if x % bytes as i64 != 0 {
            let what = "a surface's x counts bytes, and is a multiple of the size accessed";
            return Err(self.fault(FaultKind::Assertion, thread, what));
        }
        let wanted = [x / bytes as i64, y, z + layer];
        let sizes = [(row / bytes) as i64, image.size[1].into(), image.size[2].into()];
        let nearest = [0, 1, 2].map(|axis| wanted[axis].min(sizes[axis] - 1).max(0));
        let [column, line, plane] = nearest.map(|index| index as usize);
        let address = image.texels + (plane * image.size[1] as usize + line) * row + column * bytes;
        match (outside, nearest == wanted && row >= bytes) {
            (Outside::Trap, false) => Err(self.fault(
                FaultKind::Assertion,
                thread,
                "the access does not lie within the surface",
            )),
            (Outside::Zero, false) => Ok(None),
            _ if row < bytes => Ok(None),
            _ if !address.is_multiple_of(bytes) => Err(self.fault(
                FaultKind::Misaligned,
                thread,
                "the access is wider than the surface's rows allow",
            )),
            _ => Ok(Some(address..address + bytes)),
        }
    }
}

fn location(place: &Range<usize>) -> Location {
    Location::Host(place.start as *mut u8, true)
}

fn answer(image: &Image, query: Query, level: u32) -> u32 {
    match query {
        Query::Size(2) if !image.is_3d => 1,
        Query::Size(axis) => image.size[axis].checked_shr(level).unwrap_or(0).max(1),
        Query::Layers => {
            if image.is_3d {
                0
            } else {
                image.size[2]
            }
        }
        Query::Levels => image.levels,
        Query::IsNormalised => image.normalized_coordinates.into(),
    }
}

/// # Safety
/// The image's texels are valid.
unsafe fn fetch(image: &Image, request: &Request, operands: &[u64; 12]) -> [u32; 4] {
    let reals = |first: usize| [0, 1, 2].map(|axis| f32::from_bits(operands[first + axis] as u32));
    let (layer, at) = (operands[1] as u32, reals(2));
    // SAFETY: the caller's promise.
    unsafe {
        match *request {
            Request::Fetch { geometry, is_integer: true, .. } => {
                let [x, y, z, level] = [2, 3, 4, 5].map(|index| operands[index] as u32);
                image.at_indices([x, y, if geometry.axes == 3 { z } else { layer }], level)
            }
            Request::Fetch { geometry, level, .. } => {
                let detail = match level {
                    Level::Given => f32::from_bits(operands[5] as u32),
                    Level::FromSteps => image.detail(geometry, at, [reals(5), reals(8)]),
                };
                image.sample(&Lookup::new(image, geometry, at, layer), detail)
            }
            Request::Gather(geometry, channel) => {
                image.gather(&Lookup::new(image, geometry, at, layer), channel)
            }
            _ => [0; 4],
        }
    }
}
