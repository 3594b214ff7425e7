//! The names that every binding uses.

pub use numpy::{PyArray1, prelude::*};
pub use pyo3::{prelude::*, types::PyDict};

pub use super::arrays::*;
pub use super::runner::{PackedIn, Runner, StrataIn};
