//! `warpline devices`.

use std::collections::BTreeMap;

use serde::Serialize;
use warpline::{Device, DeviceInfo, DeviceSummary, InfoKey};

use crate::failure::Result;
use crate::print::{self, note, out};

#[derive(Serialize)]
struct Described {
    #[serde(flatten)]
    summary: DeviceSummary,
    info: BTreeMap<String, DeviceInfo>,
}

pub fn devices(json: bool) -> Result<()> {
    let devices = Device::list();
    if json {
        return print::json(&devices.into_iter().map(describe).collect::<Vec<_>>());
    }
    let heading = ["ID", "KIND", "VERSION", "UNITS", "MEMORY", "NAME"].map(str::to_owned);
    let rows = devices.into_iter().map(|device| {
        [
            device.id.to_string(),
            format!("{:?}", device.kind).to_lowercase(),
            device.version.to_string(),
            device.compute_units.to_string(),
            print::size(device.memory_bytes),
            device.name,
        ]
    });
    for [id, kind, version, units, memory, name] in [heading].into_iter().chain(rows) {
        out!("{id:<10}{kind:<7}{version:<9}{units:>5}  {memory:>10}  {name}")?;
    }
    for reason in Device::unavailable() {
        let reason = reason.to_string();
        note!("{} (`warpline doctor` says more)", reason.lines().next().unwrap_or_default());
    }
    Ok(())
}

fn describe(summary: DeviceSummary) -> Described {
    let answer = |key: InfoKey| Some((key.to_string(), summary.id.info(key).ok()?));
    Described { info: InfoKey::all().filter_map(answer).collect(), summary }
}
