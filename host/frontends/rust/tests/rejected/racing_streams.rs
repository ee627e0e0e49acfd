use offramp::{Buffer, Pinned, Result, Stream};

fn read_while_a_copy_arrives(stream: &Stream, from: &Buffer<u8>, to: &mut Pinned<u8>) -> Result<u8> {
    let before = to.as_slice()?;
    stream.copy_to_host(to, from)?;
    Ok(before[0])
}

fn write_while_a_copy_leaves(stream: &Stream, from: &mut Pinned<u8>, to: &mut Buffer<u8>) -> Result<()> {
    let host = from.as_mut_slice()?;
    stream.copy_to_device(to, from)?;
    host[0] = 1;
    Ok(())
}

fn copy_onto_itself(stream: &Stream, mut buffer: Buffer<u8>) -> Result<()> {
    stream.copy(&mut buffer, &buffer)
}

fn alias_a_buffer(buffer: &mut Buffer<u8>) -> Result<Buffer<u8>> {
    let start = buffer.slice_mut(..).as_mut_ptr();
    buffer.device().buffer_from_raw(start, 1)
}

fn main() {}
