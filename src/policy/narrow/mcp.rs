//! Narrowing by what a request asks of an MCP server. Every revision sends JSON-RPC in a POST, so the body decides.

use foldhash::HashMap;
use http::Method;
use serde_json::{Value, json};

use super::{
    Content, Inspected, Miss,
    inspected::Media,
    shape::{Shape, loose_names},
};
use crate::{
    api::{McpScope, McpTool, Problems},
    schema::printable,
    skill::glob,
};

const LARGEST_BATCH: usize = 100;
const LONGEST_TOOL_NAME: usize = 128;
const MESSAGE_KEYS: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];
const DECIDING_PARAMETERS: [&str; 6] = ["name", "arguments", "uri", "ref", "notifications", "resourceSubscriptions"];

/// One thing that a request asks for. The handshake, the transport and the list of tools ask for nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ask<'a> {
    Tool { name: &'a str, arguments: &'a Value },
    Resource(&'a str),
    Prompt(&'a str),
    ListResources,
    ListPrompts,
    Unknown(&'a str),
}

#[derive(Debug)]
pub struct Mcp {
    scope: McpScope,
    /// For each of the scope's tools.
    arguments: Vec<Option<Shape>>,
    /// The place of each of the scope's tools, by its name or its glob.
    places: HashMap<String, usize>,
    /// The places of the globs.
    globs: Vec<usize>,
}

/// What a body asks for, or why it is not plainly JSON-RPC.
pub fn asks(body: &Inspected) -> Result<Vec<Ask<'_>>, String> {
    if body.is_empty() {
        return Ok(Vec::new());
    }
    if body.media() != Media::Json {
        return Err("an MCP message must be JSON; set Content-Type: application/json".into());
    }
    let value = body.value()?;
    let messages = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    if messages.len() > LARGEST_BATCH {
        return Err(format!("the batch has more than {LARGEST_BATCH} messages"));
    }
    let mut asks = Vec::new();
    messages.iter().try_for_each(|message| read(message, &mut asks))?;
    Ok(asks)
}

/// What makes two requests the same tool call: the name and the arguments, whatever the id and the metadata.
pub fn tool_call_identity(body: &Inspected) -> Option<Value> {
    match asks(body).ok()?.as_slice() {
        [Ask::Tool { name, arguments }] => Some(json!({"name": name, "arguments": arguments})),
        _ => None,
    }
}

/// Whether a request asks for nothing, so that every rule for its server covers it.
pub fn is_mcp_transport(body: Option<&Inspected>) -> bool {
    body.is_some_and(|body| asks(body).is_ok_and(|asks| asks.is_empty()))
}

pub fn is_tool_name(name: &str) -> bool {
    (1..=LONGEST_TOOL_NAME).contains(&name.len()) && name.bytes().all(|b| b.is_ascii_graphic() && b != b'*')
}

impl Mcp {
    pub(super) fn compile(scope: &McpScope, field: &str, problems: &mut Problems) -> Self {
        let mut places = HashMap::default();
        let arguments = scope.tools.iter().enumerate().map(|(n, tool)| {
            if !is_tool_name(&tool.name.replace('*', "_")) {
                problems.add(format!("{field}.tools[{n}].name"), "is not a tool's name; write one such as get_*");
            }
            if places.insert(tool.name.clone(), n).is_some() {
                problems.add(format!("{field}.tools[{n}].name"), "is listed already; merge the two entries");
            }
            problems.note(format!("{field}.tools[{n}].arguments"), Shape::compile(tool.arguments.as_ref()?))
        });
        let globs = (0..scope.tools.len()).filter(|n| scope.tools[*n].name.contains('*')).collect();
        Self { arguments: arguments.collect(), scope: scope.clone(), places, globs }
    }

    /// The most specific entries for a tool. If there are several, a call must satisfy them all.
    pub fn entries<'a>(&'a self, tool: &'a str) -> impl Iterator<Item = &'a McpTool> {
        self.positions(tool).map(|n| &self.scope.tools[n])
    }

    /// Whether a request that this doesn't cover is only a mistake, or a client finding out what there is.
    pub fn excuses(&self, body: &Inspected) -> bool {
        let excused = |ask: &Ask<'_>| match ask {
            Ask::Tool { name, .. } => self.entries(name).next().is_some(),
            Ask::ListResources | Ask::ListPrompts => true,
            _ => self.lists(ask).is_ok(),
        };
        asks(body).ok().is_none_or(|asks| asks.iter().all(excused))
    }

    pub(super) fn covers(&self, content: Content<'_>) -> Result<(), Miss> {
        let body = content.whole_body()?;
        if content.method != Method::POST && !body.is_empty() {
            return Err("an MCP message must be sent by POST".into());
        }
        Ok(asks(body)?.iter().try_for_each(|ask| self.lists(ask))?)
    }

    pub(super) fn touches(&self, content: Content<'_>) -> Result<bool, Miss> {
        let loosely = |glob: &str, text: &str| glob::matches(&glob.to_lowercase(), &text.to_lowercase());
        Ok(asks(content.whole_body()?)?.iter().any(|ask| match ask {
            Ask::Tool { name, arguments } => self.scope.tools.iter().zip(&self.arguments).any(|(tool, shape)| {
                loosely(&tool.name, name) && shape.as_ref().is_none_or(|shape| shape.touches(arguments))
            }),
            Ask::Resource(uri) => {
                let decoded = percent_encoding::percent_decode_str(uri).decode_utf8_lossy();
                self.scope.resources.iter().any(|glob| loosely(glob, uri) || loosely(glob, &decoded))
            }
            Ask::Prompt(name) => self.scope.prompts.iter().any(|glob| loosely(glob, name)),
            Ask::ListResources | Ask::ListPrompts | Ask::Unknown(_) => false,
        }))
    }

    /// But for the transport, which both cover.
    pub(super) fn is_disjoint(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.scope, &other.scope);
        (ours.resources.is_empty() || theirs.resources.is_empty())
            && (ours.prompts.is_empty() || theirs.prompts.is_empty())
            && ours.tools.iter().all(|a| match a.name.contains('*') {
                true => theirs.tools.iter().all(|b| !glob::overlap(&a.name, &b.name)),
                false => other.entries(&a.name).next().is_none(),
            })
    }

    fn lists(&self, ask: &Ask<'_>) -> Result<(), String> {
        let McpScope { resources, prompts, .. } = &self.scope;
        let any = |globs: &[String], text| globs.iter().any(|glob| glob::matches(glob, text));
        match *ask {
            Ask::Tool { name, .. } if self.entries(name).next().is_none() => {
                Err(format!("the tool {name} is not listed"))
            }
            Ask::Tool { name, arguments } => {
                let mut shapes = self.positions(name).filter_map(|n| self.arguments[n].as_ref());
                let fit = shapes.try_for_each(|shape| shape.covers(arguments));
                fit.map_err(|why| format!("the arguments of {name} don't fit their schema: {why}"))
            }
            Ask::Resource(uri) if !any(resources, uri) => Err("the resource is not listed".into()),
            Ask::Prompt(name) if !any(prompts, name) => {
                Err(format!("the prompt \"{}\" is not listed", printable(name)))
            }
            Ask::ListResources if resources.is_empty() => Err("no resource is listed".into()),
            Ask::ListPrompts if prompts.is_empty() => Err("no prompt is listed".into()),
            Ask::Unknown(method) => Err(format!("\"{}\" is not a method of MCP", printable(method))),
            _ => Ok(()),
        }
    }

    fn positions<'a>(&'a self, tool: &'a str) -> impl Iterator<Item = usize> {
        let exact = self.places.get(tool).copied().filter(|_| !tool.contains('*'));
        let globs = self.globs.iter().copied().take(if exact.is_some() { 0 } else { usize::MAX });
        let rank = move |n: usize| {
            let glob = &self.scope.tools[n].name;
            glob::matches(glob, tool).then(|| glob::specificity(glob))
        };
        let best = globs.clone().filter_map(rank).max();
        exact.into_iter().chain(globs.filter(move |n| best.is_some() && rank(*n) == best))
    }
}

