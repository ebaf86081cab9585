//! The whole engine, for the fuzz targets.

use warpline_compile::nvidia::interpreted::LATEST;
use warpline_compile::{Language, Source};
use warpline_types::Checker;

use super::native::{Setting, translate};
use super::{Program, compile, launch};
use crate::check::Reporter;
use crate::launch::{Argument, Shape, View};

/// Reads any bytes as PTX and as a fatbin, links them, and runs the first kernels for a while. Their
/// native code is written, but not compiled. Each parameter of eight bytes gets an array, and nothing beside that array may change.
pub fn run(bytes: &[u8]) {
    const WORDS: usize = 1024;
    let sources = [Language::Ptx, Language::Fatbin].map(|language| Source::new(language, bytes));
    let packed = warpline_compile::image::ptx_of_fatbin(bytes, LATEST, 1 << 20);
    let text = packed.as_deref().unwrap_or(bytes);
    let _ = warpline_ptx::join(&[("one", text), ("other", text)]);
    for binary in sources.iter().flat_map(|source| compile(source, false)) {
        let Some(Ok(mut program)) = Program::load(&binary) else { continue };
        if bytes.len() % 4 < 2 {
            program.report_to(Reporter::new(&Checker::new().quiet(true), &sources[0]));
        }
        for function in binary.entries.iter().take(2).flat_map(|entry| program.function(entry)) {
            let mut memory: Vec<u128> = (0..3 * WORDS as u128).collect();
            let address = memory[WORDS..].as_mut_ptr().expose_provenance();
            let view = View { address, bytes: 16 * WORDS, writable: true };
            let argument = |slot: &warpline_ptx::Slot| match slot.bytes {
                8 => Argument::View(view),
                _ => Argument::Value(0..1),
            };
            let arguments: Vec<_> = function.kernel.parameters.iter().map(argument).collect();
            let threads = if bytes.len().is_multiple_of(2) { [128, 1, 1] } else { [5, 3, 3] };
            translate(&function.codes, &Setting::new(&function, threads, 16 << (bytes.len() % 3)));
            let shape = Shape {
                blocks: [1; 3],
                threads,
                shared_bytes: 4096,
                cooperative: false,
                cluster: None,
            };
            // SAFETY: the view is valid, and one block runs on one core.
            let _ = unsafe { launch(&function, shape, &arguments, &[40]) };
            assert!((0..WORDS).chain(2 * WORDS..3 * WORDS).all(|at| memory[at] == at as u128));
        }
    }
}
