//! The records of a BGEN: layout 1 (version 1.1) and layout 2 (versions 1.2 and 1.3).
//!
//! ```text
//! record     | variant ID | rsid | chrom | pos | alleles | length | payload, maybe compressed |
//! layout 1   | three 16-bit probabilities for each sample |
//! layout 2   | n_samples | n_alleles | ploidy range | ploidies | phased | bits | probabilities |
//! ```
//!
//! Layout 2 omits the last probability of each sample, or of each haplotype if it is phased.

use fearless_simd::{Level, dispatch};

use super::byte_reader::ByteReader;
use super::record_format::*;
use crate::error::{Error, Result};
use crate::genotype::dosages::{MISSING_DOSAGE, SnpGenotypes};
use crate::require;

const ZLIB: u8 = 1;
/// The bit of a sample's ploidy that marks it as missing.
const MISSING_FLAG: u8 = 0x80;

#[cfg_attr(feature = "python", derive(pyo3::FromPyObject))]
pub struct BgenFormat {
    pub n_samples: usize,
    /// 1 or 2.
    pub layout: u8,
    /// 0 for none, 1 for zlib and 2 for Zstandard.
    pub codec: u8,
}

impl BgenFormat {
    /// Reads one record, and calls `visit_allele` for each allele.
    #[inline(always)]
    fn read_site<'a>(
        &self,
        reader: &mut ByteReader<'a>,
        mut visit_allele: impl FnMut(&'a [u8]),
    ) -> Option<Site<'a>> {
        reader.read_bytes(if self.layout == 1 { 4 } else { 0 })?;
        let (variant_id, rsid) = (reader.read_prefixed::<2>()?, reader.read_prefixed::<2>()?);
        let (chrom, pos) = (reader.read_prefixed::<2>()?, reader.read_unsigned::<4>()? as i64);
        for _ in 0..if self.layout == 1 { 2 } else { reader.read_unsigned::<2>()? } {
            visit_allele(reader.read_prefixed::<4>()?);
        }
        let payload = match (self.layout, self.codec) {
            (1, 0) => reader.read_bytes(6 * self.n_samples)?,
            _ => reader.read_prefixed::<4>()?,
        };
        let id = if matches!(rsid, b"" | b".") { variant_id } else { rsid };
        Some(Site { chrom, pos, id, payload, ..Site::default() })
    }

    /// Returns the uncompressed payload, or `None` if it is corrupt.
    fn decompress<'a>(
        &self,
        site: &Site<'a>,
        state: &mut DecodeState,
        buffer: &'a mut Vec<u8>,
    ) -> Option<&'a [u8]> {
        let (mut reader, n_alleles) = (ByteReader(site.payload), site.alleles.len());
        let length = match (self.layout, self.codec) {
            (_, 0) => return Some(site.payload),
            (1, _) => 6 * self.n_samples,
            _ => reader.read_unsigned::<4>()?,
        };
        // Four bytes for each diploid genotype, and a ratio that neither codec can exceed.
        let max_length = 10 + self.n_samples * (1 + 2 * n_alleles * (n_alleles + 1));
        if length > max_length.min(MAX_RECORD_BYTES).min(reader.0.len() << 15) {
            return None;
        }
        buffer.resize(length, 0);
        let actual_length = match self.codec {
            ZLIB => state.zlib.get_or_insert_default().zlib_decompress(reader.0, buffer).ok(),
            _ => state
                .zstd
                .get_or_insert_default()
                .decompress_to_buffer(reader.0, &mut buffer[..])
                .ok(),
        };
        (actual_length? == length).then_some(buffer)
    }
}

impl RecordFormat for BgenFormat {
    fn has_reference_allele(&self) -> bool {
        false
    }

    fn measure_record(&self, bytes: &[u8]) -> Option<usize> {
        let mut reader = ByteReader(bytes);
        self.read_site(&mut reader, |_| ()).map(|_| bytes.len() - reader.0.len())
    }

