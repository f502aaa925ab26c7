//! Knows a row of totals by its arithmetic.
//!
//! Such a row has a label or a gap that no row above it has, and numbers that are the sums of their
//! columns. In a small table that can be chance, as in `a,1`, `b,2`, `c,3`, so a verdict has two
//! strengths. The sums only decide that, and are in no result, so floats are good enough.

use crate::cell::Cell;
use crate::options::Nulls;
use crate::value::{DecimalMark, Marks, is_absent, parse_integer, parse_number};

/// A longer text is no spreadsheet.
pub(super) const MAX_BYTES: u64 = 64 << 20;
/// After so many rows, a column that has had only one sign is taken to keep it.
const TELLING_ROWS: u64 = 100;
/// So many terms of one sign do not add up to the next value by chance.
const TELLING_TERMS: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Possible,
    Sure,
}

/// Compares one row with those above it.
pub(super) struct Sums {
    labels: Vec<Label>,
    /// For each of the row's numbers, a sum under each decimal mark that it can have.
    numbers: Vec<(usize, Vec<Sum>)>,
    rows: u64,
    is_hurried: bool,
}

/// A cell that is no number.
struct Label {
    column: usize,
    text: Vec<u8>,
    is_new: bool,
    /// Whether it is a gap below values, or a word below numbers or dates.
    stands_out: bool,
}

struct Sum {
    mark: DecimalMark,
    expected: f64,
    /// The last place of `expected`, if it may have been rounded.
    unit: f64,
    sum: f64,
    magnitude: f64,
    /// Those that are not zero.
    terms: u64,
}

fn number(value: &[u8], mark: DecimalMark) -> Option<f64> {
    // The last is what those signs become where they are not UTF-8.
    const SIGNS: [char; 5] = ['$', '€', '£', '¥', '\u{fffd}'];
    if let Some(whole) = parse_integer(value) {
        return Some(whole as f64);
    }
    let text = String::from_utf8_lossy(value);
    if let Some(float) =
        text.parse().ok().filter(|it: &f64| it.is_finite() && mark == DecimalMark::Point)
    {
        return Some(float);
    }
    let parse = |text: &str| parse_number(text.trim().as_bytes(), Marks::Known(mark)).ok();
    let number = if text.contains(SIGNS) { parse(&text.replace(SIGNS, "")) } else { parse(&text) };
    number.map(|number| number.to_f64())
}

fn has_digit(value: &[u8]) -> bool {
    value.iter().any(u8::is_ascii_digit)
}

impl Sum {
    fn new(value: &[u8], mark: DecimalMark) -> Option<Self> {
        let point = if mark == DecimalMark::Point { b'.' } else { b',' };
        let fraction = value.iter().skip_while(|&&byte| byte != point).skip(1);
        let places = fraction.take_while(|byte| byte.is_ascii_digit()).count();
        let unit = if places < 2 { 0.0 } else { 0.1_f64.powi(places as i32) };
        Some(Self {
            mark,
            expected: number(value, mark)?,
            unit,
            sum: 0.0,
            magnitude: 0.0,
            terms: 0,
        })
    }

    /// A spreadsheet adds its numbers before it rounds them.
    fn tolerance(&self) -> f64 {
        self.unit * ((self.terms as f64).sqrt() / 2.0).ceil() + self.magnitude * 1e-11
    }

    fn matches(&self) -> bool {
        self.terms > 0 && (self.sum - self.expected).abs() <= self.tolerance()
    }

    fn has_one_sign(&self) -> bool {
        self.sum.abs() == self.magnitude
    }
}

impl Sums {
    /// `None` if a row with these values holds no totals. One that `is_hurried` gives up sooner.
    pub(super) fn new<'a>(
        values: impl Iterator<Item = &'a [u8]>,
        nulls: &Nulls,
        is_hurried: bool,
    ) -> Option<Self> {
        let (mut labels, mut numbers) = (Vec::new(), Vec::new());
        for (column, value) in values.enumerate() {
            let marks = [DecimalMark::Point, DecimalMark::Comma];
            let sums = Vec::from_iter(marks.into_iter().filter_map(|mark| Sum::new(value, mark)));
            if !value.is_empty() && (is_absent(value) || nulls.has(value)) {
                continue;
            }
            match sums.first() {
                None => {
                    let stands_out = !has_digit(value);
                    labels.push(Label { column, text: value.to_vec(), is_new: true, stands_out });
                }
                Some(sum) if sum.expected != 0.0 => numbers.push((column, sums)),
                Some(_) => {}
            }
        }
        let is_candidate = !labels.is_empty() && !numbers.is_empty();
        is_candidate.then_some(Self { labels, numbers, rows: 0, is_hurried })
    }

    /// Takes a row above it.
    pub(super) fn add(&mut self, row: &[u8], cells: &[Cell]) {
        let value = |column: usize| cells.get(column).map_or(&[][..], |cell| cell.of(row));
        for label in &mut self.labels {
            let above = value(label.column);
            label.is_new &= above != label.text;
            label.stands_out &= label.is_new && (label.text.is_empty() || has_digit(above));
        }
        for (column, sums) in &mut self.numbers {
            for sum in sums {
                if let Some(term) = number(value(*column), sum.mark).filter(|term| *term != 0.0) {
                    (sum.sum, sum.magnitude) = (sum.sum + term, sum.magnitude + term.abs());
                    sum.terms += 1;
                }
            }
        }
        self.rows += 1;
    }

    /// Whether more rows are worth reading. For nearly every file, they soon are not.
    pub(super) fn may_match(&self) -> bool {
        let is_open = |sum: &Sum| match sum.has_one_sign() {
            true => sum.magnitude <= sum.expected.abs() + sum.tolerance(),
            false => !self.is_hurried && matches!(&self.labels[..], [one] if !has_digit(&one.text)),
        };
        self.labels.iter().any(|label| label.is_new)
            && (self.rows < TELLING_ROWS || self.stands_out() || self.sums().any(is_open))
    }

    fn stands_out(&self) -> bool {
        self.labels.iter().any(|label| label.stands_out)
    }

    fn sums(&self) -> impl Iterator<Item = &Sum> {
        self.numbers.iter().flat_map(|(_, sums)| sums)
    }

    pub(super) fn verdict(&self) -> Option<Verdict> {
        let matching = || self.sums().filter(|sum| sum.matches());
        let terms = matching().map(|sum| sum.terms).max()?;
        let columns = self.numbers.iter().filter(|(_, sums)| sums.iter().any(Sum::matches)).count();
        let any = |holds: fn(&Label) -> bool| self.labels.iter().any(holds);
        let signs = [
            terms > 1,
            columns * 2 > self.numbers.len(),
            any(|label| label.stands_out && label.text.is_empty()),
            any(|label| label.stands_out && !label.text.is_empty()),
        ];
        let is_telling = matching().any(|sum| sum.has_one_sign() && sum.terms >= TELLING_TERMS);
        match signs.into_iter().filter(|&holds| holds).count() {
            _ if !any(|label| label.is_new) => None,
            _ if is_telling => Some(Verdict::Sure),
            3.. if any(|label| label.is_new && !label.text.is_empty()) => Some(Verdict::Sure),
            2.. => Some(Verdict::Possible),
            _ => None,
        }
    }
}
