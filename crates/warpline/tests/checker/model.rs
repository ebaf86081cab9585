//! Random programs get the verdict of a plain model, which compares every pair of accesses.

use std::fmt::Write;

use warpline::{CpuEngine, FaultKind, Grid, Source};

use crate::common::{self, Random};
use crate::findings;

const BLOCKS: usize = 2;
const THREADS: usize = 96;

/// Thread `t` of block `b` uses `bytes` at `first + b * strides[0] + t % period * strides[1]`.
#[derive(Clone, Copy, Debug)]
struct Access {
    operation: &'static str,
    space: &'static str,
    bytes: usize,
    first: usize,
    strides: [usize; 2],
    period: usize,
}

#[derive(Clone, Copy, Debug)]
enum Action {
    Access(Access),
    BlockBarrier,
    WarpBarrier,
}

/// An action of some lanes of some warps.
#[derive(Clone, Copy, Debug)]
struct Step(Action, u32, u32);

impl Step {
    fn random(random: &mut Random) -> Self {
        let (one, any) = (1 << random.below(32), random.next() as u32 | 1);
        let lanes = [u32::MAX, u32::MAX, 0xffff, 0xffff_0000, one, one, any][random.below(7)];
        let warps = [7, 7, 1, 2, 4, 5][random.below(6)];
        let operation = match random.below(12) {
            0 => return Self(Action::BlockBarrier, 7, u32::MAX),
            1..4 => return Self(Action::WarpBarrier, warps, lanes),
            4..8 => "ld",
            8..11 => "st",
            _ => "red",
        };
        let bytes = if operation == "red" { 4 } else { [1, 2, 4, 4, 4, 8][random.below(6)] };
        let first = bytes * [0, 0, 1, 32, random.below(64)][random.below(5)];
        let strides = [[0, 2048, 2048][random.below(3)], bytes * [0, 1, 1, 1, 2][random.below(5)]];
        let (space, period) =
            (["global", "shared"][random.below(2)], [128, 32, 8][random.below(3)]);
        let strides = [if space == "shared" { 0 } else { strides[0] }, strides[1]];
        let access =
            Access { operation, space, bytes, first, strides, period: period.min(THREADS) };
        Self(Action::Access(access), warps, lanes)
    }

    fn threads(self) -> impl Iterator<Item = usize> + Clone {
        (0..THREADS).filter(move |it| self.1 >> (it / 32) & self.2 >> (it % 32) & 1 == 1)
    }
}

/// One thread's access to one byte. `time` is the number of its step.
#[derive(Clone, Copy)]
struct Use {
    block: usize,
    thread: usize,
    time: usize,
    operation: &'static str,
}

#[derive(Clone)]
struct Model {
    /// For two threads of a block, the first step of the second that the first may not come after.
    knows: Vec<[usize; THREADS]>,
    /// For each byte of global memory, and then of each block's shared memory.
    uses: Vec<Vec<Use>>,
}

impl Model {
    fn meet(&mut self, threads: impl Iterator<Item = usize> + Clone, time: usize) {
        let mut all = [0; THREADS];
        for thread in threads.clone() {
            (0..THREADS).for_each(|it| all[it] = all[it].max(self.knows[thread][it]));
            all[thread] = time;
        }
        threads.for_each(|thread| self.knows[thread] = all);
    }

    /// Takes a step unless it races, and tells whether it has.
    fn take(&mut self, step: Step, time: usize) -> bool {
        let Action::Access(Access { operation, space, bytes, first, strides, period }) = step.0
        else {
            let size = if matches!(step.0, Action::BlockBarrier) { THREADS } else { 32 };
            for part in 0..THREADS / size {
                self.meet(step.threads().filter(|it| it / size == part), time);
            }
            return true;
        };
        for (block, thread) in (0..BLOCKS).flat_map(|it| step.threads().map(move |t| (it, t))) {
            let base = if space == "shared" { 4096 * (block + 1) } else { block * strides[0] };
            for uses in &mut self.uses[base + first + thread % period * strides[1]..][..bytes] {
                let races = |old: &Use| {
                    let is_known =
                        old.thread == thread || old.time < self.knows[thread][old.thread];
                    (operation == "st" || operation != old.operation)
                        && !(old.block == block && is_known)
                };
                if uses.iter().any(races) {
                    self.uses.iter_mut().for_each(|uses| uses.retain(|it| it.time != time));
                    return false;
                }
                uses.push(Use { block, thread, time, operation });
            }
        }
        true
    }
}

