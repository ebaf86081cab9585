//! The functions of `closure.h` that compute a program's values. Node N is the variable `vN`.
//!
//! A compiler's time grows with the square of a function's length, or faster. So a program is one
//! inlined function only while it is short. A long one is a chain of short functions, which takes a
//! time in proportion to its length.

use std::collections::{BTreeMap, BTreeSet};

use warpline::Result;

use super::trace::{Node, Operation, Program};
use crate::error::bail;
use crate::number::Type;

/// The most [`cost`] of a program that is one function, and so can be vectorised.
const MAX_INLINE_COST: usize = 768;
/// The costs of an operation with a branch, and of one with many instructions. In a long program,
/// both are calls.
const CHOICE: usize = 4;
const HEAVY: usize = 32;
/// The nodes in each function of a long program.
const PART_NODES: usize = 128;
/// The most values that pass from one of those to later ones. Each thread needs memory for them,
/// and thousands slow the compiler down.
const MAX_KEPT: usize = 1024;

/// Roughly the instructions of a program if all of it is inlined.
pub(super) fn cost(program: &Program) -> usize {
    program.nodes.iter().map(cost_of).sum()
}

fn cost_of(node: &Node) -> usize {
    use Operation::{Function, Macro};
    match node.operation {
        Function("fabs" | "fma" | "copysign" | "floor" | "ceil" | "trunc" | "rint") => 1,
        Function("sqrt") | Macro("SELECT" | "SHIFT_LEFT" | "SHIFT_RIGHT" | "ABS") => CHOICE,
        Macro("NARROW" | "WIDEN_F16" | "LESSER" | "LARGER" | "MINIMUM" | "MAXIMUM") => CHOICE,
        Macro("POWER" | "QUOTIENT" | "REMAINDER" | "SATURATE" | "ROUGH_LOGISTIC") => HEAVY,
        Function(_) => HEAVY,
        _ => 1,
    }
}

/// Defines `evaluate`. `leaves` has the expression of each node that is no function or macro, in its
/// place, and `elements` the type and name of each parameter that is an operand's element.
pub(super) fn functions(
    program: &Program,
    leaves: &[String],
    elements: &[(&str, String)],
) -> Result<String> {
    let declared: String = elements.iter().map(|(of, name)| format!("{of} {name}, ")).collect();
    let parameters = format!("PARAMETERS {declared}int none");
    let (before, body) = if cost(program) <= MAX_INLINE_COST {
        let values = program.nodes.iter().zip(leaves).enumerate();
        let lines = values.map(|(id, (node, leaf))| define(id, node, &value(node, leaf)));
        (String::new(), lines.collect::<String>() + &give(program, |id| format!("v{id}")))
    } else {
        let named: String = elements.iter().map(|(_, name)| format!("{name}, ")).collect();
        in_parts(program, leaves, &parameters, &format!("ARGUMENTS {named}0"))?
    };
    let results = program.results.iter().enumerate();
    let results = String::from_iter(
        results.map(|(at, &id)| format!("{}* result{at}, ", program.type_of(id).name())),
    );
    Ok(format!(
        "{before}FUNCTION void evaluate(PARAMETERS {declared}{results}int none) {{\n{body}}}\n"
    ))
}

/// Stores the results, each of which is in the variable that `name` gives for its node.
fn give(program: &Program, name: impl Fn(usize) -> String) -> String {
    let results = program.results.iter().enumerate();
    results.map(|(at, &id)| format!("    *result{at} = {};\n", name(id.into()))).collect()
}

fn define(id: usize, node: &Node, value: &str) -> String {
    format!("    const {} v{id} = {value};\n", node.result.name())
}

fn variables(node: &Node) -> String {
    Vec::from_iter(node.operands().iter().map(|id| format!("v{id}"))).join(", ")
}

fn value(node: &Node, leaf: &str) -> String {
    applied(node, &variables(node)).unwrap_or_else(|| leaf.to_owned())
}

/// The node's operation on these operands, unless it is a leaf.
fn applied(node: &Node, operands: &str) -> Option<String> {
    match node.operation {
        Operation::Function(name) if node.result == Type::F32 => {
            Some(format!("{name}f({operands})"))
        }
        Operation::Function(name) => Some(format!("{name}({operands})")),
        Operation::Macro(name) => Some(format!("{name}({}, {operands})", node.result.name())),
        _ => None,
    }
}

