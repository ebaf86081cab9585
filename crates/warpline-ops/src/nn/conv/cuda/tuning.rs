//! Experiment.
use warpline::{Result, Stream};
use super::{Call, Method};
use crate::Float;

pub(super) fn fastest<T: Float>(stream: &Stream, call: &Call<'_, T>, len: usize, methods: impl Iterator<Item = (String, Method)>) -> Result<Option<Method>> {
    let mut out = stream.alloc::<T>(len)?;
    let mut best: Option<(f64, Method)> = None;
    let mut reference: Option<Vec<T>> = None;
    let mut nan = stream.alloc::<T>(call.inputs[1].len())?;
    stream.fill(&mut nan, T::from_f64(f64::NAN))?;
    for (name, method) in methods {
        let r = (|| -> Result<f64> {
            unsafe { method.run(stream, &Call { inputs: [call.inputs[0], nan.as_view()], ..*call }, out.as_view_mut()) }?;
            let keeps = stream.download(out.slice(len / 2..len / 2 + 1)?)?[0].to_f64().is_nan();
            stream.fill(&mut out, T::from_f64(777.0))?;
            let n = if call.geometry.batch == 1 { 10 } else { 2 };
            let graph = stream.record(|s| (0..n).try_for_each(|_| unsafe { method.run(s, call, out.as_view_mut()) }))?;
            stream.replay(&graph)?;
            let a = stream.timed_event()?;
            stream.replay(&graph)?;
            stream.replay(&graph)?;
            let b = stream.timed_event()?;
            b.synchronize()?;
            let t = b.elapsed_since(&a)?.as_secs_f64() * 1e6 / 2.0 / n as f64;
            let got = stream.download(out.slice(len.saturating_sub(30000)..)?)?;
            let want = reference.get_or_insert_with(|| got.clone());
            let err = got.iter().zip(&*want).map(|(a, b)| (a.to_f64() - b.to_f64()).abs()).fold(0.0, f64::max);
            println!("  {t:8.1} nan={keeps} err={err:.1e} {name}");
            Ok(t)
        })();
        match r {
            Ok(t) => if best.as_ref().is_none_or(|b| t < b.0) { best = Some((t, method)) },
            Err(e) => println!("  failed {name}: {e}"),
        }
    }
    Ok(best.map(|b| b.1))
}
