//! A real `sshd` on loopback, with keys and settings of its own.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Result, bail};
use offramp_system::arch::MULTIARCH;
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::dist::Profile;
use crate::setup;
use crate::shell::{self, target};

/// It ends after this many seconds, even if whoever started it was killed.
const LIFETIME: &str = "1200";

/// As root, `sshd` needs an account and a folder that only installing it would make. It gets them in a
/// mount namespace, and the machine stays as it was.
const AS_ROOT: &str = r#"mount --bind passwd /etc/passwd && mount -t tmpfs tmpfs /run && mkdir /run/sshd && exec "$@""#;
const ACCOUNTS: &str = "root:*:0:0::/:/bin/sh\nsshd:*:65533:65533::/run/sshd:/bin/false\n";

pub struct Sshd {
    folder: TempDir,
    process: Child,
}

impl Sshd {
    /// Its sessions have this build's `offramp` on their `PATH`.
    pub fn start(profile: Profile) -> Result<Self> {
        let folder = TempDir::new()?;
        configure(folder.path(), profile)?;

        let mut command = Command::new("timeout");
        command.arg(LIFETIME).current_dir(&folder);
        if geteuid().is_root() {
            fs::write(folder.path().join("passwd"), ACCOUNTS)?;
            command.args(["unshare", "--mount", "sh", "-c", AS_ROOT, "sh"]);
        }
        command.arg(setup::sshd().join("usr/sbin/sshd")).args(["-D", "-e", "-f"]);
        command.arg(folder.path().join("sshd_config"));
        command.env("LD_LIBRARY_PATH", setup::sshd().join("usr/lib").join(MULTIARCH));

        let log = folder.path().join("log");
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log)?);
        let mut sshd = Self { process: command.spawn()?, folder };
        while !fs::read_to_string(&log)?.contains("Server listening") {
            if sshd.process.try_wait()?.is_some() {
                bail!("sshd does not start: {}", fs::read_to_string(&log)?);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(sshd)
    }

    /// The shell command that logs in.
    pub fn login(&self) -> String {
        format!("ssh -F '{}' box", self.folder.path().join("ssh_config").display())
    }
}

fn configure(folder: &Path, profile: Profile) -> Result<()> {
    for key in ["host", "user"] {
        let mut generate = Command::new("ssh-keygen");
        shell::output(
            generate.args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(folder.join(key)),
        )?;
    }
    let host_key: String = fs::read_to_string(folder.join("host.pub"))?;
    fs::write(folder.join("known_hosts"), format!("box {host_key}"))?;

    let port: u16 = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
    let (own, bin, cache) = (folder.display(), profile.folder().join("bin"), target("test-cache"));
    let server = format!(
        "ListenAddress 127.0.0.1:{port}\nHostKey \"{own}/host\"\nAuthorizedKeysFile \"{own}/user.pub\"\n\
         AuthenticationMethods publickey\nDisableForwarding yes\nStrictModes no\nPidFile none\n\
         PermitUserRC no\nMaxStartups 100\n\
         SetEnv \"PATH={}:/usr/bin:/bin\" \"OFFRAMP_CACHE_DIR={}\" CUDA_VISIBLE_DEVICES=-1\n",
        bin.display(),
        cache.display()
    );
    fs::write(folder.join("sshd_config"), server)?;

    // The default key exchange would take most of each test's time.
    let client = format!(
        "Host box\nHostName 127.0.0.1\nPort {port}\nHostKeyAlias box\nIdentityFile \"{own}/user\"\n\
         UserKnownHostsFile \"{own}/known_hosts\"\nIdentitiesOnly yes\nIdentityAgent none\n\
         BatchMode yes\nKexAlgorithms curve25519-sha256\nCiphers aes128-gcm@openssh.com\n"
    );
    Ok(fs::write(folder.join("ssh_config"), client)?)
}

impl Drop for Sshd {
    fn drop(&mut self) {
        // `timeout` passes the signal on. If this fails, it has ended already.
        let _ = kill_process(Pid::from_child(&self.process), Signal::TERM);
        let _ = self.process.wait();
    }
}
