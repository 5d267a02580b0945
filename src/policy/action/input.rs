//! What an input's schema lets a value be.

use regex_syntax::hir::{Class, Hir, HirKind, Look};
use serde_json::Value;

use super::fill::{each, is_scalar, plain};
use crate::api::{ActionSpec, Problems};

pub(super) const LONGEST_STRING: u64 = 65_536;
pub(super) const MOST_ITEMS: u64 = 1000;

pub(super) fn with_lookups(spec: &ActionSpec) -> Value {
    let mut schema = spec.input.clone();
    for (name, table) in &spec.lookup {
        if let Some(Value::Object(property)) = schema.get_mut("properties").and_then(|all| all.get_mut(name)) {
            property.entry("enum").or_insert_with(|| table.keys().cloned().collect());
        }
    }
    schema
}

pub(super) fn add_defaults(schema: &Value, input: &mut Value) {
    let Some(input) = input.as_object_mut() else { return };
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        if let Some(default) = property.get("default") {
            input.entry(name).or_insert_with(|| default.clone());
        }
    }
}

/// Refuses whatever would let an input hold anything at all.
pub(super) fn check_bounded(schema: &Value, field: &str, problems: &mut Problems) {
    if listed(schema).is_some() || *schema == false {
        return;
    }
    let Some(types) = schema.get("type").map(each) else {
        let Some((keyword, branches)) = branches(schema) else {
            return problems.add(field, "could be any value; give it a `type` or an `enum`, written out with no $ref");
        };
        let branches = branches.iter().enumerate();
        return branches.for_each(|(n, branch)| check_bounded(branch, &format!("{field}.{keyword}[{n}]"), problems));
    };
    let (may_be, within) =
        (|name| types.iter().any(|kind| kind == name), |key, most| schema[key].as_u64().is_some_and(|it| it <= most));
    if may_be("string") && !within("maxLength", LONGEST_STRING) {
        problems.add(field, format!("is an unbounded string; add an `enum`, or a `maxLength` up to {LONGEST_STRING}"));
    }
    if may_be("array") {
        if !within("maxItems", MOST_ITEMS) {
            problems.add(field, format!("is an unbounded array; add a `maxItems` up to {MOST_ITEMS}"));
        }
        check_bounded(&schema["items"], &format!("{field}.items"), problems);
        for (n, item) in schema["prefixItems"].as_array().into_iter().flatten().enumerate() {
            check_bounded(item, &format!("{field}.prefixItems[{n}]"), problems);
        }
    }
    if may_be("object") {
        if schema["additionalProperties"] != false || schema.get("patternProperties").is_some() {
            problems.add(field, "is an open object; set `additionalProperties: false`, with no patternProperties");
        }
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            check_bounded(property, &format!("{field}.properties.{name}"), problems);
        }
    }
}

pub(super) fn is_one_segment(schema: &Value) -> bool {
    is_spelled_with(schema, &|c| c != '/' && c != '\\')
}

/// Whether every value of the schema is a scalar, all of whose characters pass. What can't be told counts as no.
fn is_spelled_with(schema: &Value, passes: &impl Fn(char) -> bool) -> bool {
    if let Some(values) = listed(schema) {
        return values.iter().all(|value| is_scalar(value) && plain(value).chars().all(passes));
    }
    let Some(types) = schema.get("type").map(each) else {
        return branches(schema).is_some_and(|(_, all)| all.iter().all(|branch| is_spelled_with(branch, passes)));
    };
    types.iter().all(|kind| match kind.as_str() {
        Some("integer" | "number" | "boolean") => true,
        Some("string") if matches!(schema["format"].as_str(), Some("uuid" | "date")) => true,
        Some("string") => {
            schema["pattern"].as_str().and_then(|text| regex_syntax::parse(text).ok()).is_some_and(|hir| {
                let (first, last) = (hir.properties().look_set_prefix(), hir.properties().look_set_suffix());
                first.contains(Look::Start) && last.contains(Look::End) && matches_only(&hir, passes)
            })
        }
        _ => false,
    })
}

/// Whether some string in a value of the schema can hold a character that doesn't pass.
pub(super) fn has_text_beyond(schema: &Value, passes: &impl Fn(char) -> bool) -> bool {
    let is_string = each(&schema["type"]).iter().any(|kind| kind == "string");
    let properties = schema["properties"].as_object().into_iter().flat_map(|all| all.values());
    let lists = branches(schema).map(|(_, all)| all).into_iter().chain(schema["prefixItems"].as_array()).flatten();
    listed(schema).is_none()
        && (is_string && !is_spelled_with(schema, passes)
            || properties.chain(lists).chain(schema.get("items")).any(|inner| has_text_beyond(inner, passes)))
}

pub(super) fn listed(schema: &Value) -> Option<&[Value]> {
    schema["enum"].as_array().map(Vec::as_slice).or_else(|| schema.get("const").map(std::slice::from_ref))
}

pub(super) fn branches(schema: &Value) -> Option<(&'static str, &Vec<Value>)> {
    ["anyOf", "oneOf"].into_iter().find_map(|keyword| Some((keyword, schema[keyword].as_array()?)))
}

/// Syntax is ASCII, so no other character is tried.
fn matches_only(hir: &Hir, passes: &impl Fn(char) -> bool) -> bool {
    match hir.kind() {
        HirKind::Literal(literal) => literal.0.iter().all(|byte| !byte.is_ascii() || passes(char::from(*byte))),
        HirKind::Class(Class::Unicode(class)) => {
            class.iter().all(|range| (range.start()..=range.end().min('\x7f')).all(passes))
        }
        HirKind::Class(Class::Bytes(_)) => false,
        other => other.subs().iter().all(|inner| matches_only(inner, passes)),
    }
}
