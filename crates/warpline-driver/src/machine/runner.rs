//! Carries out a stream's work, and shows the checks what it has used.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use warpline_cpu::surroundings::Usage;
use warpline_types::FaultKind;

use super::memory::{self, Block, Kind};
use super::running;
use super::schedule::{self, Hold, Turn};
use super::stream::Stream;
use super::work::{Step, Task, Work};
use crate::code::Code;
use crate::report::{self, Fault};
use crate::watch::guards::Lifted;
use crate::watch::races::{self, Race, Uses};
use crate::watch::{Clock, Deed, Lane};

const POLL_TIME: Duration = Duration::from_micros(100);

/// What a task has used.
#[derive(Default)]
pub struct Footprint {
    /// The host's bytes, in rising order.
    pub uses: Vec<(Range<usize>, Usage)>,
    pub blocks: Vec<Arc<Block>>,
    /// Whether its atomics are meant for the host too.
    pub has_system_scope: bool,
}

#[derive(Default)]
pub struct Runner {
    /// What its next command comes after.
    pub clock: Clock,
    lanes: Vec<Lane>,
}

impl Runner {
    pub fn run(&mut self, stream: &Stream, task: Task) {
        let mut clock = self.clock.clone();
        let outcome = catch_unwind(AssertUnwindSafe(|| self.perform(stream, &task, &mut clock)));
        outcome.unwrap_or_else(|_| stream.context.fail(Code::UNKNOWN));
        self.clock = clock;
    }

    fn perform(&mut self, stream: &Stream, task: &Task, clock: &mut Clock) {
        let health = stream.context.health();
        let lifted = report::is_checked().then(Lifted::new);
        let (mut footprint, mut turn) = (Footprint::default(), None);
        match &task.work {
            Work::Nothing | Work::Record(_) | Work::Wait(_) => return,
            Work::Reach(mark) => return mark.reach(clock),
            Work::Await(mark) => return clock.join(mark.wait()),
            Work::Graph(steps) => return self.perform_all(stream, steps, clock),
            &Work::Callback(function, handle, argument) => {
                let (_hold, status) = (Hold::new(), health.err().map_or(0, |code| code.0));
                schedule::inform_host(clock);
                // SAFETY: the program has promised that this is such a function.
                return unsafe { function(handle, status, argument as _) };
            }
            _ if health.is_err() => return,
            &Work::Host(function, argument) => {
                let _hold = Hold::new();
                // It may tell any of the program's threads that the stream has come so far.
                schedule::inform_host(clock);
                // SAFETY: as above.
                return unsafe { function(argument as _) };
            }
            Work::WaitValue(word, test) => {
                let _hold = (!word.passes(*test)).then(Hold::new);
                while !word.passes(*test) && stream.context.health().is_ok() {
                    std::thread::sleep(POLL_TIME);
                }
                // A kernel that has set it is over by the next turn.
                drop(Turn::take());
                return schedule::catch_up(clock);
            }
            Work::WriteValue(word) => {
                schedule::inform_host(clock);
                return word.store();
            }
            Work::Kernel(launch) => {
                turn = Turn::take();
                footprint = running::run(launch, stream, &task.site, &mut turn);
            }
            Work::Transfer(transfer) => {
                turn = Turn::take();
                let blocks = transfer.blocks();
                if let Some(block) = blocks.iter().find(|block| block.state.lock().is_gone) {
                    let label = block.label();
                    let fault = Fault::new(
                        FaultKind::Freed,
                        task.call,
                        format!("it runs after {} was freed", label.name()),
                    );
                    return fault.at(&task.site, "called here").about(Some(&label)).report();
                }
                transfer.run();
                (footprint.uses, footprint.blocks) =
                    (lifted.iter().flat_map(|_| transfer.uses()).collect(), blocks);
            }
            Work::Allocate(block) | Work::Free(block) => {
                if matches!(task.work, Work::Free(_)) {
                    block.end();
                } else if matches!(block.kind, Kind::OfGraph) {
                    block.begin();
                }
                (footprint.uses, footprint.blocks) =
                    (vec![(block.on_host(), Usage::Write)], vec![block.clone()]);
            }
        }
        // What a kernel has waited for is noted first, as that keeps its turn until then.
        let _turn = turn.or_else(Turn::take);
        // Any lane will do whose commands all come before this one.
        let lane = self.lanes.iter().position(|lane| lane.is_behind(clock)).unwrap_or_else(|| {
            self.lanes.push(Lane::default());
            self.lanes.len() - 1
        });
        let moment = self.lanes[lane].tick(clock);
        if let Some(lifted) = &lifted {
            let name =
                if let Work::Kernel(launch) = &task.work { &launch.kernel.name } else { task.call };
            let deed =
                Deed { moment, clock: clock.clone(), name: name.into(), site: task.site.clone() };
            *clock = watch(deed, &footprint, lifted);
        }
    }

