//! Where each field of a file is. Finding out takes a second reading, so it waits until a message needs a line.

use std::{collections::HashMap, fmt, sync::OnceLock};

use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::Spanned;

use super::Text;

pub(super) struct Lines {
    text: Text,
    by_path: OnceLock<HashMap<String, u64>>,
}

impl Lines {
    pub fn new(text: Text) -> Self {
        Self { text, by_path: OnceLock::new() }
    }

    /// Of a path such as `[0].spec.rules[2].host`, which starts with its document's number, or of its nearest holder.
    pub fn of(&self, path: &str) -> u64 {
        let lines = self.by_path.get_or_init(|| self.find());
        let holders = path.rmatch_indices(['.', '[']).map(|(end, _)| &path[..end]);
        [path].into_iter().chain(holders).find_map(|path| lines.get(path).copied()).unwrap_or(1)
    }

    fn find(&self) -> HashMap<String, u64> {
        let mut lines = HashMap::new();
        for (n, document) in self.text.deserialize::<Spanned<Outline>>().into_iter().flatten().enumerate() {
            let path = format!("[{n}]");
            document.value.note_lines(&path, &mut lines);
            lines.insert(path, document.referenced.line());
        }
        lines
    }
}

/// A YAML node's parts and their lines, without its values.
#[derive(Default)]
struct Outline(Vec<Part>);

struct Part {
    /// `.name` or `[2]`.
    step: String,
    line: u64,
    outline: Outline,
}

impl Outline {
    fn note_lines(&self, path: &str, lines: &mut HashMap<String, u64>) {
        for part in &self.0 {
            let path = format!("{path}{}", part.step);
            part.outline.note_lines(&path, lines);
            lines.insert(path, part.line);
        }
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

macro_rules! scalars {
    ($($visit:ident($($value:ty)?)),*) => {
        $(fn $visit<E: de::Error>(self $(, _: $value)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("YAML")
    }

    scalars!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            self.0.push(Part {
                step: format!("[{}]", self.0.len()),
                line: item.referenced.line(),
                outline: item.value,
            });
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some((key, outline)) = fields.next_entry::<Spanned<String>, Self>()? {
            self.0.push(Part { step: format!(".{}", key.value), line: key.defined.line(), outline });
        }
        Ok(self)
    }
}
