//! Serde for the parts of a summary that are written as text, such as `cuda:0` and `9.0`.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{DeviceId, PciAddress, Version};

macro_rules! as_text {
    ($($type:ty),*) => {$(
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )*};
}

as_text!(DeviceId, PciAddress, Version);
