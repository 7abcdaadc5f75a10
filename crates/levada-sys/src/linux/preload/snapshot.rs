//! A copy of this process's memory, and the way back to it.

use super::system::*;
use core::ffi::c_int;
use core::ops::Range;
use core::slice;

const PAGE_BYTES: usize = 4 << 10;
const LISTING_BYTES: usize = 64 << 10;
/// Only the part in use takes memory. Bash needs a quarter of a MiB.
const COPY_BYTES: usize = 8 << 20;
/// Written to `clear_refs`, it lowers the peak of memory to what is held now.
const RESET_PEAK: &[u8] = b"5";

/// Lies on the stack, which is neither copied nor put back, apart from `strings`.
pub struct Snapshot {
    /// The text of `/proc/self/maps` at the time.
    listing: &'static [u8],
    later_listing: &'static mut [u8],
    copy: &'static mut [u8],
    strings: Range<usize>,
    end_of_heap: usize,
    maps: c_int,
    clear_refs: c_int,
}

impl Snapshot {
    /// # Safety
    /// The process has one thread, and `strings` are addresses of its own.
    pub unsafe fn take(strings: Range<usize>) -> Option<Self> {
        let (listing, rest) =
            set_aside(2 * LISTING_BYTES + COPY_BYTES)?.split_at_mut(LISTING_BYTES);
        let (later_listing, copy) = rest.split_at_mut(LISTING_BYTES);
        // SAFETY: the paths end in a null, and the heap is not changed.
        let (maps, clear_refs, end_of_heap) = unsafe {
            let maps = open(c"/proc/self/maps".as_ptr(), O_RDONLY);
            (maps, open(c"/proc/self/clear_refs".as_ptr(), O_WRONLY), sbrk(0))
        };
        let listing = read_all(maps, listing).filter(|_| clear_refs >= 0)?;
        let mut it = Self { listing, later_listing, copy, strings, end_of_heap, maps, clear_refs };
        // SAFETY: the listing is that of this moment.
        unsafe { it.for_each_page(|page, copy| copy.copy_from_slice(page)) }?;
        Some(it)
    }

    pub fn descriptors(&self) -> [c_int; 2] {
        [self.maps, self.clear_refs]
    }

    /// Fails if a mapping is gone or has changed, after which only leaving is safe.
    ///
    /// # Safety
    /// Nothing else runs in this memory, and nothing refers to what came after the snapshot.
    pub unsafe fn restore(&mut self) -> Option<()> {
        // SAFETY: what is released is unused, and what is written to is mapped as it was.
        unsafe {
            brk(self.end_of_heap);
            if !self.is_mapped_as_before() {
                let mut end_of_last = 0;
                for (addresses, _) in mappings(self.listing) {
                    munmap(end_of_last, addresses.start - end_of_last);
                    end_of_last = addresses.end;
                }
                self.is_mapped_as_before().then_some(())?;
            }
            // After a fork, the first write to a page is a fault, and costs more than comparing it.
            self.for_each_page(|page, copy| {
                if page != copy {
                    page.copy_from_slice(copy);
                }
            })?;
            (write(self.clear_refs, RESET_PEAK.as_ptr(), RESET_PEAK.len()) > 0).then_some(())
        }
    }

    fn is_mapped_as_before(&mut self) -> bool {
        read_all(self.maps, self.later_listing) == Some(self.listing)
    }

    /// Gives each page that can be written to, with the place of its copy.
    unsafe fn for_each_page(&mut self, visit: impl Fn(&mut [u8], &mut [u8])) -> Option<()> {
        let is_stack = |addresses: &Range<usize>| addresses.contains(&self.strings.start);
        let writable = mappings(self.listing)
            .filter(|(at, access)| {
                access.get(1) == Some(&b'w') && access.ends_with(b"p") && !is_stack(at)
            })
            .map(|(addresses, _)| addresses);
        let mut copies = self.copy.chunks_mut(PAGE_BYTES);
        for addresses in writable.chain([self.strings.clone()]) {
            // SAFETY: the caller knows that they are mapped, and nothing else is using them.
            let bytes =
                unsafe { slice::from_raw_parts_mut(addresses.start as *mut u8, addresses.len()) };
            for page in bytes.chunks_mut(PAGE_BYTES) {
                visit(page, copies.next()?.get_mut(..page.len())?);
            }
        }
        Some(())
    }
}

/// As shared memory, it is left out of the snapshot. A fork does not get it.
fn set_aside(length: usize) -> Option<&'static mut [u8]> {
    // SAFETY: the mapping is new and is never removed. The advice fails if there is none.
    unsafe {
        let start = mmap(0, length, PROT_READ_WRITE, MAP_SHARED_ANONYMOUS, -1, 0);
        (madvise(start, length, MADV_DONTFORK) == 0)
            .then(|| slice::from_raw_parts_mut(start.cast(), length))
    }
}

fn read_all(file: c_int, buffer: &mut [u8]) -> Option<&[u8]> {
    let mut filled = 0;
    loop {
        let rest = buffer.get_mut(filled..).filter(|rest| !rest.is_empty())?;
        // SAFETY: the buffer has that length.
        match unsafe { pread(file, rest.as_mut_ptr(), rest.len(), filled as i64) } {
            0 => return buffer.get(..filled),
            length => filled += usize::try_from(length).ok()?,
        }
    }
}

/// The addresses and the access of each line, such as `7f10a000-7f10c000 rw-p ...`.
fn mappings(listing: &[u8]) -> impl Iterator<Item = (Range<usize>, &[u8])> {
    let address = |digits| usize::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    listing.split(|&byte| byte == b'\n').filter_map(move |line| {
        let mut fields = line.split(|&byte| byte == b' ');
        let mut ends = fields.next()?.split(|&byte| byte == b'-');
        Some((address(ends.next()?)?..address(ends.next()?)?, fields.next()?))
    })
}
