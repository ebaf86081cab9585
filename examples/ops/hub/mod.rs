//! Files from the model hub, kept where the hub's own tools keep them. A file is stored only once
//! all of it has arrived and been understood.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use tempfile::NamedTempFile;
use ureq::config::RedirectAuthHeaders;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::WithoutBody;
use ureq::{Agent, Proxy, RequestBuilder};

use crate::Result;

const MAX_BYTES: u64 = 32 << 30;

/// A file of a repository, as it was at one commit.
pub struct File<'a> {
    pub repository: &'a str,
    pub commit: &'a str,
    pub name: &'a str,
}

pub struct Hub {
    pub endpoint: String,
    pub proxy: Option<Proxy>,
    pub cache: PathBuf,
    pub token: Option<String>,
    pub offline: bool,
}

impl Hub {
    /// Reads the variables that the hub's own tools read.
    pub fn from_variables(lookup: impl Fn(&str) -> Option<OsString>) -> Result<Self> {
        let set = |name: &str| lookup(name).filter(|value| !value.is_empty());
        let text = |name: &str| Some(set(name)?.to_string_lossy().trim().to_owned());
        let user = |rest: &Path| Some(std::env::home_dir()?.join(rest));
        let path = |name: &str| {
            let path = PathBuf::from(set(name)?);
            path.strip_prefix("~").map_or(Some(path.clone()), user)
        };
        let caches = || path("XDG_CACHE_HOME").or_else(|| user(Path::new(".cache")));
        let home = || path("HF_HOME").or_else(|| Some(caches()?.join("huggingface")));
        let cache = path("HF_HUB_CACHE").or_else(|| Some(home()?.join("hub")));
        let is_true = |value: String| ["1", "ON", "YES", "TRUE"].contains(&&*value.to_uppercase());
        Ok(Self {
            endpoint: text("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()),
            proxy: Proxy::try_from_env(),
            cache: cache.ok_or("there is no home folder to keep the model in: set HF_HOME")?,
            token: text("HF_TOKEN"),
            offline: text("HF_HUB_OFFLINE").is_some_and(is_true),
        })
    }

    /// The commit of a repository's main branch, as it was when that was first asked for.
    #[allow(dead_code)] // Not every example asks.
    pub fn main_commit(&self, repository: &str) -> Result<String> {
        let is_commit = |it: &String| !it.is_empty() && it.bytes().all(|it| it.is_ascii_hexdigit());
        let folder = self.folder(repository).join("refs");
        if let Some(commit) = std::fs::read_to_string(folder.join("main")).ok().filter(is_commit) {
            return Ok(commit);
        }
        if self.offline {
            return Err(format!("cannot fetch {repository}, as HF_HUB_OFFLINE is set").into());
        }
        let url = self.url(&File { repository, commit: "main", name: "config.json" });
        // The hub's own tools ask in this way, and a mirror may name the commit in no other answer.
        let answer =
            self.ask(Agent::head, &url).map_err(|error| format!("cannot fetch {url}: {error}"))?;
        let commit = answer.headers().get("x-repo-commit").and_then(|it| it.to_str().ok());
        let commit = commit.map(str::to_owned).filter(is_commit);
        let commit = commit.ok_or_else(|| format!("{url} does not name its commit"))?;
        let unfinished = self.temporary_file()?;
        std::fs::write(&unfinished, &commit)?;
        keep(unfinished, &folder, "main");
        Ok(commit)
    }

    /// What `parse` makes of a file. A kept copy that it refuses is fetched again.
    pub fn fetch<T>(&self, file: &File<'_>, parse: fn(&Path) -> Result<T>) -> Result<T> {
        let File { repository, commit, name } = file;
        let folder = self.folder(repository).join("snapshots").join(commit);
        match parse(&folder.join(name)) {
            Err(error) if self.offline => {
                return Err(
                    format!("cannot fetch {name}, as HF_HUB_OFFLINE is set: {error}").into()
                );
            }
            Err(_) => {}
            kept => return kept,
        }
        let url = self.url(file);
        let unfinished = self.download(&url, name).map_err(|error| {
            format!("cannot fetch {url}: {error}. Try again, or name a folder that holds {name}.")
        })?;
        let parsed =
            parse(unfinished.path()).map_err(|error| format!("{url} is not usable: {error}"))?;
        keep(unfinished, &folder, name);
        Ok(parsed)
    }

    fn folder(&self, repository: &str) -> PathBuf {
        self.cache.join(format!("models--{}", repository.replace('/', "--")))
    }

    fn url(&self, File { repository, commit, name }: &File<'_>) -> String {
        format!("{}/{repository}/resolve/{commit}/{name}", self.endpoint.trim_end_matches('/'))
    }

    /// It is in the cache if that can be written, so that keeping it only renames it.
    fn temporary_file(&self) -> std::io::Result<NamedTempFile> {
        let cached = std::fs::create_dir_all(&self.cache);
        cached.and_then(|()| NamedTempFile::new_in(&self.cache)).or_else(|_| NamedTempFile::new())
    }

    fn ask<'a>(
        &self,
        method: fn(&Agent, &'a str) -> RequestBuilder<WithoutBody>,
        url: &'a str,
    ) -> Result<ureq::http::Response<ureq::Body>> {
        #[allow(deprecated)]
        // For its lack of post-quantum key exchange. The successor is slow to build.
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(provider);
        let agent = Agent::config_builder()
            .proxy(self.proxy.clone())
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .tls_config(tls.build())
            .timeout_connect(Some(Duration::from_secs(30)))
            .timeout_recv_response(Some(Duration::from_secs(120)))
            .timeout_recv_body(Some(Duration::from_secs(3 * 3600)))
            .build()
            .new_agent();
        let sign = |request: RequestBuilder<_>, token| {
            request.header("Authorization", format!("Bearer {token}"))
        };
        Ok(self.token.iter().fold(method(&agent, url), sign).call()?)
    }

    fn download(&self, url: &str, label: &str) -> Result<NamedTempFile> {
        let body = self.ask(Agent::get, url)?.into_body();
        let style =
            ProgressStyle::with_template("{msg} {wide_bar} {bytes} of {total_bytes}, {eta}")?;
        let bar = body.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new);
        let bar = bar.with_style(style).with_message(label.to_owned());
        let mut bytes = bar.wrap_read(body.into_with_config().limit(MAX_BYTES).reader());
        let mut file = self.temporary_file()?;
        std::io::copy(&mut bytes, &mut file)?;
        bar.finish_and_clear();
        Ok(file)
    }
}

/// What `parse` makes of all the bytes of a file.
pub fn read<T>(path: &Path, parse: fn(&[u8]) -> Result<T>) -> Result<T> {
    let parsed = std::fs::read(path).map_err(Into::into).and_then(|bytes| parse(&bytes));
    parsed.map_err(|error| format!("{}: {error}", path.display()).into())
}

fn keep(file: NamedTempFile, folder: &Path, name: &str) {
    let ready = std::fs::create_dir_all(folder).and_then(|()| file.as_file().sync_all());
    if let Err(error) = ready.and_then(|()| Ok(file.persist(folder.join(name))?)) {
        eprintln!("{name} cannot be kept in {}: {error}", folder.display());
    }
}
