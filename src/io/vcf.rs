//! The records of a text VCF.

use fearless_simd::{Level, dispatch};
use memchr::{memchr, memchr_iter, memrchr};

use super::record_format::*;
use super::variant_record::parse_position;
use super::vcf_sample::*;
use crate::error::{Error, Result};
use crate::require;

pub struct VcfFormat {
    pub n_samples: usize,
}

impl RecordFormat for VcfFormat {
    fn measure_record(&self, bytes: &[u8]) -> Option<usize> {
        memchr(b'\n', bytes).map(|index| index + 1)
    }

    fn measure_chunk(&self, bytes: &[u8], min_length: usize) -> usize {
        let (head, tail) = bytes.split_at(min_length.min(bytes.len()));
        let end = memchr(b'\n', tail).map(|index| head.len() + index);
        end.or_else(|| memrchr(b'\n', head)).map_or(0, |index| index + 1)
    }

    /// A line without a newline is accepted if its last sample has the form of the one before it.
    /// Otherwise a cut would turn `0/1` into the haploid `0`.
    fn check_last_record(&self, record: &[u8]) -> Result<()> {
        let count_separators = |cell: &[u8]| cell.iter().filter(|x| b"/|:,".contains(x)).count();
        let mut counts =
            record.rsplit(|&byte| byte == b'\t').take(self.n_samples).map(count_separators);
        let is_complete = counts.next().unwrap_or(0) >= counts.next().unwrap_or(0)
            && memchr_iter(b'\t', record).count() >= 8 + self.n_samples
            && !matches!(record.last(), Some(b'/' | b'|' | b':' | b',' | b'\t'));
        if is_complete || record.trim_ascii().is_empty() {
            Ok(())
        } else {
            Err(create_truncation_error())
        }
    }

    fn parse_site<'a>(&'a self, record: &'a [u8]) -> Result<Option<Site<'a>>> {
        let line = record.trim_ascii_end();
        if line.is_empty() {
            return Ok(None);
        }
        let mut fields = line.splitn(9, |&byte| byte == b'\t');
        let [chrom, pos, id, reference, alt, _, _, info, payload] =
            std::array::from_fn(|_| fields.next().unwrap_or_default());
        let Some(pos) = parse_position(pos).filter(|_| !payload.is_empty()) else {
            return Err(Error::Input(format!(
                "expected the columns CHROM to FORMAT between tabs, found {}",
                quote_text(line)
            )));
        };
        let mut alleles = vec![reference];
        alleles.extend(alt.split(|&byte| byte == b',').filter(|_| alt != b"."));
        let (quality, end) = parse_info(info);
        Ok(Some(Site { chrom, pos, id, alleles, quality, end, payload }))
    }

    fn decode(
        &self,
        level: Level,
        site: &Site,
        row: RowSpec,
        state: &mut DecodeState,
    ) -> Result<()> {
        if let Some(cells) = site.payload.strip_prefix(b"GT")
            && let (cells, []) = cells.as_chunks::<4>()
            && (cells.len(), site.alleles.len()) == (self.n_samples, 2)
        {
            state.genotypes.reset(self.n_samples, false);
            if dispatch!(level, _ => decode_regular_calls(cells, &mut state.genotypes.calls)) {
                return Ok(());
            }
        }
        self.decode_samples(site, row, state)
    }
}

