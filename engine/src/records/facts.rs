//! Small values that replicas share, each under a key, such as what an upstream has shown of a model.

use std::sync::Arc;

use longhaul_providers::Seconds;
use longhaul_store::Result;

use super::caches::CachedFact;
use super::learned::Learned;
use super::tenant::Records;

/// How soon a replica hears what another has learned.
const STALENESS: Seconds = 60.0;

pub struct Facts<'a>(pub &'a Records);

impl Facts<'_> {
    /// As the store had it at most `staleness` ago, or as last read while the store is away.
    pub fn get(&self, key: &str, now: Seconds, staleness: Seconds) -> Result<Option<Arc<str>>> {
        if let Some(value) = self.0.journal.lock().facts.get(key) {
            return Ok(Some(value.clone()));
        }
        let place = (self.0.key, key.to_owned());
        let known = self.0.caches.facts.get(&place);
        if let Some(known) = known
            .as_ref()
            .filter(|known| (now - known.at).abs() < staleness)
        {
            return Ok(known.value.clone());
        }
        let value = match self.0.ask(|tenant| tenant.fact(key)) {
            Ok(value) => value.map(Arc::from),
            Err(error) => known.ok_or(error)?.value,
        };
        self.0.caches.facts.insert(
            place,
            CachedFact {
                value: value.clone(),
                at: now,
            },
        );
        Ok(value)
    }

    pub fn set(&self, key: String, value: &impl serde::Serialize, now: Seconds) {
        let value: Arc<str> = serde_json::to_string(value).unwrap_or_default().into();
        self.0.caches.facts.insert(
            (self.0.key, key.clone()),
            CachedFact {
                value: Some(value.clone()),
                at: now,
            },
        );
        self.0
            .defer(|journal| drop(journal.facts.insert(key, value)));
    }

    pub fn learned(&self, route: &str, now: Seconds) -> Result<Learned> {
        let json = self.get(&route_key(route), now, STALENESS)?;
        Ok(json
            .and_then(|json| serde_json::from_str(&json).ok())
            .unwrap_or_default())
    }

    /// Learns nothing while it cannot read what is known, which that would overwrite.
    pub fn learn<T>(
        &self,
        route: &str,
        now: Seconds,
        update: impl FnOnce(&mut Learned) -> T,
    ) -> Result<T> {
        let known = self.learned(route, now)?;
        let mut learned = known.clone();
        let outcome = update(&mut learned);
        if learned != known {
            self.set(route_key(route), &learned, now);
        }
        Ok(outcome)
    }
}

fn route_key(route: &str) -> String {
    format!("route/{route}")
}
