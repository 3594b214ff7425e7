//! The variants of a study, stored by column.
//!
//! ```text
//! row            0     1     2     3
//! run_starts   [ 0,          2       ]     the first row of each run of one chromosome
//! run_names    [ "1",        "X"     ]
//! positions    [ 1000, 1010, 500,  620 ]
//! ids, centimorgans, a1, a2                a `StringColumn` each
//! ```

use std::collections::HashSet;

use rayon::prelude::*;

use crate::{error::Result, require};

/// Non-empty UTF-8 strings in one buffer.
///
/// ```text
/// values   "A"  "C"  "GTT"  "A"
/// text      A    C    G T T  A
/// starts              2      5
/// ```
///
/// Leading one-byte values have no entry in `starts`, since their offset is their index. A column
/// of single-base alleles therefore takes one byte per row.
#[derive(Clone, Debug, Default)]
struct StringColumn {
    text: Vec<u8>,
    starts: Vec<usize>,
}

impl StringColumn {
    #[inline(always)]
    fn get(&self, index: usize) -> &[u8] {
        &self.text[self.get_offset(index)..self.get_offset(index + 1)]
    }

    #[inline(always)]
    fn get_offset(&self, index: usize) -> usize {
        match self.starts.first().and_then(|&n_leading| index.checked_sub(n_leading)) {
            Some(i) => self.starts.get(i).copied().unwrap_or(self.text.len()),
            None => index,
        }
    }

    #[inline(always)]
    fn push(&mut self, value: &[u8]) {
        match value {
            &[byte] if self.starts.is_empty() => self.text.push(byte),
            _ => {
                self.starts.push(self.text.len());
                self.text.extend_from_slice(value);
            }
        }
    }

    fn append(&mut self, other: &mut Self) {
        let n_leading = other.starts.first().copied().unwrap_or(other.text.len());
        let offset = self.text.len();
        if !self.starts.is_empty() {
            self.starts.extend(offset..offset + n_leading);
        }
        self.starts.extend(other.starts.drain(..).map(|start| offset + start));
        self.text.append(&mut other.text);
    }
}

/// One row of a [`VariantTable`]. Its text fields are non-empty UTF-8.
#[derive(Debug, PartialEq)]
pub struct Variant<'a> {
    pub chrom: &'a [u8],
    pub id: &'a [u8],
    /// Kept as text, only to be written again.
    pub centimorgans: &'a [u8],
    pub pos: i64,
    pub a1: &'a [u8],
    pub a2: &'a [u8],
    /// The imputation r² that the file gives.
    pub quality: Option<f32>,
}

#[derive(Clone, Debug, Default)]
pub struct VariantTable {
    pub run_starts: Vec<u32>,
    run_names: StringColumn,
    pub positions: Vec<i64>,
    ids: StringColumn,
    centimorgans: StringColumn,
    a1: StringColumn,
    a2: StringColumn,
    /// NaN where a row has none. It ends at the last row that has one.
    pub qualities: Vec<f32>,
}

impl VariantTable {
    pub fn n_rows(&self) -> usize {
        self.positions.len()
    }

    /// Checks the precondition of [`Self::get`] for each of `rows`.
    pub fn check_rows(&self, rows: &[u32]) -> Result<()> {
        let (n_rows, end) = (self.n_rows(), rows.iter().max().map_or(0, |&row| row as usize + 1));
        require!(end <= n_rows, "expected variant rows below {n_rows}, found {}", end - 1);
        Ok(())
    }