/// With `is_varied`, no two stores have the same value. Else all store zeros.
fn program(steps: &[Step], is_varied: bool) -> Source {
    let mut text = ".version 8.0\n.target sm_80\n.address_size 64
        .visible .entry k(.param .u64 y) { .shared .align 8 .b8 s[3072];
        .reg .b64 %global, %shared, %at, %v; .reg .b32 %t, %b, %warp, %lane, %r, %s; .reg .pred %p;
        ld.param.u64 %global, [y]; mov.u64 %shared, s; mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x;
        shr.u32 %warp, %t, 5; and.b32 %lane, %t, 31; mad.wide.u32 %at, %t, 32, %shared;
        st.shared.v4.u32 [%at], {0, 0, 0, 0}; st.shared.v4.u32 [%at + 16], {0, 0, 0, 0}; bar.sync 0;\n"
        .to_owned();
    for (number, &Step(action, warps, lanes)) in steps.iter().enumerate() {
        text += &format!(
            "shr.u32 %r, {warps}, %warp; shr.u32 %s, {lanes}, %lane; and.b32 %r, %r, %s; \
             and.b32 %r, %r, 1; setp.ne.u32 %p, %r, 0; "
        );
        match action {
            Action::BlockBarrier => writeln!(text, "bar.sync 0;"),
            Action::WarpBarrier => writeln!(text, "@%p bar.warp.sync {lanes};"),
            Action::Access(Access { operation, space, bytes, first, strides, period }) => {
                let (bits, [of_block, of_thread]) = (8 * bytes, strides);
                let rest = match operation {
                    "ld" => format!("u{bits} %v, [%at + {first}]"),
                    "st" => format!("u{bits} [%at + {first}], %v"),
                    _ => format!("add.u32 [%at + {first}], 1"),
                };
                writeln!(
                    text,
                    "rem.u32 %r, %t, {period}; mad.wide.u32 %at, %r, {of_thread}, %{space}; \
                     mad.wide.u32 %at, %b, {of_block}, %at; add.u32 %r, %t, {number}; \
                     mul.wide.u32 %v, %r, {}; @%p {operation}.{space}.{rest};",
                    if is_varied { 0x0103_0507 } else { 0 }
                )
            }
        }
        .unwrap();
    }
    Source::ptx(text + "}")
}

#[test]
fn a_random_program_is_clean_until_its_first_race() {
    let (device, grid) = (common::cpu_with(CpuEngine::Ptx), Grid::blocks(BLOCKS, THREADS));
    let mut racy = 0;
    for seed in 0..120 {
        let (mut random, mut steps) = (Random(seed), Vec::new());
        let mut model =
            Model { knows: vec![[0; THREADS]; THREADS], uses: vec![Vec::new(); 4096 * 3] };
        for _ in 0..40 {
            let step = Step::random(&mut random);
            if model.take(step, steps.len()) {
                steps.push(step);
                continue;
            }
            // A step that races with itself shows little of what came before.
            let mut alone = Model { uses: vec![Vec::new(); 4096 * 3], ..model.clone() };
            if alone.take(step, steps.len()) {
                let all = [&steps[..], &[step]].concat();
                let found = findings(&device, program(&all, seed % 2 == 0), "k", grid);
                let is_race =
                    !found.is_empty() && found.iter().all(|it| it.kind == FaultKind::Race);
                assert!(is_race, "seed {seed}: {found:?} in {all:#?}");
                racy += 1;
            }
        }
        assert_eq!(findings(&device, program(&steps, true), "k", grid), [], "seed {seed}");
    }
    assert!(racy > 300, "only {racy} programs had a race");
}
