//! Checked conversions from C's pointers. `name` is the parameter that an error names.

use std::ffi::{CStr, CString, c_char};
use std::{ptr, slice};

use crate::status::{Failure, Result};

#[inline]
fn check_pointer<T>(name: &str, pointer: *const T, length: usize) -> Result<()> {
    let cause = if pointer.is_null() {
        "is NULL"
    } else if !pointer.is_aligned() {
        "is misaligned"
    } else if length > isize::MAX as usize / size_of::<T>() {
        "has a length that exceeds the address space"
    } else {
        return Ok(());
    };
    Err(Failure::invalid_argument(format!("{name} {cause}")))
}

#[inline]
pub fn check_length(name: &str, length: usize, row_count: usize, width: usize) -> Result<()> {
    (row_count.checked_mul(width) == Some(length)).ok_or_else(|| {
        Failure::invalid_argument(format!("{name} is {length}, but must be {row_count} x {width}"))
    })
}

pub fn get_item<'a, T>(name: &str, items: &'a [T], index: usize) -> Result<&'a T> {
    items.get(index).ok_or_else(|| {
        Failure::invalid_argument(format!("{name} is {index}, but must be below {}", items.len()))
    })
}

#[inline]
pub unsafe fn borrow<'a, T>(name: &str, pointer: *const T) -> Result<&'a T> {
    check_pointer(name, pointer, 1).map(|()| unsafe { &*pointer })
}

#[inline]
pub unsafe fn borrow_slice<'a, T>(name: &str, pointer: *const T, length: usize) -> Result<&'a [T]> {
    if length == 0 {
        return Ok(&[]);
    }
    check_pointer(name, pointer, length).map(|()| unsafe { slice::from_raw_parts(pointer, length) })
}

/// An output array of numbers. It is zeroed first, because C may pass uninitialised memory.
#[inline]
pub unsafe fn borrow_output<'a, T: Copy + Default>(
    name: &str,
    pointer: *mut T,
    length: usize,
) -> Result<&'a mut [T]> {
    if length == 0 {
        return Ok(&mut []);
    }
    check_pointer(name, pointer, length)?;
    (0..length).for_each(|index| unsafe { pointer.add(index).write(T::default()) });
    Ok(unsafe { slice::from_raw_parts_mut(pointer, length) })
}

pub unsafe fn borrow_str<'a>(name: &str, pointer: *const c_char) -> Result<&'a str> {
    check_pointer(name, pointer, 1)?;
    let text = unsafe { CStr::from_ptr(pointer) }.to_str();
    text.map_err(|_| Failure::invalid_argument(format!("{name} is not valid UTF-8")))
}

pub unsafe fn write_output<T>(name: &str, pointer: *mut T, value: T) -> Result<()> {
    check_pointer(name, pointer, 1).map(|()| unsafe { pointer.write(value) })
}

/// Writes a new handle to `output`, or NULL if `build` fails.
pub unsafe fn create_handle<T>(
    name: &str,
    output: *mut *mut T,
    build: impl FnOnce() -> Result<T>,
) -> Result<()> {
    unsafe { write_output(name, output, ptr::null_mut()) }?;
    unsafe { write_output(name, output, Box::into_raw(Box::new(build()?))) }
}

pub unsafe fn free_handle<T>(handle: *mut T) {
    if !handle.is_null() {
        drop(unsafe { Box::from_raw(handle) });
    }
}

/// A NUL inside `text` becomes U+FFFD, since it would end a C string.
pub fn to_c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}
