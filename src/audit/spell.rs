//! Records as JSON. Each call writes several, and serde would search every field's name for escapes each time.

use serde::Serialize;

use super::{Kind, Record, Text};

/// Declares a struct whose empty fields are left out. Its `spell` appends the same bytes as `serde_json::to_writer`.
macro_rules! spelled {
    ($(#[$outer:meta])* pub struct $name:ident<$life:lifetime> { $($(#[$inner:meta])* pub $field:ident: $kind:ty,)* }) => {
        $(#[$outer])*
        pub struct $name<$life> {
            $($(#[$inner])* #[serde(skip_serializing_if = "Field::is_left_out")] pub $field: $kind,)*
        }

        impl $name<'_> {
            pub(super) fn spell(&self, json: &mut Vec<u8>) -> serde_json::Result<()> {
                let start = json.len();
                $(if !self.$field.is_left_out() {
                    json.extend_from_slice(concat!(",\"", stringify!($field), "\":").as_bytes());
                    self.$field.spell(json)?;
                })*
                match json.get_mut(start) {
                    Some(first_comma) => *first_comma = b'{',
                    None => json.push(b'{'),
                }
                json.push(b'}');
                Ok(())
            }
        }
    };
}
pub(super) use spelled;

pub(super) trait Field: Serialize {
    fn is_left_out(&self) -> bool {
        false
    }

    fn spell(&self, json: &mut Vec<u8>) -> serde_json::Result<()> {
        serde_json::to_writer(json, self)
    }
}

impl Record<'_> {
    /// Appends the same bytes as `serde_json::to_writer`.
    pub fn spell(&self, json: &mut Vec<u8>) -> serde_json::Result<()> {
        json.extend_from_slice(br#"{"envelope":"#);
        self.envelope.spell(json)?;
        json.extend_from_slice(br#","body":"#);
        self.body.spell(json)?;
        json.push(b'}');
        Ok(())
    }
}

impl Field for Kind {}

impl Field for i64 {}

impl<T: Serialize> Field for Option<T> {
    fn is_left_out(&self) -> bool {
        self.is_none()
    }
}

impl<T: Serialize> Field for Vec<T> {
    fn is_left_out(&self) -> bool {
        self.is_empty()
    }
}

impl Field for Text<'_> {
    fn is_left_out(&self) -> bool {
        self.is_empty()
    }

    fn spell(&self, json: &mut Vec<u8>) -> serde_json::Result<()> {
        // With no early exit, this becomes vector instructions.
        if self.bytes().fold(false, |escapes, byte| escapes | (byte < b' ') | (byte == b'"') | (byte == b'\\')) {
            return serde_json::to_writer(json, self);
        }
        json.push(b'"');
        json.extend_from_slice(self.as_bytes());
        json.push(b'"');
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[test]
    fn it_is_what_serde_writes() {
        let texts = (0..=0x100).filter_map(char::from_u32).map(|letter| format!("a{letter}")).chain([String::new()]);
        let full = texts.map(|text| {
            let envelope = json!({
                "kind": "undo", "time": -1, "namespace": "n", "session": "s", "contract": "c", "request_id": "i",
                "rule": "r", "skill": "k", "host": text, "credential": "d", "class": "read", "verdict": "deny",
                "code": "OUT_OF_SCOPE", "status": 403, "ended": 2,
            });
            let body = json!({
                "policy": text, "protocol": "https", "method": "GET", "port": 1, "path": text, "query": [text, "b"],
                "cause": "c", "sent": 0, "received": 2, "duration": 3, "detail": {"a": [text]},
            });
            json!({"envelope": envelope, "body": body})
        });
        for fields in full.chain([json!({"envelope": {}, "body": {}})]) {
            let (record, mut json) = (Record::deserialize(&fields).unwrap(), b"before".to_vec());
            record.spell(&mut json).unwrap();
            assert_eq!(String::from_utf8(json).unwrap(), format!("before{}", serde_json::to_string(&record).unwrap()));
        }
    }
}
