//! Writes the C++ of one function, which runs a block: one warp after another up to a barrier, and then
//! again.
//!
//! In that text, `x` is the state, `io` its operands, `w` the warp's words, and `m` the running lanes. Block
//! `n` starts at `Bn`. `pn` has the lanes that are parked there, and `Cn` goes on with them.

mod groups;
mod local;
mod memory;
mod operations;
mod requests;
mod rows;
mod values;
mod warps;

use std::fmt::{Display, Write};

use rustc_hash::FxHashMap;
use warpline_ptx::{Action, WARP};

use self::values::{Value, list};
use super::analysis::{Analysis, Parking};
use super::fixed::Fixed;
use super::flow::{End, Name, Step};
use super::forms::Form;
use super::layout::{
    Berth, HEADER_WORDS, Layout, NUMBERS, Place, Position, Stop, WARP_HEADER_WORDS,
};
use crate::ptx::machine::FIRST_LOCAL_BYTE;

/// The name of the function.
pub const SYMBOL: &str = "warpline_block";

/// A longer text would take minutes to compile.
const MAX_TEXT_BYTES: usize = 16 << 20;
/// The interpreter takes over a block whose loops may have waited for so many rounds.
const MAX_ROUNDS: u32 = 1 << 26;

macro_rules! emit {
    ($writer:expr, $($text:tt)*) => {{
        let line = format!($($text)*);
        $writer.text.extend([&*line, "\n"]);
    }};
}
use emit;

struct Writer<'w> {
    analysis: &'w Analysis<'w>,
    layout: Layout,
    text: String,
    /// What stands before the function.
    tables: String,
    /// Where each variable is. One that only its own block needs is there from its write on.
    values: Vec<Option<Value>>,
    /// Where those lie among a warp's words that are ever kept there.
    kept: FxHashMap<Name, Place>,
    /// The cases in which a warp goes on after a barrier.
    resumptions: String,
    names: usize,
    block: usize,
    /// Where lanes may be parked while that runs.
    parked: &'w Parking,
    /// The blocks at which lanes are ever parked.
    entered: Parking,
    /// Its accesses that move rows and are yet to be written, by their steps.
    members: FxHashMap<usize, groups::Member>,
}

/// Gives the text, and what the interpreter has to know of it, unless it is too long.
pub fn write(analysis: &Analysis<'_>) -> Option<(String, Layout)> {
    let (flow, setting) = (&analysis.flow, analysis.setting);
    let layout = Layout {
        activations: flow.activations.clone(),
        lanes: setting.lanes(),
        warp_words: WARP_HEADER_WORDS,
        ..Layout::default()
    };
    let (text, tables, values, kept, resumptions, entered, members) = Default::default();
    let parked = &Parking::new();
    let mut writer = Writer {
        analysis,
        layout,
        text,
        tables,
        values,
        kept,
        resumptions,
        names: 0,
        block: 0,
        parked,
        entered,
        members,
    };
    writer.declare_variables();
    let declarations = std::mem::take(&mut writer.text);
    for (block, parked) in analysis.parking.iter().enumerate() {
        if let Some(parked) = parked {
            (writer.block, writer.parked) = (block, parked);
            writer.write_block();
            (writer.text.len() + writer.resumptions.len() < MAX_TEXT_BYTES).then_some(())?;
        }
    }

    let Writer { layout, text, tables, resumptions, .. } = writer;
    let (bytes, lanes, warps) = (setting.vector_bytes, setting.lanes(), setting.warps());
    let (local_row, last_lanes) =
        (4 * WARP * warps, u32::MAX >> (WARP * warps - setting.block_threads()));
    let (windows, operands, first_warp) = (layout.window(0), layout.operands(), layout.warp(0));
    let (warp_words, has_barriers) = (layout.warp(1) - first_warp, !resumptions.is_empty());
    let tiles = layout.tile(0);
    let prelude = concat!(
        include_str!("../prelude/lanes.h"),
        include_str!("../prelude/numbers.h"),
        include_str!("../prelude/memory.h"),
        include_str!("../prelude/strides.h"),
        include_str!("../prelude/warps.h"),
    );
    let text = format!(
        "#define BYTES {bytes}
constexpr int LANES = {lanes}, LOCAL_ROW = {local_row}, FIRST_LOCAL_BYTE = {FIRST_LOCAL_BYTE};
{NUMBERS}{prelude}{tables}
extern \"C\" __attribute__((visibility(\"default\"))) u32 {SYMBOL}(u64* x) {{
u64 *const windows = x + {windows}, *const io = x + {operands}, *const tiles = x + {tiles};
u32 rounds = {MAX_ROUNDS};
for (u32 has_passed = 0, is_waiting = 0, tally = 0;; has_passed = 1, is_waiting = 0, x[TALLY] = tally, tally = 0) {{
u64* w = x + {first_warp};
for (u32 warp = 0; warp < {warps}; warp++, w += {warp_words}) {{
u32 m = warp + 1 < {warps} ? ~0u : {last_lanes}u;
{declarations}if ({has_barriers} && has_passed) switch (m = w[STOPPED], w[STOP]) {{
{resumptions}default: continue;
}}
{text}ended: w[STOP] = 0;
}}
if (!is_waiting) return DONE;
}}
}}
"
    );
    Some((text, layout))
}

