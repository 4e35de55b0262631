pub fn kilometres_per_hour(knots: f64) -> f64 {
    knots * 1.852
}

#[test]
fn a_knot_is_a_nautical_mile_an_hour() {
    assert_eq!(kilometres_per_hour(1.0), 1.852);
}
