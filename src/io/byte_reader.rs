//! Bounds-checked reads of little-endian values from a binary record.

/// The bytes that remain. Each method returns `None` if too few do.
#[derive(Clone, Copy)]
pub struct ByteReader<'a>(pub &'a [u8]);

impl<'a> ByteReader<'a> {
    #[inline(always)]
    pub fn read_bytes(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    /// Reads an unsigned integer of `N` bytes, for `N` up to 4.
    #[inline(always)]
    pub fn read_unsigned<const N: usize>(&mut self) -> Option<usize> {
        let mut bytes = [0; 4];
        bytes[..N].copy_from_slice(self.read_bytes(N)?);
        Some(u32::from_le_bytes(bytes) as usize)
    }

    /// Reads the bytes that follow their length, which takes `N` bytes.
    #[inline(always)]
    pub fn read_prefixed<const N: usize>(&mut self) -> Option<&'a [u8]> {
        let length = self.read_unsigned::<N>()?;
        self.read_bytes(length)
    }
}