    fn parse_site<'a>(&'a self, record: &'a [u8]) -> Result<Option<Site<'a>>> {
        let mut alleles = Vec::new();
        let site = self.read_site(&mut ByteReader(record), |allele| alleles.push(allele));
        let site = site.ok_or_else(create_truncation_error)?;
        require!(!alleles.is_empty(), "expected alleles, found none");
        Ok(Some(Site { alleles, ..site }))
    }

    fn decode(
        &self,
        level: Level,
        site: &Site,
        row: RowSpec,
        state: &mut DecodeState,
    ) -> Result<()> {
        let mut buffer = std::mem::take(&mut state.bytes);
        let Some(bytes) = self.decompress(site, state, &mut buffer) else {
            return Err(Error::Input(
                "expected compressed probabilities, found corrupt data".into(),
            ));
        };
        let output = &mut state.genotypes;
        if self.layout == 1 {
            output.reset(self.n_samples, true);
            dispatch!(level, _ => decode_layout_1(bytes.as_chunks().0, output));
        } else {
            let Some(block) = ProbabilityBlock::read(bytes, self.n_samples, site.alleles.len())
            else {
                let expected =
                    format!("{} samples and {} alleles", self.n_samples, site.alleles.len());
                return Err(Error::Input(format!(
                    "expected the probabilities of {expected}, found others"
                )));
            };
            output.reset(self.n_samples, true);
            if !dispatch!(level, _ => block.decode_regular(output)) {
                block.decode_samples(row, output)?;
            }
        }
        state.bytes = buffer;
        Ok(())
    }
}

/// The probabilities may sum to less than 1. As in PLINK 2, they are rescaled unless all are 0.
#[inline(always)]
fn decode_layout_1(triples: &[[u8; 6]], output: &mut SnpGenotypes) {
    let (dosages, hets) = output.get_rows_mut();
    for ((dosage, het), triple) in dosages.iter_mut().zip(hets).zip(triples) {
        let get_value = |i: usize| f32::from(u16::from_le_bytes([triple[i], triple[i + 1]]));
        [*dosage, *het] = normalize_genotypes([get_value(4), get_value(2), get_value(0)], 0.0);
    }
}

/// The uncompressed payload of layout 2.
struct ProbabilityBlock<'a> {
    n_alleles: usize,
    ploidies: &'a [u8],
    is_phased: bool,
    n_bits: usize,
    values: &'a [u8],
}

impl<'a> ProbabilityBlock<'a> {
    fn read(bytes: &'a [u8], n_samples: usize, n_alleles: usize) -> Option<Self> {
        let mut reader = ByteReader(bytes);
        let counts = (reader.read_unsigned::<4>()?, reader.read_unsigned::<2>()?);
        let (_, ploidies) = (reader.read_bytes(2)?, reader.read_bytes(n_samples)?);
        let (phased_flag, n_bits) = (reader.read_unsigned::<1>()?, reader.read_unsigned::<1>()?);
        let block =
            Self { n_alleles, ploidies, is_phased: phased_flag == 1, n_bits, values: reader.0 };
        (counts == (n_samples, n_alleles) && phased_flag <= 1 && (1..=32).contains(&n_bits))
            .then_some(block)
    }

    /// Decodes a biallelic diploid SNP with 8 or 16 bits. Returns false for any other.
    #[inline(always)]
    fn decode_regular(&self, output: &mut SnpGenotypes) -> bool {
        if self.n_alleles != 2 || self.values.len() != self.ploidies.len() * self.n_bits / 4 {
            return false;
        }
        match self.n_bits {
            8 => self.decode_pairs(output, |pair| u16::from_le_bytes(pair).into()),
            16 => self.decode_pairs(output, u32::from_le_bytes),
            _ => false,
        }
    }

