//! A Python module that runs a warpline kernel on the tensors of PyTorch, NumPy or CuPy in place,
//! and hands them a warpline buffer. Nothing is copied, and on CUDA the host never waits.
//!
//! ```python
//! x = torch.ones(4, device="cuda")
//! warpline_pytorch.affine_(x, 2, 1, stream=torch.cuda.current_stream().cuda_stream)
//! y = torch.from_dlpack(warpline_pytorch.Buffer("cuda:0", 4))
//! ```

mod capsule;

use std::sync::Mutex;

use pyo3::exceptions::{PyBufferError, PyRuntimeError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use warpline::dlpack::{self, Abi};
use warpline::{Device, DeviceBuffer, DeviceId, Grid, Kernel, Result, Source, Stream, cuda};

/// DLPack's device types.
const CPU: i32 = 1;
const CUDA: i32 = 2;

fn raise(error: warpline::Error) -> PyErr {
    PyRuntimeError::new_err(error.to_string())
}

/// warpline's own stream on one device, and the kernel.
#[derive(Clone)]
struct Worker {
    stream: Stream,
    affine: Kernel,
}

static WORKERS: Mutex<Vec<Worker>> = Mutex::new(Vec::new());

impl Worker {
    fn on(id: DeviceId) -> Result<Self> {
        let mut workers = WORKERS.lock().unwrap();
        if let Some(worker) = workers.iter().find(|worker| worker.stream.device().id() == id) {
            return Ok(worker.clone());
        }
        let device = Device::open(id)?;
        let affine = device.compile(Source::cuda(include_str!("affine.cu")))?.kernel("affine")?;
        let worker = Self { stream: device.new_stream()?, affine };
        workers.push(worker.clone());
        Ok(worker)
    }

    fn is_cuda(&self) -> bool {
        self.stream.device().id() != DeviceId::Cpu
    }

    fn affine(&self, x: &mut DeviceBuffer<f32>, a: f32, b: f32, steps: u32) -> Result<()> {
        let len = x.len();
        // SAFETY: thread i touches element i alone, and i < len.
        unsafe { self.stream.launch(&self.affine, Grid::covering(len), (x, len, a, b, steps)) }
    }

    /// The stream that Python means by a number: `None` is CUDA's default one, and -1 asks for no
    /// order.
    fn theirs(&self, stream: Option<isize>) -> Result<Stream> {
        match stream.unwrap_or(0) {
            // SAFETY: the caller passes one of the streams that its library keeps for good.
            raw if self.is_cuda() && raw != -1 => unsafe {
                cuda::import_stream(self.stream.device(), raw as *mut _, ())
            },
            _ => Ok(self.stream.clone()),
        }
    }
}

/// Applies `x = a * x + b` to a float32 tensor in place, `steps` times.
///
/// On CUDA the kernel runs after the tensor's current stream, and before what `stream` gets next.
#[pyfunction]
#[pyo3(signature = (x, a, b, steps = 1, stream = None))]
fn affine_(
    x: &Bound<'_, PyAny>,
    a: f32,
    b: f32,
    steps: u32,
    stream: Option<isize>,
) -> PyResult<()> {
    let py = x.py();
    let id = match x.call_method0("__dlpack_device__")?.extract()? {
        (CUDA, index) => DeviceId::Cuda(index),
        // The import refuses what the host cannot reach.
        _ => DeviceId::Cpu,
    };
    let worker = py.detach(|| Worker::on(id)).map_err(raise)?;

    let options = PyDict::new(py);
    if worker.is_cuda() {
        // The producer makes this stream wait for the tensor.
        options.set_item("stream", cuda::raw_stream(&worker.stream).map_err(raise)?.addr())?;
    }
    options.set_item("max_version", (1, 1))?;
    let lent = match x.call_method("__dlpack__", (), Some(&options)) {
        Err(older) if older.is_instance_of::<PyTypeError>(py) => {
            options.del_item("max_version")?;
            x.call_method("__dlpack__", (), Some(&options))
        }
        lent => lent,
    };
    let tensor = capsule::take(&lent?)?;

    py.detach(|| {
        let theirs = worker.theirs(stream)?;
        // SAFETY: the caller uses the tensor again only on `theirs`, which gets it back below.
        let mut buffer = unsafe { dlpack::import::<f32>(&worker.stream, &tensor) }?;
        worker.affine(&mut buffer, a, b, steps)?;
        dlpack::hand_over(&theirs, &mut buffer)
    })
    .map_err(raise)
}

/// `Buffer(device, len)` is that many float32 zeros of warpline's, for `from_dlpack`.
#[pyclass]
struct Buffer {
    worker: Worker,
    values: DeviceBuffer<f32>,
}

#[pymethods]
impl Buffer {
    #[new]
    fn new(py: Python<'_>, device: &str, len: usize) -> PyResult<Self> {
        let new = || {
            let worker = Worker::on(device.parse()?)?;
            Ok(Self { values: worker.stream.zeros(len)?, worker })
        };
        py.detach(new).map_err(raise)
    }

    /// As the function of this name, on warpline's stream.
    #[pyo3(signature = (a, b, steps = 1))]
    fn affine_(&mut self, a: f32, b: f32, steps: u32) -> PyResult<()> {
        self.worker.affine(&mut self.values, a, b, steps).map_err(raise)
    }

    /// The elements, after what another library has done to them on `stream`.
    #[pyo3(signature = (stream = None))]
    fn tolist(&mut self, py: Python<'_>, stream: Option<isize>) -> PyResult<Vec<f32>> {
        let read = || {
            dlpack::hand_over(&self.worker.theirs(stream)?, &mut self.values)?;
            self.worker.stream.download(&self.values)
        };
        py.detach(read).map_err(raise)
    }

    fn __dlpack_device__(&self) -> (i32, usize) {
        match self.worker.stream.device().id() {
            DeviceId::Cuda(index) => (CUDA, index),
            _ => (CPU, 0),
        }
    }

    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &mut self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, usize)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if copy == Some(true) || dl_device.is_some_and(|it| it != self.__dlpack_device__()) {
            return Err(PyBufferError::new_err("a Buffer is shared where it lies, never copied"));
        }
        let shape = [self.values.len()];
        let export = || dlpack::export(&self.worker.theirs(stream)?, &mut self.values, &shape);
        let abi = if max_version >= Some((1, 0)) { Abi::Versioned } else { Abi::Legacy };
        capsule::wrap(py, &py.detach(export).map_err(raise)?, abi)
    }
}

/// Waits until every imported tensor has been given back. Their deleters need the interpreter, so
/// that must not end first.
#[pyfunction]
fn drain(py: Python<'_>) {
    py.detach(|| {
        for Worker { stream, .. } in WORKERS.lock().unwrap().iter() {
            // After a fault there is nothing to wait for, as the tensors are leaked.
            let _ = dlpack::wait_for_deleters(stream);
        }
    });
}

#[pymodule]
fn warpline_pytorch(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(affine_, module)?)?;
    module.add_class::<Buffer>()?;
    module.py().import("atexit")?.call_method1("register", (wrap_pyfunction!(drain, module)?,))?;
    Ok(())
}
