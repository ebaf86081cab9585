//! Asynchronous copies, which are complete before the next instruction.

use warpline_ptx::addresses::{RANK_SHIFT, WITHIN_BLOCK};
use warpline_ptx::mbarrier::Step;
use warpline_ptx::tensor_map::{self, Field, TensorMap};
use warpline_ptx::{Atomic, BulkCopy, Reduction, Register, Space};
use warpline_types::FaultKind;

use super::access::{Location, address_in};
use super::{Event, Machine, Outcome};

impl Machine<'_, '_> {
    /// Checks bytes that are not in local memory.
    fn find(
        &mut self,
        thread: usize,
        space: Space,
        address: u64,
        sizes: [usize; 2],
        writes: bool,
    ) -> Outcome<*mut u8> {
        match self.locate(thread, space, address_in(space, true, address, 0), sizes, writes)? {
            Location::Host(host, _) => Ok(host),
            Location::Local(_) => {
                Err(self.fault(FaultKind::OutOfBounds, thread, "a tensor map in local memory"))
            }
        }
    }

    pub(super) fn copy(&mut self, bytes: usize, inputs: &[Register]) -> Outcome {
        self.has_written = true;
        // Each side is done for all threads in turn, so that it keeps its window.
        let mut values = Vec::with_capacity(self.active.mask.span().len() * warpline_ptx::WARP);
        self.per_thread(&inputs[1..], &[], &mut |machine, thread, &[from, count, ..], _| {
            let (count, mut value) = ((count as usize).min(bytes), [0; 16]);
            if count > 0 {
                let from = machine.find(thread, Space::Global, from, [count, bytes], false)?;
                // SAFETY: `find` has checked the bytes.
                unsafe { from.copy_to_nonoverlapping(value.as_mut_ptr(), count) };
            }
            values.push(u128::from_le_bytes(value));
            Ok(())
        })?;
        let mut values = values.into_iter();
        self.per_thread(&inputs[..1], &[], &mut |machine, thread, &[to, ..], _| {
            machine.write_value(
                thread,
                Space::Shared,
                address_in(Space::Shared, true, to, 0),
                bytes,
                values.next().unwrap_or(0),
            )
        })
    }

    pub(super) fn bulk_copy(&mut self, copy: &BulkCopy, inputs: &[Register]) -> Outcome {
        self.has_written = true;
        self.per_thread(inputs, &[], &mut |machine, thread, operands, _| {
            let [to, from, size, barrier, blocks, ..] = *operands;
            let corner: Vec<i32> = operands[5..inputs.len()].iter().map(|&it| it as i32).collect();
            let in_block =
                |address: u64, rank: usize| address & WITHIN_BLOCK | (rank as u64) << RANK_SHIFT;
            let mut targets = vec![(to, barrier)];
            if copy.multicasts {
                let ranks = warpline_ptx::warp::lanes(blocks as u32);
                targets = ranks.map(|rank| (in_block(to, rank), in_block(barrier, rank))).collect();
            }
            for (to, barrier) in targets {
                let bytes = match copy.is_tensor {
                    true => machine.copy_box(thread, copy, [to, from], &corner)?,
                    false => machine.copy_range(thread, copy, [to, from], size as usize)?,
                };
                if copy.signals {
                    let barrier = address_in(Space::Shared, true, barrier, 0);
                    machine.change_barrier(
                        thread,
                        Space::Shared,
                        barrier,
                        Step::CompleteBytes,
                        bytes as u32,
                    )?;
                }
            }
            Ok(())
        })
    }

    fn copy_range(
        &mut self,
        thread: usize,
        copy: &BulkCopy,
        places: [u64; 2],
        bytes: usize,
    ) -> Outcome<usize> {
        if !bytes.is_multiple_of(16) {
            let what = format!("a bulk copy of {bytes} bytes, which is not a multiple of 16");
            return Err(self.fault(FaultKind::Misaligned, thread, what));
        }
        let reduction =
            if let Some(Reduction::Typed(atomic)) = &copy.reduction { Some(atomic) } else { None };
        self.move_bytes(thread, copy, places, bytes, reduction).map(|()| bytes)
    }

    /// Gives the bytes of the box.
    fn copy_box(
        &mut self,
        thread: usize,
        copy: &BulkCopy,
        [to, from]: [u64; 2],
        corner: &[i32],
    ) -> Outcome<usize> {
        let loads = copy.from == Space::Global;
        let (map_address, shared) = if loads { (from, to) } else { (to, from) };
        let place =
            self.find(thread, Space::Generic, map_address, [tensor_map::BYTES, 64], false)?;
        // SAFETY: `find` has checked the bytes.
        let map = TensorMap(unsafe { *place.cast() });
        self.find(thread, Space::Shared, shared, [0, 128], loads)?;
        let refusal = |machine: &Self, what| machine.fault(FaultKind::OutOfBounds, thread, what);
        let pieces =
            map.pieces(corner, shared & 0xffff_ffff).map_err(|what| refusal(self, what))?;
        let reduction = match &copy.reduction {
            Some(Reduction::ByElement(all)) => match all.get(map.get(Field::Element) as usize) {
                Some(Some(atomic)) => Some(atomic),
                _ => {
                    return Err(refusal(
                        self,
                        "the tensor map's type does not have this reduction",
                    ));
                }
            },
            _ => None,
        };
        for piece in &pieces {
            match piece.global {
                Some(global) if loads => {
                    self.move_bytes(thread, copy, [piece.shared, global], piece.bytes, None)?
                }
                Some(global) => {
                    self.move_bytes(thread, copy, [global, piece.shared], piece.bytes, reduction)?
                }
                None if loads => {
                    let (to, filling) = (
                        self.find(thread, Space::Shared, piece.shared, [piece.bytes, 1], true)?,
                        map.filling(),
                    );
                    let (place, bytes) = ((Space::Shared, piece.shared), piece.bytes);
                    self.report(|| Event::Moved { thread, to: place, from: None, bytes });
                    // SAFETY: `find` has checked the bytes.
                    (0..piece.bytes)
                        .for_each(|index| unsafe { *to.add(index) = filling[index % 2] });
                }
                None => {}
            }
        }
        Ok(pieces.iter().map(|piece| piece.bytes).sum())
    }

    fn move_bytes(
        &mut self,
        thread: usize,
        copy: &BulkCopy,
        [to, from]: [u64; 2],
        bytes: usize,
        reduction: Option<&Atomic>,
    ) -> Outcome {
        self.report(|| Event::Moved {
            thread,
            to: (copy.to, to),
            from: Some((copy.from, from)),
            bytes,
        });
        let (from, to) = (
            self.find(thread, copy.from, from, [bytes, 16], false)?,
            self.find(thread, copy.to, to, [bytes, 16], true)?,
        );
        let Some(atomic) = reduction else {
            // SAFETY: `find` has checked both sides.
            unsafe { from.copy_to(to, bytes) };
            return Ok(());
        };
        for offset in (0..bytes / atomic.bytes).map(|index| index * atomic.bytes) {
            let value = self.read_own(
                thread,
                Location::Host(from.wrapping_add(offset), false),
                atomic.bytes,
            );
            self.update(
                thread,
                Location::Host(to.wrapping_add(offset), copy.to == Space::Global),
                atomic,
                [value; 2],
            );
        }
        Ok(())
    }
}