impl VcfFormat {
    fn decode_samples(&self, site: &Site, row: RowSpec, state: &mut DecodeState) -> Result<()> {
        let mut cursor = Cursor { text: site.payload, offset: 0 };
        cursor.skip_cell();
        let format = &site.payload[..cursor.offset];
        let find_key = |name: &[u8]| FORMAT_KEYS.iter().position(|key| key.as_bytes() == name);
        let mut keys: Vec<_> = format.split(|&byte| byte == b':').map(find_key).collect();
        let Some(has_dosages) =
            check_format_keys([GT, DS, GP, DP].map(|x| keys.contains(&Some(x))))
        else {
            return Err(Error::Input(format!(
                "expected GT, DS or GP, found {}",
                quote_text(format)
            )));
        };
        keys.truncate(keys.iter().rposition(Option::is_some).map_or(0, |index| index + 1));
        state.genotypes.reset(self.n_samples, has_dosages);
        let mut fields = SampleFields::default();
        for sample in 0..self.n_samples {
            if !cursor.consume(b'\t') {
                return Err(self.create_count_error(site));
            }
            let start = cursor.offset;
            let result = cursor.parse_sample(&keys, &mut fields);
            result.and_then(|()| fields.store(sample, site.alleles.len(), row, state)).map_err(
                |error| {
                    let cell = site.payload[start..].split(|&byte| byte == b'\t').next();
                    let cell = quote_text(cell.unwrap_or_default());
                    Error::Input(format!("{error} (sample {}: {cell})", sample + 1))
                },
            )?;
        }
        if cursor.offset < site.payload.len() { Err(self.create_count_error(site)) } else { Ok(()) }
    }

    fn create_count_error(&self, site: &Site) -> Error {
        let (expected, actual) = (self.n_samples, memchr_iter(b'\t', site.payload).count());
        Error::Input(format!("expected a call for each of {expected} samples, found {actual}"))
    }
}

/// Returns the imputation quality and the END of an INFO column.
pub fn parse_info(info: &[u8]) -> (Option<f32>, Option<i64>) {
    let (mut quality, mut end) = (None, None);
    for entry in info.split(|&byte| byte == b';').filter(|_| info.len() > 1) {
        let get_value = |key: &str| entry.strip_prefix(key.as_bytes())?.strip_prefix(b"=");
        let value = QUALITY_KEYS.into_iter().find_map(get_value);
        quality = quality.or(value.and_then(|value| str::from_utf8(value).ok()?.parse().ok()));
        end = end.or(get_value("END").and_then(parse_position));
    }
    (quality, end)
}

/// Decodes biallelic diploid `cells` of a tab and three characters, such as `0/1`, `1|1` or `./.`.
/// Returns false if any has another form. There is no branch, so the loop is vectorized.
#[inline(always)]
fn decode_regular_calls(cells: &[[u8; 4]], calls: &mut [i8]) -> bool {
    let mut is_valid = true;
    for (call, &cell) in calls.iter_mut().zip(cells) {
        // One 32-bit lane per cell needs no shuffles.
        let cell = u32::from_le_bytes(cell);
        let (first, second, separators) = (cell >> 8 & 0xff, cell >> 24, cell & 0x00ff_00ff);
        let is_separated_by = |byte| separators == u32::from_le_bytes([b'\t', 0, byte, 0]);
        let is_called = |allele: u32| allele | 1 == u32::from(b'1');
        let is_allele = |allele: u32| is_called(allele) | (allele == u32::from(b'.'));
        is_valid &=
            (is_separated_by(b'/') | is_separated_by(b'|')) & is_allele(first) & is_allele(second);
        let copies = ((first & 1) + (second & 1)) as i8;
        *call = if is_called(first) & is_called(second) { copies } else { -1 };
    }
    is_valid
}

/// An offset in the sample columns of a line.
struct Cursor<'a> {
    text: &'a [u8],
    offset: usize,
}

