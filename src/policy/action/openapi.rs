//! Drafts an Action from one operation of an OpenAPI 3 description.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{
    fill::{each, names},
    input::{LONGEST_STRING, MOST_ITEMS, is_one_segment, listed},
};
use crate::{
    api::{ActionSpec, ActionTarget, Class, HttpAction, Reversibility},
    policy::Call,
};

const METHODS: [&str; 7] = ["get", "head", "options", "post", "put", "patch", "delete"];
const KEPT: [&str; 12] = [
    "type",
    "description",
    "enum",
    "const",
    "default",
    "pattern",
    "minLength",
    "maxLength",
    "minimum",
    "maximum",
    "minItems",
    "maxItems",
];
const DEEPEST: usize = 6;
const MOST_SCHEMAS: usize = 2000;
const DRAFT_LENGTH: u64 = 1000;
const DRAFT_ITEMS: u64 = 20;
const ONE_SEGMENT: &str = "^[A-Za-z0-9_][A-Za-z0-9_.-]*$";

pub struct Operation<'a> {
    /// Its `operationId`, or else `METHOD PATH`.
    pub id: String,
    pub method: String,
    pub path: &'a str,
    document: &'a Value,
    item: &'a Value,
    fields: &'a Value,
}

struct Draft<'a> {
    document: &'a Value,
    /// How many more schemas may be visited, since references can multiply them.
    budget: usize,
    notes: Vec<String>,
    properties: Map<String, Value>,
    required: Vec<String>,
}

pub fn operations(document: &Value) -> Result<Vec<Operation<'_>>, String> {
    if !super::fill::plain(&document["openapi"]).starts_with("3.") {
        return Err("it has no `openapi: 3.x`; convert a Swagger 2 description first".into());
    }
    let mut all = Vec::new();
    for (path, item) in document["paths"].as_object().into_iter().flatten() {
        let item = resolve(document, item);
        for (method, fields) in METHODS.iter().filter_map(|method| Some((method.to_uppercase(), item.get(method)?))) {
            let id = fields["operationId"].as_str().map_or_else(|| format!("{method} {path}"), String::from);
            all.push(Operation { id, method, path, document, item, fields });
        }
    }
    Ok(all)
}

