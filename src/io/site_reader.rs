//! The first pass over a file of records. It lists the variants, and may pack their calls.
//!
//! ```text
//! for each batch of uncompressed bytes:
//!     split it into chunks of complete records; move the remainder to the next batch
//!     in parallel: parse each chunk | append the previous batch's results, and inflate the next
//! ```

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::batch_stream::{Batch, BatchStream};
use super::bim;
use super::record_file::{RecordFile, RowLocation};
use super::record_format::*;
use super::site_filter::SiteFilter;
use super::variant_table::{Variant, VariantTable};
use crate::error::{Error, Result};
use crate::genotype::packing::append_packed_row;
use crate::{job::Job, require};

/// Tests use tiny chunks, so that a few records span several batches.
const CHUNK_BYTES: usize = if cfg!(test) { 64 } else { 1 << 18 };
const CHUNKS_PER_THREAD: usize = 8;
/// The ALT alleles with which a gVCF stands for any other.
const SYMBOLIC_ALLELES: [&[u8]; 2] = [b"<NON_REF>", b"<*>"];

pub struct ReadOptions<'a> {
    pub filter: SiteFilter<'a>,
    /// The locations that an index selects, or `None` to read the whole file.
    pub ranges: Option<Vec<Range<u64>>>,
    /// The number of uncompressed bytes before the first record of the whole file.
    pub header_length: usize,
    /// What errors call a record, such as "line", and the number of the first one.
    pub numbering: (&'a str, usize),
}

/// The needed sites of a chunk or of a file. A multi-allelic site has a row per pair of alleles.
#[derive(Default)]
pub struct Sites {
    pub table: VariantTable,
    pub locations: Vec<RowLocation>,
    /// The estimated imputation quality of each row, if the calls were decoded.
    pub qualities: Vec<f32>,
    pub multiallelic_rows: Vec<u32>,
    pub n_multiallelic_sites: usize,
    /// The row and the last position of each block of reference calls in a gVCF.
    pub reference_blocks: Vec<[i64; 2]>,
    /// The number of records, needed or not.
    pub n_records: usize,
    pub has_dosages: bool,
    pub n_zero_depth: u64,
    pub has_unknown_ploidy: bool,
    packed_rows: Vec<u8>,
    /// The chromosome and position of the last record that was parsed.
    last_site: Option<String>,
    /// Why the next record is invalid, and whether `last_site` is that record's own.
    error: Option<Error>,
    is_last_site_invalid: bool,
}

/// Reads the sites of `file`. With an `output`, also decodes their calls and writes them to it.
pub fn read_sites(
    job: &Job,
    file: &RecordFile,
    options: &ReadOptions,
    mut output: Option<File>,
) -> Result<Sites> {
    let (mut sites, mut parts) = (Sites::default(), Vec::new());
    let (mut batch, mut next_batch) = (Batch::default(), Batch::default());
    let batch_bytes = CHUNK_BYTES * CHUNKS_PER_THREAD * rayon::current_num_threads();
    let ranges = options.ranges.clone().unwrap_or(Vec::from([0..u64::MAX; 1]));
    let mut stream = BatchStream::new(&file.source, ranges);
    let mut start = if options.ranges.is_some() { 0 } else { options.header_length };
    stream.fill(&mut batch, start + batch_bytes);
    start = start.min(batch.bytes().len());
    let decodes_calls = output.is_some();
    job.add_work(file.source.size as usize);
    loop {
        job.advance(stream.get_file_offset().saturating_sub(job.progress().0) as usize)?;
        let chunks = split_chunks(file, &batch, std::mem::take(&mut start));
        let end = chunks[chunks.len() - 1].end;
        let remainder = batch.bytes().len() - end;
        if remainder > MAX_RECORD_BYTES {
            batch.error = Some(std::io::Error::other("a record of over 1 GiB"));
        }
        let is_last = batch.is_last || batch.error.is_some();
        let parse_chunks = || {
            let parse_chunk = |state: &mut DecodeState, chunk| {
                parse_chunk(job, file, options, &batch, chunk, decodes_calls.then_some(state))
            };
            chunks.into_par_iter().map_init(DecodeState::default, parse_chunk).collect()
        };
        let (new_parts, result) = rayon::join(parse_chunks, || {
            if !is_last {
                next_batch.start_from(&batch, end);
                // A record that is longer than a batch doubles it, which keeps the time linear.
                stream.fill(&mut next_batch, batch_bytes.max(remainder));
            }
            sites.append_parts(&mut parts, &mut output)
        });
        parts = new_parts;
        if result.is_err() || is_last {
            result
                .and_then(|()| sites.append_parts(&mut parts, &mut output))
                .map_err(|error| sites.locate_error(file, options, error))?;
            let Some(error) = batch.error else { return Ok(sites) };
            let error = Error::Input(format!("expected a complete file, found {error}"));
            return Err(sites.locate_error(file, options, error));
        }
        std::mem::swap(&mut batch, &mut next_batch);
    }
}

