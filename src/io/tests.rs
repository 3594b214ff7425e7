//! Tests of the record formats together: they agree with the genotypes that were encoded, and no
//! mutation of a file makes them panic.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use proptest::prelude::*;

use super::compressed_file::{CompressedFile, Compression};
use super::dosage_source::{DosageRows, DosageSource};
use super::record_file::RecordFile;
use super::record_format::RecordFormat;
use super::site_filter::{Chromosome, SiteFilter};
use super::site_reader::{ReadOptions, read_sites};
use super::{bcf::BcfFormat, bgen::BgenFormat, vcf::VcfFormat};
use crate::genotype::{encoding::MISSING, packing::pack_calls};
use crate::testing::{RandomStudy, create_jobs, draw_n_samples, make_config};
use crate::{error::Result, job::Job};

const N_FORMATS: usize = 8;

/// Returns a format, and its records of `states`, which are indexed by `[snp][sample]`.
fn encode_records(format: usize, states: &[Vec<usize>]) -> (Box<dyn RecordFormat>, Vec<u8>) {
    let n_samples = states[0].len();
    let encode_all =
        |encode: &dyn Fn(&[usize]) -> Vec<u8>| states.iter().flat_map(|x| encode(x)).collect();
    match format {
        0..3 => (Box::new(VcfFormat { n_samples }), encode_all(&|x| encode_vcf(x, format))),
        3..5 => {
            let dictionary = HashMap::from([("GT".into(), 1), ("DS".into(), 2)]);
            let bcf = BcfFormat::new(n_samples, HashMap::from([(0, "1".into())]), &dictionary);
            (Box::new(bcf), encode_all(&|x| encode_bcf(x, format == 4)))
        }
        _ => {
            let bgen = BgenFormat { n_samples, layout: 2, codec: 0 };
            (Box::new(bgen), encode_all(&|x| encode_bgen(x, [1, 2, 3][format - 5])))
        }
    }
}

fn encode_vcf(states: &[usize], style: usize) -> Vec<u8> {
    let (keys, cells) = [
        ("GT", ["0/0", "1|0", "1/1", "./1"]),
        ("GT:AD:DP", ["0:3,0:3", "|0|1", "1/1:.:12", "0/0:0,0:0"]),
        ("DS:GP", ["1e-2", ".:.1,0.8,0.1", "1.9:0,0.1,0.9", ".:.,.,."]),
    ][style];
    let calls = Vec::from_iter(states.iter().map(|&state| cells[state])).join("\t");
    format!("1\t5\trs1\tA\tG\t.\t.\tR2=0.5\t{keys}\t{calls}\n").into_bytes()
}

fn encode_bcf(states: &[usize], has_dosages: bool) -> Vec<u8> {
    let counts = [0, 4, 1, 0, 2 << 16, states.len() as u32 | 1 << 24].map(u32::to_le_bytes);
    let shared = [counts.as_flattened(), b"\x37rs1\x17A\x17G\0"].concat();
    let mut samples = if has_dosages { vec![0x11, 2, 0x15] } else { vec![0x11, 1, 0x21] };
    for &state in states {
        match has_dosages {
            true => samples.extend([0.1, 1.2, 2.0, f32::NAN][state].to_le_bytes()),
            false => samples.extend([[2, 0x81], [2, 5], [4, 4], [0, 4]][state]),
        }
    }
    let lengths = [shared.len() as u32, samples.len() as u32].map(u32::to_le_bytes);
    [lengths.as_flattened(), &shared, &samples].concat()
}

/// Encodes each probability in `width` bytes.
fn encode_bgen(states: &[usize], width: usize) -> Vec<u8> {
    let mut payload = [&(states.len() as u32).to_le_bytes()[..], &[2, 0, 2, 2]].concat();
    payload.extend(states.iter().map(|&state| if state == MISSING { 0x82 } else { 2 }));
    payload.extend([0, 8 * width as u8]);
    let bytes = states.iter().flat_map(|&state| [[10, 20], [20, 200], [255, 0], [0, 0]][state]);
    payload.extend(bytes.flat_map(|byte| vec![byte; width]));
    let site = b"\0\0\x03\0rs1\x01\x001\x05\0\0\0\x02\0\x01\0\0\0A\x01\0\0\0G";
    [site, &(payload.len() as u32).to_le_bytes()[..], &payload].concat()
}

