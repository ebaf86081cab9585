//! OpenCL C's vector types, with the size and alignment that kernels give them.
//!
//! A plain array such as `[f32; 4]` also fits `float4`. These types are for what an array cannot
//! do: three lanes, which take the room of four, and the right place inside a struct.
//!
//! ```
//! use warpline::opencl::vector::Float3;
//!
//! let mut position = Float3::new([1.0, 2.0, 3.0]);
//! position[2] += 1.0;
//! assert_eq!(*position, [1.0, 2.0, 4.0]);
//! assert_eq!((size_of::<Float3>(), align_of::<Float3>()), (16, 16));
//! ```

use std::fmt;
use std::ops::{Deref, DerefMut};

use crate::{Arguments, Element, KernelParameters, Scalar};

macro_rules! vectors {
    ($lane:ty, $zero:expr, $c:literal: $($name:ident $lanes:literal $align:literal),*) => {$(
        #[doc = concat!("OpenCL C's `", $c, $lanes, "`. It dereferences to its lanes.")]
        #[derive(Clone, Copy)]
        #[repr(C, align($align))]
        pub struct $name {
            lanes: [$lane; $lanes],
            unused: [$lane; ($lanes == 3) as usize],
        }

        impl $name {
            /// The vector with these lanes.
            pub const fn new(lanes: [$lane; $lanes]) -> Self {
                Self { lanes, unused: [$zero; ($lanes == 3) as usize] }
            }
        }

        // SAFETY: it holds only numbers, and they fill its alignment exactly.
        unsafe impl Element for $name {
            const SCALAR: Option<Scalar> = {
                assert!(size_of::<[$lane; $lanes + ($lanes == 3) as usize]>() == $align);
                <$lane>::SCALAR
            };
        }

        impl KernelParameters for $name {
            #[inline]
            fn add_to<'a>(self, arguments: &mut Arguments<'a>)
            where
                Self: 'a,
            {
                arguments.push_value(self);
            }
        }

        impl Deref for $name {
            type Target = [$lane; $lanes];

            fn deref(&self) -> &Self::Target {
                &self.lanes
            }
        }

        impl DerefMut for $name {
            fn deref_mut(&mut self) -> &mut Self::Target {
                &mut self.lanes
            }
        }

        impl From<[$lane; $lanes]> for $name {
            fn from(lanes: [$lane; $lanes]) -> Self {
                Self::new(lanes)
            }
        }

        impl From<$name> for [$lane; $lanes] {
            fn from(vector: $name) -> Self {
                vector.lanes
            }
        }

        impl Default for $name {
            fn default() -> Self {
                Self::new([$zero; $lanes])
            }
        }

        // A kernel may leave anything in the unused lane.
        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.lanes == other.lanes
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.lanes.fmt(f)
            }
        }
    )*};
}

vectors!(i8, 0, "char":
    Char2 2 2, Char3 3 4, Char4 4 4, Char8 8 8, Char16 16 16);
vectors!(u8, 0, "uchar":
    Uchar2 2 2, Uchar3 3 4, Uchar4 4 4, Uchar8 8 8, Uchar16 16 16);
vectors!(i16, 0, "short":
    Short2 2 4, Short3 3 8, Short4 4 8, Short8 8 16, Short16 16 32);
vectors!(u16, 0, "ushort":
    Ushort2 2 4, Ushort3 3 8, Ushort4 4 8, Ushort8 8 16, Ushort16 16 32);
vectors!(i32, 0, "int":
    Int2 2 8, Int3 3 16, Int4 4 16, Int8 8 32, Int16 16 64);
vectors!(u32, 0, "uint":
    Uint2 2 8, Uint3 3 16, Uint4 4 16, Uint8 8 32, Uint16 16 64);
vectors!(i64, 0, "long":
    Long2 2 16, Long3 3 32, Long4 4 32, Long8 8 64, Long16 16 128);
vectors!(u64, 0, "ulong":
    Ulong2 2 16, Ulong3 3 32, Ulong4 4 32, Ulong8 8 64, Ulong16 16 128);
vectors!(f32, 0.0, "float":
    Float2 2 8, Float3 3 16, Float4 4 16, Float8 8 32, Float16 16 64);
vectors!(f64, 0.0, "double":
    Double2 2 16, Double3 3 32, Double4 4 32, Double8 8 64, Double16 16 128);
#[cfg(feature = "half")]
vectors!(half::f16, half::f16::ZERO, "half":
    Half2 2 4, Half3 3 8, Half4 4 8, Half8 8 16, Half16 16 32);
