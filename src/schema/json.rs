//! The strict JSON reader.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value, map::Entry};

use super::printable;

/// How deep arrays and objects may nest.
pub const MAX_DEPTH: usize = 64;
/// How many values a document may hold. Two bytes of text become 32 in memory.
pub const MAX_VALUES: usize = 250_000;
/// How many of the values may be objects, which take some 600 bytes each.
pub const MAX_OBJECTS: usize = 50_000;

const USUAL: Limits = Limits { depth: MAX_DEPTH, values: MAX_VALUES, objects: MAX_OBJECTS };

/// Why a document was refused, and where. It may name a key, but quotes no value.
#[derive(Debug, thiserror::Error)]
pub struct JsonError(serde_json::Error);

impl fmt::Display for JsonError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at_start = self.0.is_syntax() && (self.0.line(), self.0.column()) == (1, 1);
        let hint = "; nothing may come before the JSON, not even a code fence, a comment or a byte-order mark";
        write!(f, "{}{}", self.0, if at_start { hint } else { "" })
    }
}

/// Reads JSON that an agent wrote, refusing what another reader could take differently.
///
/// `Value`'s own reader keeps the last of two equal keys, and parses again any string under its private raw-value key.
pub fn read_json(bytes: &[u8]) -> Result<Value, JsonError> {
    read_json_within(bytes, USUAL)
}

/// [`read_json`] for when only what is at these JSON pointers is of use. The rest is checked as ever, but not kept.
pub fn read_json_at(bytes: &[u8], pointers: Vec<&str>) -> Result<Value, JsonError> {
    read(bytes, USUAL, pointers)
}

/// The most that a document may hold.
#[derive(Clone, Copy)]
pub struct Limits {
    pub depth: usize,
    pub values: usize,
    pub objects: usize,
}

/// [`read_json`] with other limits.
pub fn read_json_within(bytes: &[u8], limits: Limits) -> Result<Value, JsonError> {
    read(bytes, limits, vec![""])
}

fn read(bytes: &[u8], limits: Limits, pointers: Vec<&str>) -> Result<Value, JsonError> {
    let mut input = serde_json::Deserializer::from_slice(bytes);
    let count = &mut Count { values: 0, objects: 0, limits };
    let value = Reader { depth: 0, count, wanted: Wanted::at(pointers) }.deserialize(&mut input).map_err(JsonError)?;
    input.end().map_err(JsonError)?;
    Ok(value)
}

struct Count {
    values: usize,
    objects: usize,
    limits: Limits,
}

struct Reader<'a> {
    depth: usize,
    count: &'a mut Count,
    wanted: Wanted<'a>,
}

enum Wanted<'a> {
    Whole,
    /// By pointers from this value on.
    Parts(Vec<&'a str>),
    Nothing,
}

impl Reader<'_> {
    /// `is_named` says whether a pointer's next step is to this child.
    fn child(&mut self, is_named: impl Fn(&str) -> bool) -> Reader<'_> {
        let wanted = match &self.wanted {
            Wanted::Whole => Wanted::Whole,
            Wanted::Nothing => Wanted::Nothing,
            Wanted::Parts(pointers) => {
                let steps = pointers.iter().filter_map(|pointer| pointer.strip_prefix('/'));
                let steps = steps.map(|steps| steps.split_at(steps.find('/').unwrap_or(steps.len())));
                Wanted::at(steps.filter(|(next, _)| is_named(next)).map(|(_, rest)| rest).collect())
            }
        };
        Reader { depth: self.depth + 1, count: self.count, wanted }
    }
}

impl<'a> Wanted<'a> {
    fn at(pointers: Vec<&'a str>) -> Self {
        match &pointers[..] {
            [] => Self::Nothing,
            listed if listed.contains(&"") => Self::Whole,
            _ => Self::Parts(pointers),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        let Limits { depth, values, .. } = self.count.limits;
        self.count.values += 1;
        if self.count.values > values {
            return Err(Error::custom(format_args!("more than {values} values")));
        }
        if self.depth > depth {
            return Err(Error::custom(format_args!("nested more than {depth} deep")));
        }
        let is_kept = !matches!(self.wanted, Wanted::Nothing);
        input.deserialize_any(self).map(|value| if is_kept { value } else { Value::Null })
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut input: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = input.next_element_seed(self.child(|step| step.parse() == Ok(items.len())))? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut input: A) -> Result<Value, A::Error> {
        self.count.objects += 1;
        if self.count.objects > self.count.limits.objects {
            return Err(Error::custom(format_args!("more than {} objects", self.count.limits.objects)));
        }
        let mut object = Map::new();
        while let Some(key) = input.next_key::<String>()? {
            let entry = match object.entry(key) {
                Entry::Vacant(entry) => entry,
                Entry::Occupied(entry) => {
                    return Err(Error::custom(format_args!("repeated key \"{}\"", printable(entry.key()))));
                }
            };
            // A step with an escape may be to any key.
            let value = input.next_value_seed(self.child(|step| step == entry.key() || step.contains('~')))?;
            entry.insert(value);
        }
        Ok(object.into())
    }
}
