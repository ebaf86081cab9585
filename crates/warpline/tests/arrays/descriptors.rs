//! Which arrays and samplings are legal, and what the errors say.

use warpline::ArrayFormat::{F32, U8, U32};
use warpline::ErrorKind::{InvalidInput, Unsupported};
use warpline::{
    AddressMode, ArrayDescriptor, ArrayFlags, ArrayShape, Device, DeviceId, Filter, InfoKey,
    RawArrayDescriptor, Sampling, Surface, Texture,
};

use crate::common::{is_cuda, is_opencl, on_devices, refused};
use crate::support::*;

const NONE: ArrayFlags = ArrayFlags::NONE;
const LAYERED: ArrayFlags = ArrayFlags::LAYERED;
const CUBEMAP: ArrayFlags = ArrayFlags::CUBEMAP;

#[test]
fn each_legal_form_has_its_shape() {
    for (shape, _) in SHAPES {
        assert_eq!(describe(shape, U8, 2).shape().unwrap(), shape);
    }
}

#[test]
fn an_illegal_descriptor_names_the_rule_that_it_breaks() {
    let array = |dims, flags| ArrayDescriptor::new(dims, F32, 1, flags);
    for (descriptor, rule) in [
        (array([0, 4, 0], NONE), "width must be at least 1"),
        (array([4, 0, 4], NONE), "depth without a height"),
        (array([4, 4, 0], LAYERED), "needs a depth"),
        (array([4, 5, 6], CUBEMAP), "square"),
        (array([4, 4, 12], CUBEMAP), "depth is 6"),
        (array([4, 4, 8], CUBEMAP | LAYERED), "multiple of 6"),
        (array([4, 4, 4], ArrayFlags::GATHER), "plain 2-D"),
        (array([4, 4, 4], ArrayFlags::GATHER | LAYERED), "plain 2-D"),
        (array([4, 4, 0], ArrayFlags::NORMALIZED_READS), "8- and 16-bit"),
        (array([7, 4, 0], NONE).with_levels(4), "from 1 to 3"),
        (array([2, 2, 64], LAYERED).with_levels(3), "from 1 to 2"),
        (array([7, 4, 0], NONE).with_levels(0), "from 1 to 3"),
        (array([usize::MAX; 3], NONE), "more bytes"),
        (ArrayDescriptor::new([4, 0, 0], U8, 3, NONE), "1, 2 or 4"),
        (ArrayDescriptor::new([4, 0, 0], F32, usize::MAX, NONE), "1, 2 or 4"),
    ] {
        refused(descriptor.shape(), InvalidInput, &[rule]);
    }
}

#[test]
fn setters_and_the_raw_form_agree_with_the_cuda_header() {
    let mut descriptor = ArrayDescriptor::from_dims_format([1, 2, 3], U8);
    assert_eq!((descriptor.channels(), descriptor.flags(), descriptor.levels()), (1, NONE, 1));
    descriptor.set_width(8);
    descriptor.set_height(8);
    descriptor.set_depth(6);
    descriptor.set_format(F32);
    descriptor.set_channels(2);
    descriptor.set_flags(CUBEMAP | ArrayFlags::SURFACE);
    let raw = RawArrayDescriptor { dims: [8, 8, 6], format: 0x20, channels: 2, flags: 0x06 };
    assert_eq!((descriptor.to_raw(), ArrayDescriptor::from_raw(raw).unwrap()), (raw, descriptor));
    refused(
        ArrayDescriptor::from_raw(RawArrayDescriptor { format: 0xb0, ..raw }),
        Unsupported,
        &["0xb0"],
    );
    refused(
        ArrayDescriptor::from_raw(RawArrayDescriptor { flags: 0x41, ..raw }),
        Unsupported,
        &["0x40"],
    );
}

#[test]
fn each_family_has_its_own_limit() {
    on_devices(
        "CUDA or the CPU",
        |device| !is_opencl(device),
        |device| {
            let stream = device.new_stream()?;
            let (surface, gather) = (ArrayFlags::SURFACE, ArrayFlags::GATHER);
            macro_rules! limits {
            ($($key:ident: $dims:expr, $axis:literal, $flags:expr, $levels:literal, $family:literal;)*) => {
                [$((InfoKey::$key, $dims, $axis, $flags, $levels, $family)),*]
            };
        }
            for (key, mut dims, axis, flags, levels, family) in limits! {
                CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_WIDTH: [1, 0, 0], 0, NONE, 1, "1-D arrays";
                CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_HEIGHT: [1, 1, 0], 1, NONE, 1, "2-D arrays";
                CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_WIDTH: [1, 1, 1], 0, NONE, 1, "3-D arrays";
                CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_DEPTH_ALTERNATE: [1, 1, 1], 2, NONE, 1, "alternate";
                CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LAYERED_LAYERS: [1, 0, 1], 2, LAYERED, 1, "layered 1-D";
                CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_WIDTH: [1, 1, 1], 0, LAYERED, 1, "layered 2-D";
                CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_GATHER_WIDTH: [1, 1, 0], 0, gather, 1, "gather";
                CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_MIPMAPPED_WIDTH: [1, 1, 0], 0, NONE, 2, "mipmaps";
                CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE1D_WIDTH: [1, 0, 0], 0, surface, 1, "surfaces";
            } {
                dims[axis] = device.info(key)?.to_usize()?;
                let most = dims[axis].to_string();
                stream.alloc_array(ArrayDescriptor::new(dims, U8, 1, flags).with_levels(levels))?;
                dims[axis] += 1;
                let past = ArrayDescriptor::new(dims, U8, 1, flags).with_levels(levels);
                refused(stream.alloc_array(past), Unsupported, &[family, &most]);
            }
            stream.synchronize()
        },
    );
}

