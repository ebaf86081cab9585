//! Finds the files that a source includes, and stages copies of them for the driver.
//!
//! Drivers cannot be trusted with this: each quotes `-I` paths in its own way, none says what it
//! read, and NVIDIA's cache misses a change in a header. So every `#include` is pointed at a copy
//! in a new folder. Whether it counts is still up to the driver's preprocessor, so one that is not
//! found becomes an `#error`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::portable;
use super::tokens::{Edits, Token, tokens};
use crate::backend::cxx::line_directive;
use crate::error::{Error, Result, error};
use crate::{Language, Source};

/// Where the text of a header comes from.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Origin {
    /// An index into the source's headers.
    Memory(usize),
    Disk(PathBuf),
}

pub(super) struct Stage<'a> {
    source: &'a Source,
    folders: &'a [PathBuf],
    /// The macros that name a file, with every name that each is given anywhere.
    file_macros: HashMap<Vec<u8>, Vec<Vec<u8>>>,
    /// Each header's copy, by its canonical origin.
    copies: HashMap<Origin, String>,
    waiting: Vec<(Origin, String)>,
    pub folder: Option<TempDir>,
    /// Each copy's path, and what logs should call it.
    pub names: Vec<(String, String)>,
    /// The files that were read.
    pub files: Vec<PathBuf>,
    /// Whether the driver has to find some file itself.
    pub incomplete: bool,
}

impl<'a> Stage<'a> {
    pub fn new(source: &'a Source, folders: &'a [PathBuf]) -> Self {
        Self {
            source,
            folders,
            file_macros: HashMap::new(),
            copies: HashMap::new(),
            waiting: Vec::new(),
            folder: None,
            names: Vec::new(),
            files: Vec::new(),
            incomplete: false,
        }
    }

    /// Returns `text` as the driver should see it, having staged all that it includes.
    pub fn add(&mut self, text: &[u8]) -> Result<Vec<u8>> {
        let text = self.redirect(text, None)?;
        while let Some((origin, copy)) = self.waiting.pop() {
            let (name, body) = match &origin {
                Origin::Memory(index) => self.source.headers[*index].clone(),
                Origin::Disk(path) => {
                    let body = std::fs::read(path).map_err(|cause| io_error(path, cause))?;
                    self.files.push(std::path::absolute(path).unwrap_or_else(|_| path.clone()));
                    (path.display().to_string(), body)
                }
            };
            let body = self.redirect(&normalised(&body), Some(&origin))?;
            let staged = [line_directive(&name).as_bytes(), &body, b"\n"].concat();
            std::fs::write(&copy, staged).map_err(|cause| io_error(copy.as_ref(), cause))?;
            self.names.push((copy, name));
        }
        Ok(text)
    }

    fn redirect(&mut self, text: &[u8], origin: Option<&Origin>) -> Result<Vec<u8>> {
        let is_portable = self.source.language == Language::Portable;
        let text = &if is_portable { portable::rewrite(text) } else { text.to_vec() };
        let mut edits = Edits::default();
        for line in tokens(text).chunk_by(|_, next| !next.starts_line) {
            self.incomplete |= line.iter().any(|token| token.text == b"__has_include");
            let [hash, directive, operands @ ..] = line else { continue };
            match (hash.text, directive.text, operands) {
                (b"#", b"define", [name, value @ ..]) => {
                    if let Some(file) = file_name(text, value) {
                        self.file_macros.entry(name.text.to_vec()).or_default().push(file.to_vec());
                    }
                }
                (b"#", b"include", [first, ..]) => {
                    let Some(spelling) =
                        file_name(text, operands).map(<[u8]>::to_vec).or_else(|| {
                            let mut files = self.file_macros.get(first.text)?.clone();
                            files.dedup();
                            files.pop().filter(|_| files.is_empty())
                        })
                    else {
                        self.incomplete = true;
                        continue;
                    };
                    let name = String::from_utf8_lossy(&spelling[1..spelling.len() - 1]);
                    let beside = origin.filter(|_| spelling[0] == b'"');
                    let replacement = match self.find(&name, beside) {
                        Some(found) => format!("#include \"{}\"", self.copy_of(found)?),
                        None if is_portable && portable::HEADERS.contains(&&*name) => String::new(),
                        None => format!("#error '{name}' file not found"),
                    };
                    edits.replace(hash.span.start..line[line.len() - 1].span.end, replacement);
                }
                _ => {}
            }
        }
        Ok(edits.apply(text))
    }

