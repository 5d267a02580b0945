//! The real `postern run`, with a shell inside that runs what a test gives it.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    sync::mpsc,
};

use serde_json::Value;
use tempfile::TempDir;

use super::{PATIENCE, POSTERN, upstream::Upstream, wait_for, wait_until};

const END: &str = "end-of-command ";

/// A temporary folder that `postern` works in, with the state folder `state`.
pub struct Workspace(TempDir);

pub struct Sandbox {
    pub process: Child,
    lines: mpsc::Receiver<String>,
    log: PathBuf,
}

/// What a command in the sandbox did.
#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    /// Both stdout and stderr.
    pub output: String,
}

/// What curl got.
#[derive(Debug)]
pub struct Answer {
    /// 0 if there was no answer.
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Workspace {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes in place, and makes the folders on the way.
    pub fn write(&self, name: &str, content: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Saves as many editors do: by renaming a new file onto the old.
    pub fn replace(&self, name: &str, content: &str) {
        self.write(&format!("{name}.new"), content);
        fs::rename(self.path(&format!("{name}.new")), self.path(name)).unwrap();
    }

    /// Any program, working in this folder, with no way to the user's own state or proxy.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env("XDG_STATE_HOME", self.path("home")).stdin(Stdio::null());
        command.env_remove("POSTERN_EGRESS_PROXY").env_remove("POSTERN_LOG");
        command
    }

    /// `postern` with these arguments, which are split at spaces.
    pub fn postern(&self, arguments: &str) -> Command {
        let mut command = self.command(POSTERN);
        command.args(arguments.split_whitespace());
        command
    }

    pub fn output(&self, arguments: &str) -> Output {
        self.postern(arguments).output().unwrap()
    }

    /// Runs a command on the state folder, which must succeed, and gives its JSON.
    #[track_caller]
    pub fn ask(&self, arguments: &str) -> Value {
        let output = self.output(&format!("{arguments} --state state -o json"));
        assert!(output.status.success(), "postern {arguments}: {output:?}");
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// The only session, as `postern sessions` gives it.
    #[track_caller]
    pub fn session(&self) -> Value {
        let [session] = &self.ask("sessions").as_array().unwrap().clone()[..] else { panic!("not one session") };
        session.clone()
    }

    /// The flags by which a run reaches a mock under these names.
    pub fn reach(&self, upstream: &Upstream, hosts: &[&str]) -> String {
        let mut flags: Vec<_> =
            hosts.iter().map(|host| format!("--resolve {host}={}", upstream.address.ip())).collect();
        if !upstream.ca_pem.is_empty() {
            self.write(&format!("ca-{}.pem", upstream.port()), &upstream.ca_pem);
            flags.push(format!("--upstream-ca ca-{}.pem", upstream.port()));
        }
        flags.join(" ")
    }

    /// `postern run --state state FLAGS -- sh`.
    pub fn run(&self, flags: &str) -> Sandbox {
        self.start(&mut self.postern(&format!("run --state state {flags}")))
    }

    /// Adds `-- sh` to a `postern run` command, and waits until that shell answers.
    pub fn start(&self, run: &mut Command) -> Sandbox {
        let (file, log) = tempfile::Builder::new().suffix(".log").tempfile_in(self.0.path()).unwrap().keep().unwrap();
        let run = run.args(["--", "sh"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = run.stderr::<File>(file).spawn().unwrap();
        let (sender, lines) = mpsc::channel();
        let stdout = BufReader::new(process.stdout.take().unwrap());
        std::thread::spawn(move || {
            stdout
                .split(b'\n')
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into()))
        });
        let mut sandbox = Sandbox { process, lines, log };
        sandbox.sh("true");
        sandbox
    }

    /// The files under a folder that hold these bytes.
    pub fn files_holding(&self, folder: impl AsRef<Path>, needle: &str) -> Vec<PathBuf> {
        let holds = |file: &PathBuf| memchr::memmem::find(&fs::read(file).unwrap(), needle.as_bytes()).is_some();
        super::files_under(&self.0.path().join(folder)).into_iter().filter(holds).collect()
    }
}

impl Sandbox {
    /// Runs a script in the sandbox's shell. What it starts with `&` goes on running.
    #[track_caller]
    pub fn sh(&mut self, script: &str) -> Ran {
        let stdin = self.process.stdin.as_mut().unwrap();
        // If the run has ended, the wait below says so, with its log.
        let _ = writeln!(stdin, "( {script}\n) </dev/null 2>&1; printf '\\n{END}%s\\n' $?");
        let mut output = Vec::new();
        loop {
            let line = self.lines.recv_timeout(PATIENCE);
            let line = line.unwrap_or_else(|why| panic!("{script}: {why}\n{output:#?}\n{}", self.log()));
            match line.strip_prefix(END) {
                Some(status) => return Ran { status: status.parse().unwrap(), output: output.join("\n") },
                None => output.push(line),
            }
        }
    }

    /// The arguments are a shell's words.
    #[track_caller]
    pub fn curl(&mut self, arguments: &str) -> Answer {
        let output = self.sh(&format!("curl -q -sS -i --max-time 25 {arguments}")).output;
        let mut rest = output.as_str();
        loop {
            let (head, body) = rest.split_once("\r\n\r\n").unwrap_or(("", rest));
            match head.split(' ').nth(1).and_then(|status| status.parse().ok()).unwrap_or(0) {
                100 => rest = body,
                status => return Answer { status, head: head.into(), body: body.into() },
            }
        }
    }

    /// Repeats a call until it gets this error code, or with `None`, until it gets none.
    #[track_caller]
    pub fn curl_until(&mut self, arguments: &str, code: Option<&str>) -> Answer {
        wait_for(&format!("curl {arguments} gets {code:?}"), || {
            Some(self.curl(arguments)).filter(|answer| answer.status != 0 && answer.code() == code)
        })
    }

    /// What `postern run` has written to stderr.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("the log says {text:?}"), || self.log().contains(text));
    }

    /// Ends the shell, and gives the run's exit status once its records are in the ledger.
    #[track_caller]
    pub fn finish(&mut self) -> Option<i32> {
        drop(self.process.stdin.take());
        wait_for("the run has ended", || self.process.try_wait().unwrap()).code()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("postern run said:\n{}", fs::read_to_string(&self.log).unwrap_or_default());
        }
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut fields = self.head.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(field, _)| field.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    /// The `Postern-Error` header.
    pub fn code(&self) -> Option<&str> {
        self.header("postern-error")
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}
