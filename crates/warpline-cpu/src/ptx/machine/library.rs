//! The functions that a GPU's driver provides: `printf`, `assert`, `malloc` and `free`.

use std::ffi::{CString, c_char, c_int};
use std::io::Write;

use warpline_ptx::{Call, Callee, Space};
use warpline_types::FaultKind;

use super::access::Location;
use super::{Event, Machine, Outcome};
use crate::fault::Fault;
use crate::heap;

/// No string is read further, and no field of `printf` is wider.
const MAX_TEXT_BYTES: usize = 1 << 20;

#[cfg_attr(target_env = "msvc", link(name = "legacy_stdio_definitions"))]
unsafe extern "C" {
    fn snprintf(to: *mut c_char, bytes: usize, format: *const c_char, ...) -> c_int;
}

enum Value {
    Word(c_int),
    Long(u64),
    Real(f64),
    Text(CString),
}

/// # Safety
/// `format` has one conversion, which takes this value and writes nowhere.
unsafe fn formatted(format: &[u8], value: &Value) -> Vec<u8> {
    let format = CString::new(format).unwrap_or_default();
    let print = |to: &mut [u8]| {
        let (bytes, to, format) = (to.len(), to.as_mut_ptr().cast(), format.as_ptr());
        // SAFETY: the caller's promise, and the buffer has that many bytes.
        let length = unsafe {
            match value {
                Value::Word(value) => snprintf(to, bytes, format, *value),
                Value::Long(value) => snprintf(to, bytes, format, *value),
                Value::Real(value) => snprintf(to, bytes, format, *value),
                Value::Text(value) => snprintf(to, bytes, format, value.as_ptr()),
            }
        };
        usize::try_from(length).unwrap_or(0)
    };
    let mut text = vec![0; print(&mut [0]) + 1];
    let length = print(&mut text);
    text.truncate(length);
    text
}

/// The arguments of one `printf`, each at a multiple of its size.
struct Arguments {
    thread: usize,
    next: u64,
    count: u64,
}

impl Machine<'_, '_> {
    pub(super) fn call_library(&mut self, call: &Call) -> Outcome {
        let start = self.block.frames[self.frame].local_start;
        let place = |slot: &warpline_ptx::Slot| {
            (
                Location::Local((start + u64::from(slot.offset)) as usize),
                if slot.bytes == 8 { 8 } else { slot.bytes.min(4) as usize },
            )
        };
        let mut printed = Vec::new();
        let outcome = self.active.mask.threads().try_for_each(|thread| {
            let mut arguments = [0; 5];
            for (argument, (location, bytes)) in
                arguments.iter_mut().zip(call.arguments.iter().map(place))
            {
                *argument =
                    if bytes == 0 { 0 } else { self.read_element(thread, location, 0, bytes) };
            }
            let [first, second, third, ..] = arguments;
            let result = match call.callee {
                Callee::Print => {
                    self.print(Arguments { thread, next: second, count: 0 }, first, &mut printed)?
                }
                Callee::Allocate => {
                    let limit = self.launch.surroundings.map_or(usize::MAX, |it| it.heap_bytes());
                    let block = heap::allocate(first, second, limit, self.events.is_some());
                    if let (Some(block), Some(slot)) = (&block, call.results.first()) {
                        self.report(|| Event::Allocated(thread, block.clone(), *slot));
                    }
                    block.map_or(0, |block| block.start as u64)
                }
                Callee::Free if first == 0 => 0,
                Callee::Free => {
                    let range = heap::free(first as usize, self.events.is_some());
                    let range = range.ok_or_else(|| Fault::bad_free(self.actor(thread)))?;
                    self.report(|| Event::Freed(thread, range));
                    0
                }
                Callee::BadIndex => {
                    let what =
                        format!("index {} is out of bounds for an array of {second}", first as i64);
                    let fault =
                        self.fault(FaultKind::OutOfBounds, thread, what).with_index(first as i64);
                    let Some(events) = &mut self.events else { return Err(fault) };
                    events.push(Event::Fault(fault));
                    0
                }
                _ => {
                    let mut text = |address| {
                        self.text(thread, address, MAX_TEXT_BYTES)
                            .map(|it| String::from_utf8_lossy(&it).into_owned())
                    };
                    let (what, file) =
                        (format!("assertion `{}` failed", text(first)?), text(second)?);
                    return Err(self
                        .fault(FaultKind::Assertion, thread, what)
                        .at(file, third as u32));
                }
            };
            if let Some((location, bytes @ 1..)) = call.results.first().map(place) {
                self.write_element(thread, location, 0, bytes, result);
            }
            Ok(())
        });
        if let Some(surroundings) = self.launch.surroundings {
            surroundings.print(&printed);
        } else if !printed.is_empty() {
            let mut out = std::io::stdout().lock();
            // As in C, a closed pipe does not stop the program.
            let _ = out.write_all(&printed).and_then(|()| out.flush());
        }
        outcome
    }