impl Cursor<'_> {
    /// Returns the next byte. The end of the line reads as a tab.
    #[inline(always)]
    fn peek(&self) -> u8 {
        self.text.get(self.offset).copied().unwrap_or(b'\t')
    }

    #[inline(always)]
    fn consume(&mut self, byte: u8) -> bool {
        let is_match = self.text.get(self.offset) == Some(&byte);
        self.offset += usize::from(is_match);
        is_match
    }

    #[inline(always)]
    fn skip_until(&mut self, is_end: impl Fn(u8) -> bool) {
        while self.peek() != b'\t' && !is_end(self.peek()) {
            self.offset += 1;
        }
    }

    #[inline(always)]
    fn skip_cell(&mut self) {
        self.skip_until(|_| false);
    }

    /// Parses one sample, whose subfields have `keys`. Trailing subfields may be omitted.
    #[inline(always)]
    fn parse_sample(&mut self, keys: &[Option<usize>], fields: &mut SampleFields) -> Result<()> {
        (fields.alleles, fields.has_zero_depth) = ([NO_ALLELE; 2], false);
        fields.dosages.clear();
        fields.probabilities.clear();
        for &key in keys {
            match key {
                Some(GT) => fields.alleles = self.parse_alleles()?,
                Some(DS) => self.parse_numbers(&mut fields.dosages)?,
                Some(GP) => self.parse_numbers(&mut fields.probabilities)?,
                _ => {
                    let start = self.offset;
                    self.skip_until(|byte| byte == b':');
                    fields.has_zero_depth |=
                        key == Some(DP) && &self.text[start..self.offset] == b"0";
                }
            }
            if !self.consume(b':') {
                require!(
                    self.peek() == b'\t',
                    "expected a valid {}",
                    FORMAT_KEYS[key.unwrap_or(GT)]
                );
                break;
            }
        }
        self.skip_cell();
        Ok(())
    }

    #[inline(always)]
    fn parse_alleles(&mut self) -> Result<[i32; 2]> {
        let (mut alleles, mut ploidy) = ([NO_ALLELE; 2], 0);
        // From VCF 4.4, the first allele may also have a phase mark.
        while self.consume(b'/') || self.consume(b'|') || ploidy == 0 {
            let allele = match self.parse_digits() {
                (index, 1..=5) => index as i32,
                (_, 0) if self.consume(b'.') => MISSING_ALLELE,
                _ => return Err(Error::Input("expected a valid GT".into())),
            };
            alleles[ploidy.min(1)] = allele;
            ploidy += 1;
        }
        if ploidy > 2 { Err(create_ploidy_error(ploidy)) } else { Ok(alleles) }
    }

    /// Returns the value of a run of digits, which wraps on overflow, and their number.
    #[inline(always)]
    fn parse_digits(&mut self) -> (u32, usize) {
        let (mut value, start) = (0u32, self.offset);
        while self.peek().is_ascii_digit() {
            value = value.wrapping_mul(10).wrapping_add(u32::from(self.peek() - b'0'));
            self.offset += 1;
        }
        (value, self.offset - start)
    }

    /// Parses comma-separated numbers. If any is missing, `values` stays empty.
    #[inline(always)]
    fn parse_numbers(&mut self, values: &mut Vec<f32>) -> Result<()> {
        const POWERS: [f32; 7] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6];
        let is_end = |byte| matches!(byte, b',' | b':' | b'\t');
        let mut has_missing = false;
        loop {
            let (start, (integer, n_digits)) = (self.offset, self.parse_digits());
            let (fraction, n_decimals) =
                if self.consume(b'.') { self.parse_digits() } else { (0, 0) };
            // Up to seven digits are exact in `f32`, so one division rounds correctly.
            let value = if n_digits == 1 && n_decimals < POWERS.len() && is_end(self.peek()) {
                (integer as f32 * POWERS[n_decimals] + fraction as f32) / POWERS[n_decimals]
            } else {
                self.skip_until(is_end);
                parse_any_number(&self.text[start..self.offset])?
            };
            has_missing |= value.is_nan();
            values.push(value);
            if !self.consume(b',') {
                break;
            }
        }
        if has_missing {
            values.clear();
        }
        Ok(())
    }
}

/// Returns NaN for a missing value.
fn parse_any_number(text: &[u8]) -> Result<f32> {
    let value = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
    let value = value.or(matches!(text, b"." | b"").then_some(f32::NAN));
    value.ok_or_else(|| Error::Input(format!("expected a number, found {}", quote_text(text))))
}
