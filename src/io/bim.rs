//! Parses and formats the lines of a .bim file.

use std::io::{BufRead, Read};

use fearless_simd::{Level, dispatch, prelude::*, u8x64};
use rayon::prelude::*;

use super::variant_reader::{Line, LineParser, LineResult, read_variants};
use super::variant_record::{is_shifted, parse_record};
use super::variant_table::{Variant, VariantTable};
use super::{pvar::PvarParser, split_words};
use crate::{error::Result, job::Job, simd::block::iter_set_bits};

/// The number of columns in the first line that is not a comment, which every line must have.
#[derive(Clone, Copy, Default, PartialEq)]
struct BimParser(Option<usize>);

impl LineParser for BimParser {
    const LINE_END: u8 = b'\r';

    #[inline(always)]
    fn parse_line<'a>(&mut self, Line { text: line, window, is_utf8 }: Line<'a>) -> LineResult<'a> {
        if !is_utf8 && str::from_utf8(line).is_err() {
            return Err("UTF-8 text".into());
        } else if self.0.is_none() && line[0] == b'#' {
            return Ok(None);
        }
        let width = *self.0.get_or_insert_with(|| count_columns(line));
        let variant = match (line.len(), window) {
            (..64, Some(window)) => parse_record(split_short_line(line, window), width),
            _ => parse_record(split_words(line), width),
        };
        // In a tab-separated line, an ID may contain spaces.
        let variant = variant.or_else(|| parse_record(split_tabs(line), width));
        variant.map(Some).ok_or_else(|| {
            let (count, cm_column) = (width.max(5), if width == 5 { "" } else { "centimorgans, " });
            format!(
                "{count} columns: chromosome, ID, {cm_column}an integer position and two alleles"
            )
        })
    }
}

/// Reads the variant file of a .bed, in which PLINK 2 also accepts the header of a .pvar.
pub fn read_bim(job: &Job, name: &str, mut file: impl BufRead) -> Result<VariantTable> {
    let mut comments = Vec::new();
    while file.fill_buf()?.starts_with(b"#") {
        file.read_until(b'\n', &mut comments)?;
    }
    match comments.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"#CHROM")) {
        true => read_variants::<PvarParser>(job, name, comments.chain(file)),
        false => read_variants::<BimParser>(job, name, comments.chain(file)),
    }
}

/// Formats `rows` of `table` as the lines of a six-column, tab-separated .bim file.
pub fn format_bim(table: &VariantTable, rows: &[u32]) -> Vec<u8> {
    let format_chunk = |rows: &[u32]| {
        let (mut text, mut digits) = (Vec::new(), itoa::Buffer::new());
        for snp in rows.iter().map(|&row| table.get(row)) {
            let pos = digits.format(snp.pos).as_bytes();
            for field in [snp.chrom, snp.id, snp.centimorgans, pos, snp.a1] {
                text.extend(field);
                text.push(b'\t');
            }
            text.extend(snp.a2);
            text.push(b'\n');
        }
        text
    };
    rows.par_chunks(1 << 12).map(format_chunk).collect::<Vec<_>>().concat()
}

/// Returns whether the line that [`format_bim`] writes for `snp` at `row` parses back to it.
pub fn is_writable(snp: &Variant, row: usize) -> bool {
    let is_separator = |byte: &u8| matches!(byte, b'\t' | b'\n' | b'\r');
    let is_field = |field: &[u8]| !field.is_empty() && !field.iter().any(is_separator);
    let is_comment = row == 0 && snp.chrom.starts_with(b"#");
    [snp.chrom, snp.id, snp.a1, snp.a2].into_iter().all(is_field) && !is_comment && !is_shifted(snp)
}

/// [`split_words`] for a `line` of under 64 bytes without line endings, with no branch per byte.
/// `window` starts with `line`. Loading a padded copy instead would stall store forwarding.
#[inline(always)]
fn split_short_line<'a>(line: &'a [u8], window: &[u8; 64]) -> impl Iterator<Item = &'a [u8]> {
    let word_mask = dispatch!(Level::baseline(), simd => {
        let bytes = u8x64::load_array(simd, *window);
        !(bytes.simd_eq(b' ') | bytes.simd_eq(b'\t') | bytes.simd_eq(b'\x0c')).to_bitmask()
    }) & !(u64::MAX << line.len());
    let mut boundaries = iter_set_bits(word_mask ^ word_mask << 1);
    std::iter::from_fn(move || Some(&line[boundaries.next()?..boundaries.next()?]))
}

fn split_tabs(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|&byte| byte == b'\t').map(<[u8]>::trim_ascii)
}

