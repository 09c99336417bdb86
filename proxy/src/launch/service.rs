//! The proxy as a service of the user's own: a systemd unit, or a launchd agent on macOS.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{fs, io};

use anyhow::{Context, ensure};
use longhaul_harnesses::Environment;

use super::Invocation;
use super::log::log_file;
use crate::host::private_file::write_private;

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
            let home = environment.user_folder("HOME", "");
            (
                Manager::Launchd,
                home.join("Library/LaunchAgents/longhaul.plist"),
            )
        } else {
            let config = environment.user_folder("XDG_CONFIG_HOME", ".config");
            (
                Manager::Systemd,
                config.join("systemd/user/longhaul.service"),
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
                .run_manager(&["daemon-reload"])
                .and_then(|()| self.run_manager(&["enable", "longhaul"])),
            Manager::Launchd => self.run_manager(&["enable", &launchd_target()]),
        };
        if enabled.is_err() {
            let _ = match before {
                Some(content) => write_private(&self.file, &content),
                None => fs::remove_file(&self.file),
            };
        }
        enabled
    }

    pub fn start(&self) -> anyhow::Result<()> {
        match self.manager {
            Manager::Systemd => self.run_manager(&["start", "longhaul"]),
            Manager::Launchd => {
                // launchd reads the file only when it loads the agent, which may not be loaded.
                let _ = self.run_manager(&["bootout", &launchd_target()]);
                self.run_manager(&["bootstrap", &launchd_domain(), &self.file.to_string_lossy()])
            }
        }
    }

    /// A proxy that runs is left running, since agents may be using it.
    pub fn remove(&self) -> anyhow::Result<()> {
        let is_systemd = self.manager == Manager::Systemd;
        if is_systemd {
            self.run_manager(&["disable", "longhaul"])?;
        }
        fs::remove_file(&self.file)
            .with_context(|| format!("cannot remove {}", self.file.display()))?;
        if is_systemd {
            self.run_manager(&["daemon-reload"])
        } else {
            Ok(())
        }
    }

    fn run_manager(&self, arguments: &[&str]) -> anyhow::Result<()> {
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
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "`{program} {}` failed: {}",
            arguments.join(" "),
            stderr.trim()
        );
        Ok(())
    }

    fn definition(&self, proxy: &Invocation) -> String {
        let mut proxy = proxy.clone();
        if let Some(folder) = &self.config_home {
            proxy
                .variables
                .insert("XDG_CONFIG_HOME".to_owned(), folder.clone());
        }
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
        let escaped = text
            .replace('\\', r"\\")
            .replace('"', "\\\"")
            .replace('\n', r"\n")
            .replace('%', "%%");
        format!("\"{escaped}\"")
    };
    let variables: String = proxy
        .variables
        .iter()
        .map(|(name, value)| format!("Environment={}\n", quote(&format!("{name}={value}"))))
        .collect();
    let program = quote(&proxy.program.to_string_lossy()).replace('$', "$$");
    format!(
        "# Written by `longhaul service install`.\n\n\
         [Unit]\nDescription=longhaul, a proxy for long agent conversations\n\n\
         [Service]\nExecStart=/usr/bin/env {program} serve\n{variables}\
         Restart=on-failure\nRestartSec=1\nTimeoutStopSec={STOP_SECONDS}\nNoNewPrivileges=true\nUMask=0077\n\n\
         [Install]\nWantedBy=default.target\n"
    )
}

fn property_list(proxy: &Invocation) -> String {
    let string = |text: &str| {
        let escaped = text
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;");
        format!("<string>{escaped}</string>")
    };
    let variables: String = proxy
        .variables
        .iter()
        .map(|(name, value)| format!("    <key>{name}</key>{}\n", string(value)))
        .collect();
    let data_dir = proxy
        .variables
        .get("LONGHAUL_DATA_DIR")
        .map(PathBuf::from)
        .unwrap_or_default();
    let program = string(&proxy.program.to_string_lossy());
    let log = string(&log_file(&data_dir).to_string_lossy());
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<!-- Written by `longhaul service install`. -->
<plist version="1.0">
<dict>
  <key>Label</key><string>longhaul</string>
  <key>ProgramArguments</key><array>{program}<string>serve</string></array>
  <key>EnvironmentVariables</key>
  <dict>
{variables}  </dict>
  <key>StandardErrorPath</key>{log}
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ExitTimeOut</key><integer>{STOP_SECONDS}</integer>
  <key>Umask</key><integer>63</integer>
</dict>
</plist>
"#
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