impl<'w> Writer<'w> {
    fn declare_variables(&mut self) {
        let Analysis { flow, lives, setting, forms, parking, .. } = self.analysis;
        for (name, form) in forms.iter().enumerate() {
            let is_wide = self.analysis.is_wide(name);
            let value = match (setting.fixed(flow, name), form) {
                (Some((form, source)), _) => Some(self.fixed(form, is_wide, source)),
                (None, Some(form)) if lives.crosses[name] => {
                    Some(self.declare(form.clone(), is_wide))
                }
                _ => None,
            };
            self.values.push(value);
        }
        let entered: Parking = parking.iter().flatten().flatten().copied().collect();
        entered.iter().for_each(|block| emit!(self, "u32 p{block} = 0;"));
        self.entered = entered;
    }

    fn fixed(&mut self, form: Form, is_wide: bool, source: Fixed) -> Value {
        let ty = values::unsigned(is_wide);
        let base = match source {
            Fixed::Constant => return Value::fixed(form, is_wide),
            Fixed::Word(word) => format!("x[{word}]"),
            Fixed::Given(special) => {
                self.layout.given.push(special);
                format!("x[{}]", HEADER_WORDS + self.layout.given.len() - 1)
            }
            Fixed::PerWarp(bases) => format!("{}[warp]", self.table(ty, bases)),
            Fixed::PerThread(all) => {
                let table = self.table(ty, all);
                return self.vectors(is_wide, |_, lanes| {
                    format!("load<{ty}, {}>({table} + 32 * warp + {})", lanes.len(), lanes.start)
                });
            }
        };
        Value::scalar(form, is_wide, format!("{ty}({base})"))
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    /// Defines a constant array, and gives its name.
    fn table(&mut self, ty: &str, values: impl IntoIterator<Item: Display>) -> String {
        let name = self.name();
        let _ = writeln!(self.tables, "static const {ty} {name}[] = {{{}}};", list(values));
        name
    }

    fn write_block(&mut self) {
        let (number, analysis) = (self.block, self.analysis);
        let block = &analysis.flow.blocks[number];
        if self.entered.contains(&number) {
            emit!(
                self,
                "C{number}: if (!p{number}) {} m = p{number}, p{number} = 0;",
                self.go_on(self.parked)
            );
        }
        emit!(self, "B{number}: {{");
        if let Some(wait) = analysis.traits.waits[number] {
            self.start_round(wait);
        }
        for &name in &block.zeros {
            let is_wide = analysis.is_wide(name);
            self.assign(name, Value::fixed(Form::constant(is_wide, |_| 0), is_wide));
        }
        match block.end {
            End::Barrier => self.barrier(&block.steps[0]),
            End::HandOver => self.hand_over(),
            _ => {
                self.find_groups(&block.steps);
                block.steps.iter().for_each(|step| self.step(step));
                self.copy_words(&block.copies);
                self.end(&block.end);
            }
        }
        emit!(self, "}}");
    }

    fn step(&mut self, step: &Step<'_>) {
        // The analysis has reached this step, so its inputs have forms.
        let forms = self.analysis.results(step).unwrap_or_default();
        let results = match step.action {
            _ if self.analysis.traits.polls(self.block, step) => None,
            Action::Compute(operation) => self.compute(operation, step).map(|it| vec![it]),
            Action::Load(access) | Action::Store(access) => self.access(access, step, &forms),
            Action::Atomic(atomic) => self.atomic(atomic, step),
            Action::Exchange(exchange) => self.exchange(*exchange, step, &forms),
            Action::ActiveMask => Some(vec![Value::scalar(Form::UNIFORM, false, "m".into())]),
            Action::Commit(_) | Action::Await(..) | Action::Entrust(_) => Some(Vec::new()),
            _ => None,
        };
        let results = results.unwrap_or_else(|| self.delegate(step, &forms, None));
        step.outputs.iter().zip(results).for_each(|(&name, value)| self.assign(name, value));
    }

    /// Goes on with the earliest of the parked lanes.
    fn go_on(&self, parked: &Parking) -> String {
        parked.first().map_or("goto ended;".into(), |first| format!("goto C{first};"))
    }

    /// Takes the running lanes to a block.
    fn jump(&self, target: usize, parked: &Parking) -> String {
        match parked.first() {
            _ if self.analysis.flow.only_exits(target) => self.go_on(parked),
            Some(&first) if first < target => format!("{{ p{target} |= m; goto C{first}; }}"),
            Some(&first) if first == target => {
                format!("{{ m |= p{target}, p{target} = 0; goto B{target}; }}")
            }
            _ => format!("goto B{target};"),
        }
    }

    fn end(&mut self, end: &End) {
        let (test, case, [taken, otherwise]) = match *end {
            End::Branch(test, case, [taken, otherwise]) if taken != otherwise => {
                (self.read(test), case, [taken, otherwise])
            }
            End::Jump(target) | End::Branch(.., [target, _]) => {
                return emit!(self, "{}", self.jump(target, self.parked));
            }
            _ => return emit!(self, "{}", self.go_on(self.parked)),
        };
        let (mask, wanted) = case.map_or((1, 1), |case| (u32::MAX, case));
        if test.form.is_uniform() {
            let [taken, otherwise] = [taken, otherwise].map(|it| self.jump(it, self.parked));
            return match test.form.value() {
                Some(value) => {
                    emit!(self, "{}", if value as u32 & mask == wanted { taken } else { otherwise })
                }
                None => emit!(
                    self,
                    "if (({} & {mask}u) == {wanted}u) {taken} {otherwise}",
                    test.scalars[0]
                ),
            };
        }
        let chosen = match case {
            None if test.form.is_flag() => self.flags(&test),
            _ => self.bits(test.is_wide, |writer, lanes| {
                let piece = writer.piece(&test, lanes);
                format!("equal({piece} & {mask}u, like({piece}, {wanted}u))")
            }),
        };
        emit!(self, "u32 chosen = {chosen};");
        let mut ways = [(taken, "m & chosen"), (otherwise, "m & ~chosen")];
        ways.sort_by_key(|&(target, _)| (self.analysis.flow.only_exits(target), target));
        let ([(first, running), (last, others)], mut parked) = (ways, self.parked.clone());
        if !self.analysis.flow.only_exits(last) {
            parked.insert(last);
            emit!(self, "p{last} |= {others};");
        }
        emit!(self, "if ((m = {running})) {} {}", self.jump(first, &parked), self.go_on(&parked));
    }

    /// An expression for all parked lanes.
    fn parked_lanes(&self) -> String {
        self.parked.iter().fold("(0".to_owned(), |all, block| format!("{all} | p{block}")) + ")"
    }

    fn barrier(&mut self, step: &Step<'_>) {
        let next = self.block + 1;
        if !self.parked.is_empty() {
            emit!(self, "if (RARELY{})", self.parked_lanes());
            self.hand_over();
        }
        if let Some(&test) = step.inputs.get(2) {
            emit!(self, "tally += __builtin_popcount(m & {});", self.flags(&self.read(test)));
        }
        let tally = step.outputs.first().map(|&it| self.analysis.flow.variables[it].place);
        let stop = self.stop(Stop { block: self.block, parked: Vec::new(), tally });
        emit!(self, "is_waiting = 1; continue;");

        let before = std::mem::take(&mut self.text);
        emit!(self, "case {stop}: {{");
        self.berth(next);
        for &name in self.analysis.lives.needed[next].iter().filter(|it| !step.outputs.contains(it))
        {
            let place = self.kept(name);
            self.set(&self.stored(name), &self.found_at("w", &place));
        }
        let parked = std::mem::replace(&mut self.parked, const { &Parking::new() });
        for &name in step.outputs.iter().filter(|&&it| self.analysis.lives.crosses[it]) {
            self.assign(name, Value::scalar(Form::UNIFORM, false, "u32(x[TALLY])".into()));
        }
        emit!(self, "{} }}", self.jump(next, self.parked));
        self.parked = parked;
        self.resumptions += &std::mem::replace(&mut self.text, before);
    }

    /// Leaves the block to the interpreter, with the running lanes at the start of this one.
    fn hand_over(&mut self) {
        emit!(self, "{{");
        self.parked
            .iter()
            .enumerate()
            .for_each(|(word, block)| emit!(self, "io[{word}] = p{block};"));
        self.layout.operand_words = self.layout.operand_words.max(self.parked.len());
        self.stop(Stop {
            block: self.block,
            parked: self.parked.iter().copied().collect(),
            tally: None,
        });
        emit!(self, "x[WARP_NUMBER] = warp, x[HAS_PASSED] = has_passed; return WAITS; }}");
    }

    /// Puts all that the warp needs into its words, and gives the stop's number.
    fn stop(&mut self, stop: Stop) -> usize {
        let mut fresh = std::collections::BTreeSet::<Name>::new();
        for &block in stop.parked.iter().chain([&stop.block]) {
            self.berth(block);
            fresh.extend(&self.analysis.lives.fresh[block]);
        }
        for name in fresh {
            let place = self.kept(name);
            self.put("w", &place, &self.stored(name));
        }
        self.layout.stops.push(stop);
        emit!(self, "w[STOP] = {}, w[STOPPED] = m;", self.layout.stops.len());
        self.layout.stops.len()
    }

    fn berth(&mut self, block: usize) {
        let Analysis { flow, lives, .. } = self.analysis;
        if !self.layout.berths.contains_key(&block) {
            let register = |&name: &Name| {
                (flow.variables[name].activation, flow.variables[name].place, self.kept(name))
            };
            let registers = lives.needed[block].iter().map(register).collect();
            let position = Position {
                activation: flow.blocks[block].activation,
                step: flow.blocks[block].first,
            };
            self.layout.berths.insert(block, Berth { position, registers });
        }
    }

    fn kept(&mut self, name: Name) -> Place {
        let Value { form, is_wide, is_raw, .. } = self.stored(name);
        let new = || Place { is_raw, ..Place::new(form, is_wide, &mut self.layout.warp_words) };
        self.kept.entry(name).or_insert_with(new).clone()
    }
}