impl Operation<'_> {
    /// The draft, and what a person should know of it. `server` takes the place of the description's own.
    pub fn draft(&self, server: Option<&str>, credential: Option<&str>) -> Result<(ActionSpec, Vec<String>), String> {
        let base = server.map(String::from).unwrap_or_else(|| self.server());
        let base = Call::from_url("GET", &base).ok().filter(|base| base.protocol.is_http());
        let base = base.ok_or("its server is not a whole URL; give one with --server")?;
        let mut draft = Draft {
            document: self.document,
            budget: MOST_SCHEMAS,
            notes: vec![],
            properties: Map::new(),
            required: vec![],
        };
        let path = format!("{}{}", base.path().trim_end_matches('/'), self.path);
        let mut http = HttpAction { method: self.method.clone(), path, ..HttpAction::default() };
        self.parameters(&mut draft, &mut http)?;
        self.body(&mut draft, &mut http)?;
        let reads = METHODS[..3].contains(&self.method.to_lowercase().as_str());
        let said = ["summary", "description"].iter().find_map(|key| self.fields[key].as_str());
        let spec = ActionSpec {
            tool: snake_case(&self.id),
            description: said.unwrap_or_default().trim().into(),
            output: self.output(&mut draft),
            input: closed(draft.properties, draft.required),
            class: Some(if reads { Class::Read } else { Class::Write }),
            // The strictest, since a description doesn't say what a call does.
            reversibility: (!reads).then_some(Reversibility::Irreversible),
            targets: vec![ActionTarget {
                protocol: base.protocol,
                host: base.host.to_string(),
                port: Some(base.port).filter(|port| Some(*port) != base.protocol.default_port()),
                credential: credential.map(String::from),
                ..ActionTarget::default()
            }],
            http: Some(http),
            ..ActionSpec::default()
        };
        Ok((spec, draft.notes))
    }

    fn server(&self) -> String {
        let server = [self.fields, self.item, self.document].into_iter().find_map(|level| level["servers"].get(0));
        let server = server.unwrap_or(&Value::Null);
        let url = server["url"].as_str().unwrap_or_default();
        let default = |name: &str| server["variables"][name]["default"].as_str().unwrap_or_default();
        names(url).fold(url.into(), |url: String, name| url.replace(&format!("{{{name}}}"), default(name)))
    }

    fn parameters(&self, draft: &mut Draft<'_>, http: &mut HttpAction) -> Result<(), String> {
        let listed = [self.item, self.fields].into_iter().filter_map(|level| level["parameters"].as_array()).flatten();
        let text = |parameter: &Value, key| parameter[key].as_str().unwrap_or_default().to_owned();
        // The operation's own take the place of the path's.
        let listed = listed.map(|it| resolve(self.document, it)).map(|it| ((text(it, "in"), text(it, "name")), it));
        for ((place, name), parameter) in listed.collect::<BTreeMap<_, _>>() {
            let required = place == "path" || parameter["required"] == true;
            let mut schema = draft.bound(&parameter["schema"], 0).filter(|_| place == "path" || place == "query");
            if let Some(schema) = &mut schema {
                parameter.get("description").iter().for_each(|said| schema["description"] = (*said).clone());
                if place == "path" && !is_one_segment(schema) {
                    schema["pattern"] = ONE_SEGMENT.into();
                }
            }
            if schema.is_none() && place == "header" {
                draft.notes.push(format!("no input can set the header {name}; fix it in http.headers if it is needed"));
                continue;
            }
            match draft.add(&name, schema, required)? {
                Some(filled) if place == "path" => http.path = http.path.replace(&format!("{{{name}}}"), &filled),
                filled => http.query.extend(filled.map(|filled| (name, filled.into()))),
            }
        }
        Ok(())
    }

    fn body(&self, draft: &mut Draft<'_>, http: &mut HttpAction) -> Result<(), String> {
        let Some(content) = resolve(self.document, &self.fields["requestBody"])["content"].as_object() else {
            return Ok(());
        };
        let found = ["json", "x-www-form-urlencoded"].map(|end| content.iter().find(|(media, _)| media.ends_with(end)));
        let (media, described) = found[0].or(found[1]).ok_or("its body is neither JSON nor a form")?;
        let schema = draft.bound(&described["schema"], 0).ok_or("its body has no schema that can be bounded")?;
        let Some(properties) = schema["properties"].as_object() else {
            http.body = draft.add("body", Some(schema), true)?.map(Value::from);
            return Ok(());
        };
        let mut fields = BTreeMap::new();
        for (name, property) in properties {
            let required = each(&schema["required"]).iter().any(|it| it == name);
            fields.extend(draft.add(name, Some(property.clone()), required)?.map(|it| (name.clone(), Value::from(it))));
        }
        if found[0].is_none() {
            http.form = Some(fields);
            return Ok(());
        }
        http.headers.extend((media != "application/json").then(|| ("Content-Type".into(), media.clone())));
        http.body = Some(json!(fields));
        Ok(())
    }

    /// The first success's own scalars, or the whole of an answer that is no object.
    fn output(&self, draft: &mut Draft<'_>) -> BTreeMap<String, String> {
        let responses = self.fields["responses"].as_object().into_iter().flatten();
        let successes = responses.filter(|(status, _)| status.starts_with('2'));
        let mut media = successes.filter_map(|(_, it)| resolve(self.document, it)["content"].as_object()).flatten();
        let Some((_, described)) = media.find(|(media, _)| media.ends_with("json")) else { return BTreeMap::new() };
        let schema = draft.merged(&described["schema"], 0);
        let Some(properties) = schema["properties"].as_object() else { return [("body".into(), String::new())].into() };
        let is_scalar = |it: &Value| it["type"] != "object" && it["type"] != "array" && it.get("type").is_some();
        let scalars = properties.iter().filter(|(_, property)| is_scalar(resolve(self.document, property)));
        scalars.map(|(name, _)| (name.clone(), format!("/{}", name.replace('~', "~0").replace('/', "~1")))).collect()
    }
}

