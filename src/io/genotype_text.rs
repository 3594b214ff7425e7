//! Parses the genotypes of sample-major text files: .ped, .raw and genotype matrices.
//!
//! Each cell is encoded as one byte. Which allele is a1 is decided after all samples are read.
//!
//! ```text
//! bit                  7 6 5 4        3 2 1 0
//! CellKind::Letters    first allele   second allele
//! CellKind::Numbers    0              copies of a1
//! missing call         1 1 1 1        1 1 1 1
//!
//! allele code    0..=8 FIXED_ALLELES    9..=14 assigned per SNP    15 NO_ALLELE
//! ```

use std::collections::HashMap;

use crate::error::{Error, Result};
use crate::genotype::{calling::call_dosage, packing::pack_row};
use crate::require;

const MISSING: u8 = u8::MAX;
/// Alleles with the same code at every SNP. Higher codes are assigned per SNP.
const FIXED_ALLELES: &[u8; 9] = b"ACGTB1234";
const NO_ALLELE: u8 = 15;
/// In `ALLELE_CODES`, marks a byte that needs a per-SNP code.
const RARE_ALLELE: u8 = 16;
const MATRIX_LETTERS: &[u8] = b"ACGTBDI";
const MISSING_TOKENS: [&str; 12] =
    ["", "NA", "NaN", "N/A", "#N/A", "<NA>", "None", "null", ".", "-", "?", "NC"];

