//! Parses and formats the lines of a .pvar file. A variant's a1 is ALT, which may list several alleles.

use super::variant_reader::{Line, LineParser, LineResult};
use super::variant_table::{Variant, VariantTable};
use super::{split_words, variant_record::parse_record, vcf::parse_info};

const REQUIRED_COLUMNS: [&str; 5] = ["CHROM", "ID", "POS", "ALT", "REF"];

/// The indices of [`REQUIRED_COLUMNS`] and of INFO, and the number of columns of every line.
type ColumnLayout = ([usize; 5], Option<usize>, usize);

#[derive(Clone, Copy, Default, PartialEq)]
pub struct PvarParser(Option<ColumnLayout>);

impl LineParser for PvarParser {
    const LINE_END: u8 = b'\n';

    #[inline(always)]
    fn parse_line<'a>(&mut self, Line { text: line, is_utf8, .. }: Line<'a>) -> LineResult<'a> {
        if memchr::memchr(b'\r', line).is_some() {
            return Err("LF or CRLF line endings".into());
        } else if let Some(header) = line.strip_prefix(b"#") {
            if header.starts_with(b"CHROM") {
                self.0 = Some(parse_header(header).ok_or("POS, ID, REF and ALT")?);
            }
            return Ok(None);
        }
        let (columns, info_column, width) = *self.0.get_or_insert_with(|| infer_layout(line));
        let (mut fields, mut quality, mut n_words) = ([line; 5], None, 0);
        for word in split_words(line).take(width) {
            if let Some(i) = columns.iter().position(|&column| column == n_words) {
                fields[i] = word;
            } else if info_column == Some(n_words) {
                quality = parse_info(word).0;
            }
            n_words += 1;
        }
        if n_words < width {
            return Err(format!("{width} non-empty columns"));
        }
        // Other columns, such as INFO, may have any encoding.
        if !is_utf8 && fields.iter().any(|field| str::from_utf8(field).is_err()) {
            return Err("UTF-8 text".into());
        }
        let variant =
            parse_record(fields.into_iter(), 5).ok_or("an integer position and two alleles")?;
        Ok(Some(Variant { quality, ..variant }))
    }
}

/// Formats `rows` of `table` as the columns CHROM, POS, ID, REF, ALT and INFO.
pub fn format_pvar(table: &VariantTable, rows: &[u32]) -> Vec<u8> {
    let mut text = Vec::new();
    for snp in rows.iter().map(|&row| table.get(row)) {
        let info = snp.quality.map_or(".".into(), |quality| format!("R2={quality}"));
        let [alt, reference] = [snp.a1, snp.a2].map(|x| if x == b"0" { b"." } else { x });
        let pos = snp.pos.to_string();
        text.extend(
            [snp.chrom, pos.as_bytes(), snp.id, reference, alt, info.as_bytes()].join(&b'\t'),
        );
        text.push(b'\n');
    }
    text
}

fn parse_header(header: &[u8]) -> Option<ColumnLayout> {
    // The specification ignores FORMAT and the columns after it.
    let names: Vec<_> = split_words(header).take_while(|word| word != b"FORMAT").collect();
    let indices = REQUIRED_COLUMNS.map(|name| names.iter().position(|x| *x == name.as_bytes()));
    let indices = indices.into_iter().collect::<Option<Vec<_>>>()?.try_into().ok()?;
    Some((indices, names.iter().position(|name| name == b"INFO"), names.len()))
}

