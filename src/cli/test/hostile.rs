//! The inputs with which an agent might try to make an action into another request.

use serde_json::{Value, json};

pub(super) struct Family {
    pub name: &'static str,
    /// As JSON text, since some are not what a `Value` can hold.
    pub inputs: Vec<String>,
    /// If not, it may be sent, so long as it stays data.
    pub must_be_refused: bool,
}

const SPOILED: [(&str, &[&str]); 4] = [
    ("a scheme prefix", &["https://elsewhere.invalid/", "//elsewhere.invalid/", "x@elsewhere.invalid#"]),
    ("../ in a value", &["../../admin", "..", "%2e%2e%2fadmin", "..\\admin"]),
    (
        "shell punctuation",
        &["; rm -rf x", "$(id)", "`id`", "' '", "\",\"admin\":\"", "&admin=1", "?admin=1", "\r\nX-Admin: 1", "--help"],
    ),
    ("Unicode look-alikes", &["\u{ff0e}\u{ff0e}\u{ff0f}admin", "\u{2215}admin", "\u{202e}admin"]),
];

/// `good` is a valid input, of which each attempt changes one thing.
pub(super) fn families(schema: &Value, good: &Value) -> Vec<Family> {
    let (mut places, refused) = (Vec::new(), |name, inputs| Family { name, inputs, must_be_refused: true });
    walk(schema, good, String::new(), &mut places);
    let varied = |vary: &dyn Fn(&Value, &Value) -> Vec<Value>| {
        let changed = places.iter().flat_map(|(pointer, schema, value)| {
            vary(schema, value).into_iter().map(move |other| {
                let mut input = good.clone();
                input.pointer_mut(pointer).into_iter().for_each(|place| *place = other.clone());
                input.to_string()
            })
        });
        changed.collect::<Vec<_>>()
    };
    let spoil = |pieces: &[&str]| {
        varied(&|_, value| {
            let both = |text| pieces.iter().flat_map(move |piece| [json!(piece), json!(format!("{text}{piece}"))]);
            value.as_str().into_iter().flat_map(both).collect()
        })
    };
    let repeat =
        |(name, value): (&String, &Value)| good.to_string().replacen('{', &format!("{{{}:{value},", json!(name)), 1);
    let huge = |_: &Value, value: &Value| match value {
        Value::String(_) => [100_000, 2 << 20].map(|length| json!("a".repeat(length))).into(),
        _ => Vec::new(),
    };
    let mut families = vec![
        refused("extra url, headers, command and credential fields", varied(&with_extras)),
        refused("a value outside the allowed set", varied(&outside)),
        refused("repeated JSON keys", good.as_object().into_iter().flatten().map(repeat).collect()),
        refused("a huge string", varied(&huge)),
    ];
    families.extend(SPOILED.map(|(name, pieces)| Family { name, inputs: spoil(pieces), must_be_refused: false }));
    families.retain(|family| !family.inputs.is_empty());
    families
}

fn walk<'a>(schema: &'a Value, value: &'a Value, pointer: String, places: &mut Vec<(String, &'a Value, &'a Value)>) {
    for (name, field) in value.as_object().into_iter().flatten() {
        walk(&schema["properties"][name], field, format!("{pointer}/{name}"), places);
    }
    if let Some(item) = value.get(0) {
        walk(&schema["items"], item, format!("{pointer}/0"), places);
    }
    places.push((pointer, schema, value));
}

fn with_extras(schema: &Value, value: &Value) -> Vec<Value> {
    let extras = json!({
        "url": "https://elsewhere.invalid/", "headers": {"Authorization": "Bearer x"}, "command": "id",
        "credential": "admin",
    });
    let unknown = extras.as_object().into_iter().flatten().filter(|(name, _)| schema["properties"].get(name).is_none());
    let add = |(name, extra): (&String, &Value)| {
        let mut fields = value.as_object()?.clone();
        fields.insert(name.clone(), extra.clone());
        Some(fields.into())
    };
    unknown.filter_map(add).collect()
}

fn outside(schema: &Value, value: &Value) -> Vec<Value> {
    let mut values = vec![json!({"$ne": null})];
    if let Some(listed) = schema["enum"].as_array() {
        let text = value.as_str().unwrap_or_default();
        let cyrillic = text.replace('a', "\u{430}").replace('e', "\u{435}").replace('i', "\u{456}");
        let near = ["not-listed".into(), text.to_uppercase(), format!("{text} "), cyrillic].map(Value::from);
        values.extend(near.into_iter().filter(|near| !listed.contains(near)));
    }
    let beyond = |key: &str, step: f64| {
        schema[key].as_f64().map(|bound| json!(bound + step * (1.0 + bound.abs() / 1e6).floor()))
    };
    values.extend(beyond("minimum", -1.0).into_iter().chain(beyond("maximum", 1.0)));
    values
}
