//! A file of events that is whole JSON at every moment, so that no kind of death can spoil it.
//!
//! `SIGKILL` can cut a write short, but only at the end of a page. So no record crosses one, the brackets that
//! close the JSON are the last bytes of the last page, and spaces fill the rest. Any mix of old and new pages is valid.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;

use offramp_system::arch::MIN_PAGE_SIZE;
use offramp_system::{descriptor, process};

pub(super) const ENDING: &str = "\n]}\n";

/// What each record but the first starts with. JSON's strings hold no line ends.
const SEPARATOR: &str = ",\n";

const PAGE: u64 = MIN_PAGE_SIZE as u64;

pub(super) struct PagedJson {
    /// The end of the records that stay.
    settled: u64,
    /// The end of those that the next write replaces.
    used: u64,
    len: u64,
    /// Writing past this would kill the program.
    most_len: u64,
}

/// Adds `records` to `bytes`, which will be written at `start`.
fn lay_out(bytes: &mut Vec<u8>, start: u64, records: &str) {
    for record in records.split(SEPARATOR).skip(1) {
        let room = (PAGE - (start + bytes.len() as u64) % PAGE) as usize;
        if room < SEPARATOR.len() + record.len() {
            bytes.resize(bytes.len() + room, b' ');
        }
        bytes.extend_from_slice(SEPARATOR.as_bytes());
        bytes.extend_from_slice(record.as_bytes());
    }
}

/// A last page that starts with `text`.
fn last_page(text: &str) -> Vec<u8> {
    let mut page: Vec<u8> = text.into();
    page.resize((text.len() + ENDING.len()).next_multiple_of(MIN_PAGE_SIZE) - ENDING.len(), b' ');
    page.extend_from_slice(ENDING.as_bytes());
    page
}

impl PagedJson {
    /// Starts an empty file with all that comes before its second record.
    pub(super) fn begin(file: &File, header: &str) -> io::Result<Self> {
        let (page, settled) = (last_page(header), header.len() as u64);
        let json = Self {
            settled,
            used: settled,
            len: page.len() as u64,
            most_len: process::file_size_limit(),
        };
        json.allow(json.len)?;
        file.write_all_at(&page, 0).map(|()| json)
    }

    fn allow(&self, len: u64) -> io::Result<()> {
        if len > self.most_len {
            return Err(io::Error::other("it is longer than `ulimit -f` allows"));
        }
        Ok(())
    }

    /// Adds the `lasting` records, and puts the `passing` ones in place of the last write's.
    pub(super) fn write(&mut self, file: &File, lasting: &str, passing: &str) -> io::Result<()> {
        let mut bytes: Vec<u8> = Vec::with_capacity(lasting.len() + passing.len());
        lay_out(&mut bytes, self.settled, lasting);
        let settled: u64 = self.settled + bytes.len() as u64;
        lay_out(&mut bytes, self.settled, passing);
        let used: u64 = self.settled + bytes.len() as u64;

        while used + ENDING.len() as u64 > self.len {
            self.grow(file)?;
        }
        bytes.resize((used.max(self.used) - self.settled) as usize, b' ');
        file.write_all_at(&bytes, self.settled)?;
        (self.settled, self.used) = (settled, used);
        Ok(())
    }

    /// Adds a page, in three steps that each leave whole JSON.
    fn grow(&mut self, file: &File) -> io::Result<()> {
        self.allow(self.len + PAGE)?;
        file.write_all_at(&[b' '; MIN_PAGE_SIZE], self.len)?;

        // The ending hops over the boundary.
        let mut hop: [u8; 8] = [b' '; 8];
        hop[ENDING.len()..].copy_from_slice(ENDING.as_bytes());
        let at: u64 = self.len - ENDING.len() as u64;
        descriptor::store_at_once(file.as_fd(), at, hop)
            .or_else(|_| file.write_all_at(&hop, at))?;

        file.write_all_at(&last_page(""), self.len)?;
        self.len += PAGE;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::Value;

    use super::*;

    /// What a write leaves if it is cut after any page: the new pages so far, and then the old ones.
    #[test]
    fn a_write_that_is_cut_at_any_page_leaves_whole_json() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut json = PagedJson::begin(file.as_file(), "{\"events\":[\n0").unwrap();
        let records =
            |count: usize, len: usize| format!(",\n\"{}\"", "x".repeat(len)).repeat(count);
        let count = |bytes: &[u8]| {
            serde_json::from_slice::<Value>(bytes).unwrap()["events"].as_array().unwrap().len()
        };

        let mut lasting: usize = 1;
        for step in 0..40 {
            let (added, passing) = (step % 7, step * 5 % 11);
            while json.len < json.used + 8 * PAGE {
                json.grow(file.as_file()).unwrap();
            }
            let old: Vec<u8> = fs::read(&file).unwrap();
            json.write(file.as_file(), &records(added, 37 * step), &records(passing, 700)).unwrap();
            let new: Vec<u8> = fs::read(&file).unwrap();

            for cut in (0..old.len()).step_by(MIN_PAGE_SIZE) {
                assert!(count(&[&new[..cut], &old[cut..]].concat()) >= lasting);
            }
            lasting += added;
            assert_eq!(count(&new), lasting + passing);
        }
    }
}
