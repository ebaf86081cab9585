//! What a `tracing` subscriber sees.

use std::fmt::Write;
use std::sync::{Arc, Mutex};

use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::common::alone_on_devices;
use crate::support::mix_in;

struct Spans(Arc<Mutex<Vec<String>>>);

impl Subscriber for Spans {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "warpline"
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        let mut text = format!("{} {}", span.metadata().level(), span.metadata().name());
        span.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            write!(text, " {field}={value:?}").unwrap();
        });
        self.0.lock().unwrap().push(text);
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event<'_>) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn compiling_allocating_submitting_and_waiting_are_spans() {
    let is_cpu = |device: &warpline::Device| device.id() == warpline::DeviceId::Cpu;
    alone_on_devices("the CPU", is_cpu, |device| {
        let (spans, stream) = (Arc::default(), device.new_stream()?);
        let x = stream.alloc::<u32>(64)?;
        tracing::subscriber::with_default(Spans(Arc::clone(&spans)), || {
            mix_in(&stream, &x, &mut stream.zeros::<u32>(64)?, 0)?;
            stream.synchronize()
        })?;
        let expected = [
            "DEBUG allocate device=cpu bytes=256",
            "TRACE submit device=cpu stream=0 command=\"fill\"",
            "INFO compile device=cpu source=\"kernels.cu\"",
            "TRACE submit device=cpu stream=0 command=\"mix_in\"",
            "DEBUG synchronize stream=Stream(0 on cpu)",
        ];
        assert_eq!(*spans.lock().unwrap(), expected);
        Ok(())
    });
}
