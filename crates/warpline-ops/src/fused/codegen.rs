//! Compiles a template around a closure.

use warpline::{Device, InfoKey, Kernel, Result, Source};

use super::addressing::Addressing;
use super::header::header;
use super::trace::Program;
use crate::cache::{Cache, Target, check_float};
use crate::number::Type;
use crate::strategy::{Rounding, Strategy};
use crate::team;

/// A file with one kernel, whose first parameters are a closure's.
pub(super) struct Template {
    name: &'static str,
    text: &'static str,
    defines: &'static [(&'static str, usize)],
    kernels: Cache<(Target, &'static [&'static str], Program, Addressing), Kernel>,
}

impl Template {
    /// `name` is that of the kernel and of its file.
    pub const fn new(
        name: &'static str,
        text: &'static str,
        defines: &'static [(&'static str, usize)],
    ) -> Self {
        Self { name, text, defines, kernels: Cache::new() }
    }

    /// The kernel, with the macros of `variant` defined.
    pub fn kernel(
        &self,
        device: &Device,
        variant: &'static [&'static str],
        of: &Program,
        addressing: &Addressing,
    ) -> Result<Kernel> {
        self.kernels.get(&(Target::of(device), variant, of.clone(), addressing.clone()), || {
            let mut types = of
                .nodes
                .iter()
                .map(|node| node.result)
                .chain(addressing.operands.iter().map(|it| it.0));
            if types.any(|it| matches!(it, Type::F64 | Type::C64)) {
                check_float::<f64>(device)?;
            }
            let source = team::source(device, &format!("{}.cu", self.name), self.text)
                .with_header("operations.h", include_str!("operations.h"))
                .with_header("elements.h", include_str!("elements.h"))
                .with_header("axes.h", include_str!("../axes.h"))
                .with_header("values.h", include_str!("values.h"))
                .with_header("prefix_sum.h", include_str!("prefix_sum.h"))
                .with_header("closure.h", header(of, addressing)?)
                .with_define("WIDE", u8::from(addressing.is_wide))
                .with_define("INDEXED_PACKS", u8::from(Strategy::of(device).indexed_packs))
                // Macros for all types compare needlessly for some, and PoCL prints its warnings.
                .with_option("-w");
            let define = |source: Source, &(name, value)| source.with_define(name, value);
            let source = self.defines.iter().fold(source, define);
            let source = variant.iter().fold(source, |source, &name| source.with_define(name, 1));
            device.compile(rounding_as_rust(device, source))?.kernel(self.name)
        })
    }
}

/// Has each operator round once and to the nearest, as far as the device can.
fn rounding_as_rust(device: &Device, source: Source) -> Source {
    match Strategy::of(device).rounding {
        Rounding::OpenClOptions if divides_exactly(device) => {
            source.with_option("-cl-fp32-correctly-rounded-divide-sqrt")
        }
        Rounding::OpenClOptions | Rounding::Defaults => source,
        Rounding::CudaOptions => source.with_option("--fmad=false"),
    }
}

fn divides_exactly(device: &Device) -> bool {
    let abilities = device.info(InfoKey::CL_DEVICE_SINGLE_FP_CONFIG).and_then(|it| it.to_names());
    abilities.is_ok_and(|names| names.iter().any(|it| it == "CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT"))
}
