//! Random programs over several streams and threads, against a sequential model.
//!
//! Threads take turns on a buffer through its mutex, which fixes the order of submission. Only
//! the runtime keeps the device in that order.

use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;

use warpline::{Device, DeviceBuffer, Graph, Result, Stream};

use crate::common::*;
use crate::support::*;

const LEN: usize = 96;
const BUFFERS: usize = 6;

/// A buffer and what it must hold.
struct Tracked {
    buffer: DeviceBuffer<u32>,
    model: Vec<u32>,
    /// Tells a graph whether its buffer is still the one in this place.
    generation: u64,
}

#[derive(Clone, Debug)]
enum Step {
    Fill {
        to: Range<usize>,
        value: u32,
    },
    Upload {
        to: Range<usize>,
        first: u32,
    },
    Copy {
        from: Range<usize>,
        to: Range<usize>,
    },
    Mix {
        from: Range<usize>,
        to: Range<usize>,
        salt: u32,
    },
    /// Through a temporary that is dropped at once.
    Bounce {
        from: Range<usize>,
        to: Range<usize>,
        pinned: bool,
    },
}

impl Step {
    fn random(random: &mut Random) -> Self {
        let len = [0, 1, 7, 32, LEN][random.below(5)];
        let [from, to] =
            [(); 2].map(|()| random.below(LEN - len + 1)).map(|start| start..start + len);
        let value = random.next() as u32;
        match random.below(8) {
            0 => Self::Fill { to, value },
            1 => Self::Upload { to, first: value / 2 },
            2 => Self::Copy { from, to },
            3 | 4 => Self::Bounce { from, to, pinned: value.is_multiple_of(2) },
            _ => Self::Mix { from, to, salt: value },
        }
    }

    fn submit(
        &self,
        stream: &Stream,
        source: &DeviceBuffer<u32>,
        target: &mut DeviceBuffer<u32>,
    ) -> Result<()> {
        match self.clone() {
            Self::Fill { to, value } => stream.fill(target.slice_mut(to)?, value),
            Self::Upload { to, first } => stream
                .upload_into(&(first..).take(to.len()).collect::<Vec<_>>(), target.slice_mut(to)?),
            Self::Copy { from, to } => stream.copy(source.slice(from)?, target.slice_mut(to)?),
            Self::Mix { from, to, salt } => {
                mix_in(stream, source.slice(from)?, target.slice_mut(to)?, salt)
            }
            Self::Bounce { from, to, pinned } => {
                let mut bounce = |temporary: &mut DeviceBuffer<u32>| {
                    stream.copy(source.slice(from.clone())?, &mut *temporary)?;
                    stream.copy(&*temporary, target.slice_mut(to.clone())?)
                };
                match pinned {
                    true => bounce(&mut *stream.device().alloc_pinned(from.len())?),
                    false => bounce(&mut stream.alloc(from.len())?),
                }
            }
        }
    }

    fn apply(&self, source: &[u32], target: &mut [u32]) {
        match self.clone() {
            Self::Fill { to, value } => target[to].fill(value),
            Self::Upload { to, first } => {
                target[to].iter_mut().zip(first..).for_each(|(to, value)| *to = value)
            }
            Self::Copy { from, to } | Self::Bounce { from, to, .. } => {
                target[to].copy_from_slice(&source[from])
            }
            Self::Mix { from, to, salt } => {
                target[to]
                    .iter_mut()
                    .zip(&source[from])
                    .for_each(|(to, from)| *to = mixed(*from, *to, salt));
            }
        }
    }
}

/// Steps between two buffers. A step that is marked goes from the second to the first.
struct Program(Vec<(Step, bool)>);

impl Program {
    fn random(random: &mut Random, steps: usize) -> Self {
        Self((0..steps).map(|_| (Step::random(random), random.below(2) == 0)).collect())
    }

