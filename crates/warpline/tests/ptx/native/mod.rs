//! Native code gives what the interpreter gives. `scripts/test` also runs most other tests of this
//! target in it.

mod random;
mod tiers;

use warpline::Result;
use warpline_cpu::launch::{Argument, Shape, View};
use warpline_cpu::ptx::{self, Function, Policy, When};

use crate::{common, forms, module_text};

const INTERPRETED: Policy = Policy { when: When::Never, max_vector_bits: 512 };

/// One for each size of vector that this processor has, from the widest down. Without any, it says why.
fn policies() -> Vec<Policy> {
    let all = [512, 256, 128].map(|max_vector_bits| Policy { when: When::Always, max_vector_bits });
    let is_here = |it: &Policy| it.vector_bits() == Some(it.max_vector_bits);
    let found: Vec<_> = all.into_iter().filter(is_here).collect();
    if found.is_empty() {
        common::skip("needs AVX2 or NEON");
    }
    common::cxx_engine().map_or(Vec::new(), |_| found)
}

fn is_thorough() -> bool {
    std::env::var_os("WARPLINE_TEST_ALL").is_some()
}

/// The kernel of a text from [`module_text`].
fn kernel(text: &str, policy: Policy) -> Function {
    let entry = warpline_compile::nvidia::untyped_entry("k".into(), vec![8, 8]);
    let program = ptx::Program::of_text("kernel.ptx", text.as_bytes(), &[]).unwrap();
    let mut function = program.function(&entry).unwrap_or_else(|why| panic!("{why}\n{text}"));
    function.set_policy(policy);
    function
}

/// Gives the output, which starts as `len` zeros. Both arrays are aligned for any access.
fn run(
    function: &Function,
    blocks: u32,
    threads: [u32; 3],
    x: &[u64],
    len: usize,
) -> Result<Vec<u64>> {
    let mut memory = vec![0; x.len() + len + 16];
    let first = memory.as_ptr().align_offset(64);
    let second = first + x.len().next_multiple_of(8);
    memory[first..][..x.len()].copy_from_slice(x);
    let start = memory.as_mut_ptr().expose_provenance();
    let view = |word: usize, len: usize, writable| {
        Argument::View(View { address: start + 8 * word, bytes: 8 * len, writable })
    };
    let shape = Shape {
        blocks: [blocks, 1, 1],
        threads,
        shared_bytes: 0,
        cooperative: false,
        cluster: None,
    };
    // SAFETY: the views are in `memory`, and no test's kernel has a race.
    unsafe {
        ptx::launch(function, shape, &[view(first, x.len(), false), view(second, len, true)], &[])
    }?;
    Ok(memory[second..][..len].to_vec())
}

/// Each case waits for the compiler, so all cores take some.
fn in_parallel<T: Sync, R: Send>(cases: &[T], test: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let (cores, test) = (warpline_sys::workers::cores(), &test);
    std::thread::scope(|scope| {
        let share = |first| cases.iter().skip(first).step_by(cores).map(test).collect::<Vec<_>>();
        let threads: Vec<_> = (0..cores).map(|first| scope.spawn(move || share(first))).collect();
        threads.into_iter().flat_map(|it| it.join().unwrap()).collect()
    })
}

/// Compares the forms of `forms.txt`, in warps or in blocks of one thread, whose values are scalars.
fn compare_forms(policy: Policy, is_alone: bool) {
    let (operands, threads) = (forms::operands(), if is_alone { 1 } else { 32 });
    let all = forms::families().into_iter().flat_map(|it| it.forms);
    let all: Vec<_> = all.filter(|it| !(is_alone && it.contains(".sync"))).collect();
    let wrong = in_parallel(&all.chunks(64).collect::<Vec<_>>(), |&batch| {
        let (text, blocks) =
            (module_text("", &forms::body(batch)), forms::THREADS as u32 / threads);
        let text = if is_alone { text.replace("%tid.x", "0") } else { text };
        let [native, interpreted] = [policy, INTERPRETED].map(|it| kernel(&text, it));
        let [found, expected] = [&native, &interpreted].map(|it| {
            run(it, blocks, [threads, 1, 1], &operands, batch.len() * forms::THREADS).unwrap()
        });
        assert_eq!(native.native_blocks(), [blocks.into(), 0], "{batch:?}");
        let difference = |(row, form): (usize, &String)| {
            (0..forms::THREADS).find_map(|thread| {
                let [found, expected] =
                    [&found, &expected].map(|it| it[row * forms::THREADS + thread]);
                let inputs = (found != expected).then(|| forms::inputs(form, &operands, thread))?;
                (!may_choose_nan(form, &inputs, found))
                    .then(|| format!("{form}: {inputs:x?} gives {found:x}, not {expected:x}"))
            })
        };
        batch.iter().enumerate().filter_map(difference).collect::<Vec<_>>()
    });
    assert!(all.len() > 1500 && wrong.concat().is_empty(), "{policy:?}: {:#?}", wrong.concat());
}

/// Of several NaNs of `f64`, the host's arithmetic passes on whichever its compiler has put first.
fn may_choose_nan(form: &str, inputs: &[u64], found: u64) -> bool {
    let nans: Vec<_> =
        inputs.iter().filter(|&&it| f64::from_bits(it).is_nan()).map(|it| it | 1 << 51).collect();
    form.contains(".rn.f64 d d d") && nans.len() > 1 && nans.contains(&found)
}

#[test]
fn every_form_gives_the_interpreters_bits_in_vectors() {
    policies().into_iter().for_each(|policy| compare_forms(policy, false));
}

#[test]
fn every_form_gives_the_interpreters_bits_in_scalars() {
    policies().into_iter().take(1).for_each(|policy| compare_forms(policy, true));
}

#[test]
#[ignore = "it takes minutes"]
fn clang_gives_the_same() {
    common::again_with_clang(&["native::every_form", "native::random"]);
}
