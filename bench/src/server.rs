//! A proxy under measurement: longhaul or nginx, as a child process in a folder of its own.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

const START_TIMEOUT: Duration = Duration::from_secs(60);
/// Linux counts CPU time in hundredths of a second.
const TICK: Duration = Duration::from_millis(10);

/// One process that buffers bodies in memory, keeps its upstream connections and logs nothing: nginx at its fastest.
const NGINX_SETTINGS: &str = r#"
daemon off; master_process off; pid nginx.pid; error_log stderr;
events { worker_connections 1000; }
http {
    access_log off; client_max_body_size 0; client_body_buffer_size 16m; keepalive_requests 1000000;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    upstream sink { server UPSTREAM; keepalive 256; keepalive_requests 1000000; }
    server {
        listen LISTEN;
        location / { proxy_pass http://sink; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off; }
    }
}"#;

/// Gets SIGKILL when dropped.
pub struct Server {
    child: Child,
    address: SocketAddr,
    log: PathBuf,
}

impl Server {
    /// `longhaul serve` with its data in `folder/data`, unless `args` name another. It may not be listening yet.
    pub fn spawn_longhaul(
        binary: &Path,
        folder: &Path,
        upstream: &str,
        settings: &str,
        args: &[&str],
    ) -> Result<Server> {
        let address = free_address()?;
        let config = folder.join("config.toml");
        fs::write(&config, settings)?;
        let mut command = Command::new(binary);
        command
            .env_clear()
            .env("HOME", folder)
            .env("LONGHAUL_DATA_DIR", folder.join("data"));
        command
            .args([
                "serve",
                "--upstream",
                upstream,
                "--listen",
                &address.to_string(),
                "--config",
            ])
            .arg(config);
        Server::spawn(command.args(args), address, folder.join("longhaul.log"))
    }

    /// The same, once it listens.
    pub fn longhaul(
        binary: &Path,
        folder: &Path,
        upstream: &str,
        settings: &str,
        args: &[&str],
    ) -> Result<Server> {
        Server::spawn_longhaul(binary, folder, upstream, settings, args)?.wait_until_listening()
    }

    /// The `nginx` on the path, once it listens.
    pub fn nginx(folder: &Path, upstream: &str) -> Result<Server> {
        let address = free_address()?;
        let settings = NGINX_SETTINGS.replace("UPSTREAM", upstream.trim_start_matches("http://"));
        fs::write(
            folder.join("nginx.conf"),
            settings.replace("LISTEN", &address.to_string()),
        )?;
        let mut command = Command::new("nginx");
        command
            .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
            .arg(folder);
        Server::spawn(&mut command, address, folder.join("nginx.log"))?.wait_until_listening()
    }

    fn spawn(command: &mut Command, address: SocketAddr, log: PathBuf) -> Result<Server> {
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::create(&log)?);
        let child = command
            .spawn()
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        Ok(Server {
            child,
            address,
            log,
        })
    }

    fn wait_until_listening(mut self) -> Result<Server> {
        let start = Instant::now();
        while TcpStream::connect(self.address).is_err() {
            let is_starting = self.child.try_wait()?.is_none() && start.elapsed() < START_TIMEOUT;
            ensure!(
                is_starting,
                "the server did not start: {}",
                fs::read_to_string(&self.log)?
            );
            std::thread::sleep(Duration::from_micros(300));
        }
        Ok(self)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        cpu_time_of(&self.child.id().to_string())
    }

    /// Its CPU time once that has stopped growing, so that work which was put off counts too.
    pub async fn settled_cpu_time(&self) -> Result<Duration> {
        loop {
            let before = self.cpu_time()?;
            tokio::time::sleep(Duration::from_millis(300)).await;
            if self.cpu_time()? == before {
                return Ok(before);
            }
        }
    }

    pub fn resident_mb(&self) -> Result<f64> {
        self.megabytes("VmRSS:")
    }

    pub fn peak_resident_mb(&self) -> Result<f64> {
        self.megabytes("VmHWM:")
    }

    fn megabytes(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let kibibytes = status
            .lines()
            .find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
        let kibibytes: f64 = kibibytes.context("the server has ended")?.parse()?;
        Ok(kibibytes * 1024.0 / 1e6)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// User and system time of a process's threads, and of its children that have ended.
pub fn cpu_time_of(pid: &str) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let after_name = stat.rsplit(')').next().unwrap_or_default();
    let mut ticks = 0;
    // These fields are utime, stime, cutime and cstime.
    for field in after_name.split_whitespace().skip(11).take(4) {
        ticks += field.parse::<u32>()?;
    }
    Ok(TICK * ticks)
}

fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}