    /// Panics if `row` is out of range. Inlining removes the lookups of unused fields.
    #[inline(always)]
    pub fn get(&self, row: u32) -> Variant<'_> {
        let (run, row) = (self.run_starts.partition_point(|&start| start <= row) - 1, row as usize);
        let (chrom, pos) = (self.run_names.get(run), self.positions[row]);
        let (id, centimorgans) = (self.ids.get(row), self.centimorgans.get(row));
        let quality = self.qualities.get(row).copied().filter(|quality| !quality.is_nan());
        Variant {
            chrom,
            id,
            centimorgans,
            pos,
            a1: self.a1.get(row),
            a2: self.a2.get(row),
            quality,
        }
    }

    #[inline(always)]
    pub fn push(&mut self, variant: &Variant) {
        self.start_run(variant.chrom, self.n_rows());
        if let Some(quality) = variant.quality {
            self.qualities.resize(self.n_rows(), f32::NAN);
            self.qualities.push(quality);
        }
        self.positions.push(variant.pos);
        self.ids.push(variant.id);
        self.centimorgans.push(variant.centimorgans);
        self.a1.push(variant.a1);
        self.a2.push(variant.a2);
    }

    /// Reserves `n_rows` in the largest columns, so that they are not copied as they grow.
    pub fn ensure_capacity(&mut self, n_rows: usize) {
        self.positions.reserve(n_rows.saturating_sub(self.positions.len()));
        self.ids.starts.reserve(n_rows.saturating_sub(self.ids.starts.len()));
        // Enough for IDs such as chr1:123456789:A:G.
        self.ids.text.reserve((24 * n_rows).saturating_sub(self.ids.text.len()));
    }

    /// Moves the rows of `other` to the end of this table, and leaves `other` empty.
    pub fn append(&mut self, other: &mut Self) {
        for (run, start) in other.run_starts.drain(..).enumerate() {
            self.start_run(other.run_names.get(run), self.n_rows() + start as usize);
        }
        other.run_names = StringColumn::default();
        if !other.qualities.is_empty() {
            self.qualities.resize(self.n_rows(), f32::NAN);
            self.qualities.append(&mut other.qualities);
        }
        self.positions.append(&mut other.positions);
        self.ids.append(&mut other.ids);
        self.centimorgans.append(&mut other.centimorgans);
        self.a1.append(&mut other.a1);
        self.a2.append(&mut other.a2);
    }

    /// Starts a run of `chrom` at `row`, unless the last run is on the same chromosome.
    #[inline(always)]
    fn start_run(&mut self, chrom: &[u8], row: usize) {
        // Comparing iterators avoids a call to `memcmp` for one or two bytes.
        let last_run = self.run_starts.len().checked_sub(1);
        if !last_run.is_some_and(|run| self.run_names.get(run).iter().eq(chrom)) {
            self.run_starts.push(row as u32);
            self.run_names.push(chrom);
        }
    }

    /// The indices into `rows` of the variants with an ID in `ids` or a position in `positions`.
    pub fn find_rows(&self, rows: &[u32], ids: &[String], positions: &[i64]) -> Vec<u32> {
        let ids: HashSet<_> = ids.iter().map(String::as_bytes).collect();
        let positions: HashSet<_> = positions.iter().collect();
        let is_match = |&index: &u32| {
            let row = rows[index as usize] as usize;
            split_ids(self.ids.get(row)).any(|id| ids.contains(id))
                || positions.contains(&self.positions[row])
        };
        (0..rows.len() as u32).into_par_iter().filter(is_match).collect()
    }
}

/// Returns `id`, and then its parts if it is a list such as `rs1;rs2`.
pub fn split_ids(id: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::once(id).chain(id.split(|&byte| byte == b';').filter(|part| part.len() < id.len()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::make_config;

    fn to_variant((fields, pos): &([String; 5], i64)) -> Variant<'_> {
        let [chrom, id, centimorgans, a1, a2] = fields.each_ref().map(|field| field.as_bytes());
        Variant { chrom, id, centimorgans, pos: *pos, a1, a2, quality: (*pos == 1).then_some(0.5) }
    }

    proptest! {
        #![proptest_config(make_config(500))]
        #[test]
        fn concatenated_tables_return_pushed_variants(
            record_chunks in prop::collection::vec(
                prop::collection::vec((["1|1|10", "a|b|rs1", "0|0|0.5", "A|C|AT", "G"], 0..4i64), 0..6),
                0..5,
            ),
        ) {
            let mut table = VariantTable::default();
            for records in &record_chunks {
                let mut chunk = VariantTable::default();
                records.iter().for_each(|record| chunk.push(&to_variant(record)));
                table.append(&mut chunk);
                prop_assert_eq!(format!("{chunk:?}"), format!("{:?}", VariantTable::default()));
            }
            let expected: Vec<_> = record_chunks.iter().flatten().map(to_variant).collect();
            let rows: Vec<_> = (0..table.n_rows() as u32).collect();
            prop_assert_eq!(&rows.iter().map(|&row| table.get(row)).collect::<Vec<_>>(), &expected);
            prop_assert!(table.check_rows(&rows).is_ok());
            prop_assert!(table.check_rows(&[rows.len() as u32]).is_err());
            let filter_rows = |is_selected: &dyn Fn(usize) -> bool| -> Vec<_> {
                rows.iter().copied().filter(|&row| is_selected(row as usize)).collect()
            };
            let starts = filter_rows(&|i| i == 0 || expected[i].chrom != expected[i - 1].chrom);
            prop_assert_eq!(&table.run_starts, &starts);
            let matching_rows = filter_rows(&|i| expected[i].id == b"rs1" || expected[i].pos == 2);
            prop_assert_eq!(table.find_rows(&rows, &["rs1".into()], &[2]), matching_rows);
        }
    }
}
