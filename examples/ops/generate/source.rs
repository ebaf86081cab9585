//! Where a model's files are: in a folder, or on the model hub.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde_json::Value;
use warpline_ops::safetensors::Reader;

use crate::Result;
use crate::hub::{File, Hub, read};
use crate::model::Config;
use crate::text::Text;

pub enum Source {
    Folder(PathBuf),
    Hub { hub: Box<Hub>, repository: String, commit: String },
}

impl Source {
    pub fn find(name: &OsStr) -> Result<Self> {
        if Path::new(name).is_dir() {
            return Ok(Self::Folder(name.into()));
        }
        let is_part = |part: &str| {
            part.starts_with(|it: char| it.is_ascii_alphanumeric())
                && part.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
        };
        let Some(repository) = name.to_str().filter(|it| it.splitn(2, '/').all(is_part)) else {
            return Err(
                format!("{name:?} is neither a folder nor a name such as owner/model").into()
            );
        };
        let hub = Box::new(Hub::from_variables(|name| std::env::var_os(name))?);
        let commit = hub
            .main_commit(repository)
            .map_err(|error| format!("{error}, and no folder has that name"))?;
        Ok(Self::Hub { hub, repository: repository.into(), commit })
    }

    pub fn config(&self) -> Result<Config> {
        Ok(Config::new(&self.get("config.json", json)?).map_err(|it| it.about("config.json"))?)
    }

    pub fn text(&self) -> Result<Text> {
        let tokenizer = self.get("tokenizer.json", |path| read(path, Text::parse_tokenizer))?;
        let template = if self.has("chat_template.jinja") == Some(true) {
            Some(
                self.get("chat_template.jinja", |it| {
                    read(it, |it| Ok(str::from_utf8(it)?.into()))
                })?,
            )
        } else if self.has("tokenizer_config.json") != Some(false) {
            self.get("tokenizer_config.json", json)?["chat_template"].as_str().map(str::to_owned)
        } else {
            None
        };
        Ok(Text::new(tokenizer, template.as_deref()))
    }

    pub fn weights(&self) -> Result<Reader> {
        const INDEX: &str = "model.safetensors.index.json";
        let name = if self.has(INDEX) == Some(true) { INDEX } else { "model.safetensors" };
        self.get(name, |path| Ok(Reader::open(path)?))
    }

    /// Whether it has a file, if that is known without asking the hub.
    fn has(&self, name: &str) -> Option<bool> {
        match self {
            Self::Folder(folder) => Some(folder.join(name).exists()),
            Self::Hub { .. } => None,
        }
    }

    fn get<T>(&self, name: &str, parse: fn(&Path) -> Result<T>) -> Result<T> {
        match self {
            Self::Folder(folder) => parse(&folder.join(name)),
            Self::Hub { hub, repository, commit } => {
                hub.fetch(&File { repository, commit, name }, parse)
            }
        }
    }
}

fn json(path: &Path) -> Result<Value> {
    read(path, |bytes| Ok(serde_json::from_slice(bytes)?))
}
