//! Turns a function's statements into instructions. Each family of instructions has a file, which
//! holds both its syntax and its meaning.
//!
//! An instruction takes the modifiers that it knows. One that is left over is an error, so none is
//! ever ignored by mistake.

mod atomic;
mod bits;
mod compare;
mod control;
mod convert;
mod copy;
mod integer;
mod matrix;
mod memory;
mod names;
mod operands;
mod real;
mod sync;
mod texture;
mod video;

use std::collections::HashMap;

use warpline_types::{Error, ErrorKind, Result, error};

use self::names::{Scope, Symbol};
use crate::MAX_INSTRUCTIONS;
use crate::instruction::{Action, Instruction, Origin, Register, RegisterKind, Site, Special};
use crate::kernel::{Function, Linker};
use crate::operation::Operation;
use crate::text::body::{Operand, Place, Statement, Written};
use crate::text::lexer::short;
use crate::text::module::Header;
use crate::types::{Space, Type};

struct Decoder<'d, 'm> {
    linker: &'d mut Linker<'m>,
    header: &'m Header,
    function: Function,
    scopes: Vec<Scope>,
    /// The register of each name that was used: by its declaration, its number and its part.
    named: HashMap<(usize, u64, usize), Register>,
    declarations: usize,
    /// The registers that no instruction writes.
    fixed: HashMap<RegisterKind, Register>,
    /// Whether each register was made for one result.
    is_temporary: Vec<bool>,
    /// The instruction at each label.
    labels: Vec<usize>,
    /// The end of the frame's variables that are in scope.
    local_end: u64,
    carry: Option<Register>,
    /// What each place in the sources is reported as.
    sources: HashMap<Place, (u32, u32)>,
    site: Site,
    /// Those of the current instruction that have not been taken.
    modifiers: Vec<&'m str>,
}

/// The error for something that is valid PTX, or may be.
fn lacking<T>(what: impl std::fmt::Display) -> Result<T> {
    Err(error!(Unsupported, "the CPU device lacks {what}"))
}

fn malformed<T>(what: impl std::fmt::Display) -> Result<T> {
    Err(Error::new(ErrorKind::Compile, what.to_string()))
}

/// Exactly `N` operands.
fn exactly<'o, 't, const N: usize>(operands: &'o [Operand<'t>]) -> Result<&'o [Operand<'t>; N]> {
    let count = operands.len();
    operands.try_into().or_else(|_| malformed(format_args!("it takes {N} operands, not {count}")))
}

pub(crate) fn function(linker: &mut Linker<'_>, index: usize) -> Result<Function> {
    let module = linker.module;
    let header = &module.functions[index];
    let Some(body) = header.body else {
        let (name, line, symbol) = (&module.name, header.line, short(&header.name));
        return Err(error!(Compile, "{name}:{line}: `{symbol}` is declared, but not defined"));
    };
    let function = Function {
        name: header.name.clone(),
        instructions: Vec::new(),
        registers: Vec::new(),
        parameters: Vec::new(),
        results: Vec::new(),
        local_bytes: 0,
        local_alignment: 16,
        arrays: Vec::new(),
        variables: Vec::new(),
        stack_top: None,
    };
    let mut decoder = Decoder {
        linker,
        header,
        function,
        scopes: vec![Scope::default()],
        named: HashMap::new(),
        declarations: 0,
        fixed: HashMap::new(),
        is_temporary: Vec::new(),
        labels: Vec::new(),
        local_end: 0,
        carry: None,
        sources: HashMap::new(),
        site: Site { line: header.line, source: None, is_users: false },
        modifiers: Vec::new(),
    };
    let statements = module.body(body)?;
    decoder.all(&statements).map_err(|error| {
        let source =
            decoder.site.source.and_then(|(file, line)| Some((module.file_name(file)?, line)));
        match source {
            Some((file, line)) => error.about(format_args!("{file}:{line}")),
            None => error.about(format_args!("{}:{}", module.name, decoder.site.line)),
        }
    })?;
    let Decoder { mut function, labels, .. } = decoder;
    for instruction in &mut function.instructions {
        for target in instruction.action.targets().unwrap_or_default() {
            *target = labels[*target];
        }
    }
    Ok(function)
}

