//! Dictionary encoding of text columns, read in place.

use foldhash::HashMap;
use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyString};

use crate::arrays::allocate_array;
use crate::error::{BindingError, Result};

/// The number of recent strings that are looked up before the hash map; a power of two.
const CACHE_SIZE: usize = 1 << 10;

/// Each row's index in the distinct strings, or -1 for a missing value; and those strings.
type Factorized<'py> = (Bound<'py, PyArray1<i32>>, Vec<String>);

/// An Arrow string array: its offsets, its UTF-8 data, and its validity bitmap with the index of
/// the first row's bit.
type ArrowChunk<'py> = (
    PyReadonlyArray1<'py, i64>,
    PyReadonlyArray1<'py, u8>,
    Option<PyReadonlyArray1<'py, u8>>,
    usize,
);

/// Distinct strings in order of first appearance.
#[derive(Default)]
struct Dictionary<'a> {
    indices: HashMap<&'a [u8], i32>,
    strings: Vec<&'a [u8]>,
}

impl<'a> Dictionary<'a> {
    #[inline]
    fn insert(&mut self, text: &'a [u8]) -> i32 {
        *self.indices.entry(text).or_insert_with(|| {
            self.strings.push(text);
            self.strings.len() as i32 - 1
        })
    }

    fn into_strings(self) -> Result<Vec<String>> {
        let decode = |text| str::from_utf8(text).map(str::to_owned).map_err(BindingError::value);
        self.strings.into_iter().map(decode).collect()
    }
}

fn find_cache_slot(key: u64) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - CACHE_SIZE.ilog2())) as usize
}

#[pyfunction]
pub fn factorize_arrow<'py>(
    py: Python<'py>,
    chunks: Vec<ArrowChunk<'py>>,
) -> Result<Factorized<'py>> {
    let count_rows = |chunk: &ArrowChunk| chunk.0.as_array().len().saturating_sub(1);
    let indices = allocate_array(py, [chunks.iter().map(count_rows).sum()])?;
    let (mut writable, mut dictionary) = (indices.readwrite(), Dictionary::default());
    let mut out = writable.as_slice_mut()?.iter_mut();
    // A string of up to 31 bytes is a fixed-size key, which compares without a branch on its length.
    let mut cache = vec![([u64::MAX; 4], 0); CACHE_SIZE];
    let masks: [[u64; 4]; 32] = std::array::from_fn(|length| {
        split_words(&std::array::from_fn(|byte| if byte < length { u8::MAX } else { 0 }))
    });
    for (offsets, data, validity, first_bit) in &chunks {
        let (data, validity) = (data.as_slice()?, validity.as_ref().map(|bits| bits.as_slice()));
        let validity = validity.transpose()?.unwrap_or_default();
        let bounds = offsets.as_slice()?.array_windows().zip(*first_bit..);
        for ((&[start, end], bit), index) in bounds.zip(&mut out) {
            if validity.get(bit / 8).is_some_and(|byte| byte >> (bit % 8) & 1 == 0) {
                *index = -1;
                continue;
            }
            let Some(text) = data.get(start as usize..end as usize) else {
                return Err(BindingError::value("an Arrow string offset is out of bounds"));
            };
            *index = match (data[start as usize..].first_chunk(), masks.get(text.len())) {
                (Some(bytes), Some(mask)) => {
                    let words = split_words(bytes);
                    let mut key: [u64; 4] = std::array::from_fn(|word| words[word] & mask[word]);
                    key[3] |= (text.len() as u64) << 56;
                    let hash = key.iter().fold(0_u64, |hash, word| hash.rotate_left(13) ^ word);
                    let entry = &mut cache[find_cache_slot(hash ^ hash >> 32)];
                    if (0..4).fold(0, |bits, word| bits | (entry.0[word] ^ key[word])) != 0 {
                        *entry = (key, dictionary.insert(text));
                    }
                    entry.1
                }
                _ => dictionary.insert(text),
            };
        }
    }
    Ok((indices, dictionary.into_strings()?))
}

#[inline(always)]
fn split_words(bytes: &[u8; 32]) -> [u64; 4] {
    std::array::from_fn(|word| u64::from_le_bytes(bytes.as_chunks().0[word]))
}

/// None unless each value is a `str`, None or NaN.
#[pyfunction]
pub fn factorize_objects<'py>(
    values: PyReadonlyArray1<'py, Py<PyAny>>,
) -> Result<Option<Factorized<'py>>> {
    let (py, values) = (values.py(), values.as_array());
    let indices = allocate_array(py, [values.len()])?;
    let (mut writable, mut dictionary) = (indices.readwrite(), Dictionary::default());
    // Readers share one object between equal strings, so most are known by their address.
    let mut cache = vec![(0, 0); CACHE_SIZE];
    for (value, index) in values.iter().zip(writable.as_slice_mut()?) {
        let address = value.as_ptr().addr();
        let entry = &mut cache[find_cache_slot(address as u64)];
        if entry.0 != address {
            let value = value.bind(py);
            *entry = if let Ok(text) = value.cast_exact::<PyString>() {
                let Ok(text) = text.to_str() else { return Ok(None) };
                (address, dictionary.insert(text.as_bytes()))
            } else if value.is_none() || value.cast::<PyFloat>().is_ok_and(|v| v.value().is_nan()) {
                (address, -1)
            } else {
                return Ok(None);
            };
        }
        *index = entry.1;
    }
    Ok(Some((indices, dictionary.into_strings()?)))
}
