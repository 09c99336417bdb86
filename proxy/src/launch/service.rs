//! The proxy as a service of the user's own: a systemd unit, or a launchd agent on macOS.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{fs, io};

use anyhow::{Context, ensure};
use longhaul_harnesses::Environment;

use super::{Invocation, daemon};
use crate::upstream::runs::write_private;

/// Longer than `limits.shutdown_seconds`, so that calls in flight can finish.
const STOP_SECONDS: u32 = 45;

#[derive(Clone, Copy, PartialEq)]
enum Manager {
    Systemd,
    Launchd,
}

pub struct Service {
    manager: Manager,
    pub file: PathBuf,
    /// The service finds the settings file by it, and would not see the shell's.
    config_home: Option<String>,
}

impl Service {
    pub fn of(environment: &Environment) -> Service {
        let (manager, file) = if cfg!(target_os = "macos") {
            (
                Manager::Launchd,
                environment
                    .user_folder("HOME", "")
                    .join("Library/LaunchAgents/longhaul.plist"),
            )
        } else {
            (
                Manager::Systemd,
                environment
                    .user_folder("XDG_CONFIG_HOME", ".config")
                    .join("systemd/user/longhaul.service"),
            )
        };
        Service {
            manager,
            file,
            config_home: environment.get("XDG_CONFIG_HOME").map(str::to_owned),
        }
    }

    /// Whether the installed service is this program with these settings.
    pub fn runs(&self, proxy: &Invocation) -> bool {
        fs::read_to_string(&self.file).is_ok_and(|installed| installed == self.definition(proxy))
    }

    /// Has it start at each login from now on. If the manager refuses, the file is as it was.
    pub fn install(&self, proxy: &Invocation) -> anyhow::Result<()> {
        let before = fs::read(&self.file).ok();
        let written = write_private(&self.file, self.definition(proxy).as_bytes());
        written.with_context(|| format!("cannot write {}", self.file.display()))?;
        let enabled = match self.manager {
            Manager::Systemd => self
                .order(&["daemon-reload"])
                .and_then(|()| self.order(&["enable", "longhaul"])),
            Manager::Launchd => self.order(&["enable", &launchd_target()]),
        };
        enabled.inspect_err(|_| {
            let _ = before.map_or_else(
                || fs::remove_file(&self.file),
                |before| write_private(&self.file, &before),
            );
        })
    }

    pub fn start(&self) -> anyhow::Result<()> {
        match self.manager {
            Manager::Systemd => self.order(&["start", "longhaul"]),
            Manager::Launchd => {
                // launchd reads the file only when it loads the agent, which may not be loaded.
                let _ = self.order(&["bootout", &launchd_target()]);
                self.order(&["bootstrap", &launchd_domain(), &self.file.to_string_lossy()])
            }
        }
    }

    /// A proxy that runs is left running, since agents may be using it.
    pub fn remove(&self) -> anyhow::Result<()> {
        let is_systemd = self.manager == Manager::Systemd;
        if is_systemd {
            self.order(&["disable", "longhaul"])?;
        }
        fs::remove_file(&self.file)
            .with_context(|| format!("cannot remove {}", self.file.display()))?;
        if is_systemd {
            self.order(&["daemon-reload"])
        } else {
            Ok(())
        }
    }

    fn order(&self, arguments: &[&str]) -> anyhow::Result<()> {
        let (program, scope) = match self.manager {
            Manager::Systemd => ("systemctl", Some("--user")),
            Manager::Launchd => ("launchctl", None),
        };
        let output = Command::new(program)
            .args(scope)
            .args(arguments)
            .stdin(Stdio::null())
            .output();
        let output = output.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                anyhow::anyhow!("this machine has no `{program}`, so it cannot keep a service")
            }
            _ => anyhow::Error::new(error).context(format!("cannot run `{program}`")),
        })?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "`{program} {}` failed: {}",
            arguments.join(" "),
            said.trim()
        );
        Ok(())
    }

    fn definition(&self, proxy: &Invocation) -> String {
        let mut proxy = proxy.clone();
        proxy.variables.extend(
            self.config_home
                .clone()
                .map(|folder| ("XDG_CONFIG_HOME".to_owned(), folder)),
        );
        match self.manager {
            Manager::Systemd => unit(&proxy),
            Manager::Launchd => property_list(&proxy),
        }
    }
}

fn launchd_domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn launchd_target() -> String {
    format!("{}/longhaul", launchd_domain())
}

fn unit(proxy: &Invocation) -> String {
    let quote = |text: &str| {
        format!(
            "\"{}\"",
            text.replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('\n', r"\n")
                .replace('%', "%%")
        )
    };
    let variables = proxy
        .variables
        .iter()
        .map(|(name, value)| format!("Environment={}\n", quote(&format!("{name}={value}"))));
    format!(
        "# Written by `longhaul service install`.\n\n\
         [Unit]\nDescription=longhaul, a proxy for long agent conversations\n\n\
         [Service]\nExecStart=/usr/bin/env {} serve\n{}\
         Restart=on-failure\nRestartSec=1\nTimeoutStopSec={STOP_SECONDS}\nNoNewPrivileges=true\nUMask=0077\n\n\
         [Install]\nWantedBy=default.target\n",
        quote(&proxy.program.to_string_lossy()).replace('$', "$$"),
        variables.collect::<String>(),
    )
}

fn property_list(proxy: &Invocation) -> String {
    let string = |text: &str| {
        format!(
            "<string>{}</string>",
            text.replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;")
        )
    };
    let variables = proxy
        .variables
        .iter()
        .map(|(name, value)| format!("    <key>{name}</key>{}\n", string(value)));
    let data_dir = proxy
        .variables
        .get("LONGHAUL_DATA_DIR")
        .map(PathBuf::from)
        .unwrap_or_default();
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<!-- Written by `longhaul service install`. -->
<plist version="1.0">
<dict>
  <key>Label</key><string>longhaul</string>
  <key>ProgramArguments</key><array>{}<string>serve</string></array>
  <key>EnvironmentVariables</key>
  <dict>
{}  </dict>
  <key>StandardErrorPath</key>{}
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ExitTimeOut</key><integer>{STOP_SECONDS}</integer>
  <key>Umask</key><integer>63</integer>
</dict>
</plist>
"#,
        string(&proxy.program.to_string_lossy()),
        variables.collect::<String>(),
        string(&daemon::log_file(&data_dir).to_string_lossy()),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_stay_text_in_both_formats() {
        let variables = [(
            "LONGHAUL_DATA_DIR".to_owned(),
            "/100% \"<a&b>\"\nUser=root".to_owned(),
        )]
        .into();
        let proxy = Invocation {
            program: "/my $bin/longhaul".into(),
            variables,
        };
        assert!(unit(&proxy).contains(
            "ExecStart=/usr/bin/env \"/my $$bin/longhaul\" serve\n\
             Environment=\"LONGHAUL_DATA_DIR=/100%% \\\"<a&b>\\\"\\nUser=root\"\n"
        ));
        assert!(
            property_list(&proxy)
                .contains("<string>/100% \"&lt;a&amp;b&gt;\"\nUser=root/longhaul.log</string>")
        );
    }
}
