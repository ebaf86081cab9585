//! The top level of a text: its functions, its variables, and the layout of their memory.

use std::collections::HashMap;

use warpline_types::{Result, bail, error};

use super::body::Statement;
use super::declaration::Declaration;
use super::lexer::{Lexer, Position, Token, short};
use crate::MAX_TEXT_BYTES;
use crate::addresses::{FUNCTION_STEP, FUNCTIONS};
use crate::types::Space;

/// Global variables lie this far apart, so that a small overrun of one is in no other.
const GAP_BYTES: u64 = 64;
/// The variables of a module have no more together.
const MAX_STORAGE_BYTES: u64 = 1 << 40;

/// What a kernel's directives ask of its launches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    /// The most threads in a block.
    pub max_threads: Option<usize>,
    /// The only size of a block.
    pub block_size: Option<[usize; 3]>,
    /// Whether it needs clusters.
    pub needs_cluster: bool,
    /// The only size of a cluster.
    pub cluster_size: Option<[usize; 3]>,
    /// The most blocks in a cluster.
    pub max_cluster_blocks: Option<usize>,
}

pub(crate) struct Header {
    pub name: String,
    pub line: u32,
    pub is_kernel: bool,
    pub results: Vec<Declaration>,
    pub parameters: Vec<Declaration>,
    pub bounds: Bounds,
    /// Where its `{` is, if the text defines it.
    pub body: Option<Position>,
}

/// A variable outside all functions.
pub struct Variable {
    pub(crate) declaration: Declaration,
    pub(crate) is_external: bool,
    /// Its address, if it lies in another module's storage instead.
    elsewhere: Option<u64>,
    /// Where it starts in the module's storage.
    pub offset: u64,
}

impl Variable {
    /// Its name in the text.
    pub fn symbol(&self) -> &str {
        &self.declaration.name
    }

    /// Its size.
    pub fn bytes(&self) -> u64 {
        self.declaration.bytes
    }

    /// Whether kernels can only read it.
    pub fn is_constant(&self) -> bool {
        self.declaration.space == Some(Space::Constant)
    }

    pub(crate) fn is_stored(&self) -> bool {
        let Declaration { space, ty, .. } = self.declaration;
        !self.is_external && ty.is_some() && matches!(space, Some(Space::Global | Space::Constant))
    }

