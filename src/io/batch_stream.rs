//! Reads the uncompressed bytes of a file in batches. BGZF blocks are inflated in parallel.

use std::io::{self, BufReader, Read};
use std::ops::Range;

use libdeflater::Decompressor;
use rayon::prelude::*;

use super::byte_reader::ByteReader;
use super::compressed_file::{CompressedFile, Compression, FileCursor, GzipReader};

const BGZF_HEADER_BYTES: usize = 18;
/// The header, and a trailer of a checksum and a length.
const MIN_BGZF_BYTES: usize = BGZF_HEADER_BYTES + 8;
const MAX_BGZF_BYTES: usize = 1 << 16;

/// Consecutive uncompressed bytes. The first is the start of a record.
#[derive(Default)]
pub struct Batch {
    /// Never shrinks, so that it is zeroed only once.
    buffer: Vec<u8>,
    length: usize,
    /// Offsets in `buffer` and their locations. Both advance together up to the next entry.
    anchors: Vec<(usize, u64)>,
    pub is_last: bool,
    /// Why the stream ended early. The bytes before the fault are valid.
    pub error: Option<io::Error>,
}

impl Batch {
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.length]
    }

    pub fn get_location(&self, offset: usize) -> u64 {
        let (start, location) = self.anchors[self.anchors.partition_point(|x| x.0 <= offset) - 1];
        location + (offset - start) as u64
    }

    /// Replaces the contents by the bytes of `previous` from `offset`: an incomplete record.
    pub fn start_from(&mut self, previous: &Batch, offset: usize) {
        self.length = 0;
        self.anchors.clear();
        if let bytes @ [_, ..] = &previous.bytes()[offset..] {
            self.anchors.push((0, previous.get_location(offset)));
            self.get_free_space(bytes.len()).copy_from_slice(bytes);
            self.length = bytes.len();
        }
    }

    fn get_free_space(&mut self, length: usize) -> &mut [u8] {
        self.buffer.resize(self.buffer.len().max(self.length + length), 0);
        &mut self.buffer[self.length..][..length]
    }
}

enum Decoder {
    None(FileCursor),
    Gzip(Box<GzipReader>),
    Bgzf(BgzfDecoder),
}

pub struct BatchStream {
    decoder: Decoder,
    /// The locations that remain, in descending order. An end of `u64::MAX` is the file's.
    ranges: Vec<Range<u64>>,
}

impl BatchStream {
    /// `ranges` are ascending locations. A gzip stream takes only the whole file.
    pub fn new(file: &CompressedFile, mut ranges: Vec<Range<u64>>) -> Self {
        let decoder = match file.compression {
            Compression::None => Decoder::None(file.create_cursor(0)),
            Compression::Gzip => Decoder::Gzip(Box::new(file.create_gzip_reader())),
            Compression::Bgzf => Decoder::Bgzf(BgzfDecoder {
                reader: BufReader::with_capacity(MAX_BGZF_BYTES, file.create_cursor(0)),
                offset: 0,
                has_end_marker: false,
                compressed_bytes: Vec::new(),
            }),
        };
        ranges.reverse();
        Self { decoder, ranges }
    }

    /// The offset in the file up to which it has been read.
    pub fn get_file_offset(&self) -> u64 {
        match &self.decoder {
            Decoder::None(cursor) => cursor.offset,
            Decoder::Gzip(reader) => reader.get_ref().get_ref().offset,
            Decoder::Bgzf(decoder) => decoder.offset,
        }
    }

    /// Appends about `length` bytes to `batch`.
    pub fn fill(&mut self, batch: &mut Batch, length: usize) {
        let (ranges, target) = (&mut self.ranges, batch.length + length);
        let result = match &mut self.decoder {
            Decoder::None(cursor) => {
                fill_sequentially(batch, target, ranges, |location, buffer| {
                    cursor.offset = location;
                    cursor.read(buffer)
                })
            }
            Decoder::Gzip(reader) => {
                fill_sequentially(batch, target, ranges, |_, buffer| reader.read(buffer))
            }
            Decoder::Bgzf(decoder) => decoder.fill(batch, target, ranges),
        };
        batch.is_last = ranges.is_empty() || result.is_err();
        batch.error = result.err();
    }
}

fn fill_sequentially(
    batch: &mut Batch,
    target: usize,
    ranges: &mut Vec<Range<u64>>,
    mut read_at: impl FnMut(u64, &mut [u8]) -> io::Result<usize>,
) -> io::Result<()> {
    while let Some(range) = ranges.last_mut().filter(|_| batch.length < target) {
        // Growing in steps keeps the buffer of a small file small.
        let step = (target - batch.length).min(batch.length.max(MAX_BGZF_BYTES));
        let max_length = range.end.saturating_sub(range.start).min(step as u64);
        let length = read_at(range.start, batch.get_free_space(max_length as usize))?;
        batch.anchors.push((batch.length, range.start));
        batch.length += length;
        range.start += length as u64;
        if length == 0 {
            ranges.pop();
        }
    }
    Ok(())
}