fn compress_records(bytes: &[u8], compression: Compression, block_size: usize) -> Vec<u8> {
    match compression {
        Compression::None => bytes.to_vec(),
        Compression::Gzip => {
            let mut writer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            writer.write_all(bytes).and_then(|()| writer.finish()).unwrap()
        }
        Compression::Bgzf => {
            let mut writer = noodles_bgzf::io::Writer::new(Vec::new());
            for block in bytes.chunks(block_size) {
                writer.write_all(block).and_then(|()| writer.flush()).unwrap();
            }
            writer.finish().unwrap()
        }
    }
}

/// Returns the packed calls of the first pass, and those of every other row by random access.
fn read_calls(
    job: &Job,
    (format, bytes): (Box<dyn RecordFormat>, Vec<u8>),
    compression: Compression,
    n_samples: usize,
) -> Result<[Vec<u8>; 2]> {
    static N_FILES: AtomicUsize = AtomicUsize::new(0);
    let name =
        format!("snpcore-{}-{}", std::process::id(), N_FILES.fetch_add(1, Ordering::Relaxed));
    let path = std::env::temp_dir().join(name);
    fs::write(&path, bytes)?;
    let source = CompressedFile::open(&path, compression)?;
    fs::remove_file(&path)?;
    let file = RecordFile { name: "x".into(), source, format, threshold: None };
    let select_all =
        |_: &str| Ok(Chromosome { spans: vec![(i64::MIN, i64::MAX)], ..Default::default() });
    let filter = SiteFilter::new(&[], Vec::new(), &select_all);
    let options = ReadOptions { filter, ranges: None, header_length: 0, numbering: ("record", 1) };
    let sites = read_sites(job, &file, &options, Some(File::create(&path)?));
    let packed_rows = fs::read(&path)?;
    fs::remove_file(&path)?;
    let rows = DosageRows::File(&file, sites?.locations.into_iter().step_by(2).collect());
    Ok([packed_rows, DosageSource { rows, n_samples }.pack_calls(job)?.0])
}

const COMPRESSIONS: [Compression; 3] = [Compression::None, Compression::Gzip, Compression::Bgzf];

proptest! {
    #![proptest_config(make_config(72))]
    #[test]
    fn decoded_calls_equal_encoded_calls(
        seed: u64, n in draw_n_samples(), format in 0..N_FORMATS, compression in 0..3usize, block_size in 300..9000usize,
    ) {
        let (states, compression) = (RandomStudy::new(seed, n, 7).states, COMPRESSIONS[compression]);
        let bytes = compress_records(&encode_records(format, &states).1, compression, block_size);
        for job in create_jobs() {
            let expected = [1, 2].map(|step| {
                let calls = states.iter().step_by(step).flatten().map(|&state| [0, 1, 2, -1][state]);
                pack_calls(job.level, &Vec::from_iter(calls), n)
            });
            let records = (encode_records(format, &states[..1]).0, bytes.clone());
            prop_assert_eq!(read_calls(&job, records, compression, n)?, expected);
        }
    }
}

proptest! {
    #![proptest_config(make_config(std::env::var("SNPCORE_FUZZ_CASES").map_or(2000, |x| x.parse().unwrap())))]
    #[test]
    fn mutated_file_is_decoded_or_error_names_record(
        format in 0..N_FORMATS,
        is_bgzf in prop::bool::weighted(0.1),
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..3usize, prop_oneof![
            prop::collection::vec(any::<u8>(), 0..3),
            prop::collection::vec(prop::sample::select(&b"\t\n:,./|0129e-\0\x01\x02\xff\x80\x81\xf1"[..]), 0..4),
        ]), 1..4),
    ) {
        let (format, bytes) = encode_records(format, &RandomStudy::new(1, 5, 3).states);
        let compression = if is_bgzf { Compression::Bgzf } else { Compression::None };
        let mut bytes = compress_records(&bytes, compression, 60);
        for (index, mode, new_bytes) in edits {
            let start = index.index(bytes.len());
            let end = bytes.len().min(start + [0, 1, new_bytes.len()][mode]);
            bytes.splice(start..end, new_bytes);
        }
        if let Err(error) = read_calls(&create_jobs().next().unwrap(), (format, bytes), compression, 5) {
            prop_assert!(error.to_string().starts_with("x, record "), "{error}");
        }
    }
}
