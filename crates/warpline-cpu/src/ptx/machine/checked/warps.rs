//! The tags of what the lanes of a warp do together: exchanges, and the work of the tensor cores.

use warpline_ptx::addresses::RANK_SHIFT;
use warpline_ptx::matrix::{self, Column};
use warpline_ptx::warp::{Exchange, lanes};
use warpline_ptx::{Action, Channel, Instruction, Register, Space, WARP};

use super::super::warps::Meeting;
use super::super::{Group, Wait};
use super::tags::{COMPUTED, EXCUSED, is_pointer};
use super::values::Use;
use super::{Checked, Outcome};
use crate::check::{Access, Kind, Landing, Tag, Threads, ones};

impl<'l> Checked<'_, '_, 'l> {
    /// Tells whether the group goes on.
    pub(super) fn exchange(
        &mut self,
        exchange: Exchange,
        inputs: &[Register],
        outputs: &[Register],
    ) -> bool {
        self.demand(inputs[0], u64::MAX, Use::Branch);
        let (machine, mask) = (&*self.machine, self.machine.active.mask);
        let is_shuffle = matches!(exchange, Exchange::Shuffle(_));
        let is_whole = machine.registers.uniform(inputs[0]) == Some(u32::MAX.into())
            && mask.warps().all(|(warp, lanes)| {
                lanes == if is_shuffle { u32::MAX } else { machine.block.alive.lanes[warp] }
            });
        let defined = |it: &Register| {
            self.registers()[*it as usize].of(&mask).filter(|tag| tag.undefined == 0)
        };
        let tag = inputs.get(1).map_or(Some(Tag::CLEAN), defined);
        let Some(tag) =
            tag.filter(|_| is_whole && inputs.iter().skip(2).all(|it| defined(it).is_some()))
        else {
            return self.machine.exchange(exchange, inputs, outputs);
        };
        for (index, &output) in outputs.iter().enumerate() {
            self.set(
                output,
                if index == 0 && (is_shuffle || !is_pointer(tag.id)) { tag } else { Tag::CLEAN },
            );
        }
        let meets =
            exchange == Exchange::Synchronise || self.watch.inspector.promises.has_wide_tiles;
        for (warp, _) in mask.warps().filter(|_| meets) {
            self.watch.inspector.meet_in_warp(self.team, self.machine.block.rank, warp, u32::MAX);
        }
        let events = self.machine.events.take();
        let goes_on = self.machine.exchange(exchange, inputs, outputs);
        self.machine.events = events;
        goes_on
    }

