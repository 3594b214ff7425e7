//! Bindings of the readers of VCF, BCF and BGEN, and of the dosages that they stream.

#[pyo3::pymodule(submodule)]
pub mod records {
    use std::collections::HashMap;
    use std::fs::File;
    use std::os::fd::RawFd;
    use std::path::PathBuf;

    use pyo3::IntoPyObjectExt;

    use crate::error::{Error, Result};
    use crate::io::compressed_file::{CompressedFile, Compression};
    use crate::io::dosage_source::{DosageRows, DosageSource};
    use crate::io::record_file::{RecordFile, RowLocation};
    use crate::io::record_format::{Ploidy, RecordFormat};
    use crate::io::site_filter::{Chromosome, SiteFilter};
    use crate::io::site_reader::{self, ReadOptions};
    use crate::io::{bcf::BcfFormat, bgen::BgenFormat, region_index::RegionIndex, vcf::VcfFormat};
    use crate::python::io::io::PyVariantTable;
    use crate::python::prelude::*;
    use crate::require;

    /// The attributes of a format's header in Python.
    #[derive(FromPyObject)]
    enum HeaderIn {
        Bgen(BgenFormat),
        Bcf { n_samples: usize, contigs: HashMap<usize, String>, dictionary: HashMap<String, i32> },
        Vcf { n_samples: usize },
    }

    /// The attributes of the Python `SiteQuery`.
    #[derive(FromPyObject)]
    struct QueryIn {
        ids: Vec<String>,
        positions: Vec<i64>,
        ranges: Option<Vec<(u64, u64)>>,
        /// Returns a chromosome's selected spans, and its ploidy: 1, 2, or 0 if that varies.
        describe_chromosome: Py<PyAny>,
    }

    #[pyclass(name = "RecordFile", module = "snpcore._core.records")]
    pub struct PyRecordFile {
        file: RecordFile,
        n_samples: usize,
        /// The location of each row that the last `read_sites` found.
        locations: Vec<RowLocation>,
    }

    #[pymethods]
    impl PyRecordFile {
        #[new]
        fn new(
            path: PathBuf,
            name: String,
            header: &Bound<PyAny>,
            threshold: Option<f32>,
        ) -> PyResult<Self> {
            let compression = match &header.getattr("compression")?.extract::<String>()?[..] {
                "bgzf" => Compression::Bgzf,
                "gzip" => Compression::Gzip,
                _ => Compression::None,
            };
            let format: Box<dyn RecordFormat> = match header.extract()? {
                HeaderIn::Bgen(format) => Box::new(format),
                HeaderIn::Bcf { n_samples, contigs, dictionary } => {
                    Box::new(BcfFormat::new(n_samples, contigs, &dictionary))
                }
                HeaderIn::Vcf { n_samples } => Box::new(VcfFormat { n_samples }),
            };
            let file = RecordFile {
                name,
                source: CompressedFile::open(&path, compression)?,
                format,
                threshold,
            };
            Ok(Self {
                file,
                n_samples: header.getattr("n_samples")?.extract()?,
                locations: Vec::new(),
            })
        }

