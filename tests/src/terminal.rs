//! A pseudo-terminal, for commands that only a person may run or that ask questions.

use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

pub struct Terminal {
    keyboard: OwnedFd,
}

impl Terminal {
    pub fn open() -> Terminal {
        let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        // macOS has no flag for this at opening.
        fcntl_setfd(&keyboard, FdFlags::CLOEXEC).unwrap();
        grantpt(&keyboard)
            .and_then(|()| unlockpt(&keyboard))
            .unwrap();
        Terminal { keyboard }
    }

    /// For a command's input or output.
    pub fn line(&self) -> OwnedFd {
        let name = ptsname(&self.keyboard, Vec::new()).unwrap();
        rustix::fs::open(
            &*name,
            OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC,
            Mode::empty(),
        )
        .unwrap()
    }

    /// Waits for `wanted`, and gives all that was written to the terminal since the last call.
    pub fn read_until(&self, wanted: &str) -> String {
        let mut shown = Vec::new();
        crate::eventually(&format!("the terminal shows {wanted:?}"), || {
            let mut waiting = vec![0; rustix::io::ioctl_fionread(&self.keyboard).unwrap() as usize];
            if !waiting.is_empty() {
                let length = rustix::io::read(&self.keyboard, &mut waiting).unwrap();
                shown.extend(&waiting[..length]);
            }
            String::from_utf8_lossy(&shown).contains(wanted)
        });
        String::from_utf8_lossy(&shown).into_owned()
    }

    pub fn type_in(&self, text: &str) {
        rustix::io::write(&self.keyboard, text.as_bytes()).unwrap();
    }
}
