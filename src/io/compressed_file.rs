//! A file that may be compressed, and reads of single records from it.
//!
//! A *location* is a BGZF virtual offset, or else an offset into the uncompressed bytes.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use flate2::bufread::MultiGzDecoder;

#[derive(Clone, Copy, PartialEq)]
pub enum Compression {
    None,
    /// One stream, which can only be read from its start.
    Gzip,
    /// Independent blocks of up to 64 KiB.
    Bgzf,
}

/// A reader with its own offset, so that threads and forked processes can share one descriptor.
pub struct FileCursor {
    file: Arc<File>,
    pub offset: u64,
}

impl Read for FileCursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.offset).inspect(|&length| self.offset += length as u64)
    }
}

impl Seek for FileCursor {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Start(offset) = target else { return Err(io::ErrorKind::Unsupported.into()) };
        self.offset = offset;
        Ok(offset)
    }
}

pub type GzipReader = MultiGzDecoder<BufReader<FileCursor>>;

pub struct CompressedFile {
    file: Arc<File>,
    pub size: u64,
    pub compression: Compression,
    /// The location at which the last read of a gzip stream ended, and that stream.
    gzip_state: Mutex<Option<(u64, GzipReader)>>,
}

impl CompressedFile {
    pub fn open(path: &Path, compression: Compression) -> io::Result<Self> {
        let file = Arc::new(File::open(path)?);
        Ok(Self { size: file.metadata()?.len(), file, compression, gzip_state: Mutex::default() })
    }

    pub fn create_cursor(&self, offset: u64) -> FileCursor {
        FileCursor { file: self.file.clone(), offset }
    }

    pub fn create_gzip_reader(&self) -> GzipReader {
        MultiGzDecoder::new(BufReader::with_capacity(1 << 16, self.create_cursor(0)))
    }

    pub fn create_bgzf_reader(&self) -> noodles_bgzf::io::Reader<FileCursor> {
        noodles_bgzf::io::Reader::new(self.create_cursor(0))
    }

    /// Concatenates the records at `spans`, each a location and a length, in ascending order.
    pub fn read_records(&self, spans: &[(u64, usize)]) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; spans.iter().map(|span| span.1).sum()];
        let mut remainder = &mut bytes[..];
        let mut next_buffer = |length| remainder.split_off_mut(..length).expect("sized above");
        match self.compression {
            Compression::None => {
                for run in spans.chunk_by(|a, b| a.0 + a.1 as u64 == b.0) {
                    let length = run.iter().map(|span| span.1).sum();
                    self.file.read_exact_at(next_buffer(length), run[0].0)?;
                }
            }
            Compression::Gzip => {
                let mut state = self.gzip_state.lock().ok().and_then(|mut state| state.take());
                for &(location, length) in spans {
                    let reusable_state = state.filter(|&(offset, _)| offset <= location);
                    let (offset, mut reader) =
                        reusable_state.unwrap_or_else(|| (0, self.create_gzip_reader()));
                    skip_bytes(&mut reader, location - offset)?;
                    reader.read_exact(next_buffer(length))?;
                    state = Some((location + length as u64, reader));
                }
                if let Ok(mut shared_state) = self.gzip_state.lock() {
                    *shared_state = state;
                }
            }
            Compression::Bgzf => {
                let mut reader = self.create_bgzf_reader();
                for &(location, length) in spans {
                    // A seek would inflate the current block again.
                    match u64::from(reader.virtual_position()) {
                        offset if offset >> 16 == location >> 16 && offset <= location => {
                            skip_bytes(&mut reader, location - offset)?;
                        }
                        _ => drop(reader.seek(location.into())?),
                    }
                    reader.read_exact(next_buffer(length))?;
                }
            }
        }
        Ok(bytes)
    }
}

fn skip_bytes(reader: impl Read, length: u64) -> io::Result<u64> {
    io::copy(&mut reader.take(length), &mut io::sink())
}
