//! A list of plain values that starts on the stack.
//!
//! A launch fills several. `SmallVec` asks where its items are at every step and walks them when it
//! drops, which made up a third of a launch's own time; here the optimiser sees through the pushes.

use std::mem::MaybeUninit;
use std::ops::Deref;

pub(crate) struct List<T: Copy, const N: usize> {
    len: usize,
    /// Holds all the items once there are more than `N`.
    heap: Vec<T>,
    inline: [MaybeUninit<T>; N],
}

impl<T: Copy, const N: usize> List<T, N> {
    #[inline(always)]
    pub fn push(&mut self, item: T) {
        self.extend_from_slice(&[item]);
    }

    #[inline(always)]
    pub fn extend_from_slice(&mut self, items: &[T]) {
        let len = self.len + items.len();
        match self.inline.get_mut(self.len..len) {
            // SAFETY: the room has the length of the items, and is other memory.
            Some(room) => unsafe {
                items.as_ptr().copy_to_nonoverlapping(room.as_mut_ptr().cast(), items.len())
            },
            None => self.spill(items),
        }
        self.len = len;
    }

    #[cold]
    fn spill(&mut self, items: &[T]) {
        if self.len <= N {
            self.heap = self.to_vec();
        }
        self.heap.extend_from_slice(items);
    }

    /// Empties the list, and gives the places for `len` items.
    #[inline(always)]
    pub fn room(&mut self, len: usize) -> &mut [MaybeUninit<T>] {
        self.len = 0;
        self.inline.get_mut(..len).unwrap_or_else(|| {
            self.heap = Vec::with_capacity(len);
            &mut self.heap.spare_capacity_mut()[..len]
        })
    }

    /// Replaces the contents by `len` items.
    #[inline(always)]
    pub fn fill_with(&mut self, len: usize, mut item: impl FnMut(usize) -> T) {
        for (index, place) in self.room(len).iter_mut().enumerate() {
            place.write(item(index));
        }
        if len > N {
            // SAFETY: that many have just been written.
            unsafe { self.heap.set_len(len) };
        }
        self.len = len;
    }

    pub fn insert(&mut self, index: usize, item: T) {
        self.push(item);
        let items = match self.inline.get_mut(..self.len) {
            // SAFETY: as in `deref`.
            Some(items) => unsafe {
                std::slice::from_raw_parts_mut(items.as_mut_ptr().cast(), items.len())
            },
            None => &mut self.heap[..],
        };
        items[index..].rotate_right(1);
    }
}

impl<T: Copy, const N: usize> Default for List<T, N> {
    #[inline(always)]
    fn default() -> Self {
        // SAFETY: an array of uninitialised places needs no initialising. Written as a repeated
        // constant, it is merged with the zeros beside it into one large `memset`.
        Self { len: 0, heap: Vec::new(), inline: unsafe { MaybeUninit::uninit().assume_init() } }
    }
}

impl<T: Copy, const N: usize> Deref for List<T, N> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        let first = if self.len <= N { self.inline.as_ptr().cast() } else { self.heap.as_ptr() };
        // SAFETY: the first `len` items there have been written.
        unsafe { std::slice::from_raw_parts(first, self.len) }
    }
}

impl<T: Copy, const N: usize> Extend<T> for List<T, N> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        items.into_iter().for_each(|item| self.push(item));
    }
}

#[test]
fn a_list_matches_a_vec_on_both_sides_of_its_inline_size() {
    for len in 0..8 {
        let (mut list, mut expected) = (List::<usize, 4>::default(), Vec::from_iter(0..len));
        list.fill_with(9, |_| 99);
        list.fill_with(len, |index| index);
        assert_eq!(*list, expected);
        list.insert(len / 2, 50);
        expected.insert(len / 2, 50);
        for items in [&[][..], &[60, 61], &[], &[70]] {
            list.extend_from_slice(items);
            expected.extend_from_slice(items);
            assert_eq!(*list, expected);
        }
    }
}