#[test]
fn the_cpu_has_the_limits_of_an_h100() {
    let is_hopper = |device: &Device| is_cuda(device) && device.summary().version.major() == 9;
    on_devices("a Hopper GPU", is_hopper, |device| {
        let is_limit =
            |key: &InfoKey| ["TEXTURE", "SURFACE"].iter().any(|it| format!("{key:?}").contains(it));
        let answers = |device: DeviceId| -> Vec<_> {
            let keys =
                InfoKey::all().filter(is_limit).filter(|key| DeviceId::Cpu.info(*key).is_ok());
            keys.map(|key| format!("{key:?} {}", device.info(key).unwrap())).collect()
        };
        let (ours, theirs) = (answers(DeviceId::Cpu), answers(device.id()));
        assert!(ours.len() > 40);
        assert_eq!(theirs.iter().filter(|it| !ours.contains(it)).collect::<Vec<_>>(), [""; 0]);
        Ok(())
    });
}

#[test]
fn opencl_says_beforehand_what_it_lacks() {
    on_devices(
        "OpenCL with images",
        |it| is_opencl(it) && it.summary().features.images,
        |device| {
            let plane = describe(ArrayShape::D2, U8, 4);
            let mut wide = plane;
            wide.set_width(device.info(InfoKey::CL_DEVICE_IMAGE2D_MAX_WIDTH)?.to_usize()? + 1);
            for (descriptor, word) in [
                (describe(ArrayShape::Cubemap, U8, 4), "cubemaps"),
                (with_flag(plane, ArrayFlags::GATHER), "gather"),
                (plane.with_levels(2), "mipmaps"),
                (wide, "for 2-D images"),
            ] {
                refused(device.check_array(&descriptor), Unsupported, &[word]);
            }
            let mut mixed = Sampling::default();
            mixed.address_modes[1] = AddressMode::Border;
            refused(device.check_texture(&plane, &mixed), Unsupported, &["one address mode"]);
            let floats = Sampling::default().with_normalized_reads(true);
            refused(device.check_texture(&plane, &floats), Unsupported, &["NORMALIZED_READS"]);
            Ok(())
        },
    );
}

#[test]
fn a_sampling_that_a_driver_would_change_is_refused() {
    on_devices_with_images(|device| {
        let (stream, plain) = (device.new_stream()?, Sampling::default());
        let mut array = stream.alloc_array(describe(ArrayShape::D2, U32, 4))?;
        for (sampling, rule) in [
            (plain.with_filter(Filter::Linear), "needs floats"),
            (plain.with_normalized_reads(true), "8- and 16-bit"),
            (plain.with_address_mode(AddressMode::Wrap), "`Wrap` needs normalised"),
            (plain.with_address_mode(AddressMode::Mirror), "`Mirror` needs normalised"),
        ] {
            refused(Texture::new(&array, sampling), InvalidInput, &[rule]);
        }
        if !is_opencl(device) {
            let mipmap = array.descriptor().with_levels(2);
            refused(device.check_texture(&mipmap, &plain), InvalidInput, &["mipmap needs"]);
        }
        refused(Surface::new(&mut array, 0), InvalidInput, &["ArrayFlags::SURFACE"]);
        refused(Surface::new(&mut picture(&stream, 2, 2)?, 1), InvalidInput, &["no level 1"]);
        Ok(())
    });
}

#[test]
fn a_texture_over_memory_checks_its_type_length_and_alignment() {
    on_devices_with_images(|device| {
        let (buffer, plain) = (device.new_stream()?.zeros::<f32>(1024)?, Sampling::default());
        let line = |memory, sampling| Texture::from_memory(memory, F32, 4, sampling);
        refused(line(buffer.slice(4..)?, plain), InvalidInput, &["starts at a multiple"]);
        refused(line(buffer.slice(..6)?, plain), InvalidInput, &["whole number"]);
        refused(line(buffer.slice(..0)?, plain), InvalidInput, &["at least one texel"]);
        refused(
            line(buffer.as_view(), plain.with_filter(Filter::Linear)),
            InvalidInput,
            &["no filter"],
        );
        refused(Texture::from_memory(&buffer, U32, 4, plain), InvalidInput, &["`f32`"]);
        refused(Texture::from_memory(&buffer, F32, 0, plain), InvalidInput, &["1, 2 or 4"]);
        let plane =
            |pitch, shape| Texture::from_pitched(&buffer, pitch, describe(shape, F32, 4), plain);
        refused(plane(48, ArrayShape::D2), InvalidInput, &["rows of 52"]);
        refused(plane(256, ArrayShape::D2), InvalidInput, &["fewer than 6 rows"]);
        refused(plane(64, ArrayShape::D3), InvalidInput, &["is 2-D"]);
        if !is_opencl(device) {
            refused(plane(52, ArrayShape::D2), InvalidInput, &["208 bytes apart"]);
        }
        Ok(())
    });
}
