//! The model file: one JSON object, with its version first.

mod checksum;
mod migrate;

use std::borrow::Cow;
use std::fs;
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};

use self::checksum::compute_checksum;
use crate::error::{Error, Result};
use crate::limits::MAX_FILE_BYTES;
use crate::model::{Header, Model, Predictor};
use crate::schema::Schema;

/// The version that is written. Every earlier one is read too.
const VERSION: u64 = 2;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a model file")]
struct File<'a> {
    version: u64,
    header: Cow<'a, Header>,
    schema: Cow<'a, Schema>,
    predictor: Cow<'a, Predictor>,
    /// Absent from a file written by hand.
    #[serde(default, skip_serializing)]
    checksum: Option<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "a model file")]
struct Versioned {
    version: u64,
}

impl Model {
    /// Reads and checks a model file.
    ///
    /// # Errors
    /// If the file cannot be read, or as for [`from_json`](Self::from_json).
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let unreadable = |cause| Error::Io { path: path.as_ref().to_owned(), cause };
        let file = fs::File::open(&path).map_err(unreadable)?;
        let mut bytes =
            Vec::with_capacity(check_file_size(file.metadata().map_err(unreadable)?.len())?);
        // A pipe states no size.
        file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        Self::from_json(bytes)
    }

    /// Reads and checks the text of a model file.
    ///
    /// # Errors
    /// If the text is too large, of an unknown version, damaged, or not a consistent model.
    pub fn from_json(text: impl AsRef<[u8]>) -> Result<Self> {
        let text = text.as_ref();
        check_file_size(text.len() as u64)?;
        // Some editors add a byte order mark, which RFC 8259 lets a reader ignore.
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let Versioned { version } = serde_json::from_slice(text)?;
        if !(1..=VERSION).contains(&version) {
            return Err(Error::Version { found: version, supported: VERSION });
        }
        let File { header, schema, predictor, checksum: stated, .. } =
            serde_json::from_slice(text)?;
        if version == 1 {
            migrate::check_version_1(text)?;
        }
        let model = Self::new(header.into_owned(), schema.into_owned(), predictor.into_owned())?;
        // Last, because the other checks can say what is wrong.
        match stated {
            Some(stated) if stated != compute_checksum(text)? => Err(Error::Checksum),
            _ => Ok(model),
        }
    }

    /// The text of the model's file.
    ///
    /// # Errors
    /// If it would be too large to load again.
    pub fn to_json(&self) -> Result<String> {
        let mut text = serde_json::to_string(&File {
            version: VERSION,
            header: Cow::Borrowed(self.header()),
            schema: Cow::Borrowed(self.schema()),
            predictor: Cow::Borrowed(self.predictor()),
            checksum: None,
        })?;
        let entry =
            format!(r#","{}":"{}""#, checksum::CHECKSUM_KEY, compute_checksum(text.as_bytes())?);
        text.insert_str(text.len() - 1, &entry);
        check_file_size(text.len() as u64)?;
        Ok(text)
    }
}

fn check_file_size(n_bytes: u64) -> Result<usize> {
    usize::try_from(n_bytes).ok().filter(|&n| n <= MAX_FILE_BYTES).ok_or(Error::TooLarge)
}