static ALLELE_CODES: [u8; 256] = {
    let mut codes = [RARE_ALLELE; 256];
    let mut code = 0;
    while code < FIXED_ALLELES.len() {
        codes[FIXED_ALLELES[code] as usize] = code as u8;
        codes[FIXED_ALLELES[code].to_ascii_lowercase() as usize] = code as u8;
        code += 1;
    }
    codes[b'0' as usize] = NO_ALLELE;
    codes[b'.' as usize] = NO_ALLELE;
    codes[b'N' as usize] = NO_ALLELE;
    codes
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CellKind {
    Numbers,
    Letters,
}

/// The alleles a1 and a2, and the packed calls.
pub type BiallelicRow = (String, String, Vec<u8>);

#[derive(Default)]
pub struct CellParser {
    /// Whether each column is parsed. The selected columns are the SNPs.
    is_selected: Vec<bool>,
    snp_ids: Vec<String>,
    /// The hard-call threshold for dosages. If `None`, numbers must be integers.
    threshold: Option<f32>,
    /// The kind and the SNP index of the first non-missing call.
    first_call: Option<(CellKind, usize)>,
    rare_alleles: HashMap<usize, Vec<Vec<u8>>>,
    /// Whether any cell so far is a fractional dosage.
    pub has_dosages: bool,
    pub has_minus_one: bool,
}

impl CellParser {
    /// `columns` has the SNP ID of each column, or `None` for a column to skip.
    pub fn new(columns: Vec<Option<String>>, threshold: Option<f32>) -> Self {
        let is_selected = columns.iter().map(Option::is_some).collect();
        let snp_ids = columns.into_iter().flatten().collect();
        Self { is_selected, snp_ids, threshold, ..Self::default() }
    }

    pub fn kind(&self) -> CellKind {
        self.first_call.map_or(CellKind::Numbers, |(kind, _)| kind)
    }

    /// Encodes a row that has one cell per column: a number, or two allele letters.
    pub fn parse_cells(
        &mut self,
        cells: impl Iterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Vec<u8>> {
        let (mut row, mut count) = (Vec::with_capacity(self.snp_ids.len()), 0);
        for cell in cells {
            if self.is_selected.get(count) == Some(&true) {
                row.push(match (cell.as_ref(), self.first_call) {
                    (&[digit @ b'0'..=b'2'], Some((CellKind::Numbers, _))) => digit - b'0',
                    (cell, _) => self.parse_cell(row.len(), cell)?,
                });
            }
            count += 1;
        }
        let expected = self.is_selected.len();
        require!(count == expected, "expected {expected} cells, as in the header, found {count}");
        Ok(row)
    }

    /// Encodes a row that has two alleles per column.
    pub fn parse_alleles<'a>(
        &mut self,
        alleles: impl Iterator<Item = &'a [u8]>,
    ) -> Result<Vec<u8>> {
        self.first_call = Some((CellKind::Letters, 0));
        let (mut row, mut count) = (Vec::with_capacity(self.snp_ids.len()), 0);
        let mut alleles = alleles.fuse();
        while let Some(first) = alleles.next() {
            count += 1;
            if let Some(second) = alleles.next() {
                if self.is_selected.get(count / 2) == Some(&true) {
                    row.push(self.encode_call(row.len(), first, second));
                }
                count += 1;
            }
        }
        let expected = 2 * self.is_selected.len();
        require!(count == expected, "expected {expected} alleles (2 per SNP), found {count}");
        Ok(row)
    }

    /// Packs one SNP's calls of [`CellKind::Letters`] into one row per pair of its alleles.
    /// a1 is the less frequent allele, or on a tie the one that occurs second, as in PLINK.
    pub fn pack_letters(&self, snp: usize, calls: &[u8]) -> Vec<BiallelicRow> {
        let mut histogram = [0u64; 256];
        calls.iter().for_each(|&call| histogram[usize::from(call)] += 1);
        let mut copies = [0; 16];
        for (call, count) in histogram.iter().enumerate() {
            copies[call >> 4] += count;
            copies[call & 15] += count;
        }
        let mut alleles: Vec<u8> = (0..NO_ALLELE).filter(|&i| copies[i as usize] > 0).collect();
        alleles.sort_by_cached_key(|&allele| {
            let first_index =
                calls.iter().flat_map(|call| [call >> 4, call & 15]).position(|a| a == allele);
            (std::cmp::Reverse(copies[usize::from(allele)]), first_index)
        });
        alleles.resize(alleles.len().max(2), NO_ALLELE);
        let mut rows = Vec::new();
        for (i, &a1) in alleles.iter().enumerate() {
            for &a2 in &alleles[..i] {
                let decode_call = |&call: &u8| {
                    let (first, second) = (call >> 4, call & 15);
                    let count_copies = |code| i8::from(first == code) + i8::from(second == code);
                    let (n_a1, n_a2) = (count_copies(a1), count_copies(a2));
                    if n_a1 + n_a2 == 2 && call != MISSING { n_a1 } else { -1 }
                };
                let mut row = vec![0; calls.len().div_ceil(4)];
                pack_row(&calls.iter().map(decode_call).collect::<Vec<_>>(), &mut row);
                rows.push((self.get_allele(snp, a1), self.get_allele(snp, a2), row));
            }
        }
        rows
    }

    fn get_allele(&self, snp: usize, code: u8) -> String {
        let code = usize::from(code);
        let get_rare_allele = || self.rare_alleles.get(&snp)?.get(code - FIXED_ALLELES.len());
        let allele = FIXED_ALLELES.get(code..=code).or_else(|| Some(get_rare_allele()?));
        String::from_utf8_lossy(allele.unwrap_or(b"0")).into()
    }

    /// Encodes two alleles as one byte. The call is missing if either allele is.
    #[inline(always)]
    fn encode_call(&mut self, snp: usize, first: &[u8], second: &[u8]) -> u8 {
        let [first, second] = [first, second].map(|allele| match allele {
            &[letter] if ALLELE_CODES[usize::from(letter)] != RARE_ALLELE => {
                ALLELE_CODES[usize::from(letter)]
            }
            _ => self.encode_rare_allele(snp, allele),
        });
        if first.max(second) == NO_ALLELE { MISSING } else { first << 4 | second }
    }

    /// Returns the per-SNP code of `allele`, or `NO_ALLELE` once the codes are exhausted. Such a
    /// site is multi-allelic, so its further alleles can be treated as missing.
    #[cold]
    fn encode_rare_allele(&mut self, snp: usize, allele: &[u8]) -> u8 {
        let alleles = self.rare_alleles.entry(snp).or_default();
        let index = alleles.iter().position(|name| name.eq_ignore_ascii_case(allele));
        let index = index.unwrap_or(alleles.len());
        if index == alleles.len() && FIXED_ALLELES.len() + index < usize::from(NO_ALLELE) {
            alleles.push(allele.to_ascii_uppercase());
        }
        (FIXED_ALLELES.len() + index) as u8
    }

    fn parse_cell(&mut self, snp: usize, cell: &[u8]) -> Result<u8> {
        let cell = cell.trim_ascii();
        let is_letter = |byte: u8| MATRIX_LETTERS.contains(&byte.to_ascii_uppercase());
        let is_missing = |byte: u8| b"0-.Nn?".contains(&byte);
        let (kind, code) = match *cell {
            [first, second] | [first, b'/' | b'|' | b' ' | b':', second]
                if is_letter(first) && is_letter(second) =>
            {
                (CellKind::Letters, self.encode_call(snp, &[first], &[second]))
            }
            _ if MISSING_TOKENS.iter().any(|token| cell.eq_ignore_ascii_case(token.as_bytes())) => {
                return Ok(MISSING);
            }
            [first, second] | [first, b'/' | b'|' | b' ' | b':', second]
                if is_missing(first) && (first == second || is_letter(second))
                    || is_letter(first) && is_missing(second) =>
            {
                return Ok(MISSING);
            }
            _ => (CellKind::Numbers, self.parse_number(snp, cell)?),
        };
        if code == MISSING {
            return Ok(code);
        }
        let (first_kind, first_snp) = *self.first_call.get_or_insert((kind, snp));
        if kind != first_kind {
            let kind_name = if first_kind == CellKind::Numbers { "numbers" } else { "letters" };
            let expected = format!("{kind_name}, as in '{}',", self.snp_ids[first_snp]);
            return Err(self.create_error(snp, &expected, cell));
        }
        Ok(code)
    }

    fn parse_number(&mut self, snp: usize, cell: &[u8]) -> Result<u8> {
        let parse_f32 = |text: &str| text.parse().or_else(|_| text.replace(',', ".").parse()).ok();
        let value: Option<f32> = str::from_utf8(cell).ok().and_then(parse_f32);
        match (value, self.threshold) {
            (Some(code @ (-1.0 | -9.0)), _) => {
                self.has_minus_one |= code == -1.0;
                Ok(MISSING)
            }
            (Some(copies @ (0.0 | 1.0 | 2.0)), _) => Ok(copies as u8),
            (Some(dosage @ -0.01..=2.01), Some(threshold)) => {
                self.has_dosages = true;
                Ok(call_dosage(dosage, threshold) as u8)
            }
            (Some(0.0..=2.0), None) => {
                let expected =
                    "0, 1 or 2 (dosages need hard_call_threshold=, --hard-call-threshold)";
                Err(self.create_error(snp, expected, cell))
            }
            _ => Err(self.create_error(snp, "0, 1, 2, two letters such as AG, or NA", cell)),
        }
    }

    fn create_error(&self, snp: usize, expected: &str, cell: &[u8]) -> Error {
        let actual = String::from_utf8_lossy(&cell[..cell.len().min(40)]);
        let column = &self.snp_ids[snp];
        Error::Input(format!("expected {expected} in column '{column}', found '{actual}'"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::genotype::encoding::{self, get_state};
    use crate::testing::make_config;

    fn create_parser(threshold: Option<f32>) -> CellParser {
        CellParser::new(vec![None, Some("rs1".into())], threshold)
    }

    proptest! {
        #![proptest_config(make_config(2000))]
        #[test]
        fn each_row_counts_its_allele_pair(
            calls in prop::collection::vec(["A|C|0|1|AT|D", "A|C|0|AT"], 1..40),
        ) {
            let mut parser = create_parser(None);
            let mut parse_call = |[first, second]: &[String; 2]| {
                parser.parse_alleles(["x", "y", first, second].into_iter().map(str::as_bytes)).unwrap()[0]
            };
            let codes: Vec<_> = calls.iter().map(&mut parse_call).collect();
            let pairs = parser.pack_letters(0, &codes);
            let iter_called_alleles = || calls.iter().filter(|call| !call.contains(&"0".into())).flatten();
            let n_alleles = iter_called_alleles().collect::<std::collections::HashSet<_>>().len().max(2);
            prop_assert_eq!(pairs.len(), n_alleles * (n_alleles - 1) / 2);
            for (a1, a2, row) in &pairs {
                let count_allele = |name| iter_called_alleles().filter(|allele| *allele == name).count();
                prop_assert!(count_allele(a1) <= count_allele(a2));
                for (sample, call) in calls.iter().enumerate() {
                    let count_copies = |name| call.iter().filter(|a| *a == name && *a != "0").count();
                    let is_called = count_copies(a1) + count_copies(a2) == 2;
                    let expected = if is_called { count_copies(a1) } else { encoding::MISSING };
                    prop_assert_eq!(get_state(row, sample), expected);
                }
            }
        }

        #[test]
        fn arbitrary_cells_parse_or_return_error(
            rows in prop::collection::vec(prop::collection::vec("[012AGDN/ .,e\u{e9}-]{0,4}", 1..5), 0..30),
            threshold in prop::option::of(0.0..0.5f32),
        ) {
            let (mut matrix_parser, mut pedigree_parser) = (create_parser(threshold), create_parser(None));
            let mut codes = Vec::new();
            for row in &rows {
                match matrix_parser.parse_cells(row.iter()) {
                    Ok(calls) if matrix_parser.kind() == CellKind::Numbers => {
                        prop_assert!(matches!(calls[..], [0..=2 | MISSING]));
                    }
                    Ok(calls) => prop_assert_eq!(calls.len(), 1),
                    Err(error) => prop_assert!(error.to_string().starts_with("expected")),
                }
                let calls = pedigree_parser.parse_alleles(row.iter().map(String::as_bytes));
                prop_assert_eq!(calls.is_ok(), row.len() == 4);
                codes.extend(calls.unwrap_or_default());
            }
            prop_assert!(!pedigree_parser.pack_letters(0, &codes).is_empty());
        }
    }
}
