//! Files of kernels that are compiled anew for each set of values of their macros.

use smallvec::SmallVec;
use warpline::{Device, Kernel, Module, Result};

use crate::cache::{Cache, Target, check_float};
use crate::number::{AnyFloat, Type};
use crate::team;

/// A macro's name and its value.
pub(crate) type Define = (&'static str, usize);

type Variant = (Target, Type, SmallVec<[Define; 8]>);

/// Portable source with the headers of [`team::source_for`], `axes.h`, `activation.h`, and some
/// of its own.
pub(crate) struct Variants {
    name: &'static str,
    text: &'static str,
    /// Their names and texts.
    headers: &'static [(&'static str, &'static str)],
    modules: Cache<Variant, Module>,
    kernels: Cache<(Variant, &'static str), Kernel>,
}

impl Variants {
    pub const fn new(
        name: &'static str,
        text: &'static str,
        headers: &'static [(&'static str, &'static str)],
    ) -> Self {
        Self { name, text, headers, modules: Cache::new(), kernels: Cache::new() }
    }

    pub fn kernel<T: AnyFloat>(
        &self,
        device: &Device,
        name: &'static str,
        defines: &[Define],
    ) -> Result<Kernel> {
        let key = ((Target::of(device), T::TYPE, defines.into()), name);
        let compile = || {
            check_float::<T>(device)?;
            let source = team::source_for::<T>(device, self.name, self.text)
                .with_header("axes.h", include_str!("axes.h"))
                .with_header("activation.h", include_str!("nn/common/activation.h"));
            let source = self.headers.iter().fold(source, |all, it| all.with_header(it.0, it.1));
            let source = defines.iter().fold(source, |all, it| all.with_define(it.0, it.1));
            device.compile(source)
        };
        self.kernels.get(&key, || self.modules.get(&key.0, compile)?.kernel(name))
    }
}
