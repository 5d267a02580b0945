//! An action that is a command. Its request's body is `{"command": [...]}`, which grants and approvers read.

use russh::keys::{Algorithm, PublicKey};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::fill::{join, names, pieces};
use crate::api::Problems;

/// Programs that run what their arguments name.
const LAUNCHERS: [&str; 26] = [
    "ash", "awk", "bash", "busybox", "chroot", "command", "dash", "doas", "env", "eval", "exec", "ksh", "nice", "node",
    "nohup", "perl", "php", "python", "ruby", "sh", "ssh", "su", "sudo", "timeout", "xargs", "zsh",
];

#[derive(Deserialize, Serialize)]
pub struct Command {
    command: Vec<String>,
}

impl Command {
    pub(super) fn fill(templates: &[String], values: &Value) -> Result<Self, String> {
        let word = |template: &String| {
            let word =
                join(template, values, |text| if text.contains('\0') { Err("has a NUL") } else { Ok(text.into()) })?;
            match pieces(template).next() {
                Some(("", Some(name))) if word.starts_with(['-', '+']) => {
                    Err(format!("#/{name}: can't start with - or +, since it would be an option"))
                }
                _ => Ok(word),
            }
        };
        Ok(Self { command: templates.iter().map(word).collect::<Result<_, _>>()? })
    }

    /// SSH carries one line, which the account's POSIX shell splits again.
    pub fn line(&self) -> String {
        self.command.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect::<Vec<_>>().join(" ")
    }
}

pub fn check_host_key(text: &str) -> Result<(), &'static str> {
    let is_usable = PublicKey::from_openssh(text).is_ok_and(|key| key.algorithm() == Algorithm::Ed25519);
    is_usable.then_some(()).ok_or("is not an Ed25519 host key; copy the line in /etc/ssh/ssh_host_ed25519_key.pub")
}

pub(super) fn check_program(command: &[String], problems: &mut Problems) {
    if command.is_empty() {
        problems.add("spec.ssh.command", "is empty; list the program and its arguments");
    }
    let mut is_settled = false;
    for (n, word) in command.iter().enumerate() {
        let field = format!("spec.ssh.command[{n}]");
        if names(word).next().is_some() {
            if !is_settled {
                problems.add(field, "no input can set the program; put a program's absolute path before any input");
            } else if pieces(word).next().is_some_and(|(text, _)| text.starts_with('-') && !text.contains('=')) {
                problems.add(field, "no input can name an option; write --option={name}, or two arguments");
            }
            continue;
        }
        let program =
            word.rsplit('/').next().unwrap_or_default().trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        is_settled = !LAUNCHERS.contains(&program) && (is_settled || n == 0 || word.starts_with('/'));
    }
}
