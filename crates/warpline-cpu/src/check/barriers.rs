//! The rule that all threads of a block come to the same `__syncthreads`.
//!
//! A thread may return instead. Where the source has a `return`, one that skipped the barrier shows only
//! later, when a thread that has passed it comes to a write that the other made instead of waiting.

use warpline_types::FaultKind;

use super::access::Threads;
use super::{Inspector, Team};
use crate::fault::{Actor, Fault};
use crate::mask::Mask;

const HINT: &str =
    "move the barrier out of the branch, so that all threads of the block come to it";

/// Threads that wait at one place.
pub struct Arrival {
    pub site: u32,
    /// The same for all copies that a compiler has made of one barrier.
    pub line: u64,
    pub threads: Mask,
}

/// What a block's threads have done since they last met.
#[derive(Default)]
pub(super) struct Phase {
    /// Who has written at each site. The latest site is last.
    writers: Vec<(u32, Mask)>,
    /// The sites at which only threads that missed a barrier had written: with one of those, and with
    /// one that waited.
    bypasses: Vec<(u32, usize, Actor)>,
}

impl Phase {
    pub fn clear(&mut self) {
        self.writers.clear();
        self.bypasses.clear();
    }

    pub fn end(&mut self) {
        self.writers.clear();
    }

    /// Gives the fault of an earlier thread that made this write instead of waiting, if there was one.
    #[inline(always)]
    pub fn note_write(
        &mut self,
        site: u32,
        threads: impl Iterator<Item = Threads>,
    ) -> Option<Fault> {
        let index = self.writers.iter().rposition(|it| it.0 == site).unwrap_or_else(|| {
            self.writers.push((site, Mask::NONE));
            self.writers.len() - 1
        });
        let writers = &mut self.writers[index].1;
        for Threads { warps, lanes } in threads {
            let warp = warps.trailing_zeros() as usize;
            writers.set(warp, writers.lanes[warp] | lanes);
        }
        let (_, thread, waiter) =
            self.bypasses.swap_remove(self.bypasses.iter().position(|it| it.0 == site)?);
        let fault = Fault::new(
            FaultKind::Divergence,
            waiter,
            "a barrier that only some threads reach".into(),
        );
        Some(
            fault
                .against(Actor { thread, site, ..waiter }, "skips it, and goes on working".into())
                .with_hint(HINT),
        )
    }
}

impl Inspector<'_> {
    /// All threads of a block that have not ended have come to barriers that wait for all.
    pub fn barrier(&mut self, team: &mut Team, rank: usize, arrivals: &[Arrival]) {
        let block = team.order.blocks[rank].path.block.into();
        let actor =
            |it: &Arrival| Actor { block, thread: it.threads.first_thread(), site: it.site };
        let mut all = Mask::NONE;
        for (index, one) in arrivals.iter().enumerate() {
            all.add(&one.threads);
            for other in arrivals[index + 1..].iter().filter(|other| other.line != one.line) {
                let parts_a_warp =
                    one.threads.warps().any(|(warp, _)| other.threads.lanes[warp] != 0);
                let fault = Fault::new(
                    FaultKind::Divergence,
                    actor(one),
                    "a barrier that only some live threads reach".into(),
                );
                let fault =
                    fault.against(actor(other), "waits for a barrier".into()).with_hint(HINT);
                self.findings.add(fault.as_warning(!parts_a_warp && !self.promises.is_portable));
            }
        }
        if self.promises.never_returns {
            let mut missing = Mask::first(self.shape.block_threads());
            missing.remove(&all);
            if let Some(first) = arrivals.first().filter(|_| !missing.is_empty()) {
                let what = format!(
                    "a barrier that {} of the block's threads skip",
                    missing.threads().count()
                );
                let fault = Fault::new(FaultKind::Divergence, actor(first), what).with_hint(HINT);
                self.findings.add(fault.as_warning(!self.promises.is_portable));
            }
            return self.meet(team, rank);
        }
        let Phase { writers, bypasses } = &mut team.phases[rank];
        for (site, threads) in writers.iter().filter(|it| Mask::NONE.has_common(&it.1, &all)) {
            if let Some(first) =
                arrivals.first().filter(|_| bypasses.iter().all(|it| it.0 != *site))
            {
                bypasses.push((*site, threads.first_thread(), actor(first)));
            }
        }
        self.meet(team, rank);
    }
}
