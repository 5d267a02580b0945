//! OpenTelemetry: where a sidecar's spans and decisions go. A call only ever puts them in a bounded queue.

mod collector;
mod lines;
mod settings;

use std::{
    fs::File,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
    sync::OnceLock,
    time::{Duration, SystemTime},
};

use anyhow::Context as _;
use opentelemetry::{
    Context, InstrumentationScope, KeyValue, Value,
    logs::{AnyValue, LogRecord, Logger, LoggerProvider, Severity},
    trace::{SpanBuilder, SpanContext, TraceContextExt, TracerProvider},
};
use opentelemetry_otlp::{LogExporter, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::{
    Resource,
    logs::{SdkLogger, SdkLoggerProvider},
    resource::{EnvResourceDetector, TelemetryResourceDetector},
    trace::{SdkTracer, SdkTracerProvider},
};
use serde_json::json;
use tokio::{runtime::Runtime, task::spawn_blocking, time::timeout};

use self::{
    collector::{Collector, Link},
    lines::Lines,
};
pub use self::{
    collector::{HeaderSource, parse_headers},
    settings::{Place, Settings, is_secret_variable},
};
use crate::upstream::{self, Upstreams};

/// In a state folder: the decisions that a pod's sidecar would write to stdout.
pub const DECISIONS_FILE: &str = "decisions.jsonl";
const DECISION_EVENT: &str = "postern.decision";
/// How long an exit waits for what is queued.
const FLUSH: Duration = Duration::from_secs(2);

static EXPORT: OnceLock<Export> = OnceLock::new();

/// What the process adds to the [`Settings`].
#[derive(Default)]
pub struct Surroundings {
    pub upstream: upstream::Settings,
    /// In a pod, so that the collector's headers are in no pod's spec.
    pub headers: Option<HeaderSource>,
    /// Where lines go, if not to stdout.
    pub file: Option<PathBuf>,
    pub resource: Vec<(&'static str, String)>,
}

pub struct Export {
    /// Whether the operator wants the paths of calls, which are otherwise for the auditor alone.
    pub paths: bool,
    pub known_methods: Vec<String>,
    traces: Option<(SdkTracerProvider, SdkTracer)>,
    logs: Option<(SdkLoggerProvider, SdkLogger)>,
    lines: Option<Lines>,
}

/// `None` while nothing is exported.
#[inline]
pub fn export() -> Option<&'static Export> {
    EXPORT.get()
}

/// Sends what is queued, for a short while at most.
pub async fn finish() {
    let Some(Export { traces, logs, lines, .. }) = export() else { return };
    let traces = spawn_blocking(move || traces.as_ref().map(|(provider, _)| provider.shutdown_with_timeout(FLUSH)));
    let logs = spawn_blocking(move || logs.as_ref().map(|(provider, _)| provider.shutdown_with_timeout(FLUSH)));
    let lines = futures_util::future::join_all(lines.iter().map(Lines::flush));
    // A failure has been logged already.
    let _ = timeout(FLUSH, async { tokio::join!(traces, logs, lines) }).await;
}

impl Settings {
    /// Starts threads, so call it once privileges are shed and any sandbox is made.
    pub fn start(self, Surroundings { upstream, headers, file, resource }: Surroundings) -> anyhow::Result<()> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime: &Runtime = Box::leak(runtime.worker_threads(1).thread_name("otlp").enable_all().build()?.into());
        let link = Link { upstreams: Upstreams::new(upstream), runtime: runtime.handle().clone(), headers };
        let resource = describe(resource);
        let scope = || InstrumentationScope::builder("postern").with_version(env!("CARGO_PKG_VERSION")).build();

        let traces = self.traces.map(|endpoint| {
            let exporter = SpanExporter::builder().with_http().with_endpoint(endpoint.call.url());
            let exporter = exporter.with_http_client(Collector::new("traces", endpoint, link.clone())).build()?;
            let provider = SdkTracerProvider::builder().with_resource(resource.clone()).with_batch_exporter(exporter);
            let provider = provider.build();
            anyhow::Ok((provider.clone(), provider.tracer_with_scope(scope())))
        });
        let logs = self.logs.map(|endpoint| {
            let exporter = LogExporter::builder().with_http().with_endpoint(endpoint.call.url());
            let exporter = exporter.with_http_client(Collector::new("logs", endpoint, link)).build()?;
            let provider = SdkLoggerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build();
            anyhow::Ok((provider.clone(), provider.logger_with_scope(scope())))
        });
        let export = Export {
            paths: self.paths,
            known_methods: self.known_methods,
            traces: traces.transpose()?,
            logs: logs.transpose()?,
            lines: self.lines.then(|| anyhow::Ok(Lines::start(output(file)?)?)).transpose()?,
        };
        EXPORT.set(export).ok().context("telemetry is being exported already")
    }
}

