mod catalog;
mod compatibility;

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;

/// The smallest schema that has the form of a hand-off, with more properties.
fn hand_off(name: &str, mut properties: Value) -> Value {
    properties["schema"] = json!({"const": name});
    properties["producedBy"] = json!({"type": "string"});
    json!({"type": "object", "additionalProperties": false, "required": ["schema", "producedBy"], "properties": properties})
}

fn catalog(own: impl IntoIterator<Item = Value>) -> Catalog {
    let name = |source: &Value| source["properties"]["schema"]["const"].as_str().unwrap().to_owned();
    Catalog::new(&own.into_iter().map(|source| (name(&source), source.into())).collect())
}

fn refusal(text: &str) -> String {
    read_json(text.as_bytes()).unwrap_err().to_string()
}

fn violations(schema: Value, instance: Value) -> Vec<String> {
    let mut lines: Vec<_> =
        Schema::compile(&schema).unwrap().violations(&instance).iter().map(Violation::to_string).collect();
    lines.sort();
    lines
}

#[test]
fn refuses_a_repeated_key_in_any_spelling_and_at_any_depth() {
    assert_eq!(refusal(r#"{"a":1,"a":1}"#), "repeated key \"a\" at line 1 column 10");
    assert!(refusal(r#"[{"b":{"a":1,"\u0061":2}}]"#).starts_with("repeated key"));
}

#[test]
fn what_is_not_kept_is_still_checked() {
    assert_eq!(read_json_at(br#"{"a/b": [1]}"#, vec!["/a~1b"]).unwrap()["a/b"], json!([1]));
    let part = |text: &str| read_json_at(text.as_bytes(), vec!["/id"]).map_err(|error| error.to_string());
    assert_eq!(part(r#"{"id": 1, "rest": [{"a": 1}]}"#), Ok(json!({"id": 1, "rest": null})));
    assert!(part(r#"{"id": 1, "rest": [{"a": 1, "a": 2}]}"#).unwrap_err().starts_with("repeated key"));
}

#[test]
fn the_raw_value_key_is_an_ordinary_key() {
    let document = json!({"$serde_json::private::RawValue": "{\"a\":1}"});
    assert_eq!(read_json(document.to_string().as_bytes()).unwrap(), document);
}

#[test]
fn refuses_what_is_not_one_json_document() {
    for text in ["", "{} {}", "\u{feff}{}", "{\"a\":1,}", "NaN", "\"\\ud800\"", "1e999"] {
        assert!(read_json(text.as_bytes()).is_err(), "{text}");
    }
}

#[test]
fn reads_up_to_each_limit_and_no_further() {
    let nested = |depth| format!("{}0{}", "[".repeat(depth), "]".repeat(depth));
    let list = |item, count| format!("[{}]", vec![item; count].join(","));
    for text in [nested(MAX_DEPTH), list("0", MAX_VALUES - 1), list("{}", MAX_OBJECTS)] {
        read_json(text.as_bytes()).unwrap();
    }
    assert!(refusal(&nested(MAX_DEPTH + 1)).starts_with("nested more than 64 deep"));
    assert!(refusal(&list("0", MAX_VALUES)).starts_with("more than 250000 values"));
    assert!(refusal(&list("{}", MAX_OBJECTS + 1)).starts_with("more than 50000 objects"));
}

#[test]
fn words_every_violation_for_its_author() {
    let schema = json!({
        "type": "object",
        "additionalProperties": false,
        "required": ["failureScenario"],
        "properties": {
            "schema": {"const": "finding.v1"},
            "evidence": {"items": {"properties": {"kind": {"enum": ["log", "test"]}}}},
            "title": {"maxLength": 120},
            "options": {"minItems": 2},
            "date": {"format": "date"},
            "probability": {"maximum": 1},
            "owner": {"type": "string", "enum": ["a"]},
        },
    });
    let instance = json!({
        "schema": "x", "evidence": [{}, {}, {"kind": "x"}], "title": "x".repeat(121), "options": [1],
        "date": "2026-02-30", "probability": 1.5, "notes": "x", "owner": 7,
    });
    let expected = [
        r#"#/date: is not a valid date"#,
        r#"#/evidence/2/kind: must be one of ["log","test"]"#,
        r#"#/options: needs at least 2 items"#,
        r#"#/owner: must be of type string"#,
        r#"#/probability: above maximum 1"#,
        r#"#/schema: must equal "finding.v1""#,
        r#"#/title: longer than 120 characters"#,
        r#"#: missing required property "failureScenario""#,
        r#"#: unexpected property "notes""#,
    ];
    assert_eq!(violations(schema, instance), expected);
}

#[test]
fn names_the_property_that_an_empty_closed_object_refuses() {
    assert_eq!(violations(json!({"additionalProperties": false}), json!({"a": 1})), [r#"#: unexpected property "a""#]);
}

#[test]
fn violations_are_few_short_and_on_one_line() {
    let strings = json!({"items": {"type": "string"}});
    assert_eq!(violations(strings.clone(), json!(vec![0; 500])).len(), MAX_VIOLATIONS);
    assert_eq!(violations(strings.clone(), json!(vec![0; 100_000])), ["#/0: must be of type string"]);
    assert!(violations(json!({"anyOf": [strings, false]}), json!(vec![0; 100_000]))[0].contains("too large"));
    let lines = violations(json!({"additionalProperties": {"type": "string"}}), json!({"\n\u{1b}".repeat(5000): 0}));
    assert!(lines[0].len() < 1000 && !lines[0].contains(char::is_control));
}

#[test]
fn refuses_a_schema_that_would_not_be_enforced_and_says_where() {
    for (schema, start) in [
        (json!({"properties": {"a": {"maxLenght": 3}}}), "#/properties/a/maxLenght: \"maxLenght\" is not a keyword"),
        (json!({"$defs": {"a": {"anyOf": [{"format": "emial"}]}}}), "#/$defs/a/anyOf/0/format: unknown format"),
        (json!({"$schema": "http://json-schema.org/draft-07/schema#"}), "#/$schema: only"),
        (json!({"properties": {"a": {"pattern": "(?=a)b"}}}), "#/properties/a/pattern: "),
        (json!({"properties": {"a": {"type": "text"}}}), "#/properties/a/type: "),
        (json!({"$ref": "other.schema.json"}), "#"),
        (json!({"$ref": "#/default", "default": {"maxLenght": 3}}), "#/$ref: "),
        (json!("object"), "#: "),
    ] {
        let error = Schema::compile(&schema).unwrap_err();
        assert!(error.starts_with(start), "{error}");
    }
    Schema::compile(&json!({"properties": {"maxLenght": {"const": {"anything": 1}}}})).unwrap();
}

#[test]
fn a_schema_that_refers_to_itself_ends() {
    for source in [json!({"$ref": "#"}), json!({"allOf": [{"$ref": "#"}], "type": "string"})] {
        let schema = Schema::compile(&source).unwrap();
        assert_eq!(schema.violations(&json!(1)).is_empty(), source.get("type").is_none());
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        ".{0,4}".prop_map(|text| format!("secret{text}").into()),
    ];
    leaf.prop_recursive(4, 32, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map("[ab\"é]{0,2}", inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn reads_back_what_was_written(value in any_json()) {
        prop_assert_eq!(read_json(value.to_string().as_bytes()).unwrap(), value);
    }

    #[test]
    fn reading_in_part_keeps_what_the_pointers_lead_to(value in any_json(), pointers in ["(/[ab01]?){0,3}"; 2]) {
        let part = read_json_at(value.to_string().as_bytes(), pointers.iter().map(String::as_str).collect()).unwrap();
        for pointer in &pointers {
            prop_assert_eq!(part.pointer(pointer), value.pointer(pointer));
        }
    }

    #[test]
    fn accepts_no_damaged_document_that_serde_json_reads_differently(
        value in any_json(), at: prop::sample::Index, byte: u8,
    ) {
        let mut bytes = value.to_string().into_bytes();
        *at.get_mut(&mut bytes) = byte;
        if let Ok(read) = read_json(&bytes) {
            prop_assert_eq!(serde_json::from_slice::<Value>(&bytes).unwrap(), read);
        }
    }

    #[test]
    fn violations_agree_with_the_verdict_and_quote_no_value(value in any_json()) {
        let schema = Schema::compile(&json!({
            "maxLength": 7, "format": "date", "pattern": "^x", "uniqueItems": true, "not": {"type": "null"},
            "prefixItems": [{"$ref": "#"}], "unevaluatedItems": false,
            "properties": {"a": {"$ref": "#"}, "b": {"enum": [1]}}, "additionalProperties": false,
        })).unwrap();
        let violations = schema.violations(&value);
        prop_assert_eq!(violations.is_empty(), schema.is_valid(&value));
        prop_assert!(violations.iter().all(|violation| !violation.to_string().contains("secret")));
    }
}