    fn submit(&self, stream: &Stream, a: &mut Tracked, b: &mut Tracked) -> Result<()> {
        self.0.iter().try_for_each(|(step, backwards)| match backwards {
            true => step.submit(stream, &b.buffer, &mut a.buffer),
            false => step.submit(stream, &a.buffer, &mut b.buffer),
        })
    }

    fn apply(&self, a: &mut Tracked, b: &mut Tracked) {
        self.0.iter().for_each(|(step, backwards)| match backwards {
            true => step.apply(&b.model, &mut a.model),
            false => step.apply(&a.model, &mut b.model),
        });
    }
}

fn act(
    device: &Device,
    shared: &[Stream],
    buffers: &[Mutex<Tracked>],
    seed: u64,
    turns: usize,
) -> Result<()> {
    let (mut random, mut own) = (Random(seed), device.new_stream()?);
    let mut graphs: [Option<(Graph, Program, [u64; 2])>; BUFFERS * BUFFERS] =
        std::array::from_fn(|_| None);
    for turn in 0..turns {
        let first = random.below(BUFFERS - 1);
        let second = first + 1 + random.below((BUFFERS - 1 - first).min(2));
        let (a, b) = (&mut *buffers[first].lock().unwrap(), &mut *buffers[second].lock().unwrap());
        let (stream, recorded) = (
            shared.get(random.below(shared.len() + 1)).unwrap_or(&own),
            &mut graphs[first * BUFFERS + second],
        );
        match random.below(40) {
            0 => own = device.new_stream()?,
            1 => {
                *b = Tracked {
                    buffer: stream.zeros(LEN)?,
                    model: vec![0; LEN],
                    generation: random.next(),
                }
            }
            2 | 3 => assert_eq!(stream.download(&a.buffer)?, a.model, "seed {seed}, turn {turn}"),
            4..=7 => stream.host_task((), |()| std::thread::sleep(Duration::from_micros(700)))?,
            8..=10 => {
                let program = Program::random(&mut random, 5);
                let mut graph = stream.record(|stream| program.submit(stream, a, b))?;
                // SAFETY: the kernel has no globals.
                unsafe { graph.set_overlap(random.below(3) > 0) }?;
                *recorded = Some((graph, program, [a.generation, b.generation]));
            }
            11..=20 => {
                if let Some((graph, program, _)) =
                    recorded.as_ref().filter(|entry| entry.2 == [a.generation, b.generation])
                {
                    stream.replay(graph)?;
                    program.apply(a, b);
                }
            }
            _ => {
                let program = Program::random(&mut random, 1);
                program.submit(stream, a, b)?;
                program.apply(a, b);
            }
        }
    }
    Ok(())
}

#[test]
fn random_programs_give_the_sequential_result() {
    on_each_device(|device| {
        let turns = if is_slow(device) || is_sanitized() { 100 } else { 600 };
        for (seed, threads) in [(1u64, 1u64), (2, 1), (3, 3), (4, 4)] {
            let streams = [device.new_stream()?, device.new_stream()?, device.new_stream()?];
            let fresh = |_| {
                Ok(Mutex::new(Tracked {
                    buffer: streams[0].zeros(LEN)?,
                    model: vec![0; LEN],
                    generation: 0,
                }))
            };
            let buffers = (0..BUFFERS).map(fresh).collect::<Result<Vec<_>>>()?;
            std::thread::scope(|scope| {
                let (streams, buffers) = (&streams, &buffers);
                let spawn = |thread| {
                    scope.spawn(move || act(device, streams, buffers, 100 * seed + thread, turns))
                };
                (0..threads)
                    .map(spawn)
                    .collect::<Vec<_>>()
                    .into_iter()
                    .try_for_each(|thread| thread.join().unwrap())
            })?;
            for tracked in buffers.into_iter().map(|buffer| buffer.into_inner().unwrap()) {
                assert_eq!(streams[1].download(&tracked.buffer)?, tracked.model, "seed {seed}");
            }
        }
        Ok(())
    });
}