    fn perform_all(&mut self, stream: &Stream, steps: &[Step], clock: &mut Clock) {
        let mut clocks: Vec<Clock> = Vec::with_capacity(steps.len());
        for step in steps {
            let mut own = clock.clone();
            step.after.iter().for_each(|&index| own.join(&clocks[index]));
            if step.is_enabled {
                self.perform(stream, &step.task, &mut own);
            }
            clocks.push(own);
        }
        clocks.iter().for_each(|own| clock.join(own));
    }
}

/// Reports a deed's races and guards what the host could use too early. Gives its final clock.
fn watch(mut deed: Deed, footprint: &Footprint, lifted: &Lifted) -> Clock {
    let within = |block: &Block| -> &Uses {
        let (uses, Range { start, end }) = (&footprint.uses, block.on_host());
        &uses[uses.partition_point(|it| it.0.start < start)
            ..uses.partition_point(|it| it.0.start < end)]
    };
    let shared = || footprint.blocks.iter().filter(|block| block.is_hosts());
    let is_signal =
        |usage| usage == Usage::Flag || (usage == Usage::Atomic && footprint.has_system_scope);
    let talks_to_host = shared().any(|block| within(block).iter().any(|it| is_signal(it.1)));
    if talks_to_host {
        schedule::catch_up(&mut deed.clock);
    }
    let (deed, races) = races::note(deed, &footprint.uses);
    races.iter().for_each(|race| report_race(&deed, race, footprint));
    schedule::note_past(&deed.clock);
    if talks_to_host {
        schedule::inform_host(&deed.clock);
    }
    // Memory that is registered as read-only may be protected already.
    for block in shared().filter(|it| !talks_to_host && it.access_from(&it.context) == Some(true)) {
        let (end, padded_end) = (block.on_host().end, block.pages.as_ref().map(|it| it.0.end));
        for is_written in [false, true] {
            let uses: Vec<_> =
                within(block).iter().filter(|it| !is_written || it.1 != Usage::Read).collect();
            for run in uses.chunk_by(|a, b| a.0.end == b.0.start) {
                let last = run[run.len() - 1].0.end;
                lifted.guard(
                    run[0].0.start..padded_end.filter(|_| last == end).unwrap_or(last),
                    is_written,
                    &deed,
                );
            }
        }
    }
    deed.clock.clone()
}

fn report_race(deed: &Deed, race: &Race, footprint: &Footprint) {
    let verb = |usage| match usage {
        Usage::Read => "reads",
        Usage::Write => "writes",
        _ => "changes",
    };
    let has_it = |block: &Block| block.on_host().contains(&race.address);
    let block = footprint
        .blocks
        .iter()
        .find(|it| has_it(it))
        .cloned()
        .or_else(|| memory::all(has_it).pop());
    let label =
        block.as_ref().map(|block| (block.label(), race.address - block.host + block.address));
    let place =
        label.as_ref().map_or("an array".to_owned(), |(label, address)| label.byte(*address));
    let (own, other) = (verb(race.usage), verb(race.other_usage));
    let what = format!(
        "it {own} {place}, and nothing orders it with {}, which {other} that",
        race.other.name
    );
    let fault = Fault::new(FaultKind::StreamRace, &deed.name, what)
        .at(&deed.site, format!("this {own} it"))
        .at(&race.other.site, format!("this {other} it, on another stream or branch"))
        .with_hint("record an event after one, and make the other's stream wait for it. In a graph, add an edge");
    fault.about(label.as_ref().map(|it| &it.0)).report();
}
