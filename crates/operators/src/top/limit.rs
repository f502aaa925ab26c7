use std::cmp::Ordering;

/// How many a ranking keeps. A plain number converts into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Top {
    n: usize,
    with_ties: bool,
}

impl Top {
    /// The best `n`.
    pub fn new(n: usize) -> Self {
        Self { n, with_ties: false }
    }

    /// Also keeps all that have the same score as the last of those, as SQL's `RANK` does.
    #[must_use]
    pub fn with_ties(self) -> Self {
        Self { with_ties: true, ..self }
    }

    pub(crate) fn n(self) -> usize {
        self.n
    }

    /// Where among the `best` one with the score `new` belongs, if anywhere. `goes_after` says whether
    /// it ranks below another with that score.
    #[inline]
    pub(crate) fn place<T, S: Ord>(
        self,
        best: &[T],
        score: impl Fn(&T) -> S,
        new: &S,
        goes_after: impl Fn(&T) -> bool,
    ) -> Option<usize> {
        match best.get(self.n.checked_sub(1)?).map(|last| (score(last).cmp(new), last)) {
            Some((Ordering::Greater, _)) => None,
            Some((Ordering::Equal, last)) if !self.with_ties && goes_after(last) => None,
            _ => Some(best.partition_point(|other| match score(other).cmp(new) {
                Ordering::Equal => goes_after(other),
                order => order.is_gt(),
            })),
        }
    }

    /// Puts `item` in its `place`, and drops those that no longer rank.
    pub(crate) fn insert<T, S: Ord>(
        self,
        best: &mut Vec<T>,
        score: impl Fn(&T) -> S,
        place: usize,
        item: T,
    ) {
        if !self.with_ties {
            best.truncate(self.n - 1);
        }
        best.insert(place, item);
        if best.len() > self.n {
            let least = score(&best[self.n - 1]);
            best.truncate(best.partition_point(|other| score(other) >= least));
        }
    }
}

impl From<usize> for Top {
    fn from(n: usize) -> Self {
        Self::new(n)
    }
}
