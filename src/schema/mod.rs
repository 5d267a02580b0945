//! JSON Schema 2020-12 with nothing silently ignored, the strict reader for an agent's JSON, and hand-off schemas.

mod builtin;
mod catalog;
mod compatibility;
mod documents;
mod form;
mod json;
mod keywords;
mod publication;
#[cfg(test)]
mod tests;
mod violation;

use std::{collections::HashSet, fmt};

pub use builtin::GENERATION;
pub use catalog::{Catalog, LARGEST_ARTIFACT, Rejection, Sources, declared_schema, parse_artifact, too_large};
pub use documents::{Documents, is_unresolved};
use documents::{Lender, UNRESOLVED};
pub use form::{FILE_SUFFIX, check_name};
pub use json::{JsonError, Limits, MAX_DEPTH, MAX_OBJECTS, MAX_VALUES, read_json, read_json_at, read_json_within};
use jsonschema::{
    Draft, PatternOptions, ReferencingError, ValidationError, Validator, error::ValidationErrorKind as Kind,
};
pub use keywords::{Subschema, subschemas};
pub use publication::{MOST_SCHEMAS, Publication};
use serde_json::Value;
pub use violation::Violation;

pub use crate::api::printable;

use crate::api::{Code, Refusal};

/// The most violations reported for one instance.
pub const MAX_VIOLATIONS: usize = 100;

/// A compiled schema.
pub struct Schema {
    validator: Validator,
    /// Whether it has `anyOf` or `oneOf`, one error of which holds every error of every branch.
    has_branches: bool,
    /// The keys of the other documents that it needs.
    referenced: Vec<String>,
}

impl Schema {
    /// Fetches nothing, asserts formats and runs patterns in linear time. The error reads `POINTER: problem`.
    pub fn compile(source: &Value) -> Result<Self, String> {
        Self::compile_among(source, &Documents::default())
    }

    /// As [`Self::compile`], and `$ref` may lead to any of `known`.
    pub fn compile_among(source: &Value, known: &Documents) -> Result<Self, String> {
        let lender = Lender::new(known);
        let options = jsonschema::options()
            .with_retriever(lender.clone())
            .should_validate_formats(true)
            .should_ignore_unknown_formats(false)
            .with_pattern_options(PatternOptions::regex());
        let mut has_branches = false;
        let mut inspect = |document| {
            subschemas(document).iter().try_for_each(|one| {
                has_branches |= one.keywords.contains_key("anyOf") || one.keywords.contains_key("oneOf");
                one.check(|format| options.is_known_format(Draft::Draft202012, format), known)
            })
        };
        inspect(source)?;
        let built = options.build(source);
        let lent = lender.lent();
        for (key, document) in &lent {
            inspect(document).map_err(|problem| format!("{key}{problem}"))?;
        }
        let validator = built.map_err(|error| {
            let hint = match error.kind() {
                Kind::Format { format } if format == "regex" => "; look-around and back-references are not supported",
                Kind::Referencing(ReferencingError::Unretrievable { uri, .. }) => {
                    return format!("#: the reference {uri:?} {UNRESOLVED}");
                }
                Kind::AnyOf { .. } if error.instance_path().as_str().ends_with("/type") => {
                    "; use object, array, string, number, integer, boolean or null"
                }
                _ => "",
            };
            format!("#{}: {error}{hint}", error.instance_path())
        })?;
        Ok(Self { validator, has_branches, referenced: lent.into_keys().collect() })
    }

    pub fn is_valid(&self, instance: &Value) -> bool {
        self.validator.is_valid(instance)
    }

    /// Refuses an agent's input with all of its violations, each as `POINTER: problem`.
    pub fn admit(&self, input: &Value) -> Result<(), Refusal> {
        let errors: Vec<_> = self.violations(input).iter().map(Violation::to_string).collect();
        if errors.is_empty() {
            return Ok(());
        }
        Err(Refusal::new(Code::InvalidArgument, format!("the input is not valid: {}", errors.join("; ")))
            .with("errors", errors))
    }

    /// Whether the instance would stay invalid for a reader that converts types and skips unknown properties.
    pub fn is_plainly_invalid(&self, instance: &Value) -> bool {
        self.errors(instance).iter().any(survives_lenient_reading)
    }

    /// Empty exactly when the instance is valid. A very large instance gets only its first error.
    pub fn violations(&self, instance: &Value) -> Vec<Violation> {
        if self.is_valid(instance) {
            return Vec::new();
        }
        let errors = self.errors(instance);
        if errors.is_empty() {
            let problem = "does not match the schema, and is too large to say where".into();
            return vec![Violation { pointer: "#".into(), problem }];
        }
        let is_mistyped = |error: &ValidationError<'_>| matches!(error.kind(), Kind::Type { .. });
        let mistyped: HashSet<_> =
            errors.iter().filter(|error| is_mistyped(error)).map(|error| error.instance_path().as_str()).collect();
        let mut seen = HashSet::new();
        errors
            .iter()
            .filter(|error| is_mistyped(error) || !mistyped.contains(error.instance_path().as_str()))
            .flat_map(violation::describe)
            .filter(|violation| seen.insert(violation.to_string()))
            .take(MAX_VIOLATIONS)
            .collect()
    }

    /// As many errors as fit in bounded memory, since the validator builds them all before it gives the first.
    fn errors<'a>(&'a self, instance: &'a Value) -> Vec<ValidationError<'a>> {
        const ROOM_FOR_ERRORS: usize = 4 << 20;
        if room_after_errors(instance, 0, ROOM_FOR_ERRORS).is_some() {
            self.validator.iter_errors(instance).collect()
        } else if self.has_branches {
            Vec::new()
        } else {
            self.validator.validate(instance).err().into_iter().collect()
        }
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schema").finish_non_exhaustive()
    }
}

/// The bytes left of `room` if every value had an error, each with its own copy of its pointer.
fn room_after_errors(value: &Value, pointer_len: usize, room: usize) -> Option<usize> {
    const ERROR_BYTES: usize = 256;
    let room = room.checked_sub(ERROR_BYTES + pointer_len)?;
    match value {
        Value::Array(items) => items.iter().try_fold(room, |room, item| room_after_errors(item, pointer_len + 8, room)),
        Value::Object(object) => {
            object.iter().try_fold(room, |room, (key, item)| room_after_errors(item, pointer_len + key.len(), room))
        }
        _ => Some(room),
    }
}

fn survives_lenient_reading(error: &ValidationError<'_>) -> bool {
    let differs = |expected: &Value| match (expected, error.instance().as_ref()) {
        (Value::String(expected), Value::String(found)) => !expected.eq_ignore_ascii_case(found.trim()),
        (Value::Bool(_), Value::Bool(_)) | (Value::Number(_), Value::Number(_)) => true,
        _ => false,
    };
    match error.kind() {
        Kind::Type { .. } | Kind::AdditionalProperties { .. } | Kind::UnevaluatedProperties { .. } => false,
        Kind::OneOfMultipleValid { .. } => false,
        Kind::Constant { expected_value } => differs(expected_value),
        Kind::Enum { options } => options.as_array().is_some_and(|options| options.iter().all(differs)),
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            context.iter().all(|branch| branch.iter().any(survives_lenient_reading))
        }
        _ => true,
    }
}