    /// Its address in its own space, or its generic one, for storage that starts at `base`.
    pub(crate) fn address(&self, base: u64, is_generic: bool) -> u64 {
        if self.is_constant() && !is_generic {
            self.offset
        } else {
            self.elsewhere.unwrap_or(base + self.offset)
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Item {
    Function(usize),
    Variable(usize),
}

/// Who else may use or define a symbol that a text defines.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Linkage {
    Own,
    Visible,
    Weak,
}

/// A text whose declarations have been read. Its constants and then its global variables lie in one
/// piece of memory, its *storage*.
pub struct Module {
    pub(crate) name: String,
    pub(crate) text: String,
    pub(crate) functions: Vec<Header>,
    pub(crate) variables: Vec<Variable>,
    pub(crate) items: HashMap<String, Item>,
    pub(crate) definitions: Vec<(String, Linkage)>,
    pub(crate) files: HashMap<u32, String>,
    /// The architecture that it was made for, such as 90.
    pub architecture: u32,
    /// The size of the constants.
    pub constant_bytes: u64,
    /// The size of the storage.
    pub storage_bytes: u64,
    /// The alignment that the storage needs.
    pub storage_alignment: u64,
}

impl Module {
    /// Reads all but the bodies of the functions. `name` is for messages. A NUL ends the text.
    ///
    /// # Errors
    /// `Compile` with the line of a fault, and `InvalidInput` past [`MAX_TEXT_BYTES`].
    pub fn parse(name: &str, text: &[u8]) -> Result<Self> {
        if text.len() > MAX_TEXT_BYTES {
            let most = MAX_TEXT_BYTES >> 20;
            bail!(
                InvalidInput,
                "{name} has more than the {most} MiB of PTX that the CPU device takes"
            );
        }
        let mut text = String::from_utf8_lossy(text).into_owned();
        text.truncate(text.find('\0').unwrap_or(text.len()));
        let mut module = Self {
            name: name.to_owned(),
            text: String::new(),
            functions: Vec::new(),
            variables: Vec::new(),
            items: HashMap::new(),
            definitions: Vec::new(),
            files: HashMap::new(),
            architecture: 0,
            constant_bytes: 0,
            storage_bytes: 0,
            storage_alignment: 1,
        };
        let mut lexer = Lexer::new(name, &text, Position { offset: 0, line: 1 });
        if lexer.token != Token::Dotted("version") {
            return Err(lexer.unexpected("`.version`, with which PTX starts"));
        }
        while lexer.token != Token::End {
            module.directive(&mut lexer)?;
        }
        module.constant_bytes = module.lay_out(true)?;
        module.lay_out(false)?;
        Ok(Self { text, ..module })
    }

    fn directive(&mut self, lexer: &mut Lexer<'_>) -> Result<()> {
        let (mut is_external, mut linkage) = (false, Linkage::Own);
        while let Token::Dotted(word @ ("extern" | "visible" | "weak" | "common")) = lexer.token {
            is_external |= word == "extern";
            linkage = if word == "visible" { Linkage::Visible } else { Linkage::Weak };
            lexer.next();
        }
        match lexer.token {
            Token::Dotted("version") => {
                lexer.next();
                lexer.constant()?;
            }
            Token::Dotted("target") => {
                lexer.next();
                let number = lexer.name()?.trim_matches(|it: char| !it.is_ascii_digit()).parse();
                self.architecture = self.architecture.max(number.unwrap_or(0));
                while lexer.eat(b',') {
                    lexer.name()?;
                }
            }
            Token::Dotted("address_size") => {
                lexer.next();
                let refusal = lexer.error("the CPU device needs `.address_size 64`");
                if lexer.count()? != 64 {
                    return Err(refusal);
                }
            }
            Token::Dotted("file") => self.file(lexer)?,
            Token::Dotted("section") => {
                lexer.next();
                lexer.next();
                lexer.skip_braces()?;
            }
            Token::Dotted("pragma") | Token::Mark(b';') => lexer.skip_statement()?,
            Token::Dotted("alias") => {
                lexer.next();
                let alias = lexer.name()?;
                lexer.expect(b',')?;
                let Some(&item) = self.items.get(lexer.name()?) else {
                    return Err(
                        lexer.error(format_args!("`{}` is an alias of nothing", short(alias)))
                    );
                };
                self.items.insert(alias.to_owned(), item);
            }
            Token::Dotted("entry" | "func") => {
                let header = header(lexer)?;
                self.add_body(&header, lexer)?;
                self.definitions.extend(header.body.map(|_| (header.name.clone(), linkage)));
                self.add_function(header)?;
            }
            Token::Dotted("global" | "const" | "shared") => {
                for declaration in lexer.declarations()? {
                    self.definitions
                        .extend((!is_external).then(|| (declaration.name.clone(), linkage)));
                    self.add_variable(Variable {
                        declaration,
                        is_external,
                        elsewhere: None,
                        offset: 0,
                    })?;
                }
            }
            _ => return Err(lexer.unexpected("a function, a variable or a directive")),
        }
        Ok(())
    }

    fn file(&mut self, lexer: &mut Lexer<'_>) -> Result<()> {
        lexer.next();
        let (number, mut parts) = (lexer.count()? as u32, Vec::new());
        while let Token::Text(part) = lexer.token {
            parts.push(part.replace("\\\\", "\\"));
            lexer.next();
        }
        while lexer.eat(b',') {
            lexer.count()?;
        }
        self.files.insert(number, parts.join("/"));
        Ok(())
    }

    fn twice(&self, name: &str, line: u32) -> Result<()> {
        bail!(Compile, "{}:{line}: `{}` is defined twice", self.name, short(name))
    }

    fn add_function(&mut self, header: Header) -> Result<()> {
        match self.items.get(&header.name) {
            Some(Item::Function(_)) if header.body.is_none() => {}
            Some(&Item::Function(index)) if self.functions[index].body.is_none() => {
                self.functions[index] = header;
            }
            Some(_) => return self.twice(&header.name, header.line),
            None => {
                self.items.insert(header.name.clone(), Item::Function(self.functions.len()));
                self.functions.push(header);
            }
        }
        Ok(())
    }

    /// Passes a function's body, but takes the variables in it that outlive a launch.
    fn add_body(&mut self, header: &Header, lexer: &mut Lexer<'_>) -> Result<()> {
        let mut start = lexer.clone();
        if header.body.is_none() || !lexer.skip_braces()? {
            return Ok(());
        }
        // If it is malformed, only the kernels that reach it fail.
        for (_, statement) in start.body().unwrap_or_default() {
            if let Statement::Declaration(it) = statement
                && matches!(it.space, Some(Space::Global | Space::Constant))
            {
                let declaration = Declaration { name: it.inner_name(&header.name), ..*it };
                self.add_variable(Variable {
                    declaration,
                    is_external: false,
                    elsewhere: None,
                    offset: 0,
                })?;
            }
        }
        Ok(())
    }

    fn add_variable(&mut self, variable: Variable) -> Result<()> {
        match self.items.get(variable.symbol()) {
            Some(Item::Variable(_)) if variable.is_external => {}
            Some(&Item::Variable(index)) if self.variables[index].is_external => {
                self.variables[index] = variable;
            }
            Some(_) => return self.twice(variable.symbol(), variable.declaration.line),
            None => {
                self.items
                    .insert(variable.symbol().to_owned(), Item::Variable(self.variables.len()));
                self.variables.push(variable);
            }
        }
        Ok(())
    }

    /// Adds the constants or the global variables to the storage, and gives its new size.
    fn lay_out(&mut self, constants: bool) -> Result<u64> {
        for variable in &mut self.variables {
            if variable.is_stored() && variable.is_constant() == constants {
                let Declaration { alignment, bytes, .. } = variable.declaration;
                let gap = if constants { 0 } else { GAP_BYTES };
                // The host may view a variable as elements of any common type.
                variable.offset = (self.storage_bytes + gap).next_multiple_of(alignment.max(16));
                self.storage_bytes = variable.offset + bytes;
                self.storage_alignment = self.storage_alignment.max(alignment);
                if self.storage_bytes > MAX_STORAGE_BYTES {
                    bail!(OutOfMemory, "{}: its variables have more than 1 TiB", self.name);
                }
            }
        }
        Ok(self.storage_bytes)
    }

    /// The variables that lie in the storage.
    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.variables.iter().filter(|variable| variable.is_stored())
    }

    /// One of those, by its symbol.
    pub fn variable(&self, symbol: &str) -> Option<&Variable> {
        let &Item::Variable(index) = self.items.get(symbol)? else { return None };
        Some(&self.variables[index]).filter(|variable| variable.is_stored())
    }

    /// Makes its code use a global variable at another address, which the caller has initialised.
    pub fn redirect(&mut self, symbol: &str, address: u64) {
        if let Some(&Item::Variable(index)) = self.items.get(symbol) {
            self.variables[index].elsewhere = Some(address);
        }
    }

    /// The functions that it declares but does not define.
    pub fn undefined_functions(&self) -> impl Iterator<Item = &str> {
        self.functions.iter().filter(|it| it.body.is_none()).map(|it| &*it.name)
    }

    /// The symbols of the kernels.
    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        self.functions.iter().filter(|it| it.is_kernel && it.body.is_some()).map(|it| &*it.name)
    }

