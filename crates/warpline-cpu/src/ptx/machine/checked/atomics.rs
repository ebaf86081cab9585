//! Atomics, which go a thread at a time.

use warpline_ptx::{Atomic, Change, Register};

use super::Checked;
use super::tags::{EXCUSED, POLLED};
use super::values::probe;
use crate::check::{self, Kind, Tag, Threads, ones};

impl Checked<'_, '_, '_> {
    pub(super) fn atomic(&mut self, atomic: &Atomic, inputs: &[Register], outputs: &[Register]) {
        let (bytes, from, to) =
            (atomic.bytes, self.machine.columns(inputs), self.machine.columns_mut(outputs));
        let kind = match atomic.change {
            Change::Combine => Kind::Update,
            Change::Exchange => Kind::Exchange,
            Change::Swap => Kind::Swap,
        };
        self.machine.has_written |= outputs.is_empty();
        for thread in self.machine.active.mask.threads() {
            let value = |index: usize| u128::from(self.machine.registers.get(from[index], thread));
            let operands = if bytes == 16 {
                [value(1) | value(2) << 64, value(3) | value(4) << 64]
            } else {
                [value(1), value(2)]
            };
            let at = self.generic(atomic.space, from[0].is_wide, value(0) as u64, 0);
            let (mut old, mut tag) = (0, EXCUSED);
            if let Some(region) =
                self.admit(thread, at, self.address_tag(inputs[0], thread), [bytes; 2], true)
            {
                let described = self
                    .describe(&region, kind, bytes)
                    .map(|it| check::Access { ordering: atomic.ordering, ..it });
                let (size, has_tags) =
                    (bytes.min(8), self.announce(&region, described, at, Threads::one(thread)));
                tag = if has_tags { self.tag_at(thread, &region, at, size) } else { Tag::CLEAN };
                old = self.machine.update(thread, region.location(at), atomic, operands);
                let [b, c] = [inputs[1], inputs[inputs.len() / 2 + 1]]
                    .map(|it| self.registers()[it as usize].get(thread).part(0, size));
                if tag.id != 0 || b.undefined | c.undefined != 0 {
                    let update = |&[old, b, c, _]: &[u64; 4]| {
                        (atomic.update)(old.into(), b.into(), c.into(), false) as u64
                    };
                    let values = [old, operands[0], operands[1], 0].map(|it| it as u64);
                    let (new, host) = (
                        probe(&update, values, [tag, b, c, Tag::CLEAN], ones(size)),
                        region.host_address(at),
                    );
                    region.reach.inspect(|&reach| {
                        self.watch.inspector.set_tags(
                            self.team,
                            reach,
                            host..host + bytes,
                            Tag::CLEAN,
                        )
                    });
                    self.tag_written(thread, &region, at, size, new);
                }
                self.settle(&region);
                if !outputs.is_empty() {
                    self.note_poll(thread, &region, at, old as u64 ^ (old >> 64) as u64);
                }
            }
            for (index, (&output, &column)) in outputs.iter().zip(&to).enumerate() {
                self.machine.registers.put(
                    column,
                    thread,
                    (old >> (64 * index)) as u64 & !tag.undefined,
                );
                self.put(
                    output,
                    thread,
                    if tag.undefined == 0 {
                        Tag::defined(POLLED | self.machine.site())
                    } else {
                        tag
                    },
                );
            }
        }
    }
}
