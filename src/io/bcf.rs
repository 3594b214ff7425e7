//! The records of a BCF (version 2.2).
//!
//! ```text
//! record    | shared length | samples length | shared fields | sample fields |
//! shared    | chrom | pos | length | QUAL | counts | ID | alleles | FILTER | INFO pairs |
//! samples   | key | type and count | values of each sample | key | ...
//! ```

use std::collections::HashMap;

use fearless_simd::{Level, dispatch};

use super::byte_reader::ByteReader;
use super::record_format::*;
use super::vcf_sample::*;
use crate::error::{Error, Result};
use crate::require;

const INT8: u8 = 1;
const INT16: u8 = 2;
const INT32: u8 = 3;
const FLOAT: u8 = 5;
const CHARACTER: u8 = 7;
/// The bits of the value that pads a short vector of floats.
const FLOAT_PADDING: u32 = 0x7f80_0002;

pub struct BcfFormat {
    n_samples: usize,
    contigs: HashMap<usize, String>,
    /// The dictionary index of each of [`FORMAT_KEYS`] and [`QUALITY_KEYS`].
    format_keys: [Option<i32>; 4],
    quality_keys: [Option<i32>; 3],
}

/// Values of one type: `count` for a shared field, or `count` for each sample.
#[derive(Clone, Copy)]
struct TypedValues<'a> {
    value_type: u8,
    count: usize,
    bytes: &'a [u8],
}

impl BcfFormat {
    /// `contigs` and `dictionary` are the indices that the header assigns to names.
    pub fn new(
        n_samples: usize,
        contigs: HashMap<usize, String>,
        dictionary: &HashMap<String, i32>,
    ) -> Self {
        let find_key = |key: &str| dictionary.get(key).copied();
        let (format_keys, quality_keys) = (FORMAT_KEYS.map(find_key), QUALITY_KEYS.map(find_key));
        Self { n_samples, contigs, format_keys, quality_keys }
    }

    fn read_site<'a>(&'a self, record: &'a [u8]) -> Option<Site<'a>> {
        let mut reader = ByteReader(record);
        let shared_length = reader.read_unsigned::<4>()?;
        reader.read_bytes(4)?;
        let (mut shared, payload) = (ByteReader(reader.read_bytes(shared_length)?), reader.0);
        let chrom = self.contigs.get(&shared.read_unsigned::<4>()?)?.as_bytes();
        let pos = i64::from(shared.read_unsigned::<4>()? as i32) + 1;
        let end = Some(pos + shared.read_unsigned::<4>()? as i64 - 1);
        shared.read_bytes(4)?;
        let (n_info, n_alleles) = (shared.read_unsigned::<2>()?, shared.read_unsigned::<2>()?);
        let (n_samples, _) = (shared.read_unsigned::<3>()?, shared.read_bytes(1)?);
        let id = read_values(&mut shared, 1)?.bytes;
        let alleles = (0..n_alleles).map(|_| Some(read_values(&mut shared, 1)?.bytes));
        let alleles = alleles.collect::<Option<Vec<_>>>()?;
        read_values(&mut shared, 1)?;
        let mut quality = None;
        for _ in 0..n_info {
            let (key, values) = (read_integer(&mut shared)?, read_values(&mut shared, 1)?);
            if self.quality_keys.contains(&Some(key)) && values.count == 1 {
                quality = quality.or(values.get_float(0));
            }
        }
        let is_valid = n_samples == self.n_samples && n_alleles > 0;
        is_valid.then_some(Site { chrom, pos, id, alleles, quality, end, payload })
    }

    /// Returns the values of each of [`FORMAT_KEYS`] that `payload` has.
    fn find_fields<'a>(&self, payload: &'a [u8]) -> Option<[Option<TypedValues<'a>>; 4]> {
        let (mut reader, mut fields) = (ByteReader(payload), [None; 4]);
        while !reader.0.is_empty() {
            let key = Some(read_integer(&mut reader)?);
            let values = read_values(&mut reader, self.n_samples)?;
            if let Some(index) = self.format_keys.iter().position(|&x| x == key) {
                fields[index] = Some(values).filter(|values| values.count > 0);
            }
        }
        Some(fields)
    }
}

impl RecordFormat for BcfFormat {
    fn measure_record(&self, bytes: &[u8]) -> Option<usize> {
        let mut reader = ByteReader(bytes);
        let length = 8 + reader.read_unsigned::<4>()? + reader.read_unsigned::<4>()?;
        (length <= bytes.len()).then_some(length)
    }

    fn parse_site<'a>(&'a self, record: &'a [u8]) -> Result<Option<Site<'a>>> {
        self.read_site(record).map(Some).ok_or_else(|| {
            let expected =
                format!("a contig of the header, alleles and {} samples", self.n_samples);
            Error::Input(format!("expected {expected}, found a corrupt record"))
        })
    }

