//! The barrier between the blocks of a cooperative launch. A block that has ended counts as there.

use warpline_sys::sync::Mutex;
use warpline_sys::workers::progress::Progress;

pub(super) struct GridBarrier {
    blocks: Mutex<Blocks>,
    passed: Progress,
}

struct Blocks {
    live: u64,
    waiting: u64,
}

impl GridBarrier {
    pub fn new(live: u64) -> Self {
        Self { blocks: Mutex::new(Blocks { live, waiting: 0 }), passed: Progress::new() }
    }

    /// Waits for the other blocks.
    pub fn wait(&self) {
        let meeting = self.passed.count() + 1;
        self.change(|blocks| blocks.waiting += 1);
        self.passed.wait_for(meeting);
    }

    pub fn leave(&self) {
        self.change(|blocks| blocks.live -= 1);
    }

    fn change(&self, change: impl FnOnce(&mut Blocks)) {
        let mut blocks = self.blocks.lock();
        change(&mut blocks);
        if blocks.waiting == blocks.live {
            blocks.waiting = 0;
            self.passed.advance();
        }
    }
}
