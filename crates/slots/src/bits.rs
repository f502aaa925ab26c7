/// One bit for each slot of a shard.
#[derive(Debug, Default)]
pub struct Bits(Box<[u64]>);

impl Bits {
    /// All clear.
    pub fn new(slots: usize) -> Self {
        Self(vec![0; slots.div_ceil(64)].into())
    }

    /// All set.
    pub fn full(slots: usize) -> Self {
        let word = |index: usize| u64::MAX >> 64_usize.saturating_sub(slots - index * 64);
        Self((0..slots.div_ceil(64)).map(word).collect())
    }

    /// Whether a bit is set.
    #[inline]
    pub fn get(&self, slot: usize) -> bool {
        self.0[slot / 64] >> (slot % 64) & 1 == 1
    }

    #[inline]
    pub(crate) fn address(&self, slot: usize) -> *const u64 {
        self.0.as_ptr().wrapping_add(slot / 64)
    }

    /// Sets a bit, and returns whether it was clear.
    #[inline]
    pub fn insert(&mut self, slot: usize) -> bool {
        let (word, bit) = (&mut self.0[slot / 64], 1 << (slot % 64));
        let was_clear = *word & bit == 0;
        *word |= bit;
        was_clear
    }

    /// Sets or clears a bit.
    #[inline]
    pub fn put(&mut self, slot: usize, value: bool) {
        let word = &mut self.0[slot / 64];
        *word = *word & !(1 << (slot % 64)) | u64::from(value) << (slot % 64);
    }

    /// Clears the bits of all slots before this one.
    pub fn clear_below(&mut self, slot: usize) {
        self.0[..slot / 64].fill(0);
        if let Some(word) = self.0.get_mut(slot / 64) {
            *word &= u64::MAX << (slot % 64);
        }
    }

    /// Whether none is set.
    pub fn is_clear(&self) -> bool {
        self.0.iter().all(|&word| word == 0)
    }

    /// Fills `found` with the first set slots from the word of `from` on, and returns how many.
    pub fn gather(&self, from: usize, found: &mut [usize]) -> usize {
        let mut count = 0;
        for (index, mut word) in self.0.iter().copied().enumerate().skip(from / 64) {
            while word != 0 {
                let Some(place) = found.get_mut(count) else { return count };
                *place = index * 64 + word.trailing_zeros() as usize;
                count += 1;
                word &= word - 1;
            }
        }
        count
    }
}
