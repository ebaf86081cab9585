//! Measures all-reduce against bare NCCL, on the same stream and memory. Start one process for each
//! rank with a launcher, such as `mpirun -n 2`. `docs/performance.md` has the method.

use std::ffi::c_void;
use std::time::Duration;

use libloading::Library;
use warpline::nccl::{Communicator, Options, Reduction, World};
use warpline::{RawStream, Stream};
use warpline_bench::{Report, Result, Target, interleave, seconds};

type Handle = *mut c_void;

const FLOAT: i32 = 7;
const SUM: i32 = 0;

/// The name of a row, its elements, and the calls in each sample.
const ROWS: [(&str, usize, usize); 3] =
    [("4 KiB", 1 << 10, 8), ("1 MiB", 1 << 18, 2), ("64 MiB", 1 << 24, 3)];

#[repr(C)]
struct Id([u8; 128]);

/// A communicator of NCCL's own, through plain function pointers. It lives until the process ends.
struct Bare {
    all_reduce: unsafe extern "C" fn(u64, u64, usize, i32, i32, Handle, Handle) -> i32,
    synchronize: unsafe extern "C" fn(Handle) -> i32,
    communicator: Handle,
    stream: Handle,
}

fn check(status: i32) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(format!("a bare call failed with {status}").into()) }
}

/// The function of a library that warpline has found.
///
/// # Safety
/// `F` is its type.
unsafe fn function<F: Copy>(library: &str, name: &str) -> Result<F> {
    let found = warpline::libraries().into_iter().find(|found| found.name() == library);
    // SAFETY: the caller's promise. warpline keeps the library loaded.
    Ok(unsafe { *Library::new(found.ok_or(library)?.path()?)?.get(name)? })
}

impl Bare {
    fn new(ranks: &Communicator, stream: &Stream) -> Result<Self> {
        type Start = unsafe extern "C" fn(*mut Handle, i32, Id, i32) -> i32;
        let (mut id, mut communicator) = (Id([0; 128]), std::ptr::null_mut());
        // SAFETY: the types are the headers'. The device's context is current on this thread.
        unsafe {
            if ranks.rank() == 0 {
                check(function::<unsafe extern "C" fn(*mut Id) -> i32>(
                    "NCCL",
                    "ncclGetUniqueId",
                )?(&mut id))?;
            }
            let mut shared = stream.upload(&[id.0])?;
            ranks.broadcast_in_place(stream, &mut shared, 0)?;
            let (id, start) =
                (Id(stream.download(&shared)?[0]), function::<Start>("NCCL", "ncclCommInitRank")?);
            check(start(&mut communicator, ranks.size() as i32, id, ranks.rank() as i32))?;
            let RawStream::Cuda(stream) = stream.submit_raw((), |raw, ()| raw)? else {
                return Err("not a CUDA stream".into());
            };
            let all_reduce = function("NCCL", "ncclAllReduce")?;
            let synchronize = function("CUDA driver", "cuStreamSynchronize")?;
            Ok(Self { all_reduce, synchronize, communicator, stream })
        }
    }
}

fn main() -> Result<()> {
    let rounds = std::env::args().nth(1).map_or(Ok(21), |rounds| rounds.parse());
    let rounds = rounds.ok().filter(|&rounds| rounds > 0).ok_or("usage: nccl [ROUNDS]")?;
    let world = World::from_env()?;
    let (device, options) = (world.device()?, Options::new().with_timeout(Duration::from_secs(30)));
    let (ranks, stream) = (Communicator::new(&device, &world, &options)?, device.new_stream()?);
    // Two communicators of NCCL's own differ too, in their threads and sockets.
    let (bare, twin) = (Bare::new(&ranks, &stream)?, Bare::new(&ranks, &stream)?);
    let mut report = Report::default();
    if world.rank() == 0 {
        report.begin(format_args!("{device}, {} rank(s)", world.size()));
    }
    for (name, len, calls) in ROWS {
        let (mut from, mut to) = (stream.alloc::<f32>(len)?, stream.zeros::<f32>(len)?);
        stream.fill(&mut from, 1.0)?;
        let addresses = (from.as_ptr()?.address(), to.as_ptr()?.address());
        // A single rank only copies, so a sample needs more calls.
        let calls = if world.size() == 1 { 32 * calls } else { calls };
        let mut ours = || {
            for _ in 0..calls {
                ranks.all_reduce(&stream, &from, &mut to, Reduction::Sum)?;
            }
            Ok(stream.synchronize()?)
        };
        ours()?;
        // SAFETY: both buffers have `len` floats, and the stream is idle before and after.
        let theirs = |bare: &Bare| unsafe {
            let (Bare { communicator, stream, .. }, (from, to)) = (bare, addresses);
            for _ in 0..calls {
                check((bare.all_reduce)(from, to, len, FLOAT, SUM, *communicator, *stream))?;
            }
            check((bare.synchronize)(*stream))
        };
        let each = |time: f64| time / calls as f64;
        let [ours, theirs, twin] = interleave(
            rounds,
            [
                &mut || seconds(&mut ours).map(each),
                &mut || seconds(|| theirs(&bare)).map(each),
                &mut || seconds(|| theirs(&twin)).map(each),
            ],
        )?;
        if stream.download(&to)?.iter().any(|&sum| sum != world.size() as f32) {
            return Err("the sums are wrong".into());
        }
        if world.rank() == 0 {
            let work = format!("all-reduce of {name}");
            report.add(&work, &ours, ("`ncclAllReduce`", &theirs), Target::Within(1.02));
            report.add(&work, &ours, ("the same on a second communicator", &twin), Target::None);
        }
    }
    Ok(ranks.close()?)
}
