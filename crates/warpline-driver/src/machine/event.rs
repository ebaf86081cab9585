//! Events.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use warpline_sys::sync::Mutex;

use super::addresses::Pages;
use super::capture::{self, Capturing};
use super::context::Context;
use super::handles::{Object, object};
use super::schedule::Mark;
use super::sharing::{self, Ticket};
use super::stream::Stream;
use super::work::{Word, Work};
use crate::code::{Code, Result, require};

const UNTIMED: u32 = 2;
const INTERPROCESS: u32 = 4;
/// The words of a shared event: how often it has been recorded, and the last of those to be reached.
const RECORDED: usize = 0;
const REACHED: usize = 1;

pub struct Event {
    flags: u32,
    context: Arc<Context>,
    state: Mutex<State>,
    shared: Option<(File, Arc<Pages>)>,
}

object!(Event, "event", INVALID_HANDLE);

#[derive(Clone)]
enum State {
    Never,
    Queued(Arc<Mark>),
    Captured(Capturing),
}

impl Event {
    pub fn create(flags: u32) -> Result<usize> {
        require(flags < 8 && (flags & INTERPROCESS == 0 || flags & UNTIMED != 0))?;
        Self::with_file(
            flags,
            (flags & INTERPROCESS != 0).then(|| sharing::new_file(16)).transpose()?,
        )
    }

    pub fn open(ticket: Ticket) -> Result<usize> {
        Self::with_file(UNTIMED | INTERPROCESS, Some(ticket.open()?))
    }

    fn with_file(flags: u32, file: Option<File>) -> Result<usize> {
        let shared = file
            .map(|file| sharing::map_page(&file).map(|pages| (file, pages.into())))
            .transpose()?;
        let (context, state) = (Context::current()?, Mutex::new(State::Never));
        Ok(Self::handles().add(Self { flags, context, state, shared }))
    }

    pub fn ticket(&self) -> Result<Ticket> {
        Ticket::new(&self.shared.as_ref().ok_or(Code::INVALID_HANDLE)?.0, 16)
    }

    /// For a shared event, the word that tells of its last recording.
    fn goal(&self) -> Option<Word> {
        let pages = &self.shared.as_ref()?.1;
        Some(Word::in_pages(pages, REACHED, Word::in_pages(pages, RECORDED, 0).load()))
    }

    /// Counts as recorded from now on, and gives the work that reaches it.
    pub fn recording(&self) -> Work {
        if let Some((_, pages)) = &self.shared {
            let count = Word::in_pages(pages, RECORDED, 0).load() + 1;
            Word::in_pages(pages, RECORDED, count).store();
            return Work::WriteValue(Word::in_pages(pages, REACHED, count));
        }
        let mark = Arc::new(Mark::default());
        *self.state.lock() = State::Queued(Arc::clone(&mark));
        Work::Reach(mark)
    }

    /// The work that waits for its last recording.
    pub fn waiting(&self) -> Work {
        match (self.goal(), &*self.state.lock()) {
            (Some(word), _) => Work::WaitValue(word, 0),
            (_, State::Queued(mark)) => Work::Await(Arc::clone(mark)),
            _ => Work::Nothing,
        }
    }

    /// An external recording is a node of the graph that is being captured.
    pub fn record(self: &Arc<Self>, stream: &Arc<Stream>, is_external: bool) -> Result {
        Code::INVALID_HANDLE.unless(self.context.serial == stream.context.serial)?;
        match stream.captured_so_far()? {
            Some(_) if is_external => drop(stream.submit(Work::Record(Arc::clone(self)))?),
            Some(capturing) => *self.state.lock() = State::Captured(capturing),
            None if is_external => return Err(Code::ILLEGAL_STATE),
            None if self.shared.is_some() => drop(stream.submit(self.recording())?),
            None => {
                let mark = stream.submit(Work::Nothing)?;
                *self.state.lock() = mark.map_or(State::Never, State::Queued);
            }
        }
        Ok(())
    }

    pub fn make_wait(self: &Arc<Self>, stream: &Arc<Stream>, is_external: bool) -> Result {
        let state = self.state.lock().clone();
        match (state, stream.captured_so_far()?) {
            (_, Some(_)) if is_external => stream.submit(Work::Wait(Arc::clone(self))).map(drop),
            (State::Captured(capturing), _) => stream.join_capture(&capturing),
            (State::Queued(_), Some(capturing)) => Err(capturing.spoil(Code::CAPTURE_ISOLATION)),
            (State::Never, Some(_)) => Ok(()),
            (_, None) => stream.submit(self.waiting()).map(drop),
        }
    }

    fn mark(&self) -> Result<Option<Arc<Mark>>> {
        self.context.health()?;
        match self.state.lock().clone() {
            State::Never => Ok(None),
            State::Queued(mark) => Ok(Some(mark)),
            State::Captured(capturing) => Err(capturing.spoil(Code::CAPTURED_EVENT)),
        }
    }

    pub fn query(&self) -> Result {
        let is_reached = self.mark()?.is_none_or(|mark| mark.try_pass());
        capture::forbid_unsafe_call()?;
        Code::NOT_READY.unless(is_reached && self.goal().is_none_or(|word| word.passes(0)))?;
        self.context.health()
    }

    pub fn synchronize(&self) -> Result {
        let (mark, goal) = (self.mark()?, self.goal());
        capture::forbid_unsafe_call()?;
        mark.inspect(|mark| mark.pass());
        while goal.as_ref().is_some_and(|word| !word.passes(0)) {
            self.context.health()?;
            std::thread::sleep(Duration::from_micros(100));
        }
        super::pool::trim_all();
        self.context.health()
    }

    pub fn milliseconds_until(&self, end: &Self) -> Result<f32> {
        let time = |event: &Self| {
            let mark =
                event.mark()?.filter(|_| event.flags & UNTIMED == 0).ok_or(Code::INVALID_HANDLE)?;
            Ok(mark.try_pass().then(|| mark.time()).flatten())
        };
        let (start, end) = time(self)?.zip(time(end)?).ok_or(Code::NOT_READY)?;
        Ok(1000.0 * ((end - start).as_secs_f32() - (start - end).as_secs_f32()))
    }
}
