/// ```
/// assert_eq!(engine::steps(6), 8);
/// ```
#[inline(never)]
pub fn steps(mut number: u64) -> u32 {
    assert!(number > 0, "no steps from zero");
    let mut count = 0;
    while number != 1 {
        number = if number % 2 == 0 { number / 2 } else { 3 * number + 1 };
        count += 1;
    }
    count
}

#[inline(never)]
pub fn sum(numbers: &[u32]) -> u32 {
    numbers.iter().fold(0, |sum, &number| sum.wrapping_add(number))
}

#[test]
#[should_panic]
fn zero_has_no_steps() {
    steps(0);
}