/// Counts tab-separated fields if there are at least five, so that an empty field is counted.
/// Otherwise, or if repeated tabs only pad six or more words, counts whitespace-separated fields.
fn count_columns(line: &[u8]) -> usize {
    let (tab_count, word_count) = (split_tabs(line).count(), split_words(line).count());
    let is_padded = word_count >= 6 && split_tabs(line).any(<[u8]>::is_empty);
    if tab_count >= 5 && !is_padded { tab_count } else { word_count }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{create_jobs, make_config};

    fn parse_text(text: &[u8]) -> Result<VariantTable> {
        read_bim(&create_jobs().next().unwrap(), "x.bim", text)
    }

    fn format_table(table: &VariantTable) -> Vec<u8> {
        format_bim(table, &Vec::from_iter(0..table.n_rows() as u32))
    }

    /// Returns the canonical text of `text`, whose fields have no spaces, or the invalid line.
    fn parse_naively(text: &str) -> std::result::Result<String, usize> {
        let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
        let (mut width, mut output) = (None, String::new());
        for (line_number, line) in lines.skip_while(|(_, line)| line.starts_with('#')) {
            let mut fields: Vec<_> = line.split_whitespace().collect();
            if fields.len() != *width.get_or_insert(fields.len()) || fields.len() < 5 {
                return Err(line_number);
            } else if fields.len() == 5 {
                fields.insert(2, "0");
            }
            fields[3].parse::<i64>().map_err(|_| line_number)?;
            output += &(fields.join("\t") + "\n");
        }
        Ok(output)
    }

    #[test]
    fn equivalent_layouts_parse_to_equal_records() {
        let make_variant = |chrom, id, pos, a1, a2| {
            let [chrom, id, a1, a2] = [chrom, id, a1, a2].map(str::as_bytes);
            Variant { chrom, id, centimorgans: b"0", pos, a1, a2, quality: None }
        };
        for text in [
            "\u{feff}1 rs1 0 5 A G\r\n\r\n 1\tmy snp\t0\t1e+05\tC\tT\n10 . 0 -9 0 A",
            "#note\n1\trs1\t5.0\tA\tG\n1\tmy snp\t100000\tC\tT\n10\t.\t-9\t0\tA\n",
            "1 rs1 0 5 A G 0.9\n1\tmy snp\t0\t100000\tC\tT\t1\n10 . 0 -9 0 A NA\n",
            "1 rs1 0 5 A G\r1\tmy snp\t0\t100000\tC\tT\r10 . 0 -9 0 A\r",
        ] {
            let table = parse_text(text.as_bytes()).unwrap();
            assert_eq!(table.n_rows(), 3);
            assert_eq!(table.get(0), make_variant("1", "rs1", 5, "A", "G"));
            assert_eq!(table.get(1), make_variant("1", "my snp", 100_000, "C", "T"));
            assert_eq!(table.get(2), make_variant("10", ".", -9, "0", "A"));
            assert_eq!(table.run_starts, [0, 2]);
        }
    }

    proptest! {
        #![proptest_config(make_config(2000))]
        #[test]
        fn parser_matches_naive_parser(
            text in "(#note\n){0,2}((1|10|X)[ \t]rs[0-9]{1,3} (0 |0\\.5 ){1}-?[1-9]{1,3}\t(A|CT) G( {64})?\r?\n\n?){0,40}\
                     (#?1 [a\u{e9}] (0 )?[5x] A( G)?\n){0,3}",
        ) {
            match (parse_text(text.as_bytes()), parse_naively(&text)) {
                (Ok(table), Ok(expected)) => prop_assert_eq!(format_table(&table), expected.as_bytes()),
                (Err(error), Err(line_number)) => {
                    let prefix = format!("x.bim, line {line_number}: expected");
                    prop_assert!(error.to_string().starts_with(&prefix), "{error}");
                }
                (actual, expected) => prop_assert!(false, "{actual:?} != {expected:?}"),
            }
        }

        #[test]
        fn short_line_splits_into_words(text in "[a\u{1}\u{b} \t\u{c}]{64}", length in 0..64usize) {
            let (line, window) = (&text.as_bytes()[..length], text.as_bytes().try_into().unwrap());
            prop_assert!(split_short_line(line, window).eq(split_words(line)));
        }

        #[test]
        fn arbitrary_text_parses_or_error_names_file(text in "\u{feff}?[1a\u{e9}e. \t\r\n-]{0,60}") {
            match parse_text(text.as_bytes()) {
                Ok(table) => {
                    prop_assert!((0..table.n_rows()).all(|row| is_writable(&table.get(row as u32), row)));
                    prop_assert!(table.check_rows(&[table.n_rows() as u32]).is_err());
                }
                Err(error) => prop_assert!(error.to_string().starts_with("x.bim, line")),
            }
        }

        #[test]
        fn writable_variant_survives_round_trip(fields in ["[#1a \t\n]{0,3}"; 4], pos in 0..2i64) {
            let [chrom, id, a1, a2] = fields.each_ref().map(|field| field.as_bytes().trim_ascii());
            let variant = Variant { chrom, id, centimorgans: b"0", pos, a1, a2, quality: None };
            if is_writable(&variant, 0) {
                let mut table = VariantTable::default();
                table.push(&variant);
                let parsed_table = parse_text(&format_table(&table)).unwrap();
                prop_assert_eq!(parsed_table.get(0), variant);
            }
        }
    }
}
