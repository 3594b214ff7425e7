//! Writes delimited tables, formatting the rows in parallel.

use std::{io::Write, ops::Range};

use rayon::prelude::*;

use super::{number_format::NumberText, variant_table::VariantTable};
use crate::{error::Result, job::Job, require};

const ROWS_PER_TASK: usize = 2048;
const TASKS_PER_WRITE: usize = 16;

/// Rows per tile. A tile's numbers are formatted column by column, which branches less.
const ROWS_PER_TILE: usize = 64;

pub enum TableColumn<'a> {
    Integer(&'a [i64]),
    Count(&'a [u32]),
    /// Written with enough digits to round-trip.
    Exact(&'a [f64]),
    /// Written to six significant digits.
    Rounded(&'a [f64]),
    Text(&'a [String]),
    /// Category codes, and the labels that they index.
    Categorical(&'a [u8], &'a [String]),
    /// Five columns for each of the given valid rows: chromosome, position, ID, a1 and a2.
    Snps(&'a VariantTable, &'a [u32]),
}

impl TableColumn<'_> {
    fn len(&self) -> usize {
        match self {
            Self::Integer(values) => values.len(),
            Self::Exact(values) | Self::Rounded(values) => values.len(),
            Self::Text(values) => values.len(),
            Self::Categorical(codes, _) => codes.len(),
            Self::Count(values) | Self::Snps(_, values) => values.len(),
        }
    }

    /// Formats the counts or rounded floats from row `first` on, for [`Self::push`].
    fn format_numbers(&self, first: usize, numbers: &mut [NumberText]) {
        let numbers = numbers.iter_mut();
        match *self {
            Self::Count(values) => {
                numbers.zip(&values[first..]).for_each(|(number, &count)| number.set_count(count))
            }
            Self::Rounded(values) => {
                numbers.zip(&values[first..]).for_each(|(number, &value)| number.set_rounded(value))
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn push(&self, row: usize, number: &NumberText, separator: u8, output: &mut Vec<u8>) {
        match *self {
            Self::Count(_) | Self::Rounded(_) => number.push_to(output),
            Self::Integer(values) => push_integer(values[row], output),
            Self::Exact(values) if values[row].is_nan() => output.extend(b"NA"),
            Self::Exact(values) => {
                write!(output, "{:?}", values[row]).expect("a Vec accepts all bytes")
            }
            Self::Text(values) => push_text(values[row].as_bytes(), separator, output),
            Self::Categorical(codes, labels) => {
                push_text(labels[usize::from(codes[row])].as_bytes(), separator, output)
            }
            Self::Snps(table, rows) => {
                let snp = table.get(rows[row]);
                push_text(snp.chrom, separator, output);
                output.push(separator);
                push_integer(snp.pos, output);
                for text in [snp.id, snp.a1, snp.a2] {
                    output.push(separator);
                    push_text(text, separator, output);
                }
            }
        }
    }
}

/// Writes `header` and `columns` to `file`, delimited by `separator`.
///
/// ```text
/// for each batch of TASKS_PER_WRITE tasks:
///     concurrently: write the previous batch; format each task's rows into its own buffer
/// ```
///
/// Optimizations:
/// 1. Writing overlaps formatting, and at most two batches are in memory.
/// 2. Counts and rounded floats bypass `std::fmt` (see `NumberText`).
pub fn write_table(
    job: &Job,
    file: &mut (impl Write + Send),
    header: &[String],
    columns: &[TableColumn],
    separator: u8,
) -> Result<()> {
    let names: Vec<_> = header.chunks(1).map(TableColumn::Text).collect();
    let mut pending_chunks = vec![format_rows(&names, 0..1, separator)];
    let lengths: Vec<_> = columns.iter().map(TableColumn::len).collect();
    let n_rows = lengths.first().copied().unwrap_or(0);
    require!(
        lengths.iter().all(|&length| length == n_rows),
        "table: expected columns of equal length, found lengths {lengths:?}"
    );
    let starts: Vec<_> = (0..n_rows).step_by(ROWS_PER_TASK).collect();
    // The final, empty batch flushes the last formatted one.
    for batch in starts.chunks(TASKS_PER_WRITE).chain([&[][..]]) {
        let format_task = |&start: &usize| {
            format_rows(columns, start..n_rows.min(start + ROWS_PER_TASK), separator)
        };
        let (write_result, next_chunks) = rayon::join(
            || pending_chunks.iter().try_for_each(|text| file.write_all(text)),
            || batch.par_iter().map(format_task).collect(),
        );
        write_result?;
        pending_chunks = next_chunks;
        job.check_cancelled()?;
    }
    Ok(())
}

fn format_rows(columns: &[TableColumn], rows: Range<usize>, separator: u8) -> Vec<u8> {
    let mut output = Vec::with_capacity(rows.len() * columns.len() * 10);
    let mut numbers = vec![[NumberText::default(); ROWS_PER_TILE]; columns.len()];
    for first in rows.clone().step_by(ROWS_PER_TILE) {
        for (column, numbers) in columns.iter().zip(&mut numbers) {
            column.format_numbers(first, numbers);
        }
        for (offset, row) in (0..ROWS_PER_TILE).zip(first..rows.end) {
            for (column, numbers) in columns.iter().zip(&numbers) {
                column.push(row, &numbers[offset], separator, &mut output);
                output.push(separator);
            }
            output.pop();
            output.push(b'\n');
        }
    }
    output
}

fn push_integer(value: i64, output: &mut Vec<u8>) {
    output.extend(itoa::Buffer::new().format(value).as_bytes());
}

/// Appends `text`, quoted if necessary. Text that a spreadsheet would evaluate as a formula is
/// prefixed with an apostrophe.
fn push_text(text: &[u8], separator: u8, output: &mut Vec<u8>) {
    let is_formula = matches!(text.trim_ascii_start(), [b'=' | b'+' | b'-' | b'@', rest @ ..]
        if !rest.is_empty() && !String::from_utf8_lossy(text).parse().is_ok_and(f64::is_finite));
    let prefix: &[u8] = if is_formula { b"'" } else { b"" };
    if text.iter().any(|&byte| byte == separator || matches!(byte, b'"' | b'\n' | b'\r')) {
        let escaped = text.split(|&byte| byte == b'"').collect::<Vec<_>>().join(&b"\"\""[..]);
        output.extend([b"\"", prefix, &escaped, b"\""].concat());
    } else {
        output.extend(prefix);
        output.extend(text);
    }
}
