//! Chooses and launches the kernels of layer and RMS normalisation.

use warpline::{Device, DeviceView, DeviceViewMut, Grid, Kernel, KernelParameters, Result, Stream};

use super::kernels::{File, Teams, busy_threads, lanes, largest_block};
use crate::AnyFloat;
use crate::float::Real;
use crate::strategy::{SHORT_LOOP_STEPS, Strategy, check_loop_steps};
use crate::team::EARLY_BYTES;

/// One of the two files, with its kernel for rows and the most threads in a block of that.
struct Pass {
    file: File<5>,
    kernel: &'static str,
    max_block: usize,
}

static FORWARD: Pass = Pass {
    file: File::new("norm.cu", include_str!("norm.cu")),
    kernel: "normalize",
    max_block: 1024,
};

static BACKWARD: Pass = Pass {
    file: File::new("norm_backward.cu", include_str!("norm_backward.cu")),
    kernel: "gradients",
    max_block: 512,
};

/// The elements that a thread holds where latency counts, or rows are short or read more than once.
const FEW: usize = 8;

/// The most rows whose terms one thread adds up, unless its device has short loops.
const MAX_TURNS: usize = 1024;

/// The most loop iterations that a thread spends on an element.
const STEPS_EACH: usize = 16;

/// Rows, and how they are normalised.
#[derive(Clone, Copy)]
pub(crate) struct Problem {
    pub rows: usize,
    /// Below 2^31.
    pub len: usize,
    pub epsilon: f64,
    /// Whether the mean is taken away, and there is a bias.
    pub centered: bool,
}

