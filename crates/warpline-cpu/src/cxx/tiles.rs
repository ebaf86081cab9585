//! Lets a checked kernel index a whole shared tile through one of its rows, as many kernels do.
//!
//! The compiler's sanitizer holds each subscript to its own dimension. Here `tile[0][i]` becomes
//! `row(tile[0])[i]`, which is held only to the bounds of the whole variable.

use std::collections::HashSet;

use super::unit::Unit;

pub(super) fn flatten(unit: &mut Unit<'_>) {
    let has_rows =
        |at: usize| unit.text(at + 1) == "[" && unit.text(unit.after_group(at + 1)) == "[";
    let (mut tiles, mut uses) = (HashSet::new(), Vec::new());
    // Whether the statement so far declares shared memory, and whether it has come to a value.
    let (mut is_shared, mut has_value) = (false, false);
    for at in unit.users() {
        let before = unit.text(at.wrapping_sub(1));
        let is_value = matches!(
            before,
            "return" | "else" | "(" | "[" | "{" | "}" | ";" | ")" | "=" | "+" | "-"
        ) || (has_value && matches!(before, "*" | "/" | "<" | "?" | ":"));
        match unit.text(at) {
            ";" | "{" | "}" => (is_shared, has_value) = (false, false),
            "__shared__" => is_shared = true,
            "=" => has_value = true,
            "," => has_value = false,
            name if is_shared && has_rows(at) => drop(tiles.insert(name)),
            name if is_value && tiles.contains(name) && has_rows(at) => {
                uses.push((at, unit.after_group(at + 1) - 1))
            }
            _ => {}
        }
    }
    for (first, last) in uses {
        unit.wrap(first, "::__warpline::row(", "");
        unit.wrap(last, "", ")");
    }
}
