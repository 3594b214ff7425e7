//! Bindings of the variant table, the table writer and the genotype parsers.

#[pyo3::pymodule(submodule)]
pub mod io {
    use std::path::PathBuf;

    use fearless_simd::{Level, dispatch};
    use pyo3::pybacked::PyBackedStr;
    use pyo3::types::PyList;

    use crate::error::Result;
    use crate::genotype::{calling, packing};
    use crate::io::genotype_text::{BiallelicRow, CellKind, CellParser};
    use crate::io::table_writer::{self, TableColumn};
    use crate::io::variant_reader::{open_file, read_variants};
    use crate::io::variant_table::{Variant, VariantTable};
    use crate::io::{bim, pvar, pvar::PvarParser, split_words, variant_record};
    use crate::python::prelude::*;
    use crate::{require, simd::dispatch::select_level};

    #[pyclass(subclass, name = "VariantTable", module = "snpcore._core.io")]
    pub struct PyVariantTable {
        /// Identifies the source of the variants in errors.
        #[pyo3(get)]
        name: String,
        pub table: VariantTable,
    }

    #[pymethods]
    impl PyVariantTable {
        #[new]
        fn new(name: String) -> Self {
            Self { name, table: VariantTable::default() }
        }

        fn load_file(&mut self, runner: Runner, path: PathBuf, is_pvar: bool) -> PyResult<()> {
            let read_table = if is_pvar { read_variants::<PvarParser> } else { bim::read_bim };
            self.table = runner.run(|job| read_table(job, &self.name, open_file(&path)?))?;
            Ok(())
        }

        fn load_bim(&mut self, runner: Runner, text: &[u8]) -> PyResult<()> {
            self.table = runner.run(|job| bim::read_bim(job, &self.name, text))?;
            Ok(())
        }

        fn append(&mut self, chrom: &str, pos: i64, id: &str, a1: &str, a2: &str) -> Result<()> {
            // A reader of the written .bim would drop a byte-order mark.
            let chrom = chrom.trim_start_matches('\u{feff}');
            let (fields, row) = ([chrom, id, a1, a2], self.table.n_rows());
            let [chrom, id, a1, a2] = fields.map(|field| field.as_bytes().trim_ascii());
            let variant = Variant { chrom, id, centimorgans: b"0", pos, a1, a2, quality: None };
            require!(
                bim::is_writable(&variant, row),
                "{}, SNP {}: expected a chromosome, ID and two alleles that are valid in a .bim \
                 (not empty, with no tab or line break), found {fields:?}",
                self.name,
                row + 1
            );
            self.table.push(&variant);
            Ok(())
        }

        fn extend(&mut self, other: &Self, rows: ArrayIn<u32>) -> PyResult<()> {
            let rows = other.borrow_rows(&rows)?;
            rows.iter().for_each(|&row| self.table.push(&other.table.get(row)));
            Ok(())
        }

        fn __len__(&self) -> usize {
            self.table.n_rows()
        }

