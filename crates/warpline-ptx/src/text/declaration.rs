//! Declarations of registers, variables and parameters, and the values that variables start with.

use warpline_types::Result;

use super::lexer::{Lexer, Token, short};
use crate::types::{Space, Type};

/// No variable is larger or more strictly aligned, so that sums of them cannot overflow.
const MAX_BYTES: u64 = 1 << 36;
const MAX_ALIGNMENT: u64 = 1 << 16;

#[derive(Clone, Debug)]
pub struct Declaration {
    pub name: String,
    pub line: u32,
    /// `None` for a register.
    pub space: Option<Space>,
    /// `None` for a texture or surface reference.
    pub ty: Option<Type>,
    /// The elements of a vector type, or 1.
    pub lanes: u64,
    pub alignment: u64,
    /// The 100 of `%r<100>`.
    pub family: Option<u64>,
    /// 0 for an array whose length is left out.
    pub bytes: u64,
    pub initial: Initial,
}

/// What a variable starts with. All else is zeros.
#[derive(Clone, Debug, Default)]
pub struct Initial {
    /// Bytes, each run after its offset.
    pub runs: Vec<(u64, Vec<u8>)>,
    pub addresses: Vec<Address>,
}

/// A part of a variable that holds the address of another, or of a function.
#[derive(Clone, Debug)]
pub struct Address {
    pub offset: u64,
    pub bytes: usize,
    pub of: String,
    pub displacement: i64,
    pub is_generic: bool,
    /// How many low bits are left out.
    pub shift: u32,
}

impl Declaration {
    /// What the module calls a variable that is declared inside a function.
    pub fn inner_name(&self, function: &str) -> String {
        format!("{function}:{}:{}", self.line, self.name)
    }

    pub fn element_bytes(&self) -> u64 {
        self.ty.map_or(8, Type::bytes) * self.lanes
    }
}