/// Splits the complete records of `batch` from `start`. The last chunk is empty, unless the file
/// ends in an incomplete record.
fn split_chunks(file: &RecordFile, batch: &Batch, mut start: usize) -> Vec<Range<usize>> {
    let mut chunks = Vec::new();
    while let length @ 1.. = file.format.measure_chunk(&batch.bytes()[start..], CHUNK_BYTES) {
        chunks.push(start..start + length);
        start += length;
    }
    let is_complete = batch.is_last && batch.error.is_none();
    chunks.push(start..if is_complete { batch.bytes().len() } else { start });
    chunks
}

fn parse_chunk(
    job: &Job,
    file: &RecordFile,
    options: &ReadOptions,
    batch: &Batch,
    mut chunk: Range<usize>,
    mut state: Option<&mut DecodeState>,
) -> Sites {
    let (mut sites, mut last_site, mut is_parsed) = (Sites::default(), None, false);
    let (mut chromosome_name, mut chromosome) = (None, Arc::default());
    let mut parse_record = |chunk: &mut Range<usize>, sites: &mut Sites| {
        let bytes = &batch.bytes()[chunk.clone()];
        let length = file.format.measure_record(bytes);
        let (start, record) =
            (batch.get_location(chunk.start), &bytes[..length.unwrap_or(bytes.len())]);
        chunk.start += record.len();
        let site = file.format.parse_site(record);
        is_parsed = matches!(site, Ok(Some(_)));
        last_site = site.iter().flatten().next().map(|site| (site.chrom, site.pos)).or(last_site);
        length.map_or_else(|| file.format.check_last_record(record), |_| Ok(()))?;
        let Some(site) = site? else { return Ok(()) };
        if chromosome_name.replace(site.chrom) != Some(site.chrom) {
            chromosome = options.filter.get_chromosome(site.chrom)?;
        }
        let end = find_block_end(&site);
        if !options.filter.is_needed(&chromosome, &site, end.unwrap_or(site.pos)) {
            return Ok(());
        }
        sites.reference_blocks.extend(end.map(|end| [sites.table.n_rows() as i64, end]));
        let spec = RowSpec { alleles: [0; 2], ploidy: chromosome.ploidy };
        let location = RowLocation { start, length: record.len() as u32, spec };
        sites.add_site(job, file, &site, location, state.as_deref_mut())
    };
    let mut error = None;
    while !chunk.is_empty() && error.is_none() {
        error = parse_record(&mut chunk, &mut sites).err();
        sites.n_records += usize::from(error.is_none());
    }
    (sites.error, sites.is_last_site_invalid) = (error, is_parsed);
    sites.last_site = last_site.map(|(chrom, pos)| format_site(chrom, pos));
    if let Some(state) = state {
        sites.n_zero_depth = std::mem::take(&mut state.n_zero_depth);
        sites.has_unknown_ploidy = state.has_unknown_ploidy;
    }
    sites
}

/// Counts the alleles of `site`, without a last one that is symbolic.
fn count_named_alleles(site: &Site) -> usize {
    let is_symbolic = |allele| SYMBOLIC_ALLELES.contains(allele);
    site.alleles.len() - usize::from(site.alleles[1..].last().is_some_and(is_symbolic))
}

/// Returns the last position of a gVCF's block, which has no ALT allele of its own.
fn find_block_end(site: &Site) -> Option<i64> {
    site.end.filter(|&end| end > site.pos && count_named_alleles(site) == 1)
}

/// Lists `[a1, a2]` for each allele against the first, and each single base against the others.
/// Other pairs are omitted, since a repeat can have thousands.
pub fn list_allele_pairs(alleles: &[&[u8]]) -> Vec<[u16; 2]> {
    let indices = (1..alleles.len()).map(|index| index as u16);
    let bases =
        Vec::from_iter(indices.clone().filter(|&i| alleles[usize::from(i)].len() == 1).take(4));
    let base_pairs = bases.iter().flat_map(|&a2| bases.iter().map(move |&a1| [a1, a2]));
    indices.map(|a1| [a1, 0]).chain(base_pairs.filter(|[a1, a2]| a1 > a2)).collect()
}