        #[getter]
        fn run_starts<'py>(&self, py: Python<'py>) -> ArrayOut<'py, u32> {
            self.table.run_starts.to_pyarray(py)
        }

        fn get_positions(&self, rows: ArrayIn<u32>) -> ArrayResult {
            let rows = self.borrow_rows(&rows)?.iter();
            Ok(to_array(rows.map(|&row| self.table.positions[row as usize]).collect()))
        }

        /// The imputation quality of the first rows, or NaN. Later rows have none.
        #[getter]
        fn qualities<'py>(&self, py: Python<'py>) -> ArrayOut<'py, f32> {
            self.table.qualities.to_pyarray(py)
        }

        /// Counts the alleles of every row: a2, and the comma-separated alleles of a1.
        fn count_alleles<'py>(&self, py: Python<'py>) -> ArrayOut<'py, u32> {
            let count_row =
                |row| 1 + self.table.get(row).a1.split(|&byte| byte == b',').count() as u32;
            PyArray1::from_iter(py, (0..self.table.n_rows() as u32).map(count_row))
        }

        /// Returns lists of the chromosome, ID, a1 and a2 of `rows`.
        fn get_text_columns<'py>(
            &self,
            rows: ArrayIn<'py, u32>,
        ) -> PyResult<[Bound<'py, PyList>; 4]> {
            let lists = std::array::from_fn(|_| PyList::empty(rows.py()));
            for snp in self.borrow_rows(&rows)?.iter().map(|&row| self.table.get(row)) {
                for (list, text) in lists.iter().zip([snp.chrom, snp.id, snp.a1, snp.a2]) {
                    list.append(String::from_utf8_lossy(text))?;
                }
            }
            Ok(lists)
        }

        fn format_bim(&self, runner: Runner, rows: ArrayIn<u32>) -> PyResult<Vec<u8>> {
            let rows = self.borrow_rows(&rows)?;
            runner.run(|_| Ok(bim::format_bim(&self.table, rows)))
        }

        fn format_pvar(&self, rows: ArrayIn<u32>) -> PyResult<Vec<u8>> {
            Ok(pvar::format_pvar(&self.table, self.borrow_rows(&rows)?))
        }

        fn find_rows<'py>(
            &self,
            runner: Runner,
            rows: ArrayIn<'py, u32>,
            ids: Vec<String>,
            positions: Vec<i64>,
        ) -> PyResult<ArrayOut<'py, u32>> {
            let (py, rows) = (rows.py(), self.borrow_rows(&rows)?);
            Ok(runner.run(|_| Ok(self.table.find_rows(rows, &ids, &positions)))?.into_pyarray(py))
        }
    }

    impl PyVariantTable {
        fn borrow_rows<'a>(&self, rows: &'a ArrayIn<u32>) -> PyResult<&'a [u32]> {
            self.table.check_rows(rows.as_slice()?)?;
            Ok(rows.as_slice()?)
        }
    }

    #[pyfunction]
    fn parse_position(text: &[u8]) -> Option<i64> {
        variant_record::parse_position(text)
    }

    #[derive(FromPyObject)]
    enum PyColumn<'py> {
        Integer(ArrayIn<'py, i64>),
        Count(ArrayIn<'py, u32>),
        Float(ArrayIn<'py, f64>),
        Categorical(ArrayIn<'py, u8>, Vec<String>),
        Snps(PyRef<'py, PyVariantTable>, ArrayIn<'py, u32>),
        Text(Vec<String>),
    }

    #[pyfunction]
    fn write_table(
        runner: Runner,
        path: PathBuf,
        header: Vec<String>,
        columns: Vec<PyColumn>,
        separator: u8,
        rounded: bool,
    ) -> PyResult<()> {
        let columns = columns.iter().map(|values| {
            Ok(match values {
                PyColumn::Integer(values) => TableColumn::Integer(values.as_slice()?),
                PyColumn::Count(values) => TableColumn::Count(values.as_slice()?),
                PyColumn::Float(values) if rounded => TableColumn::Rounded(values.as_slice()?),
                PyColumn::Float(values) => TableColumn::Exact(values.as_slice()?),
                PyColumn::Categorical(codes, labels) => {
                    TableColumn::Categorical(codes.as_slice()?, labels)
                }
                PyColumn::Snps(snps, rows) => {
                    TableColumn::Snps(&snps.table, snps.borrow_rows(rows)?)
                }
                PyColumn::Text(values) => TableColumn::Text(values),
            })
        });
        let columns = columns.collect::<PyResult<Vec<_>>>()?;
        let mut file = std::fs::File::create(path)?;
        runner.run(|job| table_writer::write_table(job, &mut file, &header, &columns, separator))
    }

    /// Packs rows on the calling thread: one SNP per invocation is too little work for a pool.
    #[pyclass(frozen, module = "snpcore._core.io")]
    struct GenotypePacker(Level);

    #[pymethods]
    impl GenotypePacker {
        #[new]
        fn new() -> PyResult<Self> {
            Ok(Self(select_level()?.1))
        }

        fn pack_calls(&self, calls: MatrixIn<i8>) -> PyResult<Vec<u8>> {
            let (py, n_samples, calls) = (calls.py(), calls.shape()[1], calls.as_slice()?);
            Ok(py.detach(|| packing::pack_calls(self.0, calls, n_samples)))
        }

        fn pack_dosages(&self, dosages: MatrixIn<f32>, threshold: f32) -> PyResult<Vec<u8>> {
            let (n_samples, dosages) = (dosages.shape()[1], dosages.as_slice()?);
            let mut calls = vec![0; dosages.len()];
            dispatch!(self.0, _ => for (call, &dosage) in calls.iter_mut().zip(dosages) {
                *call = calling::call_dosage(dosage, threshold);
            });
            Ok(packing::pack_calls(self.0, &calls, n_samples))
        }
    }

    #[pyclass(name = "CellParser", module = "snpcore._core.io")]
    struct PyCellParser(CellParser);

    #[pymethods]
    impl PyCellParser {
        #[new]
        fn new(columns: Vec<Option<String>>, threshold: Option<f32>) -> Self {
            Self(CellParser::new(columns, threshold))
        }

        #[getter]
        fn has_letters(&self) -> bool {
            self.0.kind() == CellKind::Letters
        }

        #[getter]
        fn has_dosages(&self) -> bool {
            self.0.has_dosages
        }

        #[getter]
        fn has_minus_one(&self) -> bool {
            self.0.has_minus_one
        }

        fn read_list(&mut self, row: &Bound<PyList>) -> PyResult<Vec<u8>> {
            let to_text = |cell: Bound<PyAny>| PyBackedStr::try_from(cell.str()?);
            let cells = row.iter().map(to_text).collect::<PyResult<Vec<_>>>()?;
            Ok(self.0.parse_cells(cells.iter())?)
        }

        fn read_words(&mut self, line: &str) -> PyResult<Vec<u8>> {
            Ok(self.0.parse_cells(split_words(line.as_bytes()))?)
        }

        fn read_alleles(&mut self, line: &str, is_concatenated: bool) -> PyResult<Vec<u8>> {
            let words = split_words(line.as_bytes());
            Ok(match is_concatenated {
                true => self.0.parse_alleles(words.flat_map(|word| word.chunks(1))),
                false => self.0.parse_alleles(words),
            }?)
        }

        fn pack_letters(&self, snp: usize, calls: ArrayIn<u8>) -> PyResult<Vec<BiallelicRow>> {
            Ok(self.0.pack_letters(snp, calls.as_slice()?))
        }
    }
}
