//! Subscription use in quota. The meters are the vendor's figures; all else here is an estimate, and so a range.

mod account;
mod estimate;
mod meter;
mod subscriptions;

pub use account::Account;
pub use estimate::{Estimate, QuotaShare, WithQuota, percent_range};
pub use meter::Meter;
pub use subscriptions::Subscriptions;
