//! What the import of every log needs.

use longhaul_engine::Models;
use longhaul_harnesses::logs::Logins;
use longhaul_providers::Seconds;
use longhaul_store::Tenant;

#[derive(Clone, Copy)]
pub struct ImportContext<'a> {
    pub models: &'a Models,
    pub tenant: &'a Tenant,
    pub machine: &'a str,
    pub logins: &'a Logins,
    pub now: Seconds,
}
