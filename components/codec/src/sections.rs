//! The fixed-width numbers of a block, and its sections, which are each a length and that many bytes.

pub fn put_number(out: &mut Vec<u8>, number: usize) {
    out.extend((number as u32).to_le_bytes());
}

pub fn put_section(out: &mut Vec<u8>, section: &[u8]) {
    put_number(out, section.len());
    out.extend_from_slice(section);
}

pub fn take_number(input: &mut &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(*input.split_off(..4)?.first_chunk()?) as usize)
}

pub fn take_section<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = take_number(input)?;
    input.split_off(..len)
}