impl Lexer<'_> {
    pub fn is_at_declaration(&self) -> bool {
        matches!(self.token, Token::Dotted(word) if word == "reg" || Space::named(word).is_some())
    }

    /// Reads a statement that declares one or more names.
    pub fn declarations(&mut self) -> Result<Vec<Declaration>> {
        let kind = self.kind()?;
        let mut all = Vec::new();
        self.list(b';', &mut |lexer| lexer.declarator(kind.clone()).map(|it| all.push(it)))?;
        Ok(all)
    }

    /// Reads a list of parameters, if one is next.
    pub fn parameters(&mut self) -> Result<Vec<Declaration>> {
        let mut all = Vec::new();
        if self.eat(b'(') {
            self.list(b')', &mut |lexer| {
                let kind = lexer.kind()?;
                lexer.declarator(kind).map(|it| all.push(it))
            })?;
        }
        Ok(all)
    }

    /// Reads all that comes before the name.
    fn kind(&mut self) -> Result<Declaration> {
        let (Token::Dotted(space), true) = (self.token, self.is_at_declaration()) else {
            return Err(self.unexpected("`.param` or `.reg`"));
        };
        self.next();
        let (mut ty, mut lanes, mut alignment) = (None, 1, 1);
        let (mut is_typed, mut is_pointee) = (false, false);
        while let Token::Dotted(word) = self.token {
            let known = Type::named(word).filter(|ty| ty.bits >= 8 || *ty == Type::PREDICATE);
            match word {
                _ if known.is_some() && !is_typed => (ty, is_typed) = (known, true),
                "texref" | "surfref" | "samplerref" => is_typed = true,
                "v2" => lanes = 2,
                "v4" => lanes = 4,
                "v8" => lanes = 8,
                "ptr" => is_pointee = true,
                _ if is_pointee && Space::named(word).is_some() => {}
                "align" => {
                    self.next();
                    let bytes = self.count()?;
                    if !bytes.is_power_of_two() || bytes > MAX_ALIGNMENT {
                        let what = "an alignment is a power of two, and at most";
                        return Err(self.error(format_args!("{what} {MAX_ALIGNMENT}")));
                    }
                    alignment = if is_pointee { alignment } else { bytes };
                    continue;
                }
                "attribute" => {
                    self.attribute()?;
                    continue;
                }
                _ => return Err(self.unexpected("a type or a name")),
            }
            self.next();
        }
        if !is_typed {
            return Err(self.unexpected("a type"));
        }
        let bytes = ty.map_or(8, Type::bytes) * lanes;
        Ok(Declaration {
            name: String::new(),
            line: self.at.line,
            space: Space::named(space),
            ty,
            lanes,
            alignment: alignment.max(bytes),
            family: None,
            bytes,
            initial: Initial::default(),
        })
    }

    /// Passes `.attribute(...)`, which says nothing that matters where all memory is the host's.
    pub fn attribute(&mut self) -> Result<()> {
        self.next();
        self.expect(b'(')?;
        self.list(b')', &mut |lexer| {
            lexer.next();
            match lexer.eat(b'(') {
                true => lexer.list(b')', &mut |lexer| lexer.integer().map(drop)),
                false => Ok(()),
            }
        })
    }

    fn declarator(&mut self, mut it: Declaration) -> Result<Declaration> {
        it.name = self.name()?.to_owned();
        if self.eat(b'<') {
            it.family = Some(self.count()?);
            self.expect(b'>')?;
        }
        let mut lengths = Vec::new();
        while self.eat(b'[') {
            lengths.push(if self.is(b']') && lengths.is_empty() { 0 } else { self.integer()? });
            self.expect(b']')?;
        }
        let is_open = lengths.first() == Some(&0);
        lengths.extend((it.lanes > 1).then_some(it.lanes));
        // The size of the whole, of each of its parts, of each of theirs, and so on.
        let mut sizes = vec![it.element_bytes() / it.lanes];
        for length in lengths.iter().rev() {
            let size = sizes[sizes.len() - 1].checked_mul(*length).filter(|&it| it <= MAX_BYTES);
            sizes.push(size.ok_or_else(|| {
                self.error(format_args!("`{}` has more than {MAX_BYTES} bytes", short(&it.name)))
            })?);
        }
        sizes.reverse();
        it.bytes = sizes[0];
        if self.eat(b'=') {
            let Some(ty) = it.ty else { return self.skip_braces().map(|_| it) };
            sizes[0] = if is_open { MAX_BYTES } else { sizes[0] };
            let end = self.initial(&mut it.initial, ty, 0, &sizes)?;
            it.bytes = if is_open { end.next_multiple_of(sizes[1].max(1)) } else { it.bytes };
        }
        Ok(it)
    }

    /// Reads the value of the part at `start`, and tells where its last element ends.
    fn initial(&mut self, to: &mut Initial, ty: Type, start: u64, sizes: &[u64]) -> Result<u64> {
        let [whole, inner @ ..] = sizes else { return Ok(start) };
        if inner.is_empty() {
            return self.initial_value(to, ty, start).map(|()| start + whole);
        }
        self.expect(b'{')?;
        let mut end = start;
        self.list(b'}', &mut |lexer| {
            // Braces around the rows may be left out.
            let part = if lexer.is(b'{') { inner } else { &inner[inner.len() - 1..] };
            if end + part[0] > start + whole {
                return Err(lexer.error("there are more values than the variable has room for"));
            }
            // A GPU does not fill a short row up with zeros, though the manual says so.
            end = lexer.initial(to, ty, end, part)?;
            Ok(())
        })?;
        Ok(end)
    }

    fn initial_value(&mut self, to: &mut Initial, ty: Type, offset: u64) -> Result<()> {
        let bytes = ty.bytes().min(8) as usize;
        // As in `0xff00(name)`, which picks one byte of an address.
        let is_masked = matches!(self.token, Token::Number(_)) && self.following() == b'(';
        let mask = if is_masked { self.count()? } else { u64::MAX };
        let shift = mask.trailing_zeros() % 64;
        if is_masked {
            self.next();
        }
        if matches!(self.token, Token::Name(name) if name != "WARP_SZ") {
            let mut of = self.name()?;
            let is_generic = of == "generic" && self.eat(b'(');
            if is_generic {
                of = self.name()?;
                self.expect(b')')?;
            }
            let (of, displacement) = (of.to_owned(), self.displacement()?);
            to.addresses.push(Address { offset, bytes, of, displacement, is_generic, shift });
        } else {
            let bits = self.constant()?.bits(ty);
            let bits =
                bits.ok_or_else(|| self.error("the value does not have the variable's type"))?;
            let value = &((bits & mask) >> shift).to_le_bytes()[..bytes];
            match to.runs.last_mut() {
                Some((start, run)) if *start + run.len() as u64 == offset => run.extend(value),
                _ => to.runs.push((offset, value.to_vec())),
            }
        }
        if is_masked { self.expect(b')') } else { Ok(()) }
    }
}