struct BgzfDecoder {
    reader: BufReader<FileCursor>,
    /// The file offset of the next block of `reader`.
    offset: u64,
    /// Whether the last block was empty, as the one that ends a complete file is.
    has_end_marker: bool,
    compressed_bytes: Vec<u8>,
}

struct BgzfBlock {
    /// Its bytes in `BgzfDecoder::compressed_bytes`.
    source: Range<usize>,
    inflated_length: usize,
    /// The inflated bytes that are needed, and their offset in the batch.
    selection: Range<usize>,
    batch_offset: usize,
}

impl BgzfDecoder {
    fn fill(
        &mut self,
        batch: &mut Batch,
        target: usize,
        ranges: &mut Vec<Range<u64>>,
    ) -> io::Result<()> {
        let mut blocks = Vec::new();
        let read_result = self.read_blocks(batch, target, ranges, &mut blocks);
        let length = blocks.iter().map(|block| block.selection.len()).sum();
        let mut space = batch.get_free_space(length);
        let outputs =
            blocks.iter().filter_map(|block| space.split_off_mut(..block.selection.len()));
        let tasks = blocks.par_iter().zip(outputs.collect::<Vec<_>>());
        let failures = tasks.map_init(Decompressor::new, |decompressor, (block, output)| {
            let is_valid = block.inflate(decompressor, &self.compressed_bytes, output);
            (!is_valid).then_some(block.batch_offset)
        });
        let first_failure = failures.flatten_iter().min();
        batch.length = first_failure.unwrap_or(batch.length + length);
        first_failure.map_or(read_result, |_| Err(io::Error::other("a corrupt bgzip block")))
    }

    /// Reads compressed blocks until they would fill `batch` to `target`, and records their anchors.
    fn read_blocks(
        &mut self,
        batch: &mut Batch,
        target: usize,
        ranges: &mut Vec<Range<u64>>,
        blocks: &mut Vec<BgzfBlock>,
    ) -> io::Result<()> {
        let mut batch_offset = batch.length;
        self.compressed_bytes.clear();
        while batch_offset.max(self.compressed_bytes.len()) < target
            && let Some(range) = ranges.last_mut()
        {
            let (file_offset, start) = (range.start >> 16, self.compressed_bytes.len());
            let inflated_length =
                if range.is_empty() { None } else { self.read_block(file_offset)? };
            let Some(inflated_length) = inflated_length else {
                if range.end == u64::MAX && !self.has_end_marker {
                    return Err(io::Error::other("no bgzip end marker: it is truncated"));
                }
                ranges.pop();
                continue;
            };
            let end = if range.end >> 16 == file_offset { range.end & 0xffff } else { u64::MAX };
            let [first, end] = [range.start & 0xffff, end].map(|x| inflated_length.min(x as usize));
            batch.anchors.push((batch_offset, range.start));
            let source = start..self.compressed_bytes.len();
            blocks.push(BgzfBlock { source, inflated_length, selection: first..end, batch_offset });
            batch_offset += end - first;
            range.start = self.offset << 16;
        }
        Ok(())
    }

    /// Appends the block at `offset`, and returns its inflated length, or `None` at the file's end.
    fn read_block(&mut self, offset: u64) -> io::Result<Option<usize>> {
        if offset != self.offset {
            io::Seek::seek(&mut self.reader, io::SeekFrom::Start(offset))?;
        }
        let (start, bytes) = (self.compressed_bytes.len(), &mut self.compressed_bytes);
        self.reader.by_ref().take(BGZF_HEADER_BYTES as u64).read_to_end(bytes)?;
        let length = match bytes[start..] {
            [] => return Ok(None),
            [31, 139, 8, 4, .., b'B', b'C', 2, 0, low, high] => {
                usize::from(u16::from_le_bytes([low, high])) + 1
            }
            _ => return Err(io::Error::other("a corrupt or truncated bgzip header")),
        };
        let length = length.max(MIN_BGZF_BYTES);
        self.reader.by_ref().take((length - BGZF_HEADER_BYTES) as u64).read_to_end(bytes)?;
        let trailer = bytes.get(start + length - 4..).unwrap_or_default();
        let inflated_length = ByteReader(trailer).read_unsigned::<4>();
        let inflated_length = inflated_length.filter(|&length| length <= MAX_BGZF_BYTES);
        (self.offset, self.has_end_marker) = (offset + length as u64, inflated_length == Some(0));
        inflated_length.map(Some).ok_or(io::Error::other("a corrupt or truncated bgzip block"))
    }
}

impl BgzfBlock {
    /// Writes the selected bytes to `output`. Returns whether the checksum and the length match.
    fn inflate(&self, decompressor: &mut Decompressor, source: &[u8], output: &mut [u8]) -> bool {
        let mut inflate_into = |buffer: &mut [u8]| {
            decompressor.gzip_decompress(&source[self.source.clone()], buffer).is_ok()
        };
        if output.len() == self.inflated_length {
            return inflate_into(output);
        }
        let mut buffer = vec![0; self.inflated_length];
        let is_valid = inflate_into(&mut buffer);
        output.copy_from_slice(&buffer[self.selection.clone()]);
        is_valid
    }
}
