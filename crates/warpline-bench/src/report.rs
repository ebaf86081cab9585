//! The results as a table and as JSON.

use std::fmt::Display;

use serde_json::{Value, json};

use crate::Samples;

/// What a row must reach.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// Our time is at most this many times the peer's.
    Within(f64),
    /// As `Within`, or at most this many seconds more.
    WithinOr(f64, f64),
    /// We are at least this many times as fast.
    Faster(f64),
    /// The row is there to compare with.
    None,
}

impl Target {
    fn is_met(self, ours: f64, peer: f64) -> Option<bool> {
        match self {
            Self::Within(ratio) => Some(ours <= peer * ratio),
            Self::WithinOr(ratio, slack) => Some(ours <= (peer * ratio).max(peer + slack)),
            Self::Faster(ratio) => Some(peer >= ours * ratio),
            Self::None => None,
        }
    }

    fn text(self) -> String {
        match self {
            Self::Within(ratio) => format!("≤ {ratio}× time"),
            Self::WithinOr(ratio, slack) => format!("≤ {ratio}× time or +{} µs", slack * 1e6),
            Self::Faster(ratio) => format!("≥ {ratio}× speed"),
            Self::None => String::new(),
        }
    }
}

/// Prints each row as it comes, as a line of a Markdown table, and keeps it for the JSON.
#[derive(Default)]
pub struct Report {
    device: String,
    rows: Vec<Value>,
}

impl Report {
    /// Starts the rows of a device.
    pub fn begin(&mut self, device: impl Display) {
        self.device = device.to_string();
        println!(
            "\n{device}\n\n| Work | warpline | Peer | Peer's time | Ratio | Target |\n|---|---|---|---|---|---|"
        );
    }

    /// Adds one comparison.
    pub fn add(
        &mut self,
        work: &str,
        ours: &Samples,
        (name, peer): (&str, &Samples),
        target: Target,
    ) {
        let (time_ratio, met) =
            (ours.median() / peer.median(), target.is_met(ours.median(), peer.median()));
        let ratio = match target {
            Target::Faster(_) => format!("{:.2}× speed", 1.0 / time_ratio),
            _ => format!("{time_ratio:.3}× time"),
        };
        let verdict = if met == Some(false) { " **missed**" } else { "" };
        println!(
            "| {work} | {} | {name} | {} | {ratio} | {}{verdict} |",
            cell(ours),
            cell(peer),
            target.text()
        );
        let times = |samples: &Samples| json!({ "median_seconds": samples.median(), "spread": samples.spread() });
        self.rows.push(json!({
            "device": self.device, "work": work, "warpline": times(ours), "peer_name": name, "peer": times(peer),
            "time_ratio": time_ratio, "target": target.text(), "met": met,
        }));
    }

    /// All rows so far.
    pub fn to_json(&self) -> String {
        format!("{:#}\n", Value::from(self.rows.clone()))
    }

    /// An SVG chart of a device's rows that have a target.
    pub fn to_chart(&self, device: &str) -> String {
        let rows = self.rows.iter().filter(|row| row["device"] == device && !row["met"].is_null());
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let bars =
            rows.map(|row| (text(&row["work"]), 1.0 / row["time_ratio"].as_f64().unwrap_or(1.0)));
        crate::chart::render(device, &bars.collect::<Vec<_>>())
    }
}

fn cell(samples: &Samples) -> String {
    let (scale, unit) = match samples.median() {
        ..1e-6 => (1e9, "ns"),
        ..1e-3 => (1e6, "µs"),
        _ => (1e3, "ms"),
    };
    let time = samples.median() * scale;
    let decimals = if time < 10.0 { 2 } else { usize::from(time < 100.0) };
    format!("{time:.decimals$} {unit} ±{:.0}%", 50.0 * samples.spread())
}
