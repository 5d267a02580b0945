//! Puts values where `{name}` stands, as data. An error reads `POINTER: problem`.

use std::{borrow::Cow, collections::BTreeMap};

use percent_encoding::utf8_percent_encode;
use serde_json::{Map, Value};

use crate::policy::RESERVED;

/// Text, and the name of the placeholder that follows it. Other braces, such as GraphQL's, are text.
pub(super) fn pieces(template: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    let mut rest = Some(template);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        for (start, _) in text.match_indices('{') {
            let inner = &text[start + 1..];
            let (name, after) = inner.split_at(inner.find(|c| !is_name(c)).unwrap_or(inner.len()));
            if !name.is_empty() && after.starts_with('}') {
                rest = Some(&after[1..]);
                return Some((&text[..start], Some(name)));
            }
        }
        Some((text, None))
    })
}

pub(super) fn names(template: &str) -> impl Iterator<Item = &str> {
    pieces(template).filter_map(|(_, name)| name)
}

/// The name, if the template is one placeholder and nothing else.
pub(super) fn lone(template: &str) -> Option<&str> {
    names(template).next().filter(|name| name.len() + 2 == template.len())
}

/// The value of a dotted name.
pub(super) fn find<'a>(values: &'a Value, name: &str) -> Option<&'a Value> {
    name.split('.').try_fold(values, |value, word| value.get(word))
}

/// A list's items, or else the one value.
pub(super) fn each(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

pub(super) fn path(template: &str, values: &Value) -> Result<String, String> {
    join(template, values, |text| match text {
        "" => Err("is empty"),
        // Encoding is not enough, since many servers decode before they route.
        _ if text.contains(['/', '\\']) => Err("must be one path segment"),
        _ => Ok(utf8_percent_encode(text, RESERVED).into()),
    })
}

/// A query or a form.
pub(super) fn pairs(templates: &BTreeMap<String, Value>, values: &Value) -> Result<String, String> {
    let mut pairs = form_urlencoded::Serializer::new(String::new());
    for (name, template) in templates {
        let Some(value) = json(template, values)? else { continue };
        for item in each(&value).iter().filter(|item| !item.is_null()) {
            pairs.append_pair(name, &plain(item));
        }
    }
    Ok(pairs.finish())
}

/// `None` for a lone placeholder whose input was left out.
pub(super) fn json(template: &Value, values: &Value) -> Result<Option<Value>, String> {
    Ok(match template {
        Value::String(text) => match lone(text) {
            Some(name) => find(values, name).cloned(),
            None => Some(join(text, values, |text| Ok(text.into()))?.into()),
        },
        Value::Array(items) => {
            Some(items.iter().filter_map(|item| json(item, values).transpose()).collect::<Result<_, _>>()?)
        }
        Value::Object(fields) => {
            let mut filled = Map::new();
            for (key, field) in fields {
                filled.extend(json(field, values)?.map(|value| (key.clone(), value)));
            }
            Some(filled.into())
        }
        other => Some(other.clone()),
    })
}

/// Fills each placeholder with a string, a number or a boolean, as `spell` gives it.
pub(super) fn join(
    template: &str,
    values: &Value,
    spell: impl Fn(&str) -> Result<Cow<'_, str>, &'static str>,
) -> Result<String, String> {
    let mut joined = String::new();
    for (text, name) in pieces(template) {
        joined += text;
        let Some(name) = name else { break };
        let fault = |problem| format!("#/{}: {problem}", name.replace('.', "/"));
        let value = find(values, name).filter(|value| is_scalar(value));
        let value = plain(value.ok_or_else(|| fault("must be a string, a number or a boolean"))?);
        joined += &spell(&value).map_err(fault)?;
    }
    Ok(joined)
}

pub(super) fn is_scalar(value: &Value) -> bool {
    value.is_string() || value.is_number() || value.is_boolean()
}

pub(super) fn plain(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::from)
}
