//! The Python process, which answers each line of JSON with one line. `peer.py` is its other end.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use warpline::DeviceId;
use warpline_bench::Result;

pub struct Peer {
    process: Child,
    answers: RefCell<BufReader<ChildStdout>>,
    _modules: TempDir,
}

impl Peer {
    pub fn start<'a>(
        device: DeviceId,
        modules: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self> {
        if !matches!(device, DeviceId::Cuda(_) | DeviceId::Cpu) {
            return Err(format!("PyTorch does not run on {device}: try WARPLINE_DEVICE=cpu").into());
        }
        let folder = tempfile::tempdir()?;
        for (name, text) in modules.chain([("peer", include_str!("peer.py"))]) {
            std::fs::write(folder.path().join(name).with_extension("py"), text)?;
        }
        let python = std::env::var_os("PYTHON").unwrap_or_else(|| "python3".into());
        let mut process = Command::new(&python)
            .arg(folder.path().join("peer.py"))
            .arg(device.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|error| format!("cannot run {}: {error}", python.display()))?;
        let answers = BufReader::new(process.stdout.take().ok_or("no pipe from Python")?).into();
        Ok(Self { process, answers, _modules: folder })
    }

    fn ask(&self, request: Value) -> Result<Value> {
        let mut requests = self.process.stdin.as_ref().ok_or("no pipe to Python")?;
        let mut answer = String::new();
        let sent = requests.write_all(format!("{request}\n").as_bytes());
        if sent.is_err() || self.answers.borrow_mut().read_line(&mut answer)? == 0 {
            return Err(format!("Python ended before it answered {request}").into());
        }
        let answer: Value = serde_json::from_str(&answer)?;
        match answer["error"].as_str() {
            Some(error) => Err(format!("Python: {error}").into()),
            None => Ok(answer),
        }
    }

    pub fn prepare(&self, expression: &str) -> Result<PeerWork<'_>> {
        Ok(PeerWork { peer: self, key: self.ask(json!(["prepare", expression]))? })
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // Waiting closes its input first, which ends it.
        let _ = self.process.wait();
    }
}

/// A function in the Python process. Dropping it frees its tensors.
pub struct PeerWork<'a> {
    peer: &'a Peer,
    key: Value,
}

impl PeerWork<'_> {
    /// As [`Bench::time`](crate::Bench::time).
    pub fn time(&self, calls: u32) -> Result<f64> {
        let seconds = self.peer.ask(json!(["time", self.key, calls]))?;
        seconds.as_f64().ok_or_else(|| format!("{seconds} is not a time").into())
    }

    /// Calls a method of the function's object.
    pub fn call(&self, method: &str, argument: Value) -> Result<Value> {
        self.peer.ask(json!(["call", self.key, method, argument]))
    }
}

impl Drop for PeerWork<'_> {
    fn drop(&mut self) {
        let _ = self.peer.ask(json!(["drop", self.key]));
    }
}
