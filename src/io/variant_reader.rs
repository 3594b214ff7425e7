//! Parses a line-oriented variant file in parallel, without holding its text in memory.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use rayon::prelude::*;

use super::variant_table::{Variant, VariantTable};
use crate::error::{Error, Result};
use crate::job::Job;

/// Tests use tiny chunks, so that a few lines span several batches.
const CHUNK_BYTES: u64 = if cfg!(test) { 8 } else { 1 << 17 };
const CHUNKS_PER_THREAD: usize = 4;
/// The capacity reserved for a file that fills a batch. Unused pages are never resident.
const LARGE_FILE_ROWS: usize = 1 << 20;

/// A non-empty line without leading or trailing whitespace.
pub struct Line<'a> {
    pub text: &'a [u8],
    /// The 64 bytes from the start of `text`, unless the chunk ends before them.
    pub window: Option<&'a [u8; 64]>,
    /// Whether the encoding of `text` is already validated.
    pub is_utf8: bool,
}

/// A line's variant, `None` for a header or comment, or a description of the expected line.
pub type LineResult<'a> = std::result::Result<Option<Variant<'a>>, String>;

/// A format's parser. Its value is the column layout that the lines so far have determined.
pub trait LineParser: Copy + Default + PartialEq + Send + Sync {
    /// A byte that ends a line, in addition to LF.
    const LINE_END: u8;

    fn parse_line<'a>(&mut self, line: Line<'a>) -> LineResult<'a>;
}

/// A parser's final layout, or the byte offset and message of an invalid line.
type ChunkResult<P> = std::result::Result<P, (usize, String)>;

/// Reads every line of `file`. `name` identifies the file in errors.
///
/// ```text
/// for each batch of chunks of complete lines:
///     on other threads: parse each chunk into its own table, assuming the batch's initial layout
///     on this thread: append the tables of the previous batch, and read the next batch
///     in order: parse a chunk again if an earlier one changed the layout
/// ```
pub fn read_variants<P: LineParser>(
    job: &Job,
    name: &str,
    mut file: impl BufRead,
) -> Result<VariantTable> {
    let (mut table, mut parser, mut line_number) = (VariantTable::default(), P::default(), 1);
    let n_buffers = CHUNKS_PER_THREAD * rayon::current_num_threads();
    // The buffers are reused, which avoids page faults in each batch.
    let mut batch = vec![(Vec::new(), VariantTable::default()); n_buffers];
    let mut next_batch = batch.clone();
    loop {
        job.check_cancelled()?;
        let (layout, mut results) = (parser, Vec::new());
        // Until the layout is known, every chunk after the first would be parsed twice.
        let n_chunks = if layout == P::default() { 1 } else { n_buffers };
        let read_result = rayon::in_place_scope(|scope| {
            let chunks = batch.par_iter_mut().with_max_len(1);
            let parse_tasks = chunks.map(|(chunk, output)| parse_chunk(chunk, layout, output));
            scope.spawn(|_| results = parse_tasks.collect());
            next_batch.iter_mut().enumerate().try_for_each(|(i, (chunk, output))| {
                table.append(output);
                chunk.clear();
                if i < n_chunks {
                    file.by_ref().take(CHUNK_BYTES).read_to_end(chunk)?;
                    file.read_until(b'\n', chunk)?;
                }
                io::Result::Ok(())
            })
        });
        for ((chunk, output), mut result) in batch.iter_mut().zip(results) {
            if parser != layout {
                *output = VariantTable::default();
                result = parse_chunk(chunk, parser, output);
            }
            let count_lines = |end| memchr::memchr_iter(b'\n', &chunk[..end]).count();
            parser = result.map_err(|(offset, message)| {
                let line_number = line_number + count_lines(offset);
                Error::Input(format!("{name}, line {line_number}: {message}"))
            })?;
            line_number += count_lines(chunk.len());
        }
        read_result?;
        if batch[0].0.is_empty() && next_batch[0].0.is_empty() {
            return Ok(table);
        } else if !next_batch[n_buffers - 1].0.is_empty() {
            table.ensure_capacity(LARGE_FILE_ROWS);
        }
        std::mem::swap(&mut batch, &mut next_batch);
    }
}

/// Appends the variants of `chunk` to `table`.
fn parse_chunk<P: LineParser>(
    chunk: &[u8],
    mut parser: P,
    table: &mut VariantTable,
) -> ChunkResult<P> {
    let (is_utf8, mut start) = (str::from_utf8(chunk).is_ok(), 0);
    for end in memchr::memchr2_iter(b'\n', P::LINE_END, chunk).chain([chunk.len()]) {
        let line = &chunk[start..end];
        // Concatenated files can each have a byte-order mark.
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii_start();
        let (window, line) = (chunk[end - line.len()..].first_chunk(), line.trim_ascii_end());
        let create_error = |expected| {
            let actual = match str::from_utf8(line) {
                Ok(_) => format!("'{}'", String::from_utf8_lossy(&line[..line.len().min(80)])),
                Err(_) => "another encoding".into(),
            };
            (start, format!("expected {expected}, found {actual}"))
        };
        if !line.is_empty()
            && let Some(variant) =
                parser.parse_line(Line { text: line, window, is_utf8 }).map_err(create_error)?
        {
            table.push(&variant);
        }
        start = end + 1;
    }
    Ok(parser)
}

/// Opens a file, and decompresses it if its extension is `gz` or `zst`.
pub fn open_file(path: &Path) -> io::Result<Box<dyn BufRead>> {
    let file = BufReader::new(File::open(path)?);
    decompress(file, &path.extension().unwrap_or_default().to_ascii_lowercase())
}

pub fn decompress<'a>(
    file: impl BufRead + 'a,
    extension: &OsStr,
) -> io::Result<Box<dyn BufRead + 'a>> {
    Ok(match extension.to_str() {
        Some("gz") => Box::new(BufReader::new(MultiGzDecoder::new(file))),
        Some("zst") => Box::new(BufReader::new(zstd::Decoder::with_buffer(file)?)),
        _ => Box::new(file),
    })
}