impl Sites {
    /// Adds the rows of `site`, and with a `state` also their calls.
    fn add_site(
        &mut self,
        job: &Job,
        file: &RecordFile,
        site: &Site,
        mut location: RowLocation,
        mut state: Option<&mut DecodeState>,
    ) -> Result<()> {
        let (n_alleles, has_reference) = (site.alleles.len(), file.format.has_reference_allele());
        require!(n_alleles <= u16::MAX.into(), "expected up to 65,535 alleles, found {n_alleles}");
        let named_alleles = &site.alleles[..count_named_alleles(site)];
        let pairs = match named_alleles.len() {
            ..=2 => &[if has_reference { [1, 0] } else { [0, 1] }][..],
            _ => &list_allele_pairs(named_alleles),
        };
        self.n_multiallelic_sites += usize::from(pairs.len() > 1);
        for &pair in pairs {
            self.multiallelic_rows.extend((pairs.len() > 1).then_some(self.table.n_rows() as u32));
            let alleles =
                pair.map(|i| named_alleles.get(usize::from(i)).copied().unwrap_or_default());
            self.add_variant(site, alleles, has_reference)?;
            location.spec.alleles = pair;
            self.locations.push(location);
            if let Some(state) = state.as_deref_mut() {
                job.check_cancelled()?;
                file.decode_row(job.level, site, location.spec, state)?;
                append_packed_row(job.level, &state.genotypes.calls, &mut self.packed_rows);
                self.qualities.push(state.genotypes.estimate_quality(job.level));
                self.has_dosages |= state.genotypes.has_dosages();
            }
        }
        Ok(())
    }

    fn add_variant(&mut self, site: &Site, [a1, a2]: [&[u8]; 2], ignores_case: bool) -> Result<()> {
        fn get_or<'a>(text: &'a [u8], default: &'a [u8]) -> &'a [u8] {
            Some(text.trim_ascii()).filter(|text| !text.is_empty()).unwrap_or(default)
        }
        let has_lowercase = ignores_case && a1.iter().chain(a2).any(u8::is_ascii_lowercase);
        let uppercase = has_lowercase.then(|| [a1, a2].map(<[u8]>::to_ascii_uppercase));
        let [a1, a2] = uppercase.as_ref().map_or([a1, a2], |[a1, a2]| [a1, a2]);
        let [chrom, a1, a2] = [site.chrom, a1, a2].map(|text| get_or(text, b"0"));
        let (id, pos, quality) = (get_or(site.id, b"."), site.pos, site.quality);
        let variant = Variant { chrom, id, centimorgans: b"0", pos, a1, a2, quality };
        let is_text = |text: &[u8]| text.is_ascii() || str::from_utf8(text).is_ok();
        require!(
            bim::is_writable(&variant, 0) && [chrom, id, a1, a2].into_iter().all(is_text),
            "expected a chromosome, ID and alleles in UTF-8 with no tab or line break, found {}",
            [chrom, id, a1, a2].map(quote_text).join(", ")
        );
        self.table.push(&variant);
        Ok(())
    }

    /// Moves `parts` to the end of these sites, and their calls to `output`, up to the first error.
    fn append_parts(&mut self, parts: &mut Vec<Sites>, output: &mut Option<File>) -> Result<()> {
        for mut part in parts.drain(..) {
            let n_rows = self.table.n_rows();
            self.multiallelic_rows
                .extend(part.multiallelic_rows.iter().map(|row| row + n_rows as u32));
            let blocks = part.reference_blocks.iter();
            self.reference_blocks.extend(blocks.map(|&[row, end]| [row + n_rows as i64, end]));
            self.table.append(&mut part.table);
            self.locations.append(&mut part.locations);
            self.qualities.append(&mut part.qualities);
            self.n_multiallelic_sites += part.n_multiallelic_sites;
            self.n_records += part.n_records;
            self.n_zero_depth += part.n_zero_depth;
            self.has_dosages |= part.has_dosages;
            self.has_unknown_ploidy |= part.has_unknown_ploidy;
            self.last_site = part.last_site.or(self.last_site.take());
            if let Some(error) = part.error {
                self.is_last_site_invalid = part.is_last_site_invalid;
                return Err(error);
            }
            output.as_mut().map_or(Ok(()), |file| file.write_all(&part.packed_rows))?;
        }
        Ok(())
    }

    /// Adds the name of `file` and the record after these sites to the message of `error`.
    fn locate_error(&self, file: &RecordFile, options: &ReadOptions, error: Error) -> Error {
        let Error::Input(message) = error else { return error };
        let record = match (&options.ranges, options.numbering) {
            (None, (unit, first_number)) => format!("{unit} {}", first_number + self.n_records),
            _ => "a record".into(),
        };
        let preposition = if self.is_last_site_invalid { "at" } else { "after" };
        let site = self.last_site.as_ref().map(|site| format!(", {preposition} {site}"));
        Error::Input(format!("{}, {record}{}: {message}", file.name, site.unwrap_or_default()))
    }
}
