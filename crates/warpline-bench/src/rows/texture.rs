//! Bilinear fetches from a 2-D texture.

use std::ffi::{CString, c_void};

use cudarc::driver::sys as driver;
use warpline::{ArrayDescriptor, ArrayFormat, Device, Filter, Grid, Sampling, Source, Texture};
use warpline_bench::{Report, Result, Target, interleave, seconds};

use crate::bare_cuda::{Bare, made};

const SOURCE: &str = include_str!("texture.cu");
const SIDE: usize = 4096;
const TILE: usize = 16;
const LAUNCHES: usize = 20;
const ROUNDS: usize = 101;

/// A clamped, linearly filtered texture of these floats, made by the driver's own functions.
fn bare_texture(texels: &[f32]) -> Result<u64> {
    let row = SIDE * size_of::<f32>();
    // SAFETY: the context is current, and the copy stays within the texels and the array. The
    // descriptions are plain C structs, and are read only once their enums are set.
    unsafe {
        let description = driver::CUDA_ARRAY_DESCRIPTOR {
            Width: SIDE,
            Height: SIDE,
            Format: driver::CUarray_format::CU_AD_FORMAT_FLOAT,
            NumChannels: 1,
        };
        let array = made(|out| Ok(driver::cuArrayCreate_v2(out, &description).result()?))?;
        let mut copy = std::mem::MaybeUninit::<driver::CUDA_MEMCPY2D>::zeroed();
        let fields = copy.as_mut_ptr();
        (*fields).srcMemoryType = driver::CUmemorytype::CU_MEMORYTYPE_HOST;
        (*fields).dstMemoryType = driver::CUmemorytype::CU_MEMORYTYPE_ARRAY;
        ((*fields).srcHost, (*fields).dstArray) = (texels.as_ptr().cast(), array);
        ((*fields).srcPitch, (*fields).WidthInBytes, (*fields).Height) = (row, row, SIDE);
        driver::cuMemcpy2D_v2(fields).result()?;
        driver::cuCtxSynchronize().result()?;

        let mut resource: driver::CUDA_RESOURCE_DESC = std::mem::zeroed();
        resource.res.array.hArray = array;
        let mut sampling: driver::CUDA_TEXTURE_DESC = std::mem::zeroed();
        sampling.addressMode = [driver::CUaddress_mode::CU_TR_ADDRESS_MODE_CLAMP; 3];
        sampling.filterMode = driver::CUfilter_mode::CU_TR_FILTER_MODE_LINEAR;
        let view = std::ptr::null();
        made(|out| Ok(driver::cuTexObjectCreate(out, &resource, &sampling, view).result()?))
    }
}

pub fn run(device: &Device, report: &mut Report) -> Result<()> {
    let texels: Vec<f32> = (0..SIDE * SIDE).map(|index| (index % 251) as f32).collect();
    let (stream, rotate) =
        (device.new_stream()?, device.compile(Source::cuda(SOURCE))?.kernel("rotate")?);
    let mut array =
        stream.alloc_array(ArrayDescriptor::from_dims_format([SIDE, SIDE, 0], ArrayFormat::F32))?;
    stream.upload_array(&texels, &mut array)?;
    let texture = Texture::new(&array, Sampling::default().with_filter(Filter::Linear))?;
    let mut out = stream.zeros::<f32>(texels.len())?;

    let bare = Bare::open(device)?;
    let (cuda, theirs, object) = (bare.cuda, bare.stream()?, bare_texture(&texels)?);
    let image = CString::new(cudarc::nvrtc::compile_ptx(SOURCE)?.to_src())?;
    // SAFETY: the context is current, and the image is PTX.
    let function = unsafe {
        let module = made(|out| cuda.cuModuleLoadData(out, image.as_ptr()))?;
        made(|out| cuda.cuModuleGetFunction(out, module, c"rotate".as_ptr()))?
    };
    let their_out = bare.alloc(size_of_val(&*texels))?;
    let parameters: [*const c_void; 2] =
        [(&raw const object).cast(), (&raw const their_out).cast()];

    let rows = [
        ("bilinear texture fetch, 4096 × 4096", SIDE / TILE, Target::Within(1.02)),
        ("launch with a texture, one block", 1, Target::None),
    ];
    for (name, blocks, target) in rows {
        let mut our_launches = || {
            for _ in 0..LAUNCHES {
                let grid = Grid::blocks((blocks, blocks), (TILE, TILE));
                // SAFETY: each thread writes its own element, and the grid is no larger than `out`.
                unsafe { stream.launch(&rotate, grid, (&texture, &mut out)) }?;
            }
            Ok(stream.synchronize()?)
        };
        let their_launches = || {
            let (n, tile, list) = (blocks as u32, TILE as u32, parameters.as_ptr());
            for _ in 0..LAUNCHES {
                // SAFETY: the same launch.
                unsafe {
                    cuda.cuLaunchKernel(function, n, n, 1, tile, tile, 1, 0, theirs.handle, list, 0)
                }?;
            }
            theirs.synchronize()
        };
        let each = |time: f64| time / LAUNCHES as f64;
        let [ours, peer] = interleave(
            ROUNDS,
            [&mut || seconds(&mut our_launches).map(each), &mut || {
                seconds(their_launches).map(each)
            }],
        )?;
        report.add(name, &ours, ("bare driver", &peer), target);
    }

    let mut expected = texels;
    let (to, bytes) = (expected.as_mut_ptr().cast(), size_of_val(&*expected));
    // SAFETY: both sides have `bytes` bytes, and the copy is waited for.
    unsafe { cuda.cuMemcpyDtoHAsync_v2(to, their_out, bytes, theirs.handle) }?;
    theirs.synchronize()?;
    if stream.download(&out)? != expected {
        return Err("the two textures gave different results".into());
    }
    Ok(())
}
