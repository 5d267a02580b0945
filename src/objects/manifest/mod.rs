//! Reads the files that kubectl takes, and remembers where each field is.

mod lines;

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::UserMessageFormatter;

use self::lines::Lines;

const LARGEST_FILE: u64 = 16 << 20;
/// Keys and values in one file: room for a few contracts of the largest size, or thousands of usual objects.
const MOST_NODES: usize = 1_000_000;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// One object. It may be a Secret, so it can't be printed.
#[derive(Clone)]
pub struct Document {
    pub value: Value,
    pub file: PathBuf,
    lines: Arc<Lines>,
    /// Its own path among `lines`, such as `[0]` or `[2].items[1]`.
    place: String,
}

/// One file's content. It may hold a Secret, so it can't be printed.
#[derive(Clone, PartialEq)]
pub struct Text {
    file: PathBuf,
    content: Arc<str>,
}

impl Document {
    /// The line of a field such as `spec.rules[2].host`, or of the nearest that holds it if it is missing.
    pub fn line_of(&self, field: &str) -> u64 {
        self.lines.of(&format!("{}.{field}", self.place))
    }

    /// Adds it, or each of its items if it is a list.
    fn add_to(mut self, all: &mut Vec<Self>) -> anyhow::Result<()> {
        if let Some(missing) = ["apiVersion", "kind"].into_iter().find(|field| !self.value[field].is_string()) {
            let (file, line) = (self.file.display(), self.line_of(""));
            bail!("{file}:{line}: {missing} is missing; each document must be one Kubernetes object");
        }
        if self.value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"))
            && let Some(Value::Array(items)) = self.value.get_mut("items").map(Value::take)
        {
            return items.into_iter().enumerate().try_for_each(|(n, value)| {
                let place = format!("{}.items[{n}]", self.place);
                Self { value, file: self.file.clone(), lines: self.lines.clone(), place }.add_to(all)
            });
        }
        all.push(self);
        Ok(())
    }
}

impl Text {
    pub fn read(file: &Path, content: impl Read) -> anyhow::Result<Self> {
        let name = file.display();
        let mut bytes = Vec::new();
        content.take(LARGEST_FILE + 1).read_to_end(&mut bytes).with_context(|| format!("can't read {name}"))?;
        ensure!(bytes.len() as u64 <= LARGEST_FILE, "{name} is larger than {} MiB; split it", LARGEST_FILE >> 20);
        let content = str::from_utf8(&bytes).map_err(|_| anyhow!("{name} is not UTF-8 text; save it as UTF-8"))?;
        Ok(Self { file: file.into(), content: content.into() })
    }

    pub fn documents(&self) -> anyhow::Result<Vec<Document>> {
        let (lines, mut documents) = (Arc::new(Lines::new(self.clone())), Vec::new());
        for (n, value) in self.deserialize()?.into_iter().enumerate() {
            Document { value, file: self.file.clone(), lines: lines.clone(), place: format!("[{n}]") }
                .add_to(&mut documents)?;
        }
        Ok(documents)
    }

    /// An error never quotes the file.
    fn deserialize<T: DeserializeOwned>(&self) -> anyhow::Result<Vec<T>> {
        let budget =
            serde_saphyr::budget! { max_documents: MOST_NODES, max_nodes: MOST_NODES, max_events: 2 * MOST_NODES };
        let options = serde_saphyr::options! { with_snippet: false, emit_comments: false, budget: budget };
        serde_saphyr::from_multiple_with_options(&self.content, options).map_err(|error| {
            let line = error.location().map_or(1, |location| location.line());
            anyhow!("{}:{line}: {}", self.file.display(), error.render_with_formatter(&UserMessageFormatter))
        })
    }
}

/// Every object in these files and folders. `-` is stdin.
pub fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<Document>> {
    let mut documents = Vec::new();
    for path in paths {
        let files = if path.is_dir() { files_in(path)? } else { vec![path.clone()] };
        ensure!(!files.is_empty(), "{} has no .yaml, .yml or .json files", path.display());
        for file in files {
            documents.extend(parse(&file, open(&file)?)?);
        }
    }
    Ok(documents)
}

