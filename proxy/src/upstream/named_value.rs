//! A value with the name of the variable or setting that gave it, so that an error can say what to change.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct NamedValue {
    pub name: String,
    /// A proxy's URL may hold a password, so `Debug` leaves this out.
    pub value: String,
}

impl fmt::Debug for NamedValue {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}
