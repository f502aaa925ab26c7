//! The records of `keyed` and `delta`, the same as those of the peer's `Generator.java`.

/// SplitMix64's output number `index`.
#[inline]
pub(crate) fn mix(index: u64) -> u64 {
    let z = index.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

/// Each key in turn, and then keys at random or, if `distinct`, in an order that repeats none.
#[inline]
pub(crate) fn key(index: u64, keys: u64, distinct: bool) -> u64 {
    if index < keys {
        index
    } else if distinct {
        (index % keys) * 2_654_435_761 % keys
    } else {
        ((mix(index) >> 32) * keys) >> 32
    }
}

/// A key by Zipf's law: the first ten are as likely as the next ninety, and so on.
#[inline]
pub(crate) fn skewed_key(index: u64, keys: u64) -> u64 {
    let share = (mix(index) >> 11) as f64 / (1_u64 << 53) as f64;
    (((keys + 1) as f64).powf(share) as u64).min(keys) - 1
}

#[inline]
pub(crate) fn value(index: u64) -> u64 {
    mix(index) & 0xFFFF
}