    fn decode(
        &self,
        level: Level,
        site: &Site,
        row: RowSpec,
        state: &mut DecodeState,
    ) -> Result<()> {
        let Some(fields) = self.find_fields(site.payload) else {
            return Err(Error::Input("expected FORMAT fields, found a corrupt record".into()));
        };
        let Some(has_dosages) = check_format_keys(fields.map(|field| field.is_some())) else {
            return Err(Error::Input("expected GT, DS or GP, found none of them".into()));
        };
        state.genotypes.reset(self.n_samples, has_dosages);
        let has_zero_depth =
            |sample| fields[DP].is_some_and(|x| x.get_integer(sample * x.count) == Some(0));
        if let Some(TypedValues { value_type: INT8, count: 2, bytes }) = fields[GT]
            && !has_dosages
            && site.alleles.len() == 2
            && dispatch!(level, _ => decode_regular_calls(bytes.as_chunks().0, &mut state.genotypes.calls))
        {
            for sample in
                fields[DP].iter().flat_map(|_| 0..self.n_samples).filter(|&i| has_zero_depth(i))
            {
                state.n_zero_depth += u64::from(state.genotypes.calls[sample] >= 0);
                state.genotypes.calls[sample] = -1;
            }
            return Ok(());
        }
        let mut sample_fields = SampleFields { alleles: [NO_ALLELE; 2], ..Default::default() };
        for sample in 0..self.n_samples {
            sample_fields.has_zero_depth = has_zero_depth(sample);
            if let Some(values) = fields[GT] {
                sample_fields.alleles = values.get_alleles(sample)?;
            }
            for (key, output) in
                [(DS, &mut sample_fields.dosages), (GP, &mut sample_fields.probabilities)]
            {
                fields[key].map_or(Ok(()), |values| values.copy_floats(sample, output))?;
            }
            sample_fields.store(sample, site.alleles.len(), row, state)?;
        }
        Ok(())
    }
}

impl TypedValues<'_> {
    /// Returns `None` if the type is no integer. A missing value or padding is very negative.
    #[inline(always)]
    fn get_integer(&self, index: usize) -> Option<i32> {
        match self.value_type {
            INT8 => Some((*self.bytes.get(index)? as i8).into()),
            INT16 => Some(i16::from_le_bytes(*self.bytes.as_chunks().0.get(index)?).into()),
            INT32 => Some(i32::from_le_bytes(*self.bytes.as_chunks().0.get(index)?)),
            _ => None,
        }
    }

    #[inline(always)]
    fn get_float(&self, index: usize) -> Option<f32> {
        let bytes = self.bytes.as_chunks().0.get(index).filter(|_| self.value_type == FLOAT);
        bytes.map(|&bytes| f32::from_le_bytes(bytes))
    }

    /// An allele is stored as `2 * (index + 1) + phase`, and padding is negative.
    #[inline(always)]
    fn get_alleles(&self, sample: usize) -> Result<[i32; 2]> {
        let (mut alleles, mut ploidy) = ([MISSING_ALLELE, NO_ALLELE], 0);
        for index in sample * self.count..(sample + 1) * self.count {
            let Some(value) = self.get_integer(index) else {
                return Err(Error::Input("expected integers in GT, found another type".into()));
            };
            if value >= 0 {
                alleles[ploidy.min(1)] = (value >> 1) - 1;
                ploidy += 1;
            }
        }
        if ploidy > 2 { Err(create_ploidy_error(ploidy)) } else { Ok(alleles) }
    }

    /// Replaces `output` by the values of `sample`, or by none if any is missing.
    #[inline(always)]
    fn copy_floats(&self, sample: usize, output: &mut Vec<f32>) -> Result<()> {
        require!(self.value_type == FLOAT, "expected Type=Float for DS and GP, found another");
        let values = (0..self.count).filter_map(|i| self.get_float(sample * self.count + i));
        output.clear();
        output.extend(values.take_while(|value| value.to_bits() != FLOAT_PADDING));
        if output.iter().any(|value| value.is_nan()) {
            output.clear();
        }
        Ok(())
    }
}

/// Reads a type descriptor, and then its values `n_repeats` times.
#[inline(always)]
fn read_values<'a>(reader: &mut ByteReader<'a>, n_repeats: usize) -> Option<TypedValues<'a>> {
    let descriptor = reader.read_unsigned::<1>()? as u8;
    let count = match descriptor >> 4 {
        15 => read_integer(reader)?.try_into().ok()?,
        count => usize::from(count),
    };
    read_typed(reader, descriptor & 15, count, n_repeats)
}

#[inline(always)]
fn read_typed<'a>(
    reader: &mut ByteReader<'a>,
    value_type: u8,
    count: usize,
    n_repeats: usize,
) -> Option<TypedValues<'a>> {
    let width: usize = match value_type {
        0 if count == 0 => 0,
        INT8 | CHARACTER => 1,
        INT16 => 2,
        INT32 | FLOAT => 4,
        _ => return None,
    };
    let bytes = reader.read_bytes(width.checked_mul(count)?.checked_mul(n_repeats)?)?;
    Some(TypedValues { value_type, count, bytes })
}

/// Reads a type descriptor and one integer.
fn read_integer(reader: &mut ByteReader) -> Option<i32> {
    let descriptor = reader.read_unsigned::<1>().filter(|descriptor| descriptor >> 4 == 1)?;
    read_typed(reader, descriptor as u8 & 15, 1, 1)?.get_integer(0)
}

/// Decodes biallelic `pairs` of one-byte alleles, haploid or diploid. Returns false if any has
/// another allele. There is no branch, so the loop is vectorized.
#[inline(always)]
fn decode_regular_calls(pairs: &[[u8; 2]], calls: &mut [i8]) -> bool {
    const PADDING: u8 = 0x81;
    let mut max_code = 0;
    for (call, &[first, second]) in calls.iter_mut().zip(pairs) {
        // A code is 0 for a missing allele, 1 for REF and 2 for ALT.
        let codes = [first >> 1, if second == PADDING { first } else { second } >> 1];
        max_code = max_code.max(codes[0].max(codes[1]));
        let copies = (codes[0] + codes[1]).wrapping_sub(2) as i8;
        *call = if codes[0].min(codes[1]) == 0 { -1 } else { copies };
    }
    max_code <= 2
}