    /// The name of the source file that a [`Site`](crate::Site) gives the number of.
    pub fn file_name(&self, number: u32) -> Option<&str> {
        self.files.get(&number).map(String::as_str)
    }

    /// What messages call the text.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Writes the variables' first values into zeroed storage, whose address is `base`.
    ///
    /// # Errors
    /// `Compile` if one is the address of something that has none.
    pub fn initialise(&self, storage: &mut [u8], base: u64) -> Result<()> {
        for variable in self.variables() {
            let mut write = |offset: u64, bytes: &[u8]| {
                storage[(variable.offset + offset) as usize..][..bytes.len()]
                    .copy_from_slice(bytes);
            };
            let Declaration { initial, line, .. } = &variable.declaration;
            initial.runs.iter().for_each(|(offset, bytes)| write(*offset, bytes));
            for address in &initial.addresses {
                let value = match self.items.get(&address.of) {
                    Some(&Item::Function(index)) => function_address(index),
                    Some(&Item::Variable(index)) if self.variables[index].is_stored() => {
                        self.variables[index].address(base, address.is_generic)
                    }
                    _ => {
                        let (name, of) = (&self.name, short(&address.of));
                        return Err(error!(Compile, "{name}:{line}: `{of}` has no address here"));
                    }
                };
                let value = value.wrapping_add_signed(address.displacement) >> address.shift;
                write(address.offset, &value.to_le_bytes()[..address.bytes]);
            }
        }
        Ok(())
    }

