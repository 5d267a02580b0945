//! What an input must not be able to change in a request.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::{recorder::Sent, recorder_ssh};
use crate::{policy::narrow::query_pairs, schema::read_json};

static QUOTED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"('[^']*'|\\')+").expect("the pattern is valid"));

impl Sent {
    /// All of a request but its values, read as the most lenient server would. No input may change it.
    pub fn shape(&self) -> Value {
        if self.method == recorder_ssh::METHOD {
            // What a shell would find outside the quoted words, and which of those are options.
            let options: Vec<_> = QUOTED.find_iter(&self.target).map(|word| word.as_str().starts_with("'-")).collect();
            return json!({"syntax": QUOTED.replace_all(&self.target, ""), "options": options});
        }
        let (path, query) = self.target.split_once('?').unwrap_or((&self.target, ""));
        let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
        let segments: Vec<_> = path.split(['/', '\\']).map(|segment| matches!(segment, "" | "." | "..")).collect();
        let keys = |pairs| json!(query_pairs(pairs).map(|(name, _)| name).collect::<Vec<_>>());
        let headers: Vec<_> = self.headers.iter().filter_map(|header| header.split(':').next()).collect();
        let body = read_json(self.body.as_bytes()).map_or_else(|_| keys(&self.body), |it| skeleton(&it));
        json!({
            "method": self.method, "host": self.host, "path": segments, "query": keys(query), "headers": headers,
            "body": body,
        })
    }
}

fn skeleton(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), skeleton(field))).collect(),
        Value::Array(items) => items.iter().map(skeleton).collect(),
        _ => Value::Null,
    }
}
