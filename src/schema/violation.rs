//! The wording of validation errors.

use std::fmt;

use jsonschema::{
    ValidationError,
    error::{TypeKind, ValidationErrorKind as Kind},
};

use super::printable;
use crate::api::count;

/// One way in which an instance breaks its schema. It may name the instance's keys, but never quotes its values.
#[derive(Clone, Debug, Eq, PartialEq, serde::Deserialize, serde::Serialize)]
pub struct Violation {
    /// Where, such as `#/evidence/2/kind`.
    pub pointer: String,
    pub problem: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.pointer, self.problem)
    }
}

/// The violations that one of the validator's errors stands for.
pub(super) fn describe<'a>(error: &'a ValidationError<'_>) -> impl Iterator<Item = Violation> + 'a {
    let (unexpected, other) = match error.kind() {
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            (unexpected.as_slice(), None)
        }
        kind => (&[][..], Some(problem(kind))),
    };
    unexpected
        .iter()
        .map(|name| format!("unexpected property \"{}\"", printable(name)))
        .chain(other)
        .map(|problem| Violation { pointer: format!("#{}", printable(error.instance_path().as_str())), problem })
}

fn problem(kind: &Kind) -> String {
    match kind {
        Kind::Required { property } => format!("missing required property {property}"),
        Kind::Type { kind: TypeKind::Single(name) } => format!("must be of type {name}"),
        Kind::Type { kind: TypeKind::Multiple(names) } => {
            format!("must be of type {}", names.iter().map(|name| name.to_string()).collect::<Vec<_>>().join(" or "))
        }
        Kind::Constant { expected_value } => format!("must equal {expected_value}"),
        Kind::Enum { options } => format!("must be one of {options}"),
        Kind::Format { format } => format!("is not a valid {format}"),
        Kind::Pattern { pattern } => format!("must match the pattern {pattern}"),
        Kind::MaxLength { limit } => format!("longer than {}", count(*limit, "character")),
        Kind::MinLength { limit } => format!("shorter than {}", count(*limit, "character")),
        Kind::Maximum { limit } => format!("above maximum {limit}"),
        Kind::Minimum { limit } => format!("below minimum {limit}"),
        Kind::ExclusiveMaximum { limit } => format!("must be below {limit}"),
        Kind::ExclusiveMinimum { limit } => format!("must be above {limit}"),
        Kind::MultipleOf { multiple_of } => format!("must be a multiple of {multiple_of}"),
        Kind::MinItems { limit } => format!("needs at least {}", count(*limit, "item")),
        Kind::MaxItems { limit } => format!("has more than {}", count(*limit, "item")),
        Kind::AdditionalItems { .. } | Kind::UnevaluatedItems { .. } => "has unexpected items".into(),
        Kind::UniqueItems => "has repeated items".into(),
        Kind::Contains => "needs an item that matches \"contains\"".into(),
        Kind::MinContains { limit } => {
            format!("needs at least {} matching \"contains\"", count(*limit, "item"))
        }
        Kind::MaxContains { limit } => {
            format!("has more than {} matching \"contains\"", count(*limit, "item"))
        }
        Kind::MinProperties { limit } => format!("needs at least {}", count(*limit, "property")),
        Kind::MaxProperties { limit } => format!("has more than {}", count(*limit, "property")),
        Kind::PropertyNames { error } => format!("has a property name that is refused: {}", problem(error.kind())),
        Kind::AnyOf { .. } | Kind::OneOfNotValid { .. } => "matches none of the allowed forms".into(),
        Kind::OneOfMultipleValid { .. } => "matches more than one of the allowed forms".into(),
        Kind::Not { schema } => format!("must not match {schema}"),
        Kind::FalseSchema => "is not allowed".into(),
        other => format!("does not satisfy \"{}\"", other.keyword()),
    }
}
