//! `cudaDeviceProp`, whose fields are a device's attributes.

use super::{Out, calls};
use crate::call;
use crate::machine::device;

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Int,
    Size,
    /// An `int` that CUDA 13 has dropped.
    Old,
}

use Field::{Int, Old, Size};

/// The fields from `sharedMemPerBlock` on, as runs of one type with the numbers of their attributes.
const FIELDS: [(Field, &[u32]); 29] = [
    (Size, &[8]),
    (Int, &[12, 10]),
    (Size, &[11]),
    (Int, &[1, 2, 3, 4, 5, 6, 7]),
    (Old, &[13]),
    (Size, &[9]),
    (Int, &[75, 76]),
    (Size, &[14, 51]),
    (Old, &[15]),
    (Int, &[16]),
    (Old, &[17]),
    (Int, &[18, 19]),
    (Old, &[20]),
    (Int, &[21, 77]),
    (Old, &[69]),
    (
        Int,
        &[
            22, 23, 73, 74, 70, 71, 72, 45, 46, 24, 25, 26, 47, 48, 49, 52, 42, 43, 27, 28, 29, 53,
            54,
        ],
    ),
    (Int, &[55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68]),
    (Size, &[30]),
    (Int, &[31, 32, 33, 34, 50, 35, 40, 41]),
    (Old, &[36]),
    (Int, &[37, 38, 108, 39, 78, 79, 80]),
    (Size, &[81]),
    (Int, &[82, 83, 84, 85, 86]),
    (Old, &[87]),
    (Int, &[88, 89, 90, 91, 95]),
    (Old, &[96]),
    (Size, &[97]),
    (Int, &[100, 101, 106, 109]),
    (Size, &[111]),
];
const LAST_FIELDS: [u32; 13] = [99, 112, 113, 114, 115, 116, 117, 118, 119, 121, 125, 120, 129];
const FIELDS_OF_13: [u32; 7] = [130, 131, 133, 134, 139, 140, 143];

calls!(
    #[also(cudaGetDeviceProperties_v2)]
    fn cudaGetDeviceProperties(properties: Out<u8>, device: i32) {
        let (device, is_12) = (device::checked(device)?, call::is_runtime_12());
        let mut bytes = Vec::from(device::NAME);
        bytes.resize(256, 0);
        bytes.extend(device::uuid(device));
        bytes.resize(288, 0);
        bytes.extend(device::memory_bytes().to_ne_bytes());
        let last = [(Int, &LAST_FIELDS[..]), (Int, if is_12 { &[] } else { &FIELDS_OF_13 })];
        for (field, attributes) in FIELDS.into_iter().chain(last).filter(|it| is_12 || it.0 != Old)
        {
            for &attribute in attributes {
                let value = device::attribute(attribute, device)?;
                if field == Size {
                    bytes.resize(bytes.len().next_multiple_of(8), 0);
                    bytes.extend((value as usize).to_ne_bytes());
                } else {
                    bytes.extend(value.to_ne_bytes());
                }
            }
        }
        bytes.resize(if is_12 { 1032 } else { 1008 }, 0);
        properties.set_all(bytes)
    }
);
