//! Streams and events.

use super::pointers::On;
use super::{Handle, In, Out, calls};
use crate::code::{Code, Result, require};
use crate::machine::event::Event;
use crate::machine::sharing::Ticket;
use crate::machine::stream::Stream;
use crate::machine::work::{Callback, HostFunction, Word, Work};

const EXTERNAL: u32 = 1;

fn wait_for_value(stream: On, word: Word, flags: u32) -> Result {
    // One more flag asks for remote writes to be flushed.
    require(flags & !(1 << 30) < 4)?;
    stream.get()?.submit(Work::WaitValue(word, flags & 3)).map(drop)
}

calls!(
    fn cudaStreamCreate(made: Out<usize>) {
        made.make(|| Stream::create(0, 0))
    }
    #[also(cudaStreamCreateWithFlags)]
    fn cuStreamCreate(made: Out<usize>, flags: u32) {
        made.make(|| Stream::create(flags, 0))
    }
    #[also(cudaStreamCreateWithPriority)]
    fn cuStreamCreateWithPriority(made: Out<usize>, flags: u32, priority: i32) {
        made.make(|| Stream::create(flags, priority))
    }
    #[also(cudaStreamDestroy, cuStreamDestroy)]
    fn cuStreamDestroy_v2(stream: Handle<Stream>) {
        stream.remove().inspect(|stream| stream.destroy())?.context.health()
    }
    #[also(cudaStreamSynchronize)]
    fn cuStreamSynchronize(stream: On) {
        stream.get()?.synchronize()
    }
    #[also(cudaStreamQuery)]
    fn cuStreamQuery(stream: On) {
        stream.get()?.query()
    }
    #[also(cudaStreamGetFlags)]
    fn cuStreamGetFlags(stream: On, flags: Out<u32>) {
        flags.set(stream.get()?.flags)
    }
    #[also(cudaStreamGetPriority)]
    fn cuStreamGetPriority(stream: On, priority: Out<i32>) {
        priority.set(stream.get()?.priority)
    }
    #[also(cudaStreamGetId)]
    fn cuStreamGetId(stream: On, id: Out<usize>) {
        id.set(stream.get()?.id)
    }
    #[also(cudaStreamGetDevice)]
    fn cuStreamGetDevice(stream: On, device: Out<i32>) {
        device.set(stream.get()?.context.device as i32)
    }
    fn cuStreamGetCtx(stream: On, context: Out<usize>) {
        context.set(stream.get()?.context.handle)
    }
    fn cuStreamGetCtx_v2(stream: On, context: Out<usize>, green_context: Out<usize>) {
        context.offer(stream.get()?.context.handle);
        green_context.offer(0);
        Ok(())
    }
    #[also(cudaStreamSetAttribute)]
    fn cuStreamSetAttribute(stream: On, attribute: u32, value: In<[u8; 64]>) {
        let value = value.get()?;
        stream.get().map(|stream| _ = stream.attributes.lock().insert(attribute, value))
    }
    #[also(cudaStreamGetAttribute)]
    fn cuStreamGetAttribute(stream: On, attribute: u32, value: Out<[u8; 64]>) {
        let found = stream.get()?.attributes.lock().get(&attribute).copied();
        value.set(found.unwrap_or([0; 64]))
    }
    #[also(cudaStreamCopyAttributes)]
    fn cuStreamCopyAttributes(to: On, from: On) {
        let attributes = from.get()?.attributes.lock().clone();
        to.get().map(|to| *to.attributes.lock() = attributes)
    }
    #[also(cudaStreamWaitEvent)]
    fn cuStreamWaitEvent(stream: On, event: Handle<Event>, flags: u32) {
        require(flags <= EXTERNAL)?;
        event.get()?.make_wait(&stream.get()?, flags == EXTERNAL)
    }
    #[also(cudaLaunchHostFunc)]
    fn cuLaunchHostFunc(stream: On, function: Option<HostFunction>, argument: usize) {
        stream.get()?.submit(Work::Host(function.ok_or(Code::INVALID_VALUE)?, argument)).map(drop)
    }
    #[also(cudaStreamAddCallback)]
    fn cuStreamAddCallback(stream: On, function: Option<Callback>, argument: usize, flags: u32) {
        let (queue, function) =
            (stream.get()?, function.filter(|_| flags == 0).ok_or(Code::INVALID_VALUE)?);
        queue.refuse_capture()?;
        queue.submit(Work::Callback(function, stream.0, argument)).map(drop)
    }
    #[also(cuStreamWaitValue32)]
    fn cuStreamWaitValue32_v2(stream: On, address: usize, value: u32, flags: u32) {
        wait_for_value(stream, Word::at(address, false, value.into())?, flags)
    }
    #[also(cuStreamWaitValue64)]
    fn cuStreamWaitValue64_v2(stream: On, address: usize, value: u64, flags: u32) {
        wait_for_value(stream, Word::at(address, true, value)?, flags)
    }
    #[also(cuStreamWriteValue32)]
    fn cuStreamWriteValue32_v2(stream: On, address: usize, value: u32, _flags: u32) {
        stream.get()?.submit(Work::WriteValue(Word::at(address, false, value.into())?)).map(drop)
    }
    #[also(cuStreamWriteValue64)]
    fn cuStreamWriteValue64_v2(stream: On, address: usize, value: u64, _flags: u32) {
        stream.get()?.submit(Work::WriteValue(Word::at(address, true, value)?)).map(drop)
    }
    fn cudaEventCreate(made: Out<usize>) {
        made.make(|| Event::create(0))
    }
    #[also(cudaEventCreateWithFlags)]
    fn cuEventCreate(made: Out<usize>, flags: u32) {
        made.make(|| Event::create(flags))
    }
    #[also(cudaEventDestroy, cuEventDestroy)]
    fn cuEventDestroy_v2(event: Handle<Event>) {
        event.remove().map(drop)
    }
    #[also(cudaEventRecord)]
    fn cuEventRecord(event: Handle<Event>, stream: On) {
        event.get()?.record(&stream.get()?, false)
    }
    #[also(cudaEventRecordWithFlags)]
    fn cuEventRecordWithFlags(event: Handle<Event>, stream: On, flags: u32) {
        require(flags <= EXTERNAL)?;
        event.get()?.record(&stream.get()?, flags == EXTERNAL)
    }
    #[also(cudaEventQuery)]
    fn cuEventQuery(event: Handle<Event>) {
        event.get()?.query()
    }
    #[also(cudaEventSynchronize)]
    fn cuEventSynchronize(event: Handle<Event>) {
        event.get()?.synchronize()
    }
    #[also(cuEventElapsedTime_v2, cudaEventElapsedTime, cudaEventElapsedTime_v2)]
    fn cuEventElapsedTime(time: Out<f32>, start: Handle<Event>, end: Handle<Event>) {
        time.make(|| start.get()?.milliseconds_until(&*end.get()?))
    }
    #[also(cudaIpcGetEventHandle)]
    fn cuIpcGetEventHandle(ticket: Out<Ticket>, event: Handle<Event>) {
        ticket.set(event.get()?.ticket()?)
    }
    #[also(cudaIpcOpenEventHandle)]
    fn cuIpcOpenEventHandle(made: Out<usize>, ticket: Ticket) {
        made.make(|| Event::open(ticket))
    }
);
