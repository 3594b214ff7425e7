//! The interface of the formats that have one record per site: VCF, BCF and BGEN.

use fearless_simd::Level;

use crate::error::{Error, Result};
use crate::genotype::dosages::{MISSING_DOSAGE, SampleDosage, SnpGenotypes};

/// No record may be longer, compressed or not.
pub const MAX_RECORD_BYTES: usize = 1 << 30;
/// A sample that may carry another allele with a higher probability is missing for a pair.
pub const MAX_OTHER_ALLELE_PROBABILITY: f32 = 0.1 + 1e-6;

/// The fields of a record that do not depend on the samples.
#[derive(Default)]
pub struct Site<'a> {
    pub chrom: &'a [u8],
    pub pos: i64,
    pub id: &'a [u8],
    /// In the order of the record's allele indices. There is at least one.
    pub alleles: Vec<&'a [u8]>,
    /// The imputation r² that the file gives.
    pub quality: Option<f32>,
    /// The last position of the record, if the file gives it.
    pub end: Option<i64>,
    /// The encoded genotypes.
    pub payload: &'a [u8],
}

/// The ploidy of a chromosome's samples, for the records that do not state it.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Ploidy {
    #[default]
    Diploid,
    Haploid,
    /// As on X, where it depends on sex.
    Mixed,
}

/// What to decode from a record.
#[derive(Clone, Copy)]
pub struct RowSpec {
    /// The allele indices of a1 and a2.
    pub alleles: [u16; 2],
    pub ploidy: Ploidy,
}

/// The result of [`RecordFormat::decode`], and the buffers that it reuses.
#[derive(Default)]
pub struct DecodeState {
    pub genotypes: SnpGenotypes,
    /// The number of calls so far that were set to missing for having no reads.
    pub n_zero_depth: u64,
    /// Whether any dosage so far was taken to be diploid without evidence.
    pub has_unknown_ploidy: bool,
    pub bytes: Vec<u8>,
    pub zlib: Option<libdeflater::Decompressor>,
    pub zstd: Option<zstd::bulk::Decompressor<'static>>,
}

pub trait RecordFormat: Send + Sync {
    /// Whether the alleles are REF and ALT, in which case ALT is a1. Otherwise the first one is.
    fn has_reference_allele(&self) -> bool {
        true
    }

    /// Returns the length of the first record of `bytes`, or `None` if it is incomplete.
    fn measure_record(&self, bytes: &[u8]) -> Option<usize>;

    /// Returns the length of the fewest records that take `min_length` bytes, or of all the
    /// complete ones.
    fn measure_chunk(&self, bytes: &[u8], min_length: usize) -> usize {
        let mut length = 0;
        while length < min_length
            && let Some(record_length) = self.measure_record(&bytes[length..])
        {
            length += record_length;
        }
        length
    }

    /// Checks the end of a file, where [`Self::measure_record`] finds an incomplete `record`.
    fn check_last_record(&self, _record: &[u8]) -> Result<()> {
        Err(create_truncation_error())
    }

    /// Returns `None` for a blank line.
    fn parse_site<'a>(&'a self, record: &'a [u8]) -> Result<Option<Site<'a>>>;

    /// Decodes the genotypes of `site` to `state.genotypes`. With dosages, calls are optional.
    fn decode(
        &self,
        level: Level,
        site: &Site,
        row: RowSpec,
        state: &mut DecodeState,
    ) -> Result<()>;
}

pub fn create_truncation_error() -> Error {
    Error::Input("expected a complete record, found a truncated one".into())
}

pub fn create_ploidy_error(ploidy: usize) -> Error {
    Error::Input(format!("expected ploidy 1 or 2, found {ploidy}"))
}

pub fn format_site(chrom: &[u8], pos: i64) -> String {
    format!("{}:{pos}", chrom[..chrom.len().min(40)].escape_ascii())
}

/// Quotes the start of `text` for an error message.
pub fn quote_text(text: &[u8]) -> String {
    format!("'{}'", String::from_utf8_lossy(&text[..text.len().min(40)]).escape_debug())
}

/// Converts the probabilities of a site's genotypes, which need not sum to 1, to the dosage of a
/// pair of its alleles. Diploid genotypes are in the order 0/0, 0/1, 1/1, 0/2, 1/2, 2/2.
#[inline(always)]
pub fn convert_probabilities(values: &[f32], is_haploid: bool, alleles: [u16; 2]) -> SampleDosage {
    let [a1, a2] = alleles.map(usize::from);
    let get_value = |index: usize| values.get(index).copied().unwrap_or(0.0);
    let get_diploid = |i: usize, j: usize| get_value(i.max(j) * (i.max(j) + 1) / 2 + i.min(j));
    let genotypes = match is_haploid {
        true => [get_value(a2), 0.0, get_value(a1)],
        false => [get_diploid(a2, a2), get_diploid(a1, a2), get_diploid(a1, a1)],
    };
    normalize_genotypes(genotypes, values.iter().sum())
}

/// Converts the probabilities of 0, 1 and 2 copies. `total` includes those of other alleles.
#[inline(always)]
pub fn normalize_genotypes([p0, p1, p2]: [f32; 3], total: f32) -> SampleDosage {
    let sum = p0 + p1 + p2;
    match sum > 0.0 && sum >= total * (1.0 - MAX_OTHER_ALLELE_PROBABILITY) {
        true => [(p1 + 2.0 * p2) / sum, p1 / sum],
        false => MISSING_DOSAGE,
    }
}