impl Draft<'_> {
    /// Gives the placeholder, unless the input is left out.
    fn add(&mut self, name: &str, schema: Option<Value>, required: bool) -> Result<Option<String>, String> {
        let Some(schema) = schema else {
            self.notes.push(format!("{name} is left out, since it can't be an input"));
            return if required { Err(format!("it needs {name}, which can't be an input")) } else { Ok(None) };
        };
        let mut name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        while self.properties.contains_key(&name) {
            name.push('_');
        }
        self.required.extend(required.then(|| name.clone()));
        self.properties.insert(name.clone(), schema);
        Ok(Some(format!("{{{name}}}")))
    }

    /// The schema with its references written out, its objects closed and all else limited.
    fn bound(&mut self, schema: &Value, depth: usize) -> Option<Value> {
        let schema = Some(self.merged(schema, depth)).filter(|it| depth < DEEPEST && it["readOnly"] != true)?;
        let mut kept: Value = KEPT.iter().filter_map(|key| Some((*key, schema.get(key)?.clone()))).collect();
        let may_be = |kind| each(&schema["type"]).iter().any(|it| it == kind);
        let limit = |key: &str, usual, most| schema[key].as_u64().unwrap_or(usual).min(most).into();
        if listed(&schema).is_some() {
            return Some(kept);
        }
        if let Some(properties) = schema["properties"].as_object() {
            let mut bounded = Map::new();
            for (name, property) in properties {
                match self.bound(property, depth + 1) {
                    Some(property) => drop(bounded.insert(name.clone(), property)),
                    None if depth == 0 => self.notes.push(format!("{name} is left out: it is read-only or free-form")),
                    None => {}
                }
            }
            let required = each(&schema["required"]).iter().filter_map(Value::as_str).map(String::from);
            let required = required.filter(|name| bounded.contains_key(name)).collect();
            return Some(closed(bounded, required));
        }
        if let Some(branches) = schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
            let bounded: Vec<_> = branches.iter().filter_map(|branch| self.bound(branch, depth + 1)).collect();
            return (!bounded.is_empty()).then(|| json!({"anyOf": bounded}));
        }
        if may_be("string") {
            kept["maxLength"] = limit("maxLength", DRAFT_LENGTH, LONGEST_STRING);
        }
        if may_be("array") {
            kept["maxItems"] = limit("maxItems", DRAFT_ITEMS, MOST_ITEMS);
            kept["items"] = self.bound(&schema["items"], depth + 1)?;
        }
        (schema.get("type").is_some() && !may_be("object")).then_some(kept)
    }

    /// With its `allOf` folded in.
    fn merged(&mut self, schema: &Value, depth: usize) -> Value {
        let schema = resolve(self.document, schema);
        if self.budget == 0 || depth > DEEPEST || !schema.is_object() {
            return json!({});
        }
        self.budget -= 1;
        let (mut merged, mut required) = (schema.clone(), Vec::new());
        required.extend(schema["required"].as_array().into_iter().flatten().cloned());
        for part in schema["allOf"].as_array().into_iter().flatten() {
            let part = self.merged(part, depth + 1);
            required.extend(part["required"].as_array().into_iter().flatten().cloned());
            json_patch::merge(&mut merged, &part);
        }
        required.sort_by_key(Value::to_string);
        required.dedup();
        merged["required"] = required.into();
        merged
    }
}

/// Follows references within the document. Nothing is fetched.
fn resolve<'a>(document: &'a Value, value: &'a Value) -> &'a Value {
    let step = |value: &&'a Value| document.pointer(value["$ref"].as_str()?.strip_prefix('#')?);
    std::iter::successors(Some(value), step).take(DEEPEST).last().unwrap_or(value)
}

fn closed(properties: Map<String, Value>, required: Vec<String>) -> Value {
    json!({"type": "object", "additionalProperties": false, "required": required, "properties": properties})
}

fn snake_case(id: &str) -> String {
    let pairs = id.chars().zip(std::iter::once(' ').chain(id.chars()));
    let spaced: String = pairs
        .flat_map(|(c, before)| (c.is_uppercase() && before.is_lowercase()).then_some(' ').into_iter().chain([c]))
        .collect();
    let words = spaced.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase()
}
