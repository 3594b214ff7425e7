//! Conversions to and from NumPy arrays.

use ndarray::{Array, Dimension};
use numpy::{Element, PyArray1, PyArrayDyn, PyReadonlyArray1, PyReadonlyArray2, prelude::*};
use pyo3::{prelude::*, types::IntoPyDict, types::PyDict};

pub type ArrayIn<'py, T> = PyReadonlyArray1<'py, T>;
pub type MatrixIn<'py, T> = PyReadonlyArray2<'py, T>;
pub type ArrayOut<'py, T> = Bound<'py, PyArray1<T>>;

/// An owned NumPy array of any element type and shape. The stubs declare which.
pub type NdArray = Py<PyAny>;
pub type ArrayPair = (NdArray, NdArray);
pub type ArrayResult = PyResult<NdArray>;
pub type DictResult = PyResult<Py<PyDict>>;

/// Moves `array` to NumPy without copying, as do the three functions below.
pub fn to_numpy<T: Element>(array: Array<T, impl Dimension>) -> NdArray {
    Python::attach(|py| array.into_pyarray(py).into_any().unbind())
}

pub fn to_array<T: Element>(values: Vec<T>) -> NdArray {
    to_numpy(Array::from(values))
}

pub fn to_ndarray<T: Element>(values: Vec<T>, shape: &[usize]) -> NdArray {
    to_numpy(Array::from_shape_vec(shape, values).expect("the shape matches the length"))
}

pub fn to_matrix<T: Element, const N: usize>(rows: Vec<[T; N]>) -> NdArray {
    to_numpy(ndarray::Array2::from(rows))
}

/// Builds an array with `N` values for each of `rows`. It is 1-D if `N` is 1.
///
/// Allocates through NumPy, whose huge pages make the first write much faster than in a `Vec`.
pub fn to_column<R, T: Element, const N: usize>(rows: &[R], get: impl Fn(&R) -> [T; N]) -> NdArray {
    let shape = if N == 1 { vec![rows.len()] } else { vec![rows.len(), N] };
    Python::attach(|py| {
        let array = PyArrayDyn::zeros(py, shape, false);
        let mut elements = array.readwrite();
        let outputs = elements.as_slice_mut().expect("a new array is contiguous").as_chunks_mut().0;
        outputs.iter_mut().zip(rows).for_each(|(output, row)| *output = get(row));
        array.into_any().unbind()
    })
}

pub fn to_dict<const N: usize>(items: [(&str, Py<PyAny>); N]) -> DictResult {
    Python::attach(|py| Ok(items.into_py_dict(py)?.unbind()))
}
