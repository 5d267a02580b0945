//! Results as JUnit XML.

use super::Check;
use crate::api::with_entities;

pub(super) fn report(checks: &[Check]) -> String {
    let suites: String = checks.chunk_by(|a, b| a.suite == b.suite).map(suite).collect();
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {}>\n{suites}</testsuites>\n", counts(checks))
}

fn suite(checks: &[Check]) -> String {
    let suite = escaped(&checks[0].suite);
    let case = |check: &Check| {
        let failure = check.failure.as_ref().map(|why| format!("<failure message=\"{}\"/>", escaped(why)));
        let (name, failure) = (escaped(&check.name), failure.unwrap_or_default());
        format!("    <testcase classname=\"{suite}\" name=\"{name}\">{failure}</testcase>\n")
    };
    let cases: String = checks.iter().map(case).collect();
    format!("  <testsuite name=\"{suite}\" {}>\n{cases}  </testsuite>\n", counts(checks))
}

fn counts(checks: &[Check]) -> String {
    format!("tests=\"{}\" failures=\"{}\"", checks.len(), checks.iter().filter(|it| it.failure.is_some()).count())
}

/// A check's texts have no control characters.
fn escaped(text: &str) -> String {
    with_entities(text).replace('"', "&quot;")
}