/// Opens a file that `-f` names.
pub fn open(file: &Path) -> anyhow::Result<File> {
    let opened = if file == "-" {
        rustix::io::fcntl_dupfd_cloexec(io::stdin(), 3).map(File::from).map_err(Into::into)
    } else {
        File::open(file)
    };
    opened.with_context(|| format!("can't read {}", file.display()))
}

/// The manifests directly in a folder, as kubectl finds them, but without editors' hidden files.
pub fn files_in(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.with_context(|| format!("can't read {}", folder.display()))?;
    files.retain(|file| {
        let hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let listed = file.extension().is_some_and(|own| EXTENSIONS.iter().any(|known| own.eq_ignore_ascii_case(known)));
        listed && !hidden && !file.is_dir()
    });
    files.sort();
    Ok(files)
}

/// The objects in one file.
pub fn parse(file: &Path, content: impl Read) -> anyhow::Result<Vec<Document>> {
    Text::read(file, content)?.documents()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "apiVersion: v1\nkind: A\nspec:\n  rules:\n    - host: a\n    - host: b\n      port: 1\n";

    fn documents(text: &str) -> Vec<Document> {
        parse(Path::new("a.yaml"), text.as_bytes()).unwrap()
    }

    fn error(bytes: &[u8]) -> String {
        parse(Path::new("a.yaml"), bytes).err().expect("it is refused").to_string()
    }

    #[test]
    fn files_as_people_save_them_read_the_same() {
        let clean = documents(CLEAN).remove(0).value;
        let merged = "apiVersion: v1\nkind: A\nspec: {rules: [&first {host: a}, {<<: *first, host: b, port: 1}]}";
        let saved = [
            CLEAN.replace('\n', "\r\n"),
            format!("\u{feff}{CLEAN}"),
            format!("---\n# nothing\n---\n{CLEAN}---\n\n---\n"),
            merged.into(),
            format!("{clean:#}").replace("  ", "\t"),
            format!("apiVersion: v1\nkind: List\nitems:\n- {clean}"),
        ];
        for text in saved {
            let values: Vec<Value> = documents(&text).into_iter().map(|document| document.value).collect();
            assert_eq!(values, std::slice::from_ref(&clean), "{text}");
        }
    }

    #[test]
    fn a_whole_clusters_objects_and_the_largest_contract_each_fit_in_a_file() {
        assert_eq!(documents(&"---\n{apiVersion: v1, kind: A}\n".repeat(3000)).len(), 3000);
        let rules = "- {name: a, host: a, methods: [GET], paths: [/a], class: read, credential: a}\n".repeat(20_000);
        assert_eq!(documents(&format!("apiVersion: v1\nkind: A\nrules:\n{rules}"))[0].line_of("rules[19999]"), 20_003);
    }

    #[test]
    fn a_field_has_its_line_and_a_missing_one_has_its_holder_s() {
        let second = documents(&format!("{CLEAN}---\n---\n{CLEAN}")).remove(1);
        let lines = ["spec.rules[1].port", "spec.rules[0].port", "spec.mode", "status"].map(|at| second.line_of(at));
        assert_eq!(lines, [16, 14, 12, 10]);
        let listed = documents("apiVersion: v1\nkind: List\nitems:\n- apiVersion: v1\n  kind: A\n  spec: {}").remove(0);
        assert_eq!(["spec", "status", ""].map(|at| listed.line_of(at)), [6, 4, 4]);
    }

    #[test]
    fn what_can_t_be_read_is_named_with_its_line_and_never_quoted() {
        let repeated = error(b"apiVersion: v1\nkind: Secret\nstringData:\n  token: hunter2\n  token: hunter2\n");
        assert!(repeated.starts_with("a.yaml:5: ") && repeated.contains("token"), "{repeated}");
        let unclosed = error(b"apiVersion: v1\nkind: Secret\nstringData: {token: \"hunter2}\n");
        assert!(!repeated.contains("hunter2") && !unclosed.contains("hunter2"), "{repeated} {unclosed}");
        assert!(error(b"# values\nreplicas: 2\n").starts_with("a.yaml:2: apiVersion is missing"));
        assert!(error(b"- hunter2\n").starts_with("a.yaml:1: apiVersion is missing"));
        assert!(error(b"\xff\xfea\x00").contains("save it as UTF-8"));
    }
}
