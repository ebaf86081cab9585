//! How operations run on each kind of device. This is the one place that chooses: an operation asks
//! for the field that concerns it. A kind of device that is not named here gets the portable kernels.

use warpline::{CpuEngine, Device, DeviceId, DeviceKind, Language, Result, Version};

use crate::error::bail;

/// The iterations that a thread may plan for under [`Strategy::short_loops`]. The rest of the 65,535
/// is for the small loops around its main one.
pub(crate) const SHORT_LOOP_STEPS: usize = 60_000;

/// The choices for one device.
#[derive(Clone, Copy)]
pub(crate) struct Strategy {
    pub products: Products,
    pub convolutions: Convolutions,
    #[cfg_attr(not(feature = "fft"), allow(dead_code))]
    pub transforms: Transforms,
    /// If it runs our kernels for Hopper's tensor cores, the multiprocessors to plan for.
    pub tensor_cores: Option<usize>,
    /// The multiprocessors that other kernels plan for.
    pub processors: usize,
    pub rounding: Rounding,
    /// Whether each thread works alone, as barriers are slow on a CPU. Checked mode runs the kernels
    /// of a GPU instead, so that they are tested where there is none.
    pub serial: bool,
    /// A block may wait for blocks that started before it, so a prefix sum takes one pass.
    pub one_pass_prefix_sum: bool,
    /// As blocks may wait, and warps can vote, each pass of a radix sort is one kernel.
    pub one_sweep_sort: bool,
    /// The compiler heeds `__launch_bounds__`. Without that, a large block may need more registers
    /// than there are.
    pub launch_bounds: bool,
    /// Portable source is compiled to PTX, so it may have PTX of its own.
    pub inline_ptx: bool,
    /// How many adjacent bytes a thread should work on at once.
    pub vector_bytes: usize,
    /// Mesa's llvmpipe, as of 22.3, silently ends every loop of a thread after 65,535 iterations of
    /// them all. An operation splits its work to stay below that, or calls [`check_loop_steps`].
    pub short_loops: bool,
    /// Rusticl 22.3 crashes on the copy of a struct whose address is a byte pointer plus an offset.
    /// So a pack of elements is reached as one of an array of packs.
    pub indexed_packs: bool,
}

/// Who is asked first for a matrix product. The portable kernels stand behind each.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Products {
    Cublas,
    Clblast,
    /// A host task, on the host's vector units.
    Host,
    Portable,
}

/// Who computes a convolution.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Convolutions {
    /// cuDNN or the kernels for tensor cores, with the tiled kernels behind them.
    Cuda,
    /// The kernels that are written for the host's vector units.
    Host,
    /// The portable kernels, with tiles in shared memory.
    Tiled,
    /// The portable kernels that need no shared memory or barriers, which only slow a CPU down.
    Direct,
}

/// Who is asked first for a Fourier transform. The portable kernels stand behind each.
#[derive(Clone, Copy)]
pub(crate) enum Transforms {
    Cufft,
    /// A host task.
    Host,
    Portable,
}

/// The compiler options that make each operator round once and to the nearest.
#[derive(Clone, Copy)]
pub(crate) enum Rounding {
    CudaOptions,
    OpenClOptions,
    /// None are known, so the compiler's defaults hold.
    Defaults,
}

impl Strategy {
    pub fn of(device: &Device) -> Self {
        let is_cpu = device.summary().kind == DeviceKind::Cpu;
        let portable = Self {
            products: Products::Portable,
            convolutions: if is_cpu { Convolutions::Direct } else { Convolutions::Tiled },
            transforms: Transforms::Portable,
            tensor_cores: None,
            processors: device.summary().compute_units,
            rounding: Rounding::Defaults,
            serial: is_cpu && !device.is_checked(),
            one_pass_prefix_sum: false,
            one_sweep_sort: false,
            launch_bounds: false,
            inline_ptx: false,
            vector_bytes: 16,
            short_loops: false,
            indexed_packs: false,
        };
        let cuda = Self {
            products: Products::Cublas,
            convolutions: Convolutions::Cuda,
            rounding: Rounding::CudaOptions,
            serial: false,
            one_pass_prefix_sum: true,
            one_sweep_sort: true,
            launch_bounds: true,
            inline_ptx: true,
            ..portable
        };
        match device.id() {
            DeviceId::Cuda(_) => {
                let summary = device.summary();
                let is_hopper = summary.version >= Version::new(9, 0);
                let tensor_cores = is_hopper.then_some(summary.compute_units);
                Self { transforms: Transforms::Cufft, tensor_cores, ..cuda }
            }
            // Whoever asks for the PTX engine wants to test what an H100 would run.
            DeviceId::Cpu if interprets(device) => Self {
                products: Products::Portable,
                tensor_cores: Some(132),
                processors: 132,
                ..cuda
            },
            DeviceId::OpenCl(_) => {
                let summary = device.summary();
                let short_loops = is_cpu && summary.name.starts_with("llvmpipe");
                let is_mesa_22 =
                    summary.driver_version.as_ref().is_some_and(|it| it.starts_with("22.3."));
                Self {
                    // On a CPU, CLBlast's tiles take seconds to compile and run several times slower.
                    products: if is_cpu { Products::Portable } else { Products::Clblast },
                    rounding: Rounding::OpenClOptions,
                    serial: portable.serial && !short_loops,
                    short_loops,
                    indexed_packs: is_mesa_22,
                    ..portable
                }
            }
            DeviceId::Cpu => Self {
                products: Products::Host,
                convolutions: Convolutions::Host,
                transforms: Transforms::Host,
                rounding: Rounding::CudaOptions,
                launch_bounds: true,
                vector_bytes: 64,
                ..portable
            },
            _ => portable,
        }
    }
}

/// Whether a kernel's variant for packs or for a size is worth its compile, which for a CPU takes as
/// long as many passes over a small tensor.
pub(crate) fn variants_pay(device: &Device, elements: usize) -> bool {
    elements >= 1 << 17 || device.summary().kind != DeviceKind::Cpu || interprets(device)
}

/// Whether the device is the CPU, and runs the operations' kernels on its PTX engine.
pub(crate) fn interprets(device: &Device) -> bool {
    device.id() == DeviceId::Cpu
        // Checked mode chooses that engine unasked.
        && device.with_checks(false).and_then(|it| it.engine_for(Language::Portable)).is_ok_and(|it| it == CpuEngine::Ptx)
}

/// Refuses work that takes one thread more loop iterations than the device runs.
pub(crate) fn check_loop_steps(device: &Device, what: &str, steps: usize) -> Result<()> {
    if steps > SHORT_LOOP_STEPS && Strategy::of(device).short_loops {
        bail!(
            Unsupported,
            "{what} takes a thread {steps} loop iterations, but {device} allows \
             {SHORT_LOOP_STEPS}: use another device"
        );
    }
    Ok(())
}