    /// Decodes two values in `N` bytes per sample. There is no branch, so the loop is vectorized.
    #[inline(always)]
    fn decode_pairs<const N: usize>(
        &self,
        output: &mut SnpGenotypes,
        load_pair: impl Fn([u8; N]) -> u32,
    ) -> bool {
        let (max_value, (dosages, hets)) = ((1 << (4 * N)) - 1, output.get_rows_mut());
        let samples = self.values.as_chunks().0.iter().zip(self.ploidies);
        let mut is_valid = true;
        for ((dosage, het), (&pair, &ploidy)) in dosages.iter_mut().zip(hets).zip(samples) {
            let values = [load_pair(pair) & max_value, load_pair(pair) >> (4 * N)];
            is_valid &= (ploidy & !MISSING_FLAG == 2)
                & (self.is_phased | (values[0] + values[1] <= max_value));
            let [first, second] =
                [values[0] as f32 / max_value as f32, values[1] as f32 / max_value as f32];
            let sample_dosage = match self.is_phased {
                true => [first + second, first + second - 2.0 * first * second],
                false => [2.0 * first + second, second],
            };
            [*dosage, *het] = if ploidy < MISSING_FLAG { sample_dosage } else { MISSING_DOSAGE };
        }
        is_valid
    }

    fn decode_samples(&self, row: RowSpec, output: &mut SnpGenotypes) -> Result<()> {
        let (n_alleles, mut n_read, mut values) = (self.n_alleles, 0, Vec::new());
        for (sample, &flags) in self.ploidies.iter().enumerate() {
            let ploidy = usize::from(flags & !MISSING_FLAG);
            let (n_groups, group_size) = match (ploidy, self.is_phased) {
                (3.., _) => return Err(create_ploidy_error(ploidy)),
                (2, false) => (1, n_alleles * (n_alleles + 1) / 2),
                _ => (ploidy, n_alleles),
            };
            values.clear();
            for _ in 0..n_groups {
                self.read_distribution(&mut n_read, group_size, &mut values)?;
            }
            output.n_haploid += usize::from(ploidy == 1);
            let dosage = match n_groups {
                _ if flags & MISSING_FLAG != 0 => MISSING_DOSAGE,
                2 => {
                    let [[a1, a2], [b1, b2]] = [0, n_alleles].map(|start| {
                        row.alleles.map(|i| {
                            values[start..][..n_alleles].get(usize::from(i)).map_or(0.0, |&x| x)
                        })
                    });
                    normalize_genotypes([a2 * b2, a1 * b2 + a2 * b1, a1 * b1], 1.0)
                }
                _ => convert_probabilities(&values, ploidy == 1, row.alleles),
            };
            output.set_dosage(sample, dosage);
        }
        let (expected, actual) = ((n_read * self.n_bits).div_ceil(8), self.values.len());
        require!(actual == expected, "expected {expected} bytes of probabilities, found {actual}");
        Ok(())
    }

    /// Appends `size` probabilities, of which the last is implied, after the `n_read` stored ones.
    #[inline(always)]
    fn read_distribution(
        &self,
        n_read: &mut usize,
        size: usize,
        output: &mut Vec<f32>,
    ) -> Result<()> {
        let (max_value, indices) = ((1u64 << self.n_bits) - 1, *n_read..*n_read + size - 1);
        if indices.end * self.n_bits > 8 * self.values.len() {
            return Err(create_truncation_error());
        }
        let (mut remainder, scale) = (max_value, (max_value as f64).recip());
        *n_read = indices.end;
        for bit in indices.map(|index| index * self.n_bits) {
            let bytes = &self.values[bit / 8..];
            let word = bytes.first_chunk().map_or_else(
                || bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
                |&word| u64::from_le_bytes(word),
            );
            let value = word >> (bit % 8) & max_value;
            // Some writers round each probability separately, so their sum can be 1 too large.
            require!(value <= remainder + 1, "expected probabilities that sum to 1, found more");
            remainder = remainder.saturating_sub(value);
            output.push((value as f64 * scale) as f32);
        }
        output.push((remainder as f64 * scale) as f32);
        Ok(())
    }
}