    pub(crate) fn body(&self, at: Position) -> Result<Vec<(u32, Statement<'_>)>> {
        Lexer::new(&self.name, &self.text, at).body()
    }
}

pub(crate) fn function_address(index: usize) -> u64 {
    FUNCTIONS + index as u64 * FUNCTION_STEP
}

fn header(lexer: &mut Lexer<'_>) -> Result<Header> {
    let (line, is_kernel) = (lexer.at.line, lexer.next() == Token::Dotted("entry"));
    if lexer.token == Token::Dotted("attribute") {
        lexer.attribute()?;
    }
    let results = if is_kernel { Vec::new() } else { lexer.parameters()? };
    let (name, parameters) = (lexer.name()?.to_owned(), lexer.parameters()?);
    let mut bounds = Bounds::default();
    while let Token::Dotted(directive) = lexer.token {
        let sizes = |lexer: &mut Lexer<'_>| -> Result<[usize; 3]> {
            let mut sizes = [1; 3];
            for (axis, size) in sizes.iter_mut().enumerate() {
                if axis == 0 || lexer.is(b',') {
                    lexer.next();
                    *size = lexer.count()?.clamp(1, 1 << 16) as usize;
                }
            }
            Ok(sizes)
        };
        match directive {
            "maxntid" => bounds.max_threads = Some(sizes(lexer)?.iter().product()),
            "reqntid" => bounds.block_size = Some(sizes(lexer)?),
            "reqnctapercluster" => bounds.cluster_size = Some(sizes(lexer)?),
            "maxclusterrank" => bounds.max_cluster_blocks = Some(sizes(lexer)?[0]),
            "maxnreg"
            | "minnctapersm"
            | "maxnctapersm"
            | "abi_preserve"
            | "abi_preserve_control" => {
                sizes(lexer)?;
            }
            "explicitcluster" | "noreturn" => {
                bounds.needs_cluster |= directive == "explicitcluster";
                lexer.next();
            }
            "pragma" => lexer.skip_statement()?,
            // Only a declaration can end without a semicolon.
            _ => break,
        }
    }
    let body = lexer.is(b'{').then_some(lexer.at);
    if body.is_none() && !lexer.eat(b';') && !matches!(lexer.token, Token::Dotted(_)) {
        return Err(lexer.unexpected(&format!("the body of `{}`", short(&name))));
    }
    Ok(Header { name, line, is_kernel, results, parameters, bounds, body })
}
