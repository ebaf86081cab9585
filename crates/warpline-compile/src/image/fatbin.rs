//! A fatbin is a header and a run of members, each a header and a cubin or PTX. NVIDIA does not
//! document the layout; the fields here are as its nvFatbin library writes them.

use warpline_types::{Result, Version, bail};

use super::Bytes;

pub(super) const MAGIC: &[u8] = &0xba55_ed50_u32.to_le_bytes();

const PTX: u64 = 1;
const CUBIN: u64 = 2;

pub(super) struct Member<'a> {
    kind: u64,
    architecture: Version,
    /// `None` if it is compressed, or neither a cubin nor PTX.
    pub image: Option<&'a [u8]>,
    /// Its header and its body.
    #[cfg(feature = "cpu")]
    stored: [Bytes<'a>; 2],
}

pub(super) fn members(file: Bytes<'_>) -> Result<Vec<Member<'_>>> {
    if !file.0.starts_with(MAGIC) || file.number(6, 2)? < 16 {
        bail!(InvalidInput, "the fatbin's header is damaged");
    }
    let mut rest = file.slice(file.number(6, 2)?, file.number(8, 8)?)?;
    let mut members = Vec::new();
    while rest.len() > 0 {
        let header = rest.slice(0, rest.number(4, 4)?)?;
        let body = rest.slice(header.len(), header.number(8, 8)?)?;
        let (kind, architecture) = (header.number(0, 2)?, header.number(28, 4)?);
        let compressed = body.slice(0, header.number(16, 4)?)?.len() > 0;
        // The member's name.
        rest.slice(header.number(32, 4)?, header.number(36, 4)?)?;
        members.push(Member {
            kind,
            architecture: Version::new((architecture / 10) as u16, (architecture % 10) as u16),
            image: (!compressed && matches!(kind, PTX | CUBIN)).then_some(body.0),
            #[cfg(feature = "cpu")]
            stored: [header, body],
        });
        let used = header.len() + body.len();
        rest = rest.slice(used, rest.len() - used)?;
    }
    if members.is_empty() {
        bail!(InvalidInput, "the fatbin holds no code");
    }
    Ok(members)
}

/// The member that the driver takes: the newest cubin that runs on the device, else the newest PTX.
pub(super) fn choose(members: &[Member<'_>], capability: Version) -> Option<usize> {
    let runs = |member: &Member<'_>| {
        let same_family = member.architecture.major() == capability.major();
        member.architecture <= capability
            && (member.kind == PTX || member.kind == CUBIN && same_family)
    };
    let candidates = members.iter().enumerate().filter(|(_, member)| runs(member));
    candidates.max_by_key(|(_, member)| (member.kind, member.architecture)).map(|(index, _)| index)
}

/// The PTX for the latest architecture up to `latest`, or else for the earliest.
#[cfg(feature = "cpu")]
pub fn ptx(file: &[u8], latest: Version, max_bytes: usize) -> Result<Vec<u8>> {
    use std::io::Read;

    const LZ4: u64 = 0x2000;
    const ZSTD: u64 = 0x8000;
    let members = members(Bytes(file))?;
    let all = members.iter().filter(|member| member.kind == PTX);
    let fitting = all.clone().filter(|member| member.architecture <= latest);
    let Some(member) =
        fitting.max_by_key(|it| it.architecture).or_else(|| all.min_by_key(|it| it.architecture))
    else {
        bail!(Unsupported, "the fatbin has only machine code; `nvcc -arch=compute_90` makes PTX");
    };
    let [header, body] = member.stored;
    let mut text = match member.image {
        Some(text) => text.to_vec(),
        None => {
            let (packed, bytes) = (body.slice(0, header.number(16, 4)?)?.0, header.number(56, 8)?);
            if bytes > max_bytes as u64 {
                bail!(InvalidInput, "the fatbin's PTX has more than {} MiB", max_bytes >> 20);
            }
            let text = match header.number(40, 8)? & (LZ4 | ZSTD) {
                LZ4 => lz4_flex::block::decompress(packed, bytes as usize).ok(),
                ZSTD => ruzstd::decoding::StreamingDecoder::new(packed).ok().and_then(|decoder| {
                    let mut text = Vec::new();
                    decoder.take(bytes).read_to_end(&mut text).ok().map(|_| text)
                }),
                _ => bail!(Unsupported, "the fatbin's PTX is compressed in an unknown way"),
            };
            let Some(text) = text.filter(|text| text.len() as u64 == bytes) else {
                bail!(InvalidInput, "the fatbin's compressed PTX is damaged");
            };
            text
        }
    };
    text.truncate(text.iter().position(|&byte| byte == 0).unwrap_or(text.len()));
    Ok(text)
}
