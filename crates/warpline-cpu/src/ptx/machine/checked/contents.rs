//! The tags that memory holds: in the checker's pages, or for local memory in the block's own.

use warpline_ptx::addresses::LOCAL;

use super::Checked;
use super::regions::Region;
use super::tags::{COMPUTED, EXCUSED, NUMBER, POLLED};
use super::values::Use;
use crate::check::{Reach, Tag};
use crate::fault::Owner;

impl Checked<'_, '_, '_> {
    /// Gives bits that are read for the first time this read as their source.
    #[inline(always)]
    pub(super) fn with_source(&mut self, tag: Tag, key: u64, owner: Owner<'_>) -> Tag {
        if tag.undefined == 0 || tag.id & NUMBER != 0 {
            return tag;
        }
        // Blocks of the heap are many, and have one name.
        let key = if owner == Owner::Heap { 1 } else { key };
        Tag { id: self.watch.sources.id(self.machine.site(), key, || Some(owner.name())), ..tag }
    }

    /// That of up to eight bytes, as they are read.
    pub(super) fn tag_at(
        &mut self,
        thread: usize,
        region: &Region<'_>,
        address: u64,
        bytes: usize,
    ) -> Tag {
        let tag = match region.reach {
            Some(reach) => {
                self.watch.inspector.tag(self.team, reach, region.host_address(address), bytes)
            }
            None if region.is_local() => {
                let (at, local) = ((address - LOCAL) as usize, &self.tags.local);
                let low = local[at / 4].get(thread);
                if bytes == 8 {
                    low.below(local[at / 4 + 1].get(thread))
                } else {
                    low.part(at % 4, bytes)
                }
            }
            None => Tag::CLEAN,
        };
        self.with_source(tag, if region.is_local() { LOCAL } else { region.start }, region.owner)
    }

    /// Tags up to eight bytes that have been announced as written with clean ones.
    pub(super) fn tag_written(
        &mut self,
        thread: usize,
        region: &Region<'_>,
        address: u64,
        bytes: usize,
        tag: Tag,
    ) {
        let (mut tag, warps) = (tag.part(0, bytes), self.machine.launch.geometry.warps);
        let Some(reach) = region.reach else {
            let (at, size) = ((address - LOCAL) as usize, bytes.min(4));
            for done in (0..bytes).step_by(4) {
                let word = &mut self.tags.local[(at + done) / 4];
                word.put(
                    thread,
                    word.get(thread).patched(at % 4, size, tag.part(done, size)),
                    warps,
                );
            }
            return;
        };
        if tag.undefined != 0 && reach == Reach::Grid {
            self.misuse(thread, tag, Use::Store);
            let is_kept = tag.id & COMPUTED == 0
                && self.watch.sources.of(tag).is_none_or(|it| it.memory.is_some());
            tag = if is_kept && tag.id != EXCUSED.id {
                Tag { id: Tag::UNDEFINED, ..tag }
            } else {
                Tag::CLEAN
            };
        }
        let (tag, host) = (stored_tag(tag, region, bytes), region.host_address(address));
        if tag.id != 0 {
            self.watch.inspector.set_tags(self.team, reach, host..host + bytes, tag);
        }
    }

    pub(super) fn copy_tags(
        &mut self,
        thread: usize,
        (target, to): (&Region<'_>, u64),
        (source, from): (&Region<'_>, u64),
        bytes: usize,
    ) {
        let size = if bytes.is_multiple_of(4) { 4 } else { 1 };
        for done in (0..bytes as u64).step_by(size) {
            let tag = self.tag_at(thread, source, from + done, size);
            self.tag_written(thread, target, to + done, size, tag);
        }
    }
}

/// What memory keeps of a tag. Global memory keeps no more than whole pointers and undefined bits.
pub(super) fn stored_tag(tag: Tag, region: &Region<'_>, bytes: usize) -> Tag {
    let is_kept = tag.undefined != 0
        || (bytes >= 4 && region.reach == Some(Reach::Team))
        || (bytes == 8 && tag.id < POLLED);
    if is_kept { tag } else { Tag::CLEAN }
}