/// A variant of a pass, and the threads for it.
struct Plan {
    macros: [(&'static str, usize); 5],
    kernel: Kernel,
    teams: Teams,
    /// The loop iterations that a thread spends on a row.
    steps: usize,
}

impl Problem {
    /// Each thread holds `held` elements, unless a block of them is too little for a row.
    fn plan<T: AnyFloat>(
        self,
        device: &Device,
        pass: &Pass,
        [lanes, held]: [usize; 2],
    ) -> Result<Plan> {
        let (most, serial) = (largest_block(device, pass.max_block), Strategy::of(device).serial);
        let with = |held: usize, is_long: bool| {
            let macros = [
                ("CENTERED", self.centered.into()),
                ("LANES", lanes),
                ("HELD", held),
                ("LONG", is_long.into()),
                ("MAX_BLOCK", most),
            ];
            let kernel = pass.file.kernel::<T>(device, macros, pass.kernel)?;
            let teams = Teams::new(device, &kernel, self.len, [self.len.div_ceil(held), most]);
            let steps = STEPS_EACH * self.len.div_ceil(teams.size).max(held);
            check_loop_steps(device, "a row", steps).map(|()| Plan { macros, kernel, teams, steps })
        };
        if !serial && self.len <= held * most {
            let plan = with(held, false)?;
            if self.len <= held * plan.teams.size {
                return Ok(plan);
            }
        }
        with(FEW, true)
    }

    /// The last parameters of both kernels for rows.
    fn parameters<T: AnyFloat>(self, teams: Teams) -> impl KernelParameters {
        let [share, epsilon] = [1.0 / self.len as f64, self.epsilon].map(T::Widened::from_f64);
        (self.rows, self.len as u32, share, epsilon, teams.bits())
    }

    /// # Safety
    /// `x` and `y` have the rows, and the weight and bias have one. Only if `centered` is the bias read.
    pub unsafe fn forward<T: AnyFloat>(
        self,
        stream: &Stream,
        inputs: [DeviceView<'_, T>; 3],
        y: DeviceViewMut<'_, T>,
    ) -> Result<()> {
        if y.is_empty() {
            return Ok(());
        }
        let (device, [x, weight, bias]) = (stream.device(), inputs);
        let lanes = lanes(device, self.len, &[x, weight, bias, y.as_view()]);
        let many = if lanes == 1 { 2 * FEW } else { 4 * lanes };
        let is_small = self.len <= 8 * FEW || y.len() <= FEW * busy_threads(device);
        let fits = self.len <= FEW * largest_block(device, FORWARD.max_block);
        let held = if is_small && fits { FEW } else { many };
        let Plan { kernel, teams, .. } = self.plan::<T>(device, &FORWARD, [lanes, held])?;
        let [x, weight, bias] = inputs.map(|view| view.cast::<T::AsStored>());
        let tensors = (x?, weight?, bias?, y.into_cast::<T::AsStored>()?);
        // SAFETY: a row belongs to one team, and each of its packs, which are aligned, to one member.
        // The block is within the bound that the kernel's shared memory is made for. It waits for earlier kernels.
        unsafe {
            stream.launch(
                &kernel,
                teams.grid(self.rows).starting_early(),
                (tensors, self.parameters::<T>(teams)),
            )
        }
    }

    /// # Safety
    /// `x`, `dy` and `dx` have the rows, and the others have one. There is a `dbias` if `centered`.
    pub unsafe fn backward<T: AnyFloat>(
        self,
        stream: &Stream,
        inputs: [DeviceView<'_, T>; 3],
        [dx, dweight]: [DeviceViewMut<'_, T>; 2],
        dbias: Option<DeviceViewMut<'_, T>>,
    ) -> Result<()> {
        let (device, [x, weight, dy]) = (stream.device(), inputs);
        if dx.is_empty() {
            let zeros = |sums: DeviceViewMut<'_, T>| stream.fill(sums.into_cast::<u8>()?, 0);
            return zeros(dweight).and_then(|()| dbias.map_or(Ok(()), zeros));
        }
        let lanes = lanes(device, self.len, &[x, weight, dy, dx.as_view()]);
        // Only packs of 16-bit floats leave registers both to hold more and to load a row ahead.
        let short = if lanes == 8 { 8 } else { largest_block(device, BACKWARD.max_block) };
        let held = if size_of::<T>() == 8 || self.len <= short * FEW { FEW } else { 2 * FEW };
        let plan = self.plan::<T>(device, &BACKWARD, [lanes, held])?;
        let add_parts = BACKWARD.file.kernel::<T>(device, plan.macros, "add_parts")?;
        let (blocks, block) = self.blocks(device, &plan);
        let columns = self.len * (1 + usize::from(self.centered));
        let adders = Teams::new(device, &add_parts, 1, [blocks.div_ceil(8), 32]);
        check_loop_steps(device, "the sum over all rows", blocks.div_ceil(adders.size))?;
        let mut parts = stream.alloc::<T::Widened>(blocks * columns)?;

        let grid = Grid::blocks(blocks, block);
        let grid =
            if size_of::<T>() * x.len() <= EARLY_BYTES { grid.starting_early() } else { grid };
        let [x, weight, dy] = inputs.map(|view| view.cast::<T::AsStored>());
        let tensors = (x?, weight?, dy?, dx.into_cast::<T::AsStored>()?, &mut parts);
        let arguments = (tensors, self.parameters::<T>(plan.teams));
        // SAFETY: as in `forward`, and each block writes all of its own part.
        unsafe { stream.launch(&plan.kernel, grid, arguments) }?;
        let dbias = dbias.map(|it| it.into_cast::<T::AsStored>()).transpose()?;
        let sums = (&parts, dweight.into_cast::<T::AsStored>()?, dbias);
        let arguments = (sums, blocks, self.len as u32, adders.bits());
        // SAFETY: a team waits, reads its column of each part, and writes that element of the gradients.
        unsafe { stream.launch(&add_parts, adders.grid(columns).starting_early(), arguments) }
    }

    /// The blocks of the gradients' kernel, and their size. Each costs a part to write and read, so
    /// there are just enough to fill the device.
    fn blocks(self, device: &Device, plan: &Plan) -> (usize, usize) {
        let strategy = Strategy::of(device);
        if strategy.serial {
            // The same for any number of cores, and so are the sums.
            return (self.rows.div_ceil(8).min(64).max(self.rows.div_ceil(MAX_TURNS)), 1);
        }
        let Teams { size, block } = plan.teams;
        let turns = match strategy.short_loops {
            true => (SHORT_LOOP_STEPS / 2 / plan.steps).max(1),
            false => MAX_TURNS,
        };
        let (most, filling) = (self.rows.div_ceil(block / size), busy_threads(device) / block);
        (most.min(filling).max(most.div_ceil(turns)), block)
    }
}
