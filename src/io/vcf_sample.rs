//! The meaning of a sample's GT, DS, GP and DP, which VCF and BCF encode differently.

use super::record_format::*;
use crate::genotype::dosages::{MISSING_DOSAGE, SampleDosage, convert_call, interpolate_dosage};
use crate::{error::Result, require};

/// The FORMAT fields that are read.
pub const FORMAT_KEYS: [&str; 4] = ["GT", "DS", "GP", "DP"];
pub const GT: usize = 0;
pub const DS: usize = 1;
pub const GP: usize = 2;
pub const DP: usize = 3;
/// The INFO fields in which Minimac, Beagle and IMPUTE give the imputation quality.
pub const QUALITY_KEYS: [&str; 3] = ["R2", "DR2", "INFO"];

/// The allele index `.`.
pub const MISSING_ALLELE: i32 = -1;
/// The allele index that pads a haploid call, or an absent GT.
pub const NO_ALLELE: i32 = -2;
/// The rounding error that a dosage or a probability may have as text.
const TOLERANCE: f32 = 0.011;

#[derive(Default)]
pub struct SampleFields {
    pub alleles: [i32; 2],
    pub has_zero_depth: bool,
    /// DS and GP. Each is empty if any of its values is missing.
    pub dosages: Vec<f32>,
    pub probabilities: Vec<f32>,
}

/// Checks that a record has genotypes, and returns whether they include dosages.
pub fn check_format_keys(is_present: [bool; 4]) -> Option<bool> {
    let has_dosages = is_present[DS] || is_present[GP];
    (has_dosages || is_present[GT]).then_some(has_dosages)
}

impl SampleFields {
    /// Stores the genotype of `sample` at a site with `n_alleles`.
    #[inline(always)]
    pub fn store(
        &mut self,
        sample: usize,
        n_alleles: usize,
        row: RowSpec,
        state: &mut DecodeState,
    ) -> Result<()> {
        let [first, second] = self.alleles;
        let max_index = first.max(second);
        require!(
            max_index < n_alleles as i32,
            "expected allele indices below {n_alleles}, found {max_index}"
        );
        let pair = [first, if second == NO_ALLELE { first } else { second }];
        let [n_a1, n_a2] = row.alleles.map(|allele| {
            i8::from(pair[0] == i32::from(allele)) + i8::from(pair[1] == i32::from(allele))
        });
        let mut call = if n_a1 + n_a2 == 2 { n_a1 } else { -1 };
        // An imputed genotype needs no reads.
        if self.has_zero_depth && self.dosages.is_empty() && self.probabilities.is_empty() {
            state.n_zero_depth += u64::from(call >= 0);
            call = -1;
        }
        state.genotypes.calls[sample] = call;
        if state.genotypes.has_dosages() {
            let dosage = self.compute_dosage(n_alleles, row, state)?;
            state.genotypes.set_dosage(sample, dosage.unwrap_or(convert_call(call)));
        }
        Ok(())
    }

    /// Returns `None` if the sample has neither DS nor GP.
    #[inline(always)]
    fn compute_dosage(
        &mut self,
        n_alleles: usize,
        row: RowSpec,
        state: &mut DecodeState,
    ) -> Result<Option<SampleDosage>> {
        let is_haploid = match self.alleles {
            _ if !self.probabilities.is_empty() => self.probabilities.len() == n_alleles,
            [NO_ALLELE, _] => {
                state.has_unknown_ploidy |= row.ploidy == Ploidy::Mixed;
                row.ploidy == Ploidy::Haploid
            }
            [MISSING_ALLELE, NO_ALLELE] => row.ploidy != Ploidy::Diploid,
            [_, second] => second == NO_ALLELE,
        };
        state.genotypes.n_haploid += usize::from(is_haploid);
        if !self.probabilities.is_empty() {
            let [dosage, het] = self.convert_gp(n_alleles, is_haploid, row)?;
            if self.dosages.is_empty() || n_alleles != 2 {
                return Ok(Some([dosage, het]));
            }
            // DS has the precision that other tools use. GP adds only the heterozygosity.
            let [dosage, max_het] = self.convert_ds(n_alleles, is_haploid, row)?;
            return Ok(Some([dosage, het.min(max_het)]));
        }
        (!self.dosages.is_empty()).then(|| self.convert_ds(n_alleles, is_haploid, row)).transpose()
    }

    #[inline(always)]
    fn convert_gp(&mut self, n: usize, is_haploid: bool, row: RowSpec) -> Result<SampleDosage> {
        let values = &mut self.probabilities;
        let (expected, actual) = (n * (n + 1) / 2, values.len());
        require!(
            (is_haploid || actual == expected || n == 1) && values.iter().all(|&x| x >= 0.0),
            "expected {expected} non-negative values of GP, found {:?}",
            &values[..actual.min(10)]
        );
        // Up to VCF 4.2, the specification has GP on the Phred scale.
        if values.iter().any(|&value| value > 1.0 + TOLERANCE) {
            values.iter_mut().for_each(|value| *value = 10f32.powf(-*value / 10.0));
        }
        Ok(convert_probabilities(values, is_haploid, row.alleles))
    }

    #[inline(always)]
    fn convert_ds(&self, n: usize, is_haploid: bool, row: RowSpec) -> Result<SampleDosage> {
        let (values, sum) = (&self.dosages, self.dosages.iter().sum::<f32>());
        let expected = n.max(2) - 1;
        require!(
            values.len() == expected
                && values.iter().all(|&x| x >= -TOLERANCE)
                && sum <= 2.0 + TOLERANCE * expected as f32,
            "expected a DS from 0 to 2 for each ALT allele, found {:?}",
            &values[..values.len().min(10)]
        );
        // A haploid dosage above 1 is already on the diploid scale.
        let scale = if is_haploid && sum <= 1.0 + TOLERANCE { 2.0 } else { 1.0 };
        let [a1, a2] = row.alleles.map(|allele| match usize::from(allele) {
            0 => 2.0 - sum * scale,
            index => values[index - 1] * scale,
        });
        if 2.0 - a1 - a2 > MAX_OTHER_ALLELE_PROBABILITY {
            return Ok(MISSING_DOSAGE);
        }
        let [dosage, het] = interpolate_dosage(a1.clamp(0.0, 2.0));
        Ok([dosage, if is_haploid { 0.0 } else { het }])
    }
}
