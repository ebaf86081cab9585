//! Links texts by putting them one after another.

use std::collections::{HashMap, HashSet};

use warpline_types::Result;

use super::lexer::{Lexer, Position, Token};
use super::module::{Item, Linkage, Module};

/// Makes one text of several, each of which comes with its name. What one keeps to itself gets another
/// symbol if that is taken, and of several weak definitions the first counts.
///
/// # Errors
/// As [`Module::parse`], also if two define the same symbol.
pub fn join(parts: &[(&str, &[u8])]) -> Result<String> {
    let modules = parts.iter().map(|(name, text)| Module::parse(name, text));
    let modules = modules.collect::<Result<Vec<_>>>()?;
    let (mut mentions, mut defined) = (HashMap::new(), HashSet::new());
    for module in &modules {
        module.items.keys().for_each(|name| *mentions.entry(name).or_insert(0) += 1);
        let visible = module.definitions.iter().filter(|it| it.1 == Linkage::Visible);
        defined.extend(visible.map(|it| &it.0));
    }
    let (mut joined, mut first_file) = (String::new(), 0u64);
    for (index, module) in modules.iter().enumerate() {
        // With whether its uses change too. Those of a weak variable must find the one that counts.
        let mut renamed = HashMap::new();
        for (name, linkage) in &module.definitions {
            let is_function = matches!(module.items.get(name), Some(Item::Function(_)));
            renamed.extend(match linkage {
                Linkage::Own if mentions.get(name) > Some(&1) => Some((&**name, true)),
                Linkage::Weak if !defined.insert(name) => Some((&**name, is_function)),
                _ => None,
            });
        }
        let mut lexer = Lexer::new(&module.name, &module.text, Position { offset: 0, line: 1 });
        let (mut copied, mut previous) = (0, Token::End);
        while lexer.token != Token::End {
            let (start, token) = (lexer.at.offset, lexer.next());
            let change = match (std::mem::replace(&mut previous, token), token) {
                (Token::Dotted("file" | "loc") | Token::Name("inlined_at"), Token::Number(old)) => {
                    old.parse::<u32>()
                        .ok()
                        .map(|it| (old, (first_file + u64::from(it)).to_string()))
                }
                (_, Token::Name(old)) if renamed.contains_key(old) => {
                    if !renamed[old] {
                        renamed.remove(old);
                    }
                    Some((old, format!("{old}$part{index}")))
                }
                _ => None,
            };
            if let Some((old, new)) = change {
                joined.extend([&module.text[copied..start], &new]);
                copied = start + old.len();
            }
        }
        joined.extend([&module.text[copied..], "\n"]);
        first_file += module.files.keys().max().map_or(0, |&last| u64::from(last) + 1);
    }
    Module::parse("the linked code", joined.as_bytes()).map(|_| joined)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn part(file: &str, rest: &str) -> String {
        format!(".version 8.0\n.target sm_80\n.file 1 \"{file}\"\n.global .u32 own;\n{rest}")
    }

    #[test]
    fn own_symbols_and_files_stay_apart_and_weak_variables_become_one() {
        let weak = ".weak .global .u32 common;\n.weak .func f() { mov.u64 %a, common; ret; }";
        let (a, b) = (part("a.cu", weak), part("b.cu", weak));
        let text = join(&[("a", a.as_bytes()), ("b", b.as_bytes())]).unwrap();
        let module = Module::parse("", text.as_bytes()).unwrap();
        let symbols: Vec<_> = module.variables().map(|it| it.symbol()).collect();
        assert_eq!(symbols, ["own$part0", "common", "own$part1", "common$part1"]);
        assert_eq!(text.matches("%a, common;").count(), 2);
        assert_eq!([module.file_name(1), module.file_name(3)], [Some("a.cu"), Some("b.cu")]);
    }

    #[test]
    fn two_visible_definitions_are_refused() {
        let text = part("a.cu", ".visible .global .u32 x;");
        let error = join(&[("a", text.as_bytes()), ("b", text.as_bytes())]).unwrap_err();
        assert!(error.to_string().contains("`x` is defined twice"), "{error}");
    }
}
