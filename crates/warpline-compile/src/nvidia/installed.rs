//! The copies of one of NVIDIA's tools. A machine often has several, of different releases, and
//! which one suits depends on the device and the driver. Each is opened when it is first needed.

use std::fmt::Write;

use warpline_sys::finder::{Environment, Found, Search, VendorLibrary};
use warpline_sys::sync::Mutex;
use warpline_types::{Error, Result, error};

use super::Target;
use super::target::ANY_DRIVER;

/// What to look for, and how to get it.
pub(super) struct Tool {
    pub name: &'static str,
    pub library: VendorLibrary,
    /// The wheels that hold it, for CUDA 12 and for CUDA 13.
    pub wheels: [&'static str; 2],
}

impl Tool {
    fn advice(&self, target: Option<Target>) -> String {
        let [old, new] = self.wheels;
        match target {
            Some(target) if target.needs_cuda_12() => {
                format!("Install a toolkit for CUDA 12, or run `pip install {old}`.")
            }
            Some(target) if target.driver < ANY_DRIVER => {
                format!("Install the CUDA toolkit, or run `pip install {new}`.")
            }
            _ => format!(
                "Install the CUDA toolkit, or run `pip install {new}`. A driver for CUDA 12, or a \
                 GPU below compute capability 7.5, needs `pip install {old}` instead."
            ),
        }
    }
}

pub(super) struct Installed<T: 'static> {
    tool: &'static Tool,
    environment: Environment,
    open: fn(Found, &Environment) -> Result<T>,
    progress: Mutex<Progress<T>>,
}

struct Progress<T: 'static> {
    search: Search<'static>,
    opened: Vec<&'static T>,
    unusable: Vec<String>,
}

impl<T> Installed<T> {
    pub fn new(
        tool: &'static Tool,
        environment: Environment,
        open: fn(Found, &Environment) -> Result<T>,
    ) -> Self {
        let search = Search::new(&tool.library, environment.clone());
        let progress = Progress { search, opened: Vec::new(), unusable: Vec::new() };
        Self { tool, environment, open, progress: Mutex::new(progress) }
    }

    /// The copies that open, in the order of the search.
    pub fn iter(&self) -> impl Iterator<Item = &'static T> {
        (0..).map_while(|index| {
            let mut progress = self.progress.lock();
            while index >= progress.opened.len() {
                let found = progress.search.next()?;
                let path = found.path.display().to_string();
                match (self.open)(found, &self.environment) {
                    Ok(copy) => progress.opened.push(Box::leak(Box::new(copy))),
                    Err(error) => progress.unusable.push(format!("{path}: {error}")),
                }
            }
            Some(progress.opened[index])
        })
    }

    /// Why each other copy that has been found did not open.
    pub fn unusable(&self) -> Vec<String> {
        self.progress.lock().unusable.clone()
    }

    /// The error once every copy has been refused, each for the reason in `refusals`.
    pub fn miss(&self, target: Option<Target>, refusals: &[String]) -> Error {
        let (progress, advice) = (self.progress.lock(), self.tool.advice(target));
        if refusals.is_empty() && progress.unusable.is_empty() {
            return progress.search.miss_advising(&advice);
        }
        let (name, variable) = (self.tool.name, self.tool.library.variable());
        let mut text = match target {
            Some(target) => format!("no {name} here suits a device of {target}."),
            None => format!("no {name} here can be used."),
        };
        let _ = write!(text, " {advice} {variable} can name another.");
        text.extend(refusals.iter().chain(&progress.unusable).map(|why| format!("\n  {why}")));
        error!(Unavailable, "{text}")
    }
}
