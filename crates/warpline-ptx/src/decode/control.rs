//! Branches, calls and the stack.
//!
//! Every argument and result passes through local memory, also those that the text has in registers.

use warpline_types::Result;

use super::names::{Meaning, Symbol};
use super::operands::Fit;
use super::{Decoder, lacking, malformed};
use crate::instruction::{Access, Action, Call, Callee, Origin, Register, Slot, Special};
use crate::text::body::{Name, Operand};
use crate::text::declaration::Declaration;
use crate::text::lexer::short;
use crate::text::module::Item;
use crate::types::{Class, Space, Type};

/// What has to be copied between a register and a slot.
struct Passed<'t> {
    operand: Operand<'t>,
    ty: Type,
    lanes: usize,
    slot: Slot,
}

fn named(text: &str) -> Operand<'_> {
    Operand::Name(Name { text, part: None, is_negated: false, displacement: 0, index: None })
}

impl<'m> Decoder<'_, 'm> {
    pub(super) fn enter_function(&mut self) -> Result<()> {
        let header = self.header;
        if header.is_kernel {
            let slots = self.linker.kernel.parameters.clone();
            let mut parameters = header.parameters.iter().zip(slots);
            return parameters.try_for_each(|(it, slot)| self.declare_kernel_parameter(it, slot));
        }
        for (index, it) in header.parameters.iter().chain(&header.results).enumerate() {
            let slot = match self.declare(it)?.and_then(|memory| memory.slot()) {
                Some(slot) => slot,
                None => self.reserve(it.bytes, it.alignment)?,
            };
            match index < header.parameters.len() {
                true => self.function.parameters.push(slot),
                false => self.function.results.push(slot),
            }
        }
        in_registers(&header.parameters, &self.function.parameters)
            .iter()
            .try_for_each(|it| self.receive(it))
    }

    pub(super) fn leave_function(&mut self) -> Result<()> {
        // An inner scope may have given a result's name to something else.
        let inner = self.scopes.split_off(1);
        let results = in_registers(&self.header.results, &self.function.results);
        results.iter().try_for_each(|result| self.send(result))?;
        self.scopes.extend(inner);
        self.emit(if self.header.is_kernel { Action::Exit } else { Action::Return }, &[], &[]);
        Ok(())
    }

    fn slot_access(&mut self, passed: &Passed<'_>) -> Result<(Access, Register)> {
        if passed.ty.bits == 128 {
            return lacking("arguments in registers of 128 bits");
        }
        let element_bytes = passed.ty.bytes() as usize;
        let access = Access::plain(Space::Local, 0, element_bytes);
        Ok((access, self.special(false, Special::Local(passed.slot.offset))))
    }

    fn send(&mut self, passed: &Passed<'m>) -> Result<()> {
        let (access, base) = self.slot_access(passed)?;
        let values = self.read_vector(&passed.operand, passed.lanes, passed.ty, Fit::Exact)?;
        self.emit(Action::Store(access), &[vec![base], values].concat(), &[]);
        Ok(())
    }

    fn receive(&mut self, passed: &Passed<'m>) -> Result<()> {
        let (access, base) = self.slot_access(passed)?;
        let mut values =
            self.results(Action::Load(access), &[base], passed.lanes, passed.ty.is_wide());
        if passed.ty == Type::PREDICATE {
            values.iter_mut().for_each(|value| *value = self.extend(*value, passed.ty));
        }
        self.assign_vector(&passed.operand, passed.ty, &values, Fit::Exact)
    }

    /// Emits a branch past what follows unless the guard holds, and gives the label to place there.
    pub(super) fn skip_unless(&mut self, guard: &Operand<'_>) -> Result<usize> {
        let Operand::Name(name) = guard else { return malformed("a guard must be a predicate") };
        let test =
            self.read(&Operand::Name(Name { is_negated: false, ..*name }), Type::PREDICATE)?;
        let (inside, after) = (self.new_label(), self.new_label());
        let targets = if name.is_negated { [after, inside] } else { [inside, after] };
        self.emit(Action::Branch(targets), &[test], &[]);
        self.place(inside);
        Ok(after)
    }

    fn label(&self, name: &str) -> Result<usize> {
        match self.find(name) {
            Some(&Symbol::Label(label)) => Ok(label),
            _ => malformed(format_args!("there is no label `{}`", short(name))),
        }
    }

    pub(super) fn control(&mut self, opcode: &str, operands: &[Operand<'m>]) -> Result<()> {
        self.has("uni");
        let (action, inputs) = match (opcode, operands) {
            ("bra", [Operand::Name(target)]) => (Action::Jump(self.label(target.text)?), None),
            ("brx", [index, Operand::Name(list)]) => {
                self.needs("idx")?;
                let Some(Symbol::Targets(names)) = self.find(list.text) else {
                    return malformed(format_args!("`{}` is no list of labels", short(list.text)));
                };
                let targets: Vec<_> =
                    names.iter().map(|it| self.label(it)).collect::<Result<_>>()?;
                self.linker.room = self.linker.room.saturating_sub(targets.len());
                (Action::Switch(targets), Some(self.read(index, Type::B32)?))
            }
            ("ret", []) => return self.leave_function(),
            ("exit", []) => (Action::Exit, None),
            ("trap" | "brkpt", []) => (Action::Trap, None),
            ("nanosleep", [_]) => (self.ty("u32").map(|_| Action::Sleep)?, None),
            _ => return malformed("these are not its operands"),
        };
        self.emit(action, inputs.as_slice(), &[]);
        Ok(())
    }

    pub(super) fn call(&mut self, operands: &[Operand<'m>]) -> Result<()> {
        self.has("uni");
        let (results, target, rest) = match operands {
            [Operand::List(results), Operand::Name(target), rest @ ..] => {
                (&results[..], target, rest)
            }
            [Operand::Name(target), rest @ ..] => (&[][..], target, rest),
            _ => return malformed("it must name a function"),
        };
        let arguments =
            if let Some(Operand::List(arguments)) = rest.first() { &arguments[..] } else { &[] };
        let (module, target_operand) = (self.linker.module, Operand::Name(*target));
        let (callee, header, address) = match module.items.get(target.text) {
            Some(&Item::Function(index)) if self.type_of(&target_operand).is_none() => {
                (self.callee(index)?, Some(&module.functions[index]), None)
            }
            _ => {
                self.linker.calls_indirectly = true;
                (Callee::Indirect, None, Some(self.read(&target_operand, Type::B64)?))
            }
        };
        let (parameters, returned) =
            header.map_or((&[][..], &[][..]), |it| (&it.parameters, &it.results));
        self.open_scope(&[])?;
        let (mut sent, mut received) = (Vec::new(), Vec::new());
        let arguments = self.slots(arguments, parameters, &mut sent)?;
        let results = self.slots(results, returned, &mut received)?;
        let fits = |slots: &[Slot], declared: &[Declaration]| {
            slots
                .iter()
                .map(|it| u64::from(it.bytes).max(4))
                .eq(declared.iter().map(|it| it.bytes.max(4)))
        };
        if header.is_some()
            && !(fits(&arguments, parameters) && (results.is_empty() || fits(&results, returned)))
        {
            return malformed(format_args!(
                "`{}` has other parameters or results",
                short(target.text)
            ));
        }
        sent.iter().try_for_each(|argument| self.send(argument))?;
        self.emit(
            Action::Call(Box::new(Call { callee, arguments, results })),
            address.as_slice(),
            &[],
        );
        received.iter().try_for_each(|result| self.receive(result))?;
        self.close_scope();
        Ok(())
    }

    fn callee(&mut self, index: usize) -> Result<Callee> {
        let header = &self.linker.module.functions[index];
        Ok(match (&*header.name, header.parameters.len()) {
            _ if header.is_kernel => return malformed("a kernel cannot be called"),
            _ if header.body.is_some() => Callee::Function(self.linker.want(index)),
            ("vprintf", 2) => Callee::Print,
            ("__assertfail", 5) => Callee::FailAssertion,
            ("malloc", 1) | ("__cuda_syscall_aligned_malloc" | "__nv_aligned_device_malloc", 2) => {
                Callee::Allocate
            }
            ("free", 1) => Callee::Free,
            ("__warpline_bad_index", 2) => Callee::BadIndex,
            (name, _) => {
                return lacking(format_args!("`{}`, which the PTX does not define", short(name)));
            }
        })
    }

    /// The slot of each operand. Those that are not in one yet are added to `passed`.
    fn slots(
        &mut self,
        operands: &[Operand<'m>],
        declared: &[Declaration],
        passed: &mut Vec<Passed<'m>>,
    ) -> Result<Vec<Slot>> {
        let mut slots = Vec::new();
        for (index, operand) in operands.iter().enumerate() {
            let meaning =
                if let Operand::Name(name) = operand { Some(self.resolve(name)?) } else { None };
            let (ty, lanes) = match (meaning, declared.get(index)) {
                (Some(Meaning::Memory(memory)), _) => {
                    slots.push(
                        memory
                            .slot()
                            .map_or_else(|| malformed("an argument is not a `.param`"), Ok)?,
                    );
                    continue;
                }
                (Some(Meaning::Register(registers, _)), _) => (registers.ty, registers.lanes),
                (_, Some(Declaration { ty: Some(ty), lanes, .. })) => (*ty, *lanes),
                _ => (Type::new(Class::Bits, 64), 1),
            };
            let slot = self.reserve(ty.bytes() * lanes, ty.bytes() * lanes)?;
            slots.push(slot);
            passed.push(Passed { operand: operand.clone(), ty, lanes: lanes as usize, slot });
        }
        Ok(slots)
    }

    pub(super) fn stack(&mut self, opcode: &str, operands: &[Operand<'m>]) -> Result<()> {
        let (ty, known) = (self.ty("u32 u64")?, self.function.stack_top);
        let top = known.unwrap_or_else(|| self.new_register(true, Origin::Written, false));
        self.function.stack_top = Some(top);
        match (opcode, operands) {
            ("stacksave", [to]) => self.assign(to, ty, top),
            ("stackrestore", [from]) => self.read(from, ty).map(|value| self.set(top, value)),
            ("alloca", [to, bytes, alignment @ ..]) if alignment.len() < 2 => {
                let (bytes, usual) = (self.read(bytes, ty)?, self.word(8));
                let alignment =
                    alignment.first().map_or(Ok(usual), |it| self.read(it, Type::B32))?;
                let found = self.results(Action::Allocate, &[top, bytes, alignment], 2, true);
                self.set(top, found[1]);
                self.assign(to, ty, found[0])
            }
            _ => malformed("these are not its operands"),
        }
    }
}

/// Those of a function's parameters or results that it has in registers.
fn in_registers<'m>(declared: &'m [Declaration], slots: &[Slot]) -> Vec<Passed<'m>> {
    let passed = |(it, &slot): (&'m Declaration, _)| {
        let ty = it.ty.filter(|_| it.space.is_none())?;
        Some(Passed { operand: named(&it.name), ty, lanes: it.lanes as usize, slot })
    };
    declared.iter().zip(slots).filter_map(passed).collect()
}