/// The functions of a long program, and the body of an `evaluate` that calls them in turn. A value
/// that a later part needs waits in a field of `Kept`.
fn in_parts(
    program: &Program,
    leaves: &[String],
    parameters: &str,
    arguments: &str,
) -> Result<(String, String)> {
    let nodes = &program.nodes;
    let operands = |node: &Node| Vec::from_iter(node.operands().iter().map(|&id| usize::from(id)));
    let mut last_part = vec![0; nodes.len()];
    for (id, node) in nodes.iter().enumerate() {
        operands(node).into_iter().for_each(|operand| last_part[operand] = id / PART_NODES);
    }
    program.results.iter().for_each(|&id| last_part[usize::from(id)] = usize::MAX);

    let (mut kept, mut helpers) = (Kept::default(), BTreeMap::new());
    let (mut parts, mut calls) = (String::new(), String::new());
    for (part, own) in nodes.chunks(PART_NODES).enumerate() {
        let first = part * PART_NODES;
        parts += &format!("APART void part{part}({parameters}, Kept* kept) {{\n");
        let earlier: BTreeSet<usize> =
            own.iter().flat_map(operands).filter(|&id| id < first).collect();
        for id in earlier {
            parts += &define(id, &nodes[id], &format!("kept->slot{}", kept.fields[&id]));
            if last_part[id] == part {
                kept.release(id);
            }
        }
        for (id, node) in (first..).zip(own) {
            let value = if cost_of(node) > 1 {
                let (name, text) = helper(program, node);
                let call = format!("{name}({})", variables(node));
                helpers.insert(name, text);
                call
            } else {
                value(node, &leaves[id])
            };
            parts += &define(id, node, &value);
            if last_part[id] > part {
                parts += &format!("    kept->slot{} = v{id};\n", kept.take(id, node.result));
            }
        }
        if kept.types.len() - kept.free.len() > MAX_KEPT {
            bail!(Unsupported, "the closure holds more than {MAX_KEPT} values for later use");
        }
        parts += "}\n";
        calls += &format!("    part{part}({arguments}, &kept);\n");
    }
    let fields = kept.types.iter().enumerate().map(|(at, of)| format!(" {} slot{at};", of.name()));
    let (fields, helpers) = (String::from_iter(fields), String::from_iter(helpers.into_values()));
    let results = give(program, |id| format!("kept.slot{}", kept.fields[&id]));
    Ok((
        format!("typedef struct {{{fields} u64 unused; }} Kept;\n{helpers}{parts}"),
        format!("    Kept kept;\n{calls}{results}"),
    ))
}

/// The name and text of a function that all nodes like this one share.
fn helper(program: &Program, node: &Node) -> (String, String) {
    let (Operation::Function(operation) | Operation::Macro(operation)) = node.operation else {
        return Default::default();
    };
    let types = node.operands().iter().map(|&id| program.nodes[usize::from(id)].result.name());
    let (types, names): (Vec<&str>, Vec<&str>) = types.zip(["a", "b", "c"]).unzip();
    let declared =
        Vec::from_iter(types.iter().zip(&names).map(|(of, name)| format!("{of} {name}")));
    let (of, value) = (node.result.name(), applied(node, &names.join(", ")).unwrap_or_default());
    let name = format!("apart_{operation}_{of}_{}", types.join("_"));
    let text = format!("APART {of} {name}({}) {{ return {value}; }}\n", declared.join(", "));
    (name, text)
}

/// The fields of `Kept`. Each is used again once its value is no longer needed.
#[derive(Default)]
struct Kept {
    types: Vec<Type>,
    free: Vec<usize>,
    /// The field of each node that has had one.
    fields: BTreeMap<usize, usize>,
}

impl Kept {
    fn take(&mut self, id: usize, of: Type) -> usize {
        let field = match self.free.iter().rposition(|&field| self.types[field] == of) {
            Some(at) => self.free.swap_remove(at),
            None => {
                self.types.push(of);
                self.types.len() - 1
            }
        };
        self.fields.insert(id, field);
        field
    }

    fn release(&mut self, id: usize) {
        self.free.push(self.fields[&id]);
    }
}