    /// Lanes of a warp, which may be at several instructions, have made their exchanges.
    pub(super) fn exchanged(&mut self, warp: usize, groups: &[Group], meeting: &Meeting) {
        let (machine, warps) = (&*self.machine, self.machine.launch.geometry.warps);
        let instruction = |group: &Group| -> &'l Instruction {
            &machine.launch.function.code(machine.block.frames[group.frame()].function).steps
                [group.step()]
        };
        let mut tags = [[Tag::CLEAN; 2]; WARP];
        for (group, lane) in
            groups.iter().flat_map(|it| lanes(it.mask.lanes[warp]).map(move |lane| (it, lane)))
        {
            for (tag, &input) in tags[lane].iter_mut().zip(&instruction(group).inputs[1..]) {
                let bytes = if machine
                    .launch
                    .function
                    .code(machine.block.frames[group.frame()].function)
                    .registers[input as usize]
                    .is_wide
                {
                    8
                } else {
                    4
                };
                *tag = self.tags.frames[group.frame()][input as usize]
                    .get(WARP * warp + lane)
                    .part(0, bytes);
            }
        }
        for (group, lane) in
            groups.iter().flat_map(|it| lanes(it.mask.lanes[warp]).map(move |lane| (it, lane)))
        {
            let (members, named) = (meeting.members[lane], meeting.named[lane]);
            let among = |test: &dyn Fn(Tag) -> bool| {
                lanes(members).filter(|&it| test(tags[it][0])).fold(0u32, |set, it| set | 1 << it)
            };
            let of = |set: u32, undefined: u64| match lanes(set).next() {
                Some(first) => Tag { undefined, id: tags[first][0].id | COMPUTED },
                None => {
                    lanes(among(&|tag| tag.id != 0 && tag.undefined == 0 && !is_pointer(tag.id)))
                        .next()
                        .map_or(Tag::CLEAN, |it| tags[it][0])
                }
            };
            let exchange = meeting.exchanges[lane];
            let meets =
                exchange == Exchange::Synchronise || self.watch.inspector.promises.has_wide_tiles;
            if meets && lane == members.trailing_zeros() as usize {
                let rank = machine.block.rank;
                self.watch.inspector.meet_in_warp(self.team, rank, warp, named | members);
            }
            let tag = match exchange {
                Exchange::Synchronise => continue,
                Exchange::Shuffle(_) if tags[lane][1].undefined & 31 != 0 => {
                    Tag { undefined: ones(4), id: tags[lane][1].id | COMPUTED }
                }
                Exchange::Shuffle(mode) => {
                    let [operand, bounds] = [1, 2].map(|it| meeting.operands[it][lane] as u32);
                    match mode.source(lane as u32, operand, bounds).map_or(lane, |it| it as usize) {
                        source if members >> source & 1 == 1 => tags[source][0],
                        _ => Tag {
                            undefined: ones(4),
                            id: self.watch.sources.id(machine.site_of(group), 0, || None),
                        },
                    }
                }
                Exchange::Ballot => {
                    let undefined = among(&|tag| tag.undefined & 1 != 0);
                    of(undefined, undefined.into())
                }
                _ => of(among(&|tag| tag.undefined != 0), ones(4)),
            };
            for (&output, tag) in instruction(group).outputs.iter().zip([tag, Tag::CLEAN]) {
                self.tags.frames[group.frame()][output as usize].put(
                    WARP * warp + lane,
                    tag,
                    warps,
                );
            }
        }
    }

    /// Runs an instruction of the tensor cores, and tells whether the group goes on. Which lane makes
    /// which access is not specified, so the warp counts as meeting before and after.
    ///
    /// With undefined operands it runs twice, with those bits as zeros and as ones.
    pub(super) fn matrices(&mut self) -> Outcome<bool> {
        let (Instruction { action, inputs, outputs, .. }, group) =
            (self.machine.instruction(), self.machine.running());
        if group.mask.warps().any(|(warp, lanes)| lanes != self.machine.block.alive.lanes[warp]) {
            self.machine.block.wait(Wait::Warp, group.key, &group.mask);
            return Ok(false);
        }
        let (from, to, rank) = (
            self.machine.columns(inputs),
            self.machine.columns_mut(outputs),
            self.machine.block.rank,
        );
        let is_product = matches!(action, Action::Product(_));
        for (warp, present) in group.mask.warps() {
            let mut memory = Replay {
                checked: self,
                warp,
                pointer: (!is_product).then_some(inputs[0]),
                reads: Vec::new(),
                replayed: None,
                writes: Vec::new(),
                tag: Tag::CLEAN,
            };
            let mut operands: [Vec<Column>; 2] = Default::default();
            for (&input, &column) in inputs.iter().zip(&from) {
                let (values, tags) = (
                    memory.checked.machine.registers.warp(column, warp),
                    &memory.checked.registers()[input as usize],
                );
                let (mut undefined, mut tag) = ([0; WARP], memory.tag);
                for lane in lanes(if tags.is_clean() { 0 } else { present }) {
                    let own =
                        tags.get(WARP * warp + lane).part(0, if column.is_wide { 8 } else { 4 });
                    (undefined[lane], tag) = (own.undefined, worse(tag, own));
                }
                memory.tag = tag;
                operands[0].push(std::array::from_fn(|lane| values[lane] & !undefined[lane]));
                operands[1].push(std::array::from_fn(|lane| values[lane] | undefined[lane]));
            }
            let apply = |operands: &[Column], memory: &mut Replay<'_, '_, '_, 'l>| {
                let mut results = vec![[0; WARP]; outputs.len()];
                match action {
                    Action::Product(product) => product.apply(warp, operands, &mut results, memory),
                    Action::Transfer(transfer) => transfer.apply(operands, &mut results, memory),
                    _ => {}
                }
                (results, std::mem::take(&mut memory.writes))
            };
            let first = apply(&operands[0], &mut memory);
            memory.replayed = Some(0);
            let second = if memory.tag.undefined == 0 {
                first.clone()
            } else {
                apply(&operands[1], &mut memory)
            };
            let (id, has_read, pointer) = (
                memory.tag.id | if is_product { COMPUTED } else { 0 },
                !memory.reads.is_empty(),
                memory.pointer,
            );
            let tag_of =
                |undefined: u64| if undefined == 0 { Tag::CLEAN } else { Tag { undefined, id } };
            if !first.1.is_empty() {
                self.watch.inspector.meet_in_warp(self.team, rank, warp, u32::MAX);
            }
            for (&(thread, address, bytes, value), other) in first.1.iter().zip(&second.1) {
                let pointer = pointer.map_or(Tag::CLEAN, |it| self.address_tag(it, thread));
                let Some(region) = self.admit(thread, address, pointer, [bytes; 2], true) else {
                    continue;
                };
                self.announce(
                    &region,
                    self.describe(&region, Kind::Write, bytes),
                    address,
                    Threads::one(thread),
                );
                self.check_haste()?;
                self.machine.write_own(thread, region.location(address), bytes, value);
                for done in (0..bytes).step_by(8) {
                    let tag = tag_of(((value ^ other.3) >> (8 * done)) as u64);
                    self.tag_written(thread, &region, address + done as u64, bytes.min(8), tag);
                }
                self.settle(&region);
            }
            if !is_product && (has_read || !first.1.is_empty()) {
                self.watch.inspector.meet_in_warp(self.team, rank, warp, u32::MAX);
            }
            for (index, (&output, &column)) in outputs.iter().zip(&to).enumerate() {
                for lane in lanes(present) {
                    let (value, other) = (first.0[index][lane], second.0[index][lane]);
                    self.machine.registers.put(column, WARP * warp + lane, value);
                    self.put(
                        output,
                        WARP * warp + lane,
                        tag_of(value ^ other).part(0, if column.is_wide { 8 } else { 4 }),
                    );
                }
            }
        }
        Ok(true)
    }
}

