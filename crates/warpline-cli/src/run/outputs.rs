//! The files that a run writes. All are written in full under other names before any is replaced.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use warpline_ops::{UntypedTensor, npy};

use crate::failure::{Failure, Result, failed, usage};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Finds out before the kernel runs whether each output can be written, and is named once.
pub fn check<'a>(outputs: impl Iterator<Item = &'a Path>) -> Result<()> {
    let mut seen = Vec::new();
    for path in outputs {
        let (file, _) = start(path).map_err(|why| cannot_write(path, why))?;
        if seen.contains(&file) {
            return Err(usage!("two outputs are both saved to {}", path.display()));
        }
        seen.push(file);
    }
    Ok(())
}

pub fn save(outputs: &[(PathBuf, UntypedTensor)]) -> Result<()> {
    let mut written = Vec::new();
    for (path, array) in outputs {
        let write = || {
            let (file, temporary) = start(path)?;
            let mut writer = BufWriter::new(temporary.as_file());
            npy::write(&mut writer, array).map_err(io::Error::other)?;
            writer.into_inner()?.sync_all()?;
            Ok((path, file, temporary))
        };
        written.push(write().map_err(|why| cannot_write(path, why))?);
    }
    written.into_iter().try_for_each(|(path, file, temporary)| {
        temporary.persist(file).map(drop).map_err(|why| cannot_write(path, why.error))
    })
}

/// The file that `path` leads to, and a temporary one beside it that can take its place.
fn start(path: &Path) -> io::Result<(PathBuf, NamedTempFile)> {
    let mut file = std::path::absolute(path)?;
    // By hand, since a link's target need not exist yet.
    for _ in 0..MAX_LINKS {
        let Ok(target) = file.read_link() else { break };
        file.pop();
        file.push(target);
    }
    let (Some(folder), Some(name)) = (file.parent(), file.file_name()) else {
        return Err(io::ErrorKind::IsADirectory.into());
    };
    let folder = folder.canonicalize()?;
    let file = folder.join(name);
    let permissions = match fs::metadata(&file) {
        Ok(old) if !old.is_file() => return Err(io::Error::other("it is not a plain file")),
        // A rename would replace even a file that its owner has made read-only.
        Ok(old) => File::options().write(true).open(&file).map(|_| Some(old.permissions()))?,
        Err(why) if why.kind() == io::ErrorKind::NotFound => None,
        Err(why) => return Err(why),
    };
    let create = |path: &Path| File::create_new(path);
    let temporary = tempfile::Builder::new().prefix(".warpline-").make_in(folder, create)?;
    permissions.map_or(Ok(()), |permissions| temporary.as_file().set_permissions(permissions))?;
    Ok((file, temporary))
}

fn cannot_write(path: &Path, why: io::Error) -> Failure {
    failed!("cannot write {}: {why}", path.display())
}
