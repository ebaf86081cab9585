//! The files that a run writes. All are written in full before any is replaced.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use warpline_ops::{UntypedTensor, npy};

use crate::draft::Draft;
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
    save_with(outputs, |writer, array| npy::write(writer, array).map_err(io::Error::other))
}

pub fn save_text(path: &Path, text: &str) -> Result<()> {
    save_with(&[(path.to_owned(), text)], |writer, text| writer.write_all(text.as_bytes()))
}

fn save_with<T>(
    outputs: &[(PathBuf, T)],
    put: impl Fn(&mut BufWriter<&File>, &T) -> io::Result<()>,
) -> Result<()> {
    let mut written = Vec::new();
    for (path, contents) in outputs {
        let write = || {
            let (file, draft) = start(path)?;
            let mut writer = BufWriter::new(&draft.file);
            put(&mut writer, contents)?;
            writer.into_inner()?.sync_all()?;
            Ok((path, file, draft))
        };
        written.push(write().map_err(|why| cannot_write(path, why))?);
    }
    let mut named = Vec::new();
    for (path, file, draft) in written {
        let temporary = draft.finish(file.parent().unwrap_or(&file));
        named.push((path, file, temporary.map_err(|why| cannot_write(path, why))?));
    }
    named.into_iter().try_for_each(|(path, file, temporary)| {
        temporary.persist(file).map_err(|why| cannot_write(path, why.error))
    })
}

/// The file that `path` leads to, and a draft beside it that can take its place.
fn start(path: &Path) -> io::Result<(PathBuf, Draft)> {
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
    let draft = Draft::new(&folder)?;
    permissions.map_or(Ok(()), |permissions| draft.file.set_permissions(permissions))?;
    Ok((file, draft))
}

fn cannot_write(path: &Path, why: io::Error) -> Failure {
    failed!("cannot write {}: {why}", path.display())
}
