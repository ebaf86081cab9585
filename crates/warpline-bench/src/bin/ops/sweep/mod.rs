//! Shapes of real networks, drawn at random, against stock PyTorch. It finds the shapes for which an
//! operation chooses a slow method.
//!
//! On CUDA each side replays a graph of several calls, so the times are the device's alone. Both
//! sides have the same inputs, and a row fails unless their results agree.

mod algebra;
mod draw;
mod images;
mod networks;
mod row;
mod sequences;
mod transformers;

use std::sync::atomic::{AtomicUsize, Ordering};

use draw::Draw;
use row::{Job, Row};
use serde_json::json;
use warpline::{Device, Stream};
use warpline_bench::{Report, Result, Samples, Target, interleave};

use crate::Bench;

const ROUNDS: usize = 5;

/// A graph has calls for about this many seconds, which hides the cost of replaying it.
const GRAPH_SECONDS: f64 = 400e-6;
const MOST_CALLS: u32 = 25;

/// No row should be slower than this share of PyTorch's speed.
const FLOOR: f64 = 0.9;
const WORST_ROWS: usize = 20;

/// Which rows there are.
#[derive(Default)]
pub struct Choice {
    pub seed: u64,
    /// Unless this is empty, a row's name holds one of these texts.
    pub only: Vec<String>,
}

/// How many rows of a kind there are, and how to draw one.
type Kind = (usize, fn(&mut Draw) -> Result<Row>);

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let Choice { seed, only } = &bench.choice;
    let mut rows = Vec::new();
    for (family, kinds) in
        [images::KINDS, sequences::KINDS, algebra::KINDS, transformers::KINDS].iter().enumerate()
    {
        for (kind, &(count, row)) in kinds.iter().enumerate() {
            let draw = &mut Draw::new([*seed, family as u64, kind as u64], bench.is_cuda());
            for _ in 0..count {
                rows.push(row(draw)?);
            }
        }
    }
    if bench.is_cuda() {
        rows.extend(images::fixed()?.into_iter().chain(sequences::fixed()));
    }
    rows.retain(|row| only.is_empty() || only.iter().any(|text| row.name.contains(text)));
    warm_up(bench.stream.device(), &rows);

    let (mut speeds, mut failures) = (Vec::new(), 0);
    for row in &rows {
        match measure(bench, row) {
            Ok([ours, theirs]) => {
                report.add(&row.name, &ours, ("PyTorch", &theirs), Target::Faster(FLOOR));
                speeds.push((theirs.median() / ours.median(), &*row.name));
            }
            Err(error) => {
                println!("| {} | **failed**: {} |", row.name, error.to_string().replace('\n', " "));
                failures += 1;
            }
        }
    }
    summarise(speeds, failures);
    Ok(())
}

/// Compiles the rows' kernels on all cores. A failure is left for [`measure`] to meet again.
fn warm_up(device: &Device, rows: &[Row]) {
    let next = AtomicUsize::new(0);
    let work = || -> Result<()> {
        let stream = device.new_stream()?;
        while let Some(row) = rows.get(next.fetch_add(1, Ordering::Relaxed)) {
            _ = row.prepare(&stream).and_then(|mut job| job.sample(&stream));
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
}

/// The times of one call: ours, and PyTorch's.
fn measure(bench: &Bench, row: &Row) -> Result<[Samples; 2]> {
    let torch = bench.peer(&format!("sweep.Row({})", row.to_peer()))?;
    let mut job = row.prepare(&bench.stream)?;
    let (places, found) = job.sample(&bench.stream)?;
    let expected =
        torch.call("sample", json!(if row.is_random() { Vec::new() } else { places }))?;
    row.compare(&found, &serde_json::from_value::<Vec<_>>(expected)?)?;
    if !bench.is_cuda() {
        let ours = &mut || bench.time(1, |stream| job.run(stream));
        return interleave(ROUNDS, [ours, &mut || torch.time(1)]);
    }
    let record = |job: &mut dyn Job, calls| {
        bench.stream.record(|stream: &Stream| (0..calls).try_for_each(|_| job.run(stream)))
    };
    let single = record(&mut *job, 1)?;
    let rough = bench.time(2, |stream| stream.replay(&single))?;
    let calls = ((GRAPH_SECONDS / rough) as u32).clamp(2, MOST_CALLS);
    let graph = record(&mut *job, calls)?;
    torch.call("record", json!(calls))?;
    let each = |seconds| seconds / f64::from(calls);
    let ours = &mut || bench.time(2, |stream| stream.replay(&graph)).map(each);
    interleave(ROUNDS, [ours, &mut || torch.time(2).map(each)])
}

fn summarise(mut speeds: Vec<(f64, &str)>, failures: usize) {
    speeds.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mean = speeds.iter().map(|row| row.0.ln()).sum::<f64>() / speeds.len() as f64;
    let slow = speeds.iter().filter(|row| row.0 < FLOOR).count();
    println!(
        "\nThe geometric mean of {} rows is {:.2}× PyTorch's speed. {slow} are below {FLOOR}×, and \
         {failures} more failed. The slowest:\n",
        speeds.len(),
        mean.exp()
    );
    for (speed, name) in speeds.iter().take(WORST_ROWS.max(slow)) {
        println!("- {speed:.2}× {name}");
    }
}