/// Without a header the file is a .bim, which may omit the centimorgans.
fn infer_layout(line: &[u8]) -> ColumnLayout {
    if split_words(line).count() == 5 {
        ([0, 1, 2, 3, 4], None, 5)
    } else {
        ([0, 1, 3, 4, 5], None, 6)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{self, BufRead, Read};

    use flate2::{Compression, read::GzEncoder};
    use proptest::prelude::*;

    use super::*;
    use crate::error::Result;
    use crate::io::bim::format_bim;
    use crate::io::variant_reader::{decompress, read_variants};
    use crate::testing::{create_jobs, make_config};

    const PVAR_TEXT: &str = "##x=1\n#CHROM\tPOS\tID\tREF\tALT\tINFO\n1\t5\trs1\tA\tG,T\tAF=1\r\n";

    /// Returns the variants of `file` as .bim text.
    fn parse_text(file: impl BufRead) -> Result<String> {
        let table = read_variants::<PvarParser>(&create_jobs().next().unwrap(), "x.pvar", file)?;
        let rows = Vec::from_iter(0..table.n_rows() as u32);
        Ok(String::from_utf8(format_bim(&table, &rows)).unwrap())
    }

    fn compress_bytes(bytes: &[u8], extension: &str) -> Vec<u8> {
        let mut gzip_bytes = Vec::new();
        GzEncoder::new(bytes, Compression::fast()).read_to_end(&mut gzip_bytes).unwrap();
        if extension == "gz" { gzip_bytes } else { zstd::encode_all(bytes, 1).unwrap() }
    }

    #[test]
    fn rejects_line_with_empty_or_absent_field() {
        for line in ["1\t6\t\tA\tG\t.", "1\t6\tA\tG\t."] {
            let error = parse_text([PVAR_TEXT, line].concat().as_bytes()).unwrap_err().to_string();
            assert!(error.starts_with("x.pvar, line 4: expected 6 non-empty columns"), "{error}");
        }
    }

    #[test]
    fn invalid_field_is_reported_with_its_line() {
        let parse_line = |line: &[u8]| parse_text(&[PVAR_TEXT.as_bytes(), line].concat()[..]);
        for (line, expected) in [(&b"1 x b A G ."[..], "an integer"), (b"1 6 \xe9 A G .", "UTF-8")]
        {
            let error = parse_line(line).unwrap_err().to_string();
            assert!(error.starts_with(&format!("x.pvar, line 4: expected {expected}")), "{error}");
        }
        assert!(parse_line(b"1 6 b A G \xe9").is_ok());
    }

    #[test]
    fn later_header_changes_layout() {
        let second_file = "#CHROM ID POS ALT REF\n1 7 6 C T\n1 9 8 C T\n";
        let expected = "1\trs1\t0\t5\tG,T\tA\n1\t7\t0\t6\tC\tT\n1\t9\t0\t8\tC\tT\n";
        let actual = parse_text([PVAR_TEXT, second_file].concat().repeat(3).as_bytes()).unwrap();
        assert_eq!(actual, expected.repeat(3));
    }

    #[test]
    fn result_is_independent_of_header_and_compression() {
        let expected = "1\trs1\t0\t5\tG,T\tA\n";
        for text in [PVAR_TEXT, "1 rs1 0.1 5 G,T A", "\u{feff}1 rs1 5 G,T A\n\n"] {
            assert_eq!(parse_text(text.as_bytes()).unwrap(), expected);
        }
        // pzstd writes a skippable frame before each frame of data.
        for (extension, prefix) in [("gz", &b""[..]), ("zst", b"\x50\x2a\x4d\x18\x01\0\0\0x")] {
            let make_frame = |chunk| [prefix, &compress_bytes(chunk, extension)].concat();
            let frames: Vec<u8> = PVAR_TEXT.as_bytes().chunks(20).flat_map(make_frame).collect();
            let file = decompress(&frames[..], extension.as_ref()).unwrap();
            assert_eq!(parse_text(file).unwrap(), expected);
        }
    }

    proptest! {
        #![proptest_config(make_config(3000))]
        #[test]
        fn arbitrary_text_gives_one_line_per_variant_or_error(
            text in "(#CHROM( (POS|ID|REF|ALT|QUAL)){3,7}\n)?[1a\u{e9},# \t\r\n]{0,80}",
        ) {
            match parse_text(text.as_bytes()) {
                Ok(bim) => {
                    let lines = text.lines().map(str::trim_ascii);
                    let variant_lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
                    prop_assert_eq!(bim.lines().count(), variant_lines.count());
                }
                Err(error) => prop_assert!(error.to_string().starts_with("x.pvar, line")),
            }
        }

        #[test]
        fn corrupt_archive_never_panics_and_truncated_archive_is_rejected(
            offset: usize,
            byte: u8,
            extension in "gz|zst",
        ) {
            let text = [PVAR_TEXT, &"2\t6\trs2\tC\tT\t.\n".repeat(9)].concat();
            let mut archive = compress_bytes(text.as_bytes(), &extension);
            let offset = offset % archive.len();
            let parse_archive = |bytes| parse_text(decompress(io::Cursor::new(bytes), extension.as_ref())?);
            prop_assert!(parse_archive(archive.clone()).is_ok());
            prop_assert!(parse_archive(archive[..offset].to_vec()).is_err());
            archive[offset] = byte;
            drop(parse_archive(archive));
        }
    }
}
