//! Files from the model hub, kept where the hub's own tools keep them. A file is stored only once
//! all of it has arrived and been understood.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use ureq::Proxy;
use ureq::config::RedirectAuthHeaders;
use ureq::tls::{RootCerts, TlsConfig};

use crate::Result;

const MAX_BYTES: u64 = 256 << 20;

/// A file of a repository, as it was at one commit.
pub struct File {
    pub repository: &'static str,
    pub commit: &'static str,
    pub name: &'static str,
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

    /// What `parse` makes of a file. A kept copy that it refuses is fetched again.
    pub fn fetch<T>(&self, file: &File, parse: fn(&[u8]) -> Result<T>) -> Result<T> {
        let File { repository, commit, name } = file;
        let model = format!("models--{}", repository.replace('/', "--"));
        let folder = self.cache.join(model).join("snapshots").join(commit);
        match crate::read(&folder.join(name), parse) {
            Err(error) if self.offline => {
                return Err(
                    format!("cannot fetch {name}, as HF_HUB_OFFLINE is set: {error}").into()
                );
            }
            Err(_) => {}
            kept => return kept,
        }
        let endpoint = self.endpoint.trim_end_matches('/');
        let url = format!("{endpoint}/{repository}/resolve/{commit}/{name}");
        let bytes = download(self, &url, name).map_err(|error| {
            format!("cannot fetch {url}: {error}. Try again, or name a folder that holds {name}.")
        })?;
        let parsed = parse(&bytes).map_err(|error| format!("{url} is not usable: {error}"))?;
        if let Err(error) = keep(&folder, name, &bytes) {
            eprintln!("{name} cannot be kept in {}: {error}", folder.display());
        }
        Ok(parsed)
    }
}

fn download(hub: &Hub, url: &str, label: &str) -> Result<Vec<u8>> {
    #[allow(deprecated)]
    // For its lack of post-quantum key exchange. The successor is slow to build.
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(provider);
    let agent = ureq::Agent::config_builder()
        .proxy(hub.proxy.clone())
        .redirect_auth_headers(RedirectAuthHeaders::SameHost)
        .tls_config(tls.build())
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_recv_response(Some(Duration::from_secs(120)))
        .timeout_recv_body(Some(Duration::from_secs(1800)))
        .build()
        .new_agent();
    let sign = |request: ureq::RequestBuilder<_>, token| {
        request.header("Authorization", format!("Bearer {token}"))
    };
    let body = hub.token.iter().fold(agent.get(url), sign).call()?.into_body();

    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes} of {total_bytes}, {eta}")?;
    let bar = body.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar.with_style(style).with_message(label.to_owned());
    let mut bytes = Vec::new();
    bar.wrap_read(body.into_with_config().limit(MAX_BYTES).reader()).read_to_end(&mut bytes)?;
    bar.finish_and_clear();
    Ok(bytes)
}

fn keep(folder: &Path, file: &str, bytes: &[u8]) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut unfinished = tempfile::NamedTempFile::new_in(folder)?;
    unfinished.write_all(bytes)?;
    unfinished.as_file().sync_all()?;
    unfinished.persist(folder.join(file))?;
    Ok(())
}