    fn find(&self, name: &str, beside: Option<&Origin>) -> Option<Origin> {
        let headers = &self.source.headers;
        let in_memory = |path: &Path| {
            let path = without_dots(path);
            headers
                .iter()
                .rposition(|(name, _)| without_dots(name.as_ref()) == path)
                .map(Origin::Memory)
        };
        let on_disk = |path: PathBuf| path.is_file().then_some(Origin::Disk(path));
        let neighbour = match beside {
            Some(Origin::Memory(index)) => {
                in_memory(&Path::new(&headers[*index].0).with_file_name(name))
            }
            Some(Origin::Disk(path)) => on_disk(path.with_file_name(name)),
            None => None,
        };
        neighbour
            .or_else(|| in_memory(name.as_ref()))
            .or_else(|| self.folders.iter().find_map(|folder| on_disk(folder.join(name))))
            .or_else(|| {
                Some(PathBuf::from(name)).filter(|path| path.is_absolute()).and_then(on_disk)
            })
    }

    /// One copy for each file, however it is reached, so that `#pragma once` holds.
    fn copy_of(&mut self, origin: Origin) -> Result<String> {
        let key = match &origin {
            Origin::Disk(path) => {
                Origin::Disk(path.canonicalize().unwrap_or_else(|_| path.clone()))
            }
            other => other.clone(),
        };
        if let Some(copy) = self.copies.get(&key) {
            return Ok(copy.clone());
        }
        let number = self.copies.len();
        let copy = self.folder()?.join(format!("{number}.h")).display().to_string();
        self.copies.insert(key, copy.clone());
        self.waiting.push((origin, copy.clone()));
        Ok(copy)
    }

    fn folder(&mut self) -> Result<&Path> {
        Ok(match &mut self.folder {
            Some(folder) => folder,
            empty => empty.insert(
                TempDir::with_prefix("warpline-")
                    .map_err(|cause| io_error(&std::env::temp_dir(), cause))?,
            ),
        }
        .path())
    }

    /// The `-I` options with which the driver finds what a macro computes.
    pub fn search_options(&mut self) -> Result<Vec<String>> {
        let headers = self.folder()?.join("headers");
        let mut folders = vec![headers.clone()];
        for (name, text) in &self.source.headers {
            let path = headers.join(without_dots(name.as_ref()));
            std::fs::create_dir_all(path.parent().unwrap_or(&headers))
                .and_then(|()| std::fs::write(&path, text))
                .map_err(|cause| io_error(&path, cause))?;
        }
        for (index, folder) in self.folders.iter().enumerate() {
            let link = headers.with_file_name(format!("folder-{index}"));
            folders.push(if link_to(folder, &link).is_ok() { link } else { folder.clone() });
        }
        let option = |folder: &PathBuf| match folder.display().to_string() {
            path if path.contains(' ') => format!("-I \"{path}\""),
            path => format!("-I {path}"),
        };
        Ok(folders.iter().map(option).collect())
    }
}

/// Gives a folder a name that needs no quoting.
fn link_to(folder: &Path, link: &Path) -> std::io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(std::path::absolute(folder)?, link);
    #[cfg(not(unix))]
    return Err(std::io::Error::other(format!("cannot link {link:?} to {folder:?}")));
}

/// `"name"` or `<name>`, if that is all there is.
fn file_name<'a>(text: &'a [u8], operands: &[Token<'_>]) -> Option<&'a [u8]> {
    let spelling = &text[operands.first()?.span.start..operands.last()?.span.end];
    matches!(spelling, [b'"', .., b'"'] | [b'<', .., b'>']).then_some(spelling)
}

/// A relative path with `.` and `..` worked out, which cannot leave the folder it is joined to.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            std::path::Component::Normal(name) => plain.push(name),
            std::path::Component::ParentDir => _ = plain.pop(),
            _ => {}
        }
    }
    plain
}

/// A BOM would no longer be at the start of the copy.
fn normalised(text: &[u8]) -> Vec<u8> {
    let text = text.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(text);
    let before_line_feed = |at: usize| text[at] == b'\r' && text.get(at + 1) == Some(&b'\n');
    (0..text.len()).filter(|&at| !before_line_feed(at)).map(|at| text[at]).collect()
}

fn io_error(path: &Path, cause: std::io::Error) -> Error {
    error!(Io, "{}: {cause}", path.display())
}
