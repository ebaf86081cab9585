//! `cp.async`, whose write lasts until its thread has waited for it.

use warpline_ptx::{Channel, Register, Space};

use super::Checked;
use super::values::Use;
use crate::check::{self, Kind, Landing, Threads};

impl Checked<'_, '_, '_> {
    pub(super) fn copy(&mut self, bytes: usize, inputs: &[Register]) {
        let columns = self.machine.columns(inputs);
        self.demand(inputs[2], u64::MAX, Use::Address);
        self.machine.has_written = true;
        for thread in self.machine.active.mask.threads() {
            let [to, from, count] =
                [0, 1, 2].map(|index| self.machine.registers.get(columns[index], thread));
            let (to, count, own) = (
                self.generic(Space::Shared, true, to, 0),
                (count as usize).min(bytes),
                Threads::one(thread),
            );
            let source = (count > 0)
                .then(|| {
                    self.admit(
                        thread,
                        from,
                        self.address_tag(inputs[1], thread),
                        [count, bytes],
                        false,
                    )
                })
                .flatten();
            let source = source.filter(|it| !it.is_local());
            let has_tags = source.is_some_and(|it| {
                self.announce(&it, self.describe(&it, Kind::Read, count), from, own)
            });
            let Some(target) =
                self.admit(thread, to, self.address_tag(inputs[0], thread), [bytes; 2], true)
            else {
                continue;
            };
            let landing = Some(Landing::Group(Channel::Copies));
            self.announce(
                &target,
                self.describe(&target, Kind::Write, bytes)
                    .map(|it| check::Access { landing, ..it }),
                to,
                own,
            );
            let mut value = [0; 16];
            if self.check_haste().is_err() {
                return;
            } else if let Some(source) = &source {
                // SAFETY: `admit` has checked the bytes.
                unsafe {
                    (source.host_address(from) as *const u8)
                        .copy_to_nonoverlapping(value.as_mut_ptr(), count)
                };
                self.copy_tags(
                    thread,
                    (&target, to),
                    (source, from),
                    if has_tags { count } else { 0 },
                );
            }
            self.machine.write_own(thread, target.location(to), bytes, u128::from_le_bytes(value));
            self.settle(&target);
        }
    }
}
