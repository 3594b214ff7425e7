//! Parsers and writers of files that are too large to process in Python.

mod batch_stream;
pub mod bcf;
pub mod bgen;
pub mod bim;
mod byte_reader;
pub mod compressed_file;
pub mod dosage_source;
pub mod genotype_text;
mod number_format;
pub mod pvar;
pub mod record_file;
pub mod record_format;
pub mod region_index;
pub mod site_filter;
pub mod site_reader;
pub mod table_writer;
#[cfg(test)]
mod tests;
pub mod variant_reader;
pub mod variant_record;
pub mod variant_table;
pub mod vcf;
mod vcf_sample;

/// Splits `line` at ASCII whitespace, omitting empty fields.
pub fn split_words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}
