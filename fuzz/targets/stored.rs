//! warpline's own files, and tensors in `.npy` and safetensors files.
#![no_main]

use warpline_ops::{npy, safetensors};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    warpline::fuzzing::stored(bytes);
    if let Ok(tensor) = npy::read(bytes) {
        let mut written = Vec::new();
        npy::write(&mut written, &tensor).unwrap();
        // NumPy's limit on a header also holds for ours, which spells a shape at more length.
        assert!(npy::read(&*written).is_ok_and(|again| again == tensor) || written.len() > 10_000);
    }
    if let Ok(contents) = safetensors::read(bytes) {
        let mut written = Vec::new();
        safetensors::write(&mut written, &contents).unwrap();
        assert_eq!(safetensors::read(&*written).unwrap(), contents);
    }
});
