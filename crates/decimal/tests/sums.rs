//! Sums against scaled integers.

use holdpoint_decimal::Decimal;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn decimal(text: &str) -> Decimal {
    text.parse().unwrap()
}

#[test]
fn sums_neither_round_nor_overflow() {
    let sum = decimal("9223372036854775807") + &decimal("1") + &decimal("1e-40");
    assert_eq!(sum.to_string(), format!("9223372036854775808.{}1", "0".repeat(39)));
    assert_eq!((sum.clone() + &decimal("-1e-40") + &decimal("-1")).to_i64(), Some(i64::MAX));
    assert_eq!(
        serde_json::from_str::<Decimal>(&serde_json::to_string(&sum).unwrap()).unwrap(),
        sum
    );
    assert_eq!((decimal("1e30") + &decimal("-1e30")).to_string(), "0");
    assert_eq!(decimal("1e30").to_string(), format!("1{}", "0".repeat(30)));
    assert_eq!(decimal("-0.0").to_string(), "0");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_sum_equals_that_of_scaled_integers(
        terms in prop::collection::vec((any::<i64>(), 0..63_u32, 0..=16_u32), 0..20),
    ) {
        let (mut sum, mut model) = (Decimal::default(), 0_i128);
        for (units, shift, scale) in terms {
            sum += &decimal(&format!("{}e-{scale}", units >> shift));
            model += i128::from(units >> shift) * 10_i128.pow(16 - scale);
        }
        let digits = format!("{:017}", model.unsigned_abs());
        let (whole, fraction) = digits.split_at(digits.len() - 16);
        let text = format!("{}{whole}.{fraction}", if model < 0 { "-" } else { "" });
        prop_assert_eq!(sum.to_string(), text.trim_end_matches('0').trim_end_matches('.'));
    }
}
