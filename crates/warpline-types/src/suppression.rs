//! The two ways to suppress a finding: a comment on its line, and a rule.

use crate::{FaultKind, KernelFault, Result, bail};

/// Whether one of a fault's lines has `warpline: allow`, alone or with the fault's kind among those in
/// brackets after it.
pub(crate) fn is_allowed_by_comment(fault: &KernelFault) -> bool {
    let allows = |line: &str| {
        let comment = &line[["//", "/*"].iter().filter_map(|it| line.find(it)).min()?..];
        let rest = comment.split_once("warpline:")?.1.trim_start().strip_prefix("allow")?;
        Some(match rest.trim_start().strip_prefix('(') {
            Some(kinds) => {
                kinds.split(')').next()?.split(',').any(|it| kind_named(it) == Some(fault.kind))
            }
            None => !rest.starts_with(char::is_alphanumeric),
        })
    };
    fault.sites().any(|site| site.text.as_deref().and_then(allows) == Some(true))
}

fn kind_named(name: &str) -> Option<FaultKind> {
    let name = name.trim().replace('_', "-");
    FaultKind::ALL.iter().copied().find(|kind| kind.name().eq_ignore_ascii_case(&name))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Rule {
    /// `None` stands for all.
    kind: Option<FaultKind>,
    /// A kernel, or the end of a path, or a folder with a `/` after it.
    place: String,
    line: Option<u32>,
}

impl Rule {
    pub fn parse_all(text: &str) -> Result<Vec<Self>> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let rules = text.split(['\n', '\r']).zip(1..).filter_map(|(line, number)| {
            let starts_comment = |&at: &usize| at == 0 || line[..at].ends_with(char::is_whitespace);
            let end = line.match_indices('#').map(|it| it.0).find(starts_comment);
            let rule = line[..end.unwrap_or(line.len())].trim();
            (!rule.is_empty())
                .then(|| Self::parse(rule).map_err(|why| why.about(format_args!("line {number}"))))
        });
        rules.collect()
    }

    fn parse(text: &str) -> Result<Self> {
        let (name, place) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let (kind, place) = (kind_named(name), place.trim().replace('\\', "/"));
        if kind.is_none() && name != "*" {
            let names: Vec<_> = FaultKind::ALL.iter().map(|kind| kind.name()).collect();
            let (name, names): (String, _) = (name.chars().take(40).collect(), names.join(", "));
            bail!(
                InvalidInput,
                "{name:?} is no kind of fault. The kinds are {names}, and * for all"
            );
        } else if place.is_empty() {
            bail!(
                InvalidInput,
                "`{name}` needs a file, a file:line, a folder/ or a kernel after it"
            );
        }
        let numbered =
            place.rsplit_once(':').and_then(|(file, line)| Some((file, line.trim().parse().ok()?)));
        let (place, line) = numbered.map_or((&*place, None), |(file, line)| (file, Some(line)));
        Ok(Self { kind, place: place.trim_start_matches("./").to_owned(), line })
    }

    pub fn covers(&self, fault: &KernelFault) -> bool {
        let part = format!("/{}", self.place.trim_start_matches('/'));
        let is_there = |(file, line): &(String, u32)| {
            let file = format!("/{}", file.replace('\\', "/"));
            let is_in_file =
                if part.ends_with('/') { file.contains(&part) } else { file.ends_with(&part) };
            is_in_file && self.line.is_none_or(|it| it == *line)
        };
        let template = fault.kernel.split('<').next().unwrap_or_default();
        self.kind.is_none_or(|kind| kind == fault.kind)
            && ((self.line.is_none() && [&*fault.kernel, template].contains(&&*self.place))
                || fault.sites().filter_map(|site| site.location.as_ref()).any(is_there))
    }
}
