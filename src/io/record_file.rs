//! A VCF, BCF or BGEN whose rows are decoded on demand, from the locations of their records.

use fearless_simd::Level;

use super::compressed_file::CompressedFile;
use super::record_format::{DecodeState, RecordFormat, RowSpec, Site, format_site};
use crate::error::{Error, Result};
use crate::genotype::dosages::SnpGenotypes;
use crate::job::Job;

#[derive(Clone, Copy)]
pub struct RowLocation {
    /// The location of the record, and its uncompressed length.
    pub start: u64,
    pub length: u32,
    pub spec: RowSpec,
}

pub struct RecordFile {
    /// Identifies the file in errors.
    pub name: String,
    pub source: CompressedFile,
    pub format: Box<dyn RecordFormat>,
    /// The maximum distance of a dosage from its call. Without it, the call is the likeliest.
    pub threshold: Option<f32>,
}

impl RecordFile {
    /// Decodes the dosages and the calls of one row of `site` to `state.genotypes`.
    pub fn decode_row(
        &self,
        level: Level,
        site: &Site,
        spec: RowSpec,
        state: &mut DecodeState,
    ) -> Result<()> {
        self.format.decode(level, site, spec, state)?;
        state.genotypes.derive_calls(level, self.threshold);
        Ok(())
    }

    /// Reads the records of `rows`, which are in file order, for [`Self::visit_rows`].
    pub fn read_rows(&self, rows: &[RowLocation]) -> Result<Vec<u8>> {
        let mut spans: Vec<_> = rows.iter().map(|row| (row.start, row.length as usize)).collect();
        spans.dedup();
        self.source.read_records(&spans).map_err(|error| {
            Error::Input(format!("{}: expected a readable file, found {error}", self.name))
        })
    }

    /// Calls `visit_row` with the genotypes of each of `rows`, whose records are `bytes`.
    pub fn visit_rows(
        &self,
        job: &Job,
        rows: &[RowLocation],
        mut bytes: &[u8],
        visit_row: &mut dyn FnMut(&SnpGenotypes),
    ) -> Result<()> {
        let mut state = DecodeState::default();
        for rows in rows.chunk_by(|a, b| a.start == b.start) {
            let record = bytes.split_off(..rows[0].length as usize).expect("from `read_rows`");
            let Ok(Some(site)) = self.format.parse_site(record) else {
                return Err(Error::Input(format!("{}: expected an unchanged file", self.name)));
            };
            for row in rows {
                self.decode_row(job.level, &site, row.spec, &mut state).map_err(|error| {
                    let location = format_site(site.chrom, site.pos);
                    Error::Input(format!("{}, the record at {location}: {error}", self.name))
                })?;
                visit_row(&state.genotypes);
                job.advance(1)?;
            }
        }
        Ok(())
    }
}