/// The tag whose source a result of both has.
fn worse(one: Tag, other: Tag) -> Tag {
    match (one.undefined, other.undefined) {
        (_, 0) => one,
        (0, _) => other,
        _ => Tag { id: one.id | other.id & COMPUTED, ..one },
    }
}

/// A warp's way to memory. It checks the reads of a first run, repeats them for a second, and only
/// lists the writes.
struct Replay<'r, 'c, 'm, 'l> {
    checked: &'r mut Checked<'c, 'm, 'l>,
    warp: usize,
    /// The register that the addresses come from. `wgmma` has none.
    pointer: Option<Register>,
    /// What each read gives with its undefined bits as ones.
    reads: Vec<u128>,
    replayed: Option<usize>,
    /// The thread, the generic address, the size and the value.
    writes: Vec<(usize, u64, usize, u128)>,
    /// That of one of the undefined operands.
    tag: Tag,
}

impl matrix::Memory for Replay<'_, '_, '_, '_> {
    fn read(&mut self, lane: usize, space: Space, address: u64, bytes: usize) -> u128 {
        if let Some(next) = &mut self.replayed {
            *next += 1;
            return self.reads.get(*next - 1).copied().unwrap_or(0);
        }
        let (checked, thread) = (&mut *self.checked, WARP * self.warp + lane);
        let rank = checked.machine.block.rank;
        if self.reads.is_empty() && self.pointer.is_some() {
            checked.watch.inspector.meet_in_warp(checked.team, rank, self.warp, u32::MAX);
        }
        // A descriptor has no room for the block's rank.
        let address = checked.generic(
            space,
            true,
            address,
            if self.pointer.is_none() { (rank as i64) << RANK_SHIFT } else { 0 },
        );
        let pointer = self.pointer.map_or(Tag::CLEAN, |it| checked.address_tag(it, thread));
        let (mut value, mut undefined) = (0, u128::MAX);
        if let Some(region) = checked.admit(thread, address, pointer, [bytes; 2], false) {
            let (kind, landing, threads) = match self.pointer {
                Some(_) => (Kind::Read, None, Threads::one(thread)),
                None => (
                    Kind::Operand,
                    Some(Landing::Group(Channel::Products)),
                    Threads::of_warp(self.warp, u32::MAX),
                ),
            };
            let described =
                checked.describe(&region, kind, bytes).map(|it| Access { landing, ..it });
            let has_tags = checked.announce(&region, described, address, threads);
            if checked.check_haste().is_ok() {
                (value, undefined) =
                    (checked.machine.read_own(thread, region.location(address), bytes), 0);
                for done in (0..bytes).step_by(8).filter(|_| has_tags) {
                    let tag = checked.tag_at(thread, &region, address + done as u64, bytes.min(8));
                    (undefined, self.tag) =
                        (undefined | u128::from(tag.undefined) << (8 * done), worse(self.tag, tag));
                }
            }
        } else {
            self.tag = EXCUSED;
        }
        self.reads.push(value | undefined);
        value & !undefined
    }

    fn write(&mut self, lane: usize, space: Space, address: u64, bytes: usize, value: u128) {
        self.writes.push((
            WARP * self.warp + lane,
            self.checked.generic(space, true, address, 0),
            bytes,
            value,
        ));
    }
}
