use warpline::{Arguments, Result, Stream};

fn view(stream: &Stream) -> Result<Vec<u8>> {
    let buffer = stream.zeros::<u8>(4)?;
    let view = buffer.slice(1..)?;
    drop(buffer);
    stream.download(view)
}

fn list(stream: &Stream) -> Result<usize> {
    let buffer = stream.zeros::<u8>(4)?;
    let mut arguments = Arguments::new();
    arguments.push(&buffer);
    drop(buffer);
    Ok(arguments.len())
}

fn main() {}
