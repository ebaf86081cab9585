//! What all handles to one open device share. It lives until the process ends, so buffers and
//! streams refer to it without counting, and can be dropped in any order.

use super::health::Health;
use super::service::Service;
use crate::DeviceSummary;
use crate::backend::{Adapter, Backend, MemoryModel, Space};
use crate::error::Result;
use crate::memory::Pool;
use crate::stream::{Marks, Timeline};
use crate::sync::Mutex;

pub(crate) struct DeviceState {
    pub adapter: &'static dyn Adapter,
    pub summary: &'static DeviceSummary,
    pub backend: Box<dyn Backend>,
    pub memory_model: MemoryModel,
    pub health: Health,
    /// Frees memory, modules and queues. A driver may block this on the whole device.
    pub releases: Service,
    /// Wakes futures and runs callbacks, which therefore never wait behind a free.
    pub notices: Service,
    device_pool: Pool,
    pinned_pool: Pool,
    timelines: Mutex<Timelines>,
}

#[derive(Default)]
struct Timelines {
    all: Vec<&'static Timeline>,
    idle: Vec<&'static Timeline>,
}

impl DeviceState {
    pub fn open(adapter: &'static dyn Adapter) -> Result<&'static Self> {
        let summary = adapter.summary();
        crate::profile::span!(INFO, "open", device = %summary.id);
        crate::profile::start_if_asked()?;
        let backend = adapter.open().map_err(|error| error.about(summary))?;
        crate::process::watch();
        Ok(Box::leak(Box::new(Self {
            adapter,
            summary,
            memory_model: backend.memory_model(),
            backend,
            health: Health::new(summary.to_string()),
            releases: Service::new("warpline-release"),
            notices: Service::new("warpline-notify"),
            device_pool: Pool::new(Space::Device),
            pinned_pool: Pool::new(Space::Pinned),
            timelines: Mutex::default(),
        })))
    }

    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }

    #[inline]
    pub fn pool(&self, space: Space) -> &Pool {
        match space {
            Space::Device => &self.device_pool,
            Space::Pinned => &self.pinned_pool,
        }
    }

    /// A timeline with no queue and no pending work. Its numbers go on from its last stream's, so
    /// old stamps stay true.
    pub fn take_timeline(&'static self) -> &'static Timeline {
        let mut timelines = self.timelines.lock();
        // A failure that nobody has seen must not be handed to an unrelated stream.
        let clean = timelines.idle.iter().rposition(|t| !self.health.has_failure_on(t.index()));
        if let Some(position) = clean {
            return timelines.idle.swap_remove(position);
        }
        let new_event = Box::new(|| self.backend.new_event(false));
        let timeline = Timeline::new(timelines.all.len(), &self.health, new_event);
        timelines.all.push(timeline);
        timeline
    }

    pub fn return_timeline(&self, timeline: &'static Timeline) {
        self.timelines.lock().idle.push(timeline);
    }

    pub fn timelines(&self) -> Vec<&'static Timeline> {
        self.timelines.lock().all.clone()
    }

    /// The submissions that have returned on any stream and may still be running.
    pub fn pending_work(&self) -> Marks {
        let latest = self.timelines().into_iter().map(Timeline::latest);
        latest.filter(|mark| !mark.is_known_complete()).collect()
    }
}
