//! A valid input for each target, for `postern test` to start its attempts from.

use regex_syntax::hir::{Class, Hir, HirKind};
use serde_json::{Map, Value, json};

use super::{
    Action,
    fill::{each, find},
    input::{LONGEST_STRING, MOST_ITEMS, branches, listed},
};

const MOST_CANDIDATES: usize = 10_000;

impl Action {
    /// `None` if no guess fits.
    pub fn sample(&self, target: usize) -> Option<Value> {
        let mut candidates = vec![Some(guess(&self.input)).filter(Value::is_object)?];
        let whens = self.spec.targets.iter().flat_map(|target| &target.when);
        let mut choices: Vec<(&str, Vec<Value>)> = Vec::new();
        for (name, wanted) in whens {
            let input = name.split('.').next()?;
            let values = listed(&self.input["properties"][input]).unwrap_or(each(wanted));
            match choices.iter_mut().find(|(known, _)| *known == input) {
                Some((_, known)) => {
                    known.extend(values.iter().filter(|it| !known.contains(it)).cloned().collect::<Vec<_>>())
                }
                None => choices.push((input, values.to_vec())),
            }
        }
        for (name, values) in choices {
            let with = |input: &Value, value: &Value| {
                let mut input = input.clone();
                input[name] = value.clone();
                input
            };
            let varied = candidates.iter().flat_map(|input| values.iter().map(move |value| with(input, value)));
            candidates.extend(varied.take(MOST_CANDIDATES).collect::<Vec<_>>());
        }
        candidates.into_iter().find(|input| self.build(input.clone()).is_ok_and(|built| built.target == target))
    }
}

fn guess(schema: &Value) -> Value {
    let stated = find(schema, "examples").and_then(|all| all.get(0)).or(schema.get("default"));
    if let Some(value) = stated.or_else(|| listed(schema)?.first()) {
        return value.clone();
    }
    let least = |key: &str, most| schema[key].as_u64().unwrap_or(1).clamp(1, most) as usize;
    match each(&schema["type"]).iter().filter_map(Value::as_str).find(|kind| *kind != "null") {
        Some("object") => {
            let properties = schema["properties"].as_object().into_iter().flatten();
            properties.map(|(name, property)| (name.clone(), guess(property))).collect::<Map<_, _>>().into()
        }
        Some("array") => vec![guess(&schema["items"]); least("minItems", MOST_ITEMS)].into(),
        Some("string") => string(schema, least("minLength", LONGEST_STRING)).into(),
        Some("boolean") => true.into(),
        Some(_) => {
            let above = schema["exclusiveMinimum"].as_i64().map(|bound| json!(bound.saturating_add(1)));
            schema.get("minimum").cloned().or(above).or(schema.get("maximum").cloned()).unwrap_or(1.into())
        }
        None => branches(schema).and_then(|(_, all)| all.first()).map(guess).unwrap_or_default(),
    }
}

fn string(schema: &Value, length: usize) -> String {
    match (schema["pattern"].as_str().and_then(|text| regex_syntax::parse(text).ok()), schema["format"].as_str()) {
        (Some(pattern), _) => {
            let tries = (0..=length as u32).map(|repeats| matching(&pattern, repeats));
            tries.into_iter().find(|text| text.len() >= length).unwrap_or_default()
        }
        (_, Some("uuid")) => "123e4567-e89b-42d3-a456-426614174000".into(),
        (_, Some("date")) => "2030-01-01".into(),
        (_, Some("date-time")) => "2030-01-01T00:00:00Z".into(),
        (_, Some("email")) => "a@example.com".into(),
        (_, Some("uri")) => "https://example.com/".into(),
        (_, Some("ipv4")) => "192.0.2.1".into(),
        _ => "a".repeat(length),
    }
}

fn matching(pattern: &Hir, repeats: u32) -> String {
    match pattern.kind() {
        HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0).into(),
        HirKind::Class(Class::Unicode(class)) => {
            let has = |c: &char| class.iter().any(|range| (range.start()..=range.end()).contains(c));
            "a1A".chars().find(has).or(class.iter().next().map(|range| range.start())).into_iter().collect()
        }
        HirKind::Repetition(it) => {
            matching(&it.sub, repeats).repeat(repeats.min(it.max.unwrap_or(u32::MAX)).max(it.min) as usize)
        }
        HirKind::Alternation(choices) => choices.first().map(|first| matching(first, repeats)).unwrap_or_default(),
        other => other.subs().iter().map(|inner| matching(inner, repeats)).collect(),
    }
}