fn read<'a>(message: &'a Value, asks: &mut Vec<Ask<'a>>) -> Result<(), String> {
    static NO_ARGUMENTS: std::sync::LazyLock<Value> = std::sync::LazyLock::new(|| json!({}));
    let fields = message.as_object().filter(|fields| fields.keys().all(|key| MESSAGE_KEYS.contains(&key.as_str())));
    let fields = fields.filter(|_| message["jsonrpc"] == "2.0").ok_or("the body is not JSON-RPC 2.0")?;
    // Without a method it answers the server's own request.
    let Some(method) = fields.get("method") else { return Ok(()) };
    let parameters = &message["params"];
    let respelled = |key: &String| {
        let loose = loose_names(key);
        DECIDING_PARAMETERS.iter().any(|name| name != key && loose.iter().any(|loose| loose.eq_ignore_ascii_case(name)))
    };
    let deciding = [parameters, &parameters["ref"], &parameters["notifications"]];
    if deciding.into_iter().filter_map(Value::as_object).any(|fields| fields.keys().any(respelled)) {
        return Err("a server may take one of the parameters for another; spell them as MCP does".into());
    }
    let text = |value: &'a Value| value.as_str().ok_or("the message lacks the name or the URI that its method needs");
    match text(method)? {
        "tools/call" => {
            let name = Some(text(&parameters["name"])?).filter(|name| is_tool_name(name));
            let arguments = Some(&parameters["arguments"]).filter(|given| !given.is_null()).unwrap_or(&NO_ARGUMENTS);
            asks.push(Ask::Tool { name: name.ok_or("the tool's name has characters that no tool's has")?, arguments });
        }
        "resources/read" | "resources/subscribe" | "resources/unsubscribe" => {
            asks.push(resource(text(&parameters["uri"])?)?);
        }
        "subscriptions/listen" => {
            for uri in parameters["notifications"]["resourceSubscriptions"].as_array().into_iter().flatten() {
                asks.push(resource(text(uri)?)?);
            }
        }
        "prompts/get" => asks.push(Ask::Prompt(text(&parameters["name"])?)),
        "completion/complete" => asks.push(match &parameters["ref"] {
            target if target["type"] == "ref/prompt" => Ask::Prompt(text(&target["name"])?),
            target => resource(text(&target["uri"])?)?,
        }),
        "resources/list" | "resources/templates/list" => asks.push(Ask::ListResources),
        "prompts/list" => asks.push(Ask::ListPrompts),
        "initialize" | "server/discover" | "ping" | "logging/setLevel" | "tools/list" => {}
        // A task belongs to a call that was judged when it was made.
        "tasks/get" | "tasks/result" | "tasks/list" | "tasks/update" | "tasks/cancel" => {}
        other if other.starts_with("notifications/") => {}
        other => asks.push(Ask::Unknown(other)),
    }
    Ok(())
}

/// A dot segment would lead out of a glob's prefix. URL parsers drop tabs and line breaks before they look for one.
fn resource(uri: &str) -> Result<Ask<'_>, &'static str> {
    let decoded = percent_encoding::percent_decode_str(uri).decode_utf8_lossy();
    let climbs = decoded.split(['/', '\\', '?', '#', ';']).any(|segment| matches!(segment.trim(), "." | ".."));
    match climbs || uri.contains(char::is_control) {
        true => Err("the resource's URI has a dot segment or a control character"),
        false => Ok(Ask::Resource(uri)),
    }
}
