//! Local memory at an address that all lanes share. It has each word for all threads, and then the next
//! word, so such an access moves whole vectors.

use std::ops::Range;

use warpline_ptx::Access;

use super::memory::elements;
use super::values::{Value, literal};
use super::{Writer, emit};
use crate::ptx::machine::FIRST_LOCAL_BYTE;
use crate::ptx::native::flow::Step;
use crate::ptx::native::forms::Form;

impl Writer<'_> {
    /// The warp's first word.
    pub(super) const LOCAL: &'static str = "(u8*)x[LOCAL] + 128 * warp";

    pub(super) fn local_end(&self) -> u64 {
        let flow = &self.analysis.flow;
        flow.activations[flow.blocks[self.block].activation].local.end
    }

    /// The word with this byte, in some lanes.
    fn word(byte: &str, lanes: &Range<usize>) -> String {
        format!("{} + ({byte}) / 4 * LOCAL_ROW + {}", Self::LOCAL, 4 * lanes.start)
    }

    fn load_word(byte: &str, lanes: &Range<usize>) -> String {
        format!("load<u32, {}>({})", lanes.len(), Self::word(byte, lanes))
    }

    fn store_word(&mut self, byte: &str, value: impl Fn(&Self, &Range<usize>) -> String) {
        for lanes in self.pieces(false) {
            emit!(
                self,
                "store_some<u32>({}, {}, m >> {});",
                Self::word(byte, &lanes),
                value(self, &lanes),
                lanes.start
            );
        }
    }

    pub(super) fn copy_words(&mut self, copies: &[[u64; 2]]) {
        for [from, to] in copies {
            self.store_word(&to.to_string(), |_, lanes| Self::load_word(&from.to_string(), lanes));
        }
    }

    pub(super) fn local(&mut self, access: &Access, step: &Step<'_>, forms: &[Form]) -> Vec<Value> {
        let (address, offset, size) =
            (self.read(step.inputs[0]), self.name(), access.element_bytes);
        emit!(
            self,
            "u64 {offset} = {} + {};",
            address.scalars[0],
            literal(Self::local_offset(access), address.is_wide)
        );
        let bytes = (size * elements(step)) as u64;
        let first = FIRST_LOCAL_BYTE.next_multiple_of(bytes);
        let test = format!(
            "units<{bytes}>({offset} - {first}) < {}",
            self.local_end().saturating_sub(first) / bytes
        );
        let (byte, mask) = (
            |index: usize| format!("{offset} + {}", index * size),
            u32::MAX >> (32 - 8 * size.min(4)),
        );
        let shift =
            |byte: &str| if size < 4 { format!("u32(({byte}) % 4 * 8)") } else { "0".into() };
        self.attempt(step, forms, (&test, None), |writer| {
            for (index, &name) in step.inputs[1..].iter().enumerate() {
                let (value, byte) = (writer.read(name), byte(index));
                if size < 8 {
                    writer.store_word(&byte, |writer, lanes| {
                        let (old, new, shift) = (
                            Self::load_word(&byte, lanes),
                            writer.piece(&value, lanes.clone()),
                            shift(&byte),
                        );
                        format!("({old} & ~({mask}u << {shift})) | ({new} & {mask}u) << {shift}")
                    });
                    continue;
                }
                for bit in [0, 32] {
                    writer.store_word(
                        &format!("{byte} + {}", bit / 8),
                        |writer, &Range { start, end }| {
                            let [low, high] =
                                [start..start.midpoint(end), start.midpoint(end)..end]
                                    .map(|it| writer.piece(&value, it));
                            format!("joined(to<u32>({low} >> {bit}), to<u32>({high} >> {bit}))")
                        },
                    );
                }
            }
            let loaded = |byte: String| {
                writer.vectors(size == 8, |_, lanes| match Self::load_word(&byte, &lanes) {
                    low if size == 8 => format!(
                        "(to<u64>({low}) | to<u64>({}) << 32)",
                        Self::load_word(&format!("{byte} + 4"), &lanes)
                    ),
                    word => format!("({word} >> {} & {mask}u)", shift(&byte)),
                })
            };
            (0..forms.len()).map(byte).map(loaded).collect()
        })
    }
}