impl Export {
    /// The span ends when it is told to, or with the last clone of its context. Without traces, this is the parent.
    pub fn span(&self, span: SpanBuilder, parent: &Context) -> Context {
        match &self.traces {
            Some((_, tracer)) => parent.with_span(span.start_with_context(tracer, parent)),
            None => parent.clone(),
        }
    }

    pub fn wants_decisions(&self) -> bool {
        self.logs.is_some() || self.lines.is_some()
    }

    /// Decisions are never sampled.
    pub fn decision(&self, denied: bool, attributes: Vec<KeyValue>, span: &SpanContext) {
        let span = Some(span).filter(|span| span.is_valid());
        if let Some(lines) = &self.lines {
            let mut line = json!({"time": jiff::Timestamp::now(), "event": DECISION_EVENT});
            for KeyValue { key, value, .. } in &attributes {
                line[key.as_str()] = if let Value::I64(number) = value { json!(number) } else { json!(value.as_str()) };
            }
            if let Some(span) = span {
                line["trace_id"] = span.trace_id().to_string().into();
                line["span_id"] = span.span_id().to_string().into();
            }
            lines.write(&line);
        }
        let Some((_, logger)) = &self.logs else { return };
        let (mut record, severity) = (logger.create_log_record(), if denied { Severity::Warn } else { Severity::Info });
        record.set_event_name(DECISION_EVENT);
        record.set_timestamp(SystemTime::now());
        record.set_severity_number(severity);
        record.set_severity_text(severity.name());
        record.set_body(if denied { "refused" } else { "permitted" }.into());
        record.add_attributes(attributes.into_iter().map(|KeyValue { key, value, .. }| match value {
            Value::I64(number) => (key, AnyValue::Int(number)),
            text => (key, text.to_string().into()),
        }));
        if let Some(span) = span {
            record.set_trace_context(span.trace_id(), span.span_id(), Some(span.trace_flags()));
        }
        logger.emit(record);
    }
}

/// The operator's variables outrank what the process says of itself.
fn describe(own: Vec<(&'static str, String)>) -> Resource {
    let service = [("service.name", "postern-sidecar".into()), ("service.version", env!("CARGO_PKG_VERSION").into())];
    let named = std::env::var("OTEL_SERVICE_NAME").ok().filter(|name| !name.is_empty());
    Resource::builder_empty()
        .with_attributes(service.into_iter().chain(own).map(|(key, value)| KeyValue::new(key, value)))
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_detector(Box::new(EnvResourceDetector::new()))
        .with_attributes(named.map(|name| KeyValue::new("service.name", name)))
        .build()
}

fn output(file: Option<PathBuf>) -> anyhow::Result<Box<dyn Write + Send>> {
    let Some(file) = file else { return Ok(Box::new(std::io::stdout())) };
    let opened = File::options().append(true).create(true).mode(0o600).open(&file);
    Ok(Box::new(opened.with_context(|| format!("can't open {}", file.display()))?))
}