impl<'m> Decoder<'_, 'm> {
    fn all(&mut self, statements: &[(u32, Statement<'m>)]) -> Result<()> {
        self.enter_function()?;
        let mut counted = 0;
        for (line, statement) in statements {
            self.site.line = *line;
            match statement {
                Statement::Open(labels) => self.open_scope(labels)?,
                Statement::Close => self.close_scope(),
                Statement::Label(name) => {
                    if let Some(&Symbol::Label(label)) = self.find(name) {
                        self.place(label);
                    }
                }
                Statement::Declaration(declaration) => self.declare(declaration).map(drop)?,
                Statement::Source(place, inlined_at) => self.note_source(*place, *inlined_at),
                Statement::Instruction(written) => self.guarded(written).map_err(|error| {
                    let name = [&[written.opcode], &written.modifiers[..]].concat().join(".");
                    error.about(format_args!("`{}`", short(&name)))
                })?,
            }
            let added = self.function.instructions.len() - counted;
            (counted, self.linker.room) = (counted + added, self.linker.room.saturating_sub(added));
            if self.linker.room == 0 {
                return lacking(format_args!("room for more than {MAX_INSTRUCTIONS} instructions"));
            }
        }
        self.leave_function()
    }

    fn note_source(&mut self, place @ [file, line, _]: Place, inlined_at: Option<Place>) {
        let Linker { module, placement, .. } = &self.linker;
        let is_library = module.file_name(file).is_some_and(placement.is_library);
        let source = match inlined_at.filter(|_| is_library || line == 0) {
            Some(caller) => self.sources.get(&caller).copied().unwrap_or((caller[0], caller[1])),
            None => (file, line),
        };
        self.sources.insert(place, source);
        if source.1 != 0 {
            let is_users = !module.file_name(source.0).is_some_and(placement.is_library);
            (self.site.source, self.site.is_users) = (Some(source), is_users);
        }
    }

    fn guarded(&mut self, written: &Written<'m>) -> Result<()> {
        let Written { guard, opcode, modifiers, operands } = written;
        self.modifiers.clone_from(modifiers);
        let after = guard.as_ref().map(|guard| self.skip_unless(guard)).transpose()?;
        self.instruction(opcode, operands)?;
        after.into_iter().for_each(|after| self.place(after));
        match self.modifiers.first() {
            Some(modifier) => lacking(format_args!("this form, with `.{}`", short(modifier))),
            None => Ok(()),
        }
    }

    fn instruction(&mut self, opcode: &str, operands: &[Operand<'m>]) -> Result<()> {
        let is_real = |it: &&str| Type::named(it).is_some_and(|ty| ty.format().is_some());
        match opcode {
            "add" | "sub" | "mul" | "mad" | "div" | "abs" | "neg" | "min" | "max"
                if !self.modifiers.iter().any(is_real) =>
            {
                self.integer(opcode, operands)
            }
            "rem" | "mul24" | "mad24" | "sad" | "dp4a" | "dp2a" | "addc" | "subc" | "madc" => {
                self.integer(opcode, operands)
            }
            "add" | "sub" | "mul" | "mad" | "fma" | "div" | "abs" | "neg" | "min" | "max"
            | "rcp" | "sqrt" | "rsqrt" | "sin" | "cos" | "lg2" | "ex2" | "tanh" | "copysign" => {
                self.real(opcode, operands)
            }
            "and" | "or" | "xor" | "not" | "cnot" | "shl" | "shr" | "shf" | "popc" | "clz"
            | "bfind" | "fns" | "brev" | "bfe" | "bfi" | "szext" | "bmsk" | "prmt" => {
                self.bits(opcode, operands)
            }
            "lop3" => self.look_up(operands),
            "setp" | "set" => self.compare(opcode == "set", operands),
            "selp" | "slct" => self.choose(opcode == "slct", operands),
            "testp" => self.classify(operands),
            "cvt" => self.convert(operands),
            "mov" => self.move_(operands),
            "ld" | "ldu" => self.load(operands),
            "st" => self.store(operands),
            "cvta" | "isspacep" | "mapa" | "getctarank" => self.translate(opcode, operands),
            "prefetch" | "prefetchu" | "applypriority" | "discard" | "createpolicy" | "pmevent"
            | "setmaxnreg" | "griddepcontrol" => self.hint(opcode, operands),
            "atom" | "red" => self.atomic(opcode == "atom", operands),
            "cp" => self.copy(operands),
            "tensormap" => self.tensor_map(operands),
            "bar" | "barrier" => self.barrier(operands),
            "mbarrier" => self.memory_barrier(operands),
            "membar" | "fence" => self.fence(),
            "shfl" | "vote" | "match" | "redux" | "elect" | "activemask" => {
                self.exchange(opcode, operands)
            }
            "bra" | "brx" | "ret" | "exit" | "trap" | "brkpt" | "nanosleep" => {
                self.control(opcode, operands)
            }
            "call" => self.call(operands),
            "alloca" | "stacksave" | "stackrestore" => self.stack(opcode, operands),
            "mma" => self.mma(operands),
            "wmma" => self.wmma(operands),
            "wgmma" => self.wgmma(operands),
            "ldmatrix" | "stmatrix" | "movmatrix" => self.move_matrix(opcode, operands),
            "tex" | "tld4" => self.fetch(opcode == "tld4", operands),
            "txq" | "suq" => self.query(operands),
            "suld" | "sust" | "sured" => self.surface(opcode, operands),
            _ => self.video(opcode, operands),
        }
    }

    /// Takes this modifier, if it is there.
    fn has(&mut self, name: &str) -> bool {
        self.take(&mut |it| it == name).is_some()
    }

    /// Takes the first modifier that is one of `names`, which has spaces between them.
    fn one_of(&mut self, names: &str) -> Option<&'m str> {
        self.take(&mut |modifier| names.split(' ').any(|name| name == modifier))
    }

    /// As `one_of`, where there must be one.
    fn needs(&mut self, names: &str) -> Result<&'m str> {
        match self.one_of(names) {
            Some(name) => Ok(name),
            None => lacking(format_args!("this form: it needs .{}", names.replace(' ', " or ."))),
        }
    }

    /// Takes all of `names`, which change nothing here.
    fn ignore(&mut self, names: &str) {
        while self.one_of(names).is_some() {}
    }

    fn take(&mut self, is_wanted: &mut dyn FnMut(&str) -> bool) -> Option<&'m str> {
        let index = self.modifiers.iter().position(|modifier| is_wanted(modifier))?;
        Some(self.modifiers.remove(index))
    }

    /// Takes the first type, which must be one of `names`.
    fn ty(&mut self, names: &str) -> Result<Type> {
        let found = self.take(&mut |modifier| Type::named(modifier).is_some());
        match found
            .filter(|found| names.split(' ').any(|name| name == *found))
            .and_then(Type::named)
        {
            Some(ty) => Ok(ty),
            None => {
                lacking(format_args!("this form: its type is .{}", names.replace(' ', " or .")))
            }
        }
    }

    fn space(&mut self) -> Space {
        let found = self.take(&mut |modifier| Space::named(modifier).is_some());
        match found.and_then(Space::named) {
            // A function's parameters lie in its frame.
            Some(Space::Parameter) if !self.header.is_kernel && found == Some("param") => {
                Space::Local
            }
            space => space.unwrap_or(Space::Generic),
        }
    }

    /// The elements of a `.v2`, `.v4` or `.v8`, or 1.
    fn vector(&mut self) -> usize {
        self.one_of("v2 v4 v8").map_or(1, |name| usize::from(name.as_bytes()[1] - b'0'))
    }

    fn new_register(&mut self, is_wide: bool, origin: Origin, is_temporary: bool) -> Register {
        self.function.registers.push(RegisterKind { is_wide, origin });
        self.is_temporary.push(is_temporary);
        self.function.registers.len() as Register - 1
    }

    fn temporary(&mut self, is_wide: bool) -> Register {
        self.new_register(is_wide, Origin::Written, true)
    }

    fn fixed(&mut self, is_wide: bool, origin: Origin) -> Register {
        let kind = RegisterKind { is_wide, origin };
        if let Some(&register) = self.fixed.get(&kind) {
            return register;
        }
        let register = self.new_register(is_wide, origin, false);
        self.fixed.insert(kind, register);
        register
    }

    fn constant(&mut self, is_wide: bool, value: u64) -> Register {
        self.fixed(is_wide, Origin::Constant(if is_wide { value } else { value & 0xffff_ffff }))
    }

    /// A constant of 32 bits.
    fn word(&mut self, value: u32) -> Register {
        self.constant(false, value.into())
    }

    fn special(&mut self, is_wide: bool, special: Special) -> Register {
        self.fixed(is_wide, Origin::Special(special))
    }

    fn is_wide(&self, register: Register) -> bool {
        self.function.registers[register as usize].is_wide
    }

    fn emit(&mut self, action: Action, inputs: &[Register], outputs: &[Register]) {
        let (inputs, outputs, site) = (inputs.to_vec(), outputs.to_vec(), self.site);
        self.function.instructions.push(Instruction { action, inputs, outputs, site });
    }

    /// Emits an action that has `count` outputs, and gives them.
    fn results(
        &mut self,
        action: Action,
        inputs: &[Register],
        count: usize,
        is_wide: bool,
    ) -> Vec<Register> {
        let outputs: Vec<_> = (0..count).map(|_| self.temporary(is_wide)).collect();
        self.emit(action, inputs, &outputs);
        outputs
    }

    fn compute(&mut self, operation: Operation, inputs: &[Register]) -> Register {
        // A loop over lanes trusts that it has its operands, and their widths.
        let mut inputs = inputs.to_vec();
        if operation.vector.is_some() {
            inputs.resize(operation.types.len() - 1, inputs[0]);
            for (input, ty) in inputs.iter_mut().zip(&operation.types[1..]) {
                *input = self.resize(*input, false, ty.is_wide());
            }
        }
        let is_wide = operation.is_wide;
        self.results(Action::Compute(operation), &inputs, 1, is_wide)[0]
    }

    /// Computes a lane at a time.
    fn rarely(
        &mut self,
        is_wide: bool,
        inputs: &[Register],
        scalar: impl Fn(&[u64; 4]) -> u64 + Send + Sync + 'static,
    ) -> Register {
        self.compute(Operation::rare(is_wide, scalar), inputs)
    }

    fn new_label(&mut self) -> usize {
        self.labels.push(0);
        self.labels.len() - 1
    }

    fn place(&mut self, label: usize) {
        self.labels[label] = self.function.instructions.len();
    }
}