        /// Fills `table`, and writes the calls to the file `descriptor` if there is one.
        fn read_sites(
            &mut self,
            runner: Runner,
            header: &Bound<PyAny>,
            query: QueryIn,
            table: &mut PyVariantTable,
            descriptor: Option<RawFd>,
        ) -> DictResult {
            let describe_chromosome = |name: &str| {
                let result =
                    Python::attach(|py| query.describe_chromosome.call1(py, (name,))?.extract(py));
                let (spans, ploidy): (_, usize) =
                    result.map_err(|error: PyErr| Error::Input(error.to_string()))?;
                Ok(Chromosome {
                    spans,
                    ploidy: [Ploidy::Mixed, Ploidy::Haploid, Ploidy::Diploid][ploidy],
                })
            };
            let (unit, first_number): (String, usize) = header.getattr("numbering")?.extract()?;
            let options = ReadOptions {
                filter: SiteFilter::new(&query.ids, query.positions, &describe_chromosome),
                ranges: query
                    .ranges
                    .map(|ranges| ranges.iter().map(|&(start, end)| start..end).collect()),
                header_length: header.getattr("length")?.extract()?,
                numbering: (&unit, first_number),
            };
            // Safe Rust cannot adopt a descriptor, but it can open the descriptor's path.
            let output =
                descriptor.map(|fd| File::options().write(true).open(format!("/dev/fd/{fd}")));
            let output = output.transpose()?;
            let sites =
                runner.run(|job| site_reader::read_sites(job, &self.file, &options, output))?;
            (table.table, self.locations) = (sites.table, sites.locations);
            let (py, counts) = (runner.py(), [sites.n_records, sites.n_multiallelic_sites]);
            to_dict([
                ("qualities", to_array(sites.qualities)),
                ("multiallelic_rows", to_array(sites.multiallelic_rows)),
                ("reference_blocks", to_matrix(sites.reference_blocks)),
                ("n_records", counts[0].into_py_any(py)?),
                ("n_multiallelic_sites", counts[1].into_py_any(py)?),
                ("n_zero_depth", sites.n_zero_depth.into_py_any(py)?),
                ("has_dosages", sites.has_dosages.into_py_any(py)?),
                ("has_unknown_ploidy", sites.has_unknown_ploidy.into_py_any(py)?),
            ])
        }
    }

    #[pyclass(frozen, name = "RegionIndex", module = "snpcore._core.records")]
    struct PyRegionIndex(RegionIndex);

    #[pymethods]
    impl PyRegionIndex {
        #[new]
        fn new(contents: &[u8], file: &PyRecordFile) -> PyResult<Self> {
            Ok(Self(RegionIndex::parse(contents, &file.file.source)?))
        }

        fn list_names(&self) -> Vec<String> {
            self.0.list_names()
        }

        fn find_ranges(&self, regions: Vec<(usize, i64, i64)>) -> PyResult<Vec<(u64, u64)>> {
            Ok(self.0.find_ranges(&regions)?.iter().map(|range| (range.start, range.end)).collect())
        }
    }

    /// The two forms of [`DosageRows`], as tuples.
    #[derive(FromPyObject)]
    pub enum DosagesIn<'py> {
        File(PyRef<'py, PyRecordFile>, ArrayIn<'py, u32>),
        Array(MatrixIn<'py, f32>, ArrayIn<'py, u32>, Option<f32>),
    }

    impl DosagesIn<'_> {
        pub fn borrow_source(&self) -> PyResult<DosageSource<'_>> {
            Ok(match self {
                Self::File(file, rows) => {
                    let locations = get_locations(&file.locations, rows.as_slice()?)?;
                    DosageSource {
                        rows: DosageRows::File(&file.file, locations),
                        n_samples: file.n_samples,
                    }
                }
                Self::Array(values, n_haploid, threshold) => {
                    let rows =
                        DosageRows::Array(values.as_slice()?, n_haploid.as_slice()?, *threshold);
                    DosageSource { rows, n_samples: values.shape()[1] }
                }
            })
        }
    }

    fn get_locations(locations: &[RowLocation], rows: &[u32]) -> Result<Vec<RowLocation>> {
        let is_valid =
            rows.is_sorted() && rows.last().is_none_or(|&row| (row as usize) < locations.len());
        require!(is_valid, "rows: expected ascending indices below {}", locations.len());
        Ok(rows.iter().map(|&row| locations[row as usize]).collect())
    }

    #[pyfunction]
    fn pack_calls(runner: Runner, dosages: DosagesIn) -> PyResult<ArrayPair> {
        let source = dosages.borrow_source()?;
        let (rows, qualities) = runner.run(|job| source.pack_calls(job))?;
        Ok((to_array(rows), to_array(qualities)))
    }

    #[pyfunction]
    fn unpack_dosages(runner: Runner, dosages: DosagesIn) -> ArrayResult {
        let source = dosages.borrow_source()?;
        let values =
            runner.run(|job| source.collect(job, |_, snp, values| snp.append_dosages(values)))?;
        Ok(to_ndarray(values, &[source.n_snps(), 2, source.n_samples]))
    }

    #[pyfunction]
    fn list_allele_pairs(alleles: Vec<String>) -> Vec<[u16; 2]> {
        site_reader::list_allele_pairs(&Vec::from_iter(alleles.iter().map(String::as_bytes)))
    }
}