    /// The bytes of a C string, up to `most`.
    fn text(&mut self, thread: usize, address: u64, most: usize) -> Outcome<Vec<u8>> {
        let bytes = (0..most as u64)
            .map(|index| self.read_value(thread, Space::Generic, address.wrapping_add(index), 1));
        bytes
            .take_while(|byte| !matches!(byte, Ok(0)))
            .map(|byte| byte.map(|it| it as u8))
            .collect()
    }

    fn argument(&mut self, arguments: &mut Arguments, bytes: u64) -> Outcome<u64> {
        let address = arguments.next.wrapping_add(bytes - 1) & !(bytes - 1);
        (arguments.next, arguments.count) = (address.wrapping_add(bytes), arguments.count + 1);
        Ok(self.read_value(arguments.thread, Space::Generic, address, bytes as usize)? as u64)
    }

    /// As on a GPU, this gives the number of arguments, or -1 for a null format.
    fn print(&mut self, mut arguments: Arguments, format: u64, to: &mut Vec<u8>) -> Outcome<u64> {
        if format == 0 {
            return Ok(u64::MAX);
        }
        let format = self.text(arguments.thread, format, MAX_TEXT_BYTES)?;
        let mut rest = &format[..];
        while let Some(start) = rest.iter().position(|&byte| byte == b'%') {
            to.extend(&rest[..start]);
            let (field, mut after) = (&rest[start..], &rest[start + 1..]);
            let converted = self.convert(&mut arguments, &mut after)?;
            to.extend(converted.as_deref().unwrap_or(&field[..field.len() - after.len()]));
            rest = after;
        }
        to.extend(rest);
        Ok(arguments.count)
    }

    /// Takes one field from after its `%`, and gives its text if it is a field.
    fn convert(&mut self, arguments: &mut Arguments, rest: &mut &[u8]) -> Outcome<Option<Vec<u8>>> {
        let mut format = [b"%", take(rest, b"-+ #0", usize::MAX)].concat();
        if let Some(width) = self.field_number(arguments, rest)? {
            format.extend(width.to_string().bytes());
        }
        let has_precision = !take(rest, b".", 1).is_empty();
        let precision = if has_precision {
            usize::try_from(self.field_number(arguments, rest)?.unwrap_or(0)).ok()
        } else {
            None
        };
        format.extend(
            precision.into_iter().flat_map(|precision| format!(".{precision}").into_bytes()),
        );
        let (size, Some((&letter, after))) = (take(rest, b"hlLzjt", 2), rest.split_first()) else {
            return Ok(None);
        };
        *rest = after;
        let value = match letter {
            b'%' => return Ok(Some(vec![b'%'])),
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' if size.iter().all(|&it| it == b'h') => {
                format.extend(size);
                Value::Word(self.argument(arguments, 4)? as c_int)
            }
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' => {
                format.extend(b"ll");
                Value::Long(self.argument(arguments, 8)?)
            }
            b'c' => Value::Word(self.argument(arguments, 4)? as c_int),
            b'p' => Value::Long(self.argument(arguments, 8)?),
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => {
                Value::Real(f64::from_bits(self.argument(arguments, 8)?))
            }
            b's' => {
                let text = match self.argument(arguments, 8)? {
                    0 => b"(null)".to_vec(),
                    address => {
                        self.text(arguments.thread, address, precision.unwrap_or(MAX_TEXT_BYTES))?
                    }
                };
                Value::Text(CString::new(text).unwrap_or_default())
            }
            _ => return Ok(None),
        };
        format.push(letter);
        // SAFETY: the format has flags, two numbers, and a size and a letter that suit the value.
        Ok(Some(unsafe { formatted(&format, &value) }))
    }

    /// Takes a width or a precision.
    fn field_number(
        &mut self,
        arguments: &mut Arguments,
        rest: &mut &[u8],
    ) -> Outcome<Option<i64>> {
        const MOST: i64 = MAX_TEXT_BYTES as i64;
        if !take(rest, b"*", 1).is_empty() {
            return Ok(Some(i64::from(self.argument(arguments, 4)? as i32).clamp(-MOST, MOST)));
        }
        let digits =
            take(rest, b"0123456789", usize::MAX).iter().map(|digit| i64::from(digit - b'0'));
        Ok(digits.reduce(|number, digit| (10 * number + digit).min(MOST)))
    }
}

/// Takes up to `most` bytes that are among `allowed`.
fn take<'t>(rest: &mut &'t [u8], allowed: &[u8], most: usize) -> &'t [u8] {
    let taken;
    (taken, *rest) =
        rest.split_at(rest.iter().take(most).take_while(|byte| allowed.contains(byte)).count());
    taken
}
