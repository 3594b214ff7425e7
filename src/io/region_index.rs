//! The .tbi and .csi indexes of a BGZF file.

use std::io::{self, Read};
use std::ops::Range;

use noodles_core::Position;
use noodles_csi::binning_index::{BinningIndex, merge_chunks};

use super::byte_reader::ByteReader;
use super::compressed_file::CompressedFile;

/// Far above the index of any genome.
const MAX_INDEX_BYTES: u64 = 1 << 28;
/// A query takes a bit for each of 8^depth bins.
const MAX_DEPTH: usize = 9;

pub struct RegionIndex(Box<dyn BinningIndex + Send + Sync>);

impl RegionIndex {
    /// Parses the compressed `bytes` of an index, and checks that it ends where `file` does.
    pub fn parse(bytes: &[u8], file: &CompressedFile) -> io::Result<Self> {
        let mut contents = Vec::new();
        noodles_bgzf::io::Reader::new(bytes).take(MAX_INDEX_BYTES).read_to_end(&mut contents)?;
        let end = find_last_location(&contents).ok_or(io::Error::other("it is corrupt"))?;
        let mut reader = file.create_bgzf_reader();
        let is_at_end = end >> 16 <= file.size
            && reader.seek((end & !0xffff).into()).is_ok()
            && io::copy(&mut reader.take(1 << 17), &mut io::sink()).ok() == Some(end & 0xffff);
        if !is_at_end {
            return Err(io::Error::other("it belongs to another version of the file"));
        }
        Ok(Self(match contents.starts_with(b"TBI") {
            true => Box::new(noodles_tabix::io::Reader::new(bytes).read_index()?),
            false => Box::new(noodles_csi::io::Reader::new(bytes).read_index()?),
        }))
    }

    /// Lists the indexed chromosomes. The index of a BCF has none, as it uses the header's numbers.
    pub fn list_names(&self) -> Vec<String> {
        let names =
            self.0.header().into_iter().flat_map(|header| header.reference_sequence_names());
        names.map(|name| name.to_string()).collect()
    }

    /// Returns the ascending locations that hold every record in `regions`, each of which is a
    /// chromosome's number and a first and last position.
    pub fn find_ranges(&self, regions: &[(usize, i64, i64)]) -> io::Result<Vec<Range<u64>>> {
        let max_position = (1 << (self.0.min_shift() + 3 * self.0.depth())) - 1;
        let to_position =
            |x: i64| Position::new(x.clamp(1, max_position) as usize).expect("positive");
        let (n_chromosomes, mut chunks) = (self.0.reference_sequences().count(), Vec::new());
        for &(chromosome, first, last) in regions.iter().filter(|x| x.0 < n_chromosomes) {
            chunks
                .extend(self.0.query(chromosome, (to_position(first)..=to_position(last)).into())?);
        }
        Ok(merge_chunks(&chunks).iter().map(|x| x.start().into()..x.end().into()).collect())
    }
}

/// Returns the location at which the last record ends, or `None` if any count in the index exceeds
/// its `contents`. noodles allocates by those counts without checking them.
fn find_last_location(contents: &[u8]) -> Option<u64> {
    let mut reader = ByteReader(contents);
    let (is_tabix, depth, n_chromosomes) = match reader.read_bytes(4)? {
        b"TBI\x01" => {
            let n_chromosomes = reader.read_unsigned::<4>()?;
            reader.read_bytes(24).and_then(|_| reader.read_prefixed::<4>())?;
            (true, 5, n_chromosomes)
        }
        b"CSI\x01" => {
            reader.read_unsigned::<4>().filter(|shift| (1..=30).contains(shift))?;
            let depth = reader.read_unsigned::<4>().filter(|&depth| depth <= MAX_DEPTH)?;
            reader.read_prefixed::<4>()?;
            (false, depth, reader.read_unsigned::<4>()?)
        }
        _ => return None,
    };
    // Each chromosome also has a pseudo-bin, which holds counts and not locations.
    let (n_bins, mut last_location) = ((8 << (3 * depth)) / 7, 0);
    for _ in 0..n_chromosomes {
        for _ in 0..reader.read_unsigned::<4>()? {
            let bin =
                reader.read_unsigned::<4>().filter(|&bin| bin < n_bins || bin == n_bins + 1)?;
            reader.read_bytes(if is_tabix { 0 } else { 8 })?;
            let n_chunks = reader.read_unsigned::<4>()?;
            let locations = reader.read_bytes(16 * n_chunks)?.as_chunks().0.iter();
            let locations = locations.filter(|_| bin < n_bins).map(|&x| u64::from_le_bytes(x));
            last_location = locations.fold(last_location, u64::max);
        }
        let n_intervals = if is_tabix { reader.read_unsigned::<4>()? } else { 0 };
        reader.read_bytes(8 * n_intervals)?;
    }
    Some(last_location)
}
